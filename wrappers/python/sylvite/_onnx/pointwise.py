"""Operators that work on each element alone."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import reduce

import numpy as np
import onnx

from . import layers
from .activations import Activation, Step
from .constants import Array, compact, fold, quantize
from .graph import POINTWISE
from .operators import Call, operator

ZERO = np.zeros((1, 1), np.float32)
LOGIC = {"And", "Not", "Or", "Where", "Xor"}
NOT_A_STEP = "its inputs must be constants, or compare one tensor with one threshold"
# The result where the first input is below the second, equal to it and above it.
COMPARISONS = {
    "Equal": (False, True, False),
    "Greater": (False, False, True),
    "GreaterOrEqual": (False, True, True),
    "Less": (True, False, False),
    "LessOrEqual": (True, True, False),
}


def _activations(call: Call) -> list[Activation]:
    found = [value for value in call.inputs if isinstance(value, Activation)]
    if any(x.shape != call.shape for x in found):
        raise ValueError("only constants can be broadcast")
    return found


def _with_constant(call: Call) -> tuple[Activation, Array, bool]:
    """The two inputs, and whether the constant comes first."""
    if len(call.inputs) != 2 or len(found := _activations(call)) != 1:
        raise ValueError("it must have two inputs, one of them a constant")
    swapped = found[0] is call.inputs[1]
    return found[0], call.sample(call.constant(0 if swapped else 1)), swapped


def on_levels(call: Call) -> Activation | None:
    """A function of constants and of steps at one threshold is another such step.

    This is exact, as the node itself is evaluated on each level.
    """
    if call.node.op not in POINTWISE:
        return None
    x, *others = _activations(call)
    if not isinstance(step := x.source, Step):
        return None
    for other in others:
        if not (
            isinstance(other.source, Step)
            and other.source.x is step.x
            and (other.source.threshold == step.threshold).all()
            and other.index == x.index
        ):
            return None

    def levels(value: Activation | Array | None) -> tuple[Array | None, ...]:
        if isinstance(value, Activation):
            assert isinstance(value.source, Step)
            return value.source.levels
        return (value if value is None or value.ndim == 0 else x.table(call.sample(value)),) * 3

    below, at, above = (
        fold(call.node, list(inputs))[0] for inputs in zip(*map(levels, call.inputs), strict=True)
    )
    return x.holding(Step(step.x, step.threshold, (below, at, above)))


def _step(x: Activation, threshold: Array, levels: Array) -> Activation:
    x = x.holding(x.layer)
    below, at, above = levels.reshape(3, 1, 1)
    return x.holding(Step(x.layer, x.table(threshold), (below, at, above)))


@operator(*COMPARISONS)
def compare(call: Call) -> Activation:
    x, threshold, swapped = _with_constant(call)
    return _step(x, threshold, np.array(COMPARISONS[call.node.op][:: -1 if swapped else 1]))


@operator("Sign")
def sign(call: Call) -> Activation:
    return _step(call.x, ZERO, np.array([-1, 0, 1], np.float32))


@operator("BipolarQuant")
def bipolar_quant(call: Call) -> Activation:
    x, _, _ = _with_constant(call)
    scale = x.table(call.sample(call.constant(1)).astype(np.float32))
    return x.holding(Step(x.layer, ZERO, (-scale, scale, scale)))


@operator("Quant")
def one_bit_quant(call: Call) -> Activation:
    scale, zero_point, bits = (call.sample(call.constant(i)).astype(np.float32) for i in (1, 2, 3))
    if (bits != 1).any():
        raise ValueError(f"it has {bits.max():g} bits, but only constants may have more than 1")
    x = call.x.map(layers.divide, scale).map(layers.affine, np.ones(1), zero_point)
    threshold = ZERO if call.node.get("signed", 1) else ZERO + 0.5
    below, at, above = (
        x.table((quantize(call.node, threshold.reshape(()) + side, bits) - zero_point) * scale)
        for side in (-1, 0, 1)
    )
    return x.holding(Step(x.layer, threshold, (below, at, above)))


@operator("Round")
def round_to_bit(call: Call) -> Activation:
    layer = call.x.layer
    if layer.method != "clip" or layer.arguments[0] < 0 or layer.arguments[1] > 1:
        raise ValueError("only values that were clipped to [0, 1] can be rounded")
    return _step(call.x, ZERO + 0.5, np.array([0, 0, 1], np.float32))


@operator(*LOGIC - {"Where"})
def logic(call: Call) -> Activation:
    raise ValueError(NOT_A_STEP)


@operator("Where")
def where(call: Call) -> Activation:
    """x[x >= 0] = 1 keeps some of x. Those levels are NaN until another Where replaces them."""
    condition = call.inputs[0]
    if isinstance(condition, Activation) and isinstance(step := condition.source, Step):
        kept = Step(step.x, step.threshold, (ZERO + np.nan, step.threshold, ZERO + np.nan))
        inputs = [
            x.holding(kept) if isinstance(x, Activation) and x.source is step.x else x
            for x in call.inputs
        ]
        if result := on_levels(replace(call, inputs=inputs)):
            return result
    raise ValueError(NOT_A_STEP)


def check_replaced(y: Activation) -> None:
    if isinstance(y.source, Step) and any(np.isnan(level).any() for level in y.source.levels):
        raise ValueError(NOT_A_STEP)


@operator("Cast")
def cast(call: Call) -> Activation:
    if call.node.get("to") != onnx.TensorProto.FLOAT:
        raise ValueError("only casts to float are supported")
    return call.x.holding(call.x.source)


@operator("CastLike")
def cast_like(call: Call) -> Activation:
    if call.constant(1).dtype != np.float32:
        raise ValueError("only casts to float are supported")
    if isinstance(step := call.x.source, Step):
        below, at, above = (level.astype(np.float32) for level in step.levels)
        return call.x.holding(Step(step.x, step.threshold, (below, at, above)))
    return call.x.holding(step)


@operator("Dropout")
def dropout(call: Call) -> Activation:
    if call.scalar(2, "training_mode", 0):
        raise ValueError("it is in training mode")
    return call.x


def _add(a: Activation | Array, b: Activation | Array) -> Activation | Array:
    if not isinstance(a, Activation):
        return _add(b, a) if isinstance(b, Activation) else compact(a) + compact(b)
    return a.plus(b) if isinstance(b, Activation) else a.map(layers.affine, np.ones(1), b)


@operator("Add", "Sub", "Sum")
def add(call: Call) -> Activation:
    _activations(call)
    terms = [
        value if isinstance(value, Activation) else call.sample(call.constant(position))
        for position, value in enumerate(call.inputs)
    ]
    if call.node.op == "Sub":
        b = terms[1]
        terms[1] = (
            b.holding(layers.affine(b.layer, -1)) if isinstance(b, Activation) else -compact(b)
        )
    total = reduce(_add, terms)
    assert isinstance(total, Activation)
    return total


@operator("Mul")
def multiply(call: Call) -> Activation:
    x, scale, _ = _with_constant(call)
    return x.map(layers.affine, scale)


@operator("Div")
def divide(call: Call) -> Activation:
    x, divisor, swapped = _with_constant(call)
    if swapped:
        raise ValueError("its divisor must be a constant")
    return x.map(layers.divide, divisor)


@operator("Neg")
def negate(call: Call) -> Activation:
    return call.x.holding(layers.affine(call.x.layer, -1))


@operator("BatchNormalization")
def batch_norm(call: Call) -> Activation:
    # Before opset 14, asking for the batch's statistics was what chose training mode.
    if (
        call.node.get("training_mode", 0)
        or any(call.node.proto.output[1:])
        or not call.node.get("spatial", 1)
    ):
        raise ValueError("it is in training mode, or not spatial")
    shape = (call.shape[0], *[1] * (len(call.shape) - 1))
    gamma, beta, mean, variance = (
        call.constant(position).astype(np.float32).reshape(shape) for position in range(1, 5)
    )
    # With the scale rounded first, x * scale + bias is exactly 0 where x is the mean and beta is 0.
    scale = gamma * (1 / np.sqrt(variance + np.float32(call.node.get("epsilon", 1e-5))))
    return call.x.map(layers.affine, scale, beta - mean * scale)


def _clip(x: Activation, lowest: float = -math.inf, highest: float = math.inf) -> Activation:
    return x.holding(layers.clip(x.layer, lowest, highest))


@operator("Relu")
def relu(call: Call) -> Activation:
    return _clip(call.x, 0)


@operator("Clip")
def clip(call: Call) -> Activation:
    return _clip(call.x, call.scalar(1, "min", -math.inf), call.scalar(2, "max", math.inf))


@operator("Max", "Min")
def bound(call: Call) -> Activation:
    x, constant, _ = _with_constant(call)
    if (table := x.table(constant)).size != 1:
        raise ValueError("its bound must be one number")
    return _clip(x, table.item()) if call.node.op == "Max" else _clip(x, highest=table.item())


@operator("HardSigmoid")
def hard_sigmoid(call: Call) -> Activation:
    line = layers.affine(call.x.layer, call.node.get("alpha", 0.2), call.node.get("beta", 0.5))
    return _clip(call.x.holding(line), 0, 1)


@operator("PRelu")
def prelu(call: Call) -> Activation:
    return call.x.map(layers.prelu, call.sample(call.constant(1)))


@operator("LeakyRelu", "Abs")
def leaky_relu(call: Call) -> Activation:
    slope = -1 if call.node.op == "Abs" else call.node.get("alpha", 0.01)
    return call.x.holding(layers.prelu(call.x.layer, slope))

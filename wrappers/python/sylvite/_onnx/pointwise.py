"""Operators that work on each element alone."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import onnx

from . import broadcasting, layers
from .activations import Activation, Step
from .constants import Array, compact, fold, quantize
from .graph import POINTWISE
from .operators import Call, operator

ZERO = np.zeros((1, 1), np.float32)
ONE = np.ones((), np.float32)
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
    return [value for value in call.inputs if isinstance(value, Activation)]


def _with_constant(call: Call) -> tuple[Activation, Array, bool]:
    """The two inputs, and whether the constant comes first."""
    if len(call.inputs) != 2 or len(found := _activations(call)) != 1:
        raise ValueError("it must have two inputs, one of them a constant")
    if found[0].shape != call.shape:
        raise ValueError("only its constant can be broadcast")
    swapped = found[0] is call.inputs[1]
    return found[0], call.sample(call.constant(0 if swapped else 1)), swapped


def on_levels(call: Call) -> Activation | None:
    """A function of constants and of steps at one threshold is another such step.

    This is exact, as the node itself is evaluated on each level.
    """
    if call.node.op not in POINTWISE:
        return None
    x, *others = _activations(call)
    if not isinstance(step := x.source, Step) or x.shape != call.shape:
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


ARITHMETIC = {
    "Add": "add",
    "Div": "divide",
    "Max": "maximum",
    "Mean": "add",
    "Min": "minimum",
    "Mul": "multiply",
    "Sub": "subtract",
    "Sum": "add",
}
Operand = Activation | Array


def _by_constant(method: str, x: Activation, constant: Array, swapped: bool) -> Activation | None:
    """As a layer with constants for each channel, which has the same bits and fuses better."""
    if np.broadcast_shapes(x.shape, constant.shape) != x.shape:
        return None
    match method:
        case "add":
            return x.map(layers.affine, ONE, constant)
        case "subtract" if swapped:
            return x.map(layers.affine, -ONE, constant)
        case "subtract":
            return x.map(layers.affine, ONE, -compact(constant))
        case "multiply":
            return x.map(layers.affine, constant)
        case "divide" if not swapped:
            return x.map(layers.divide, constant)
        case "maximum" | "minimum" if (bound := x.table(constant)).size == 1:
            return _clip(x, **{"lowest" if method == "maximum" else "highest": bound.item()})
    return None


def calculate(method: str, a: Operand, b: Operand) -> Activation:
    """One of the builder's operations on two values, of which at most one is a constant."""
    if isinstance(a, Activation) and isinstance(b, Activation):
        return broadcasting.combine(method, a, b)
    x, constant = (a, b) if isinstance(a, Activation) else (b, a)
    assert isinstance(x, Activation) and not isinstance(constant, Activation)
    if y := _by_constant(method, x, constant, x is b):
        return y
    values = compact(constant)
    other = Activation.constant(values.reshape((1,) * (len(x.shape) - values.ndim) + values.shape))
    y = broadcasting.combine(method, *((other, x) if x is b else (x, other)))
    return broadcasting.expand(y, np.broadcast_shapes(y.shape, constant.shape))


def _calculate_or_fold(method: str, a: Operand, b: Operand) -> Operand:
    if isinstance(a, Activation) or isinstance(b, Activation):
        return calculate(method, a, b)
    result = getattr(np, method)(compact(a), compact(b))
    return np.broadcast_to(result, np.broadcast_shapes(a.shape, b.shape))


@operator(*ARITHMETIC)
def arithmetic(call: Call) -> Activation:
    operands = map(call.operand, range(len(call.inputs)))
    y = reduce(partial(_calculate_or_fold, ARITHMETIC[call.node.op]), operands)
    assert isinstance(y, Activation)
    return y.map(layers.divide, ONE * len(call.inputs)) if call.node.op == "Mean" else y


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


@operator("Sigmoid", "Tanh")
def function(call: Call) -> Activation:
    return call.x.holding(layers.apply(call.x.layer, call.node.op.lower()))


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

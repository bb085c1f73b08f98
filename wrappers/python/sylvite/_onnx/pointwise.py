"""Operators that work on each element alone."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import onnx

from . import broadcasting, functions, layers
from .activations import Activation, Step
from .constants import Array, Shape, compact, fold, quantize
from .graph import POINTWISE
from .layers import LARGEST, Layer
from .operators import Call, operator
from .resampling import repeat

ZERO = np.zeros((1, 1), np.float32)
ONE = np.ones((), np.float32)
LOGIC = {"And", "Not", "Or", "Where", "Xor"}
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


def _expanded(x: Activation, shape: Shape) -> Activation:
    return repeat(x, [size // own for size, own in zip(shape, x.shape, strict=True)])


def _as_floats(x: Activation) -> Activation:
    return x.holding(x.source.as_floats() if isinstance(x.source, Step) else x.source)


def _step(x: Activation, threshold: Array, levels: Array) -> Activation:
    x = x.holding(x.layer)
    below, at, above = levels.reshape(3, 1, 1)
    return x.holding(Step(x.layer, x.table(threshold), (below, at, above)))


@operator(*COMPARISONS)
def compare(call: Call) -> Activation:
    a, b, results = call.operand(0), call.operand(1), np.array(COMPARISONS[call.node.op])
    if not isinstance(a, Activation):
        a, b, results = b, a, results[::-1]
    assert isinstance(a, Activation)
    if isinstance(b, Activation):  # The difference of two floats is 0 only if they are equal.
        return _step(calculate("subtract", a, b), ZERO, results)
    return _step(_expanded(a, call.shape), b, results)


@operator("Sign")
def sign(call: Call) -> Activation:
    return _step(call.x, ZERO, np.array([-1, 0, 1], np.float32))


@operator("BipolarQuant")
def bipolar_quant(call: Call) -> Activation:
    if (x := call.x).shape != call.shape:
        raise ValueError("only its scale can be broadcast")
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


@operator("And", "Or", "Xor")
def logic(call: Call) -> Activation:
    """On different comparisons: it counts those that hold."""
    a, b = (
        _as_floats(x) if isinstance(x, Activation) else compact(x).astype(np.float32)
        for x in map(call.operand, (0, 1))
    )
    results = {"And": (False, False, True), "Or": (False, True, True), "Xor": (False, True, False)}
    count = _expanded(calculate("add", a, b), call.shape)
    return _step(count, ZERO + 1, np.array(results[call.node.op]))


def _may_be_nan(x: Layer, compared: Layer) -> bool:
    """Whether a function that is undefined for some values has led here since the last weights."""
    seen, pending = {compared}, [x]
    while pending:
        if (x := pending.pop()) not in seen and not x.is_linear:
            if functions.is_partial(x):
                return True
            seen.add(x)
            pending += x.inputs
    return False


def _choose(call: Call, condition: Activation, step: Step) -> Activation:
    """max(min(a, m), min(b, -m)), where m is the largest float if the condition holds, else -m."""
    halves = []
    for position, limit in (1, LARGEST), (2, -LARGEST):
        x = call.operand(position)
        if isinstance(x, Activation) and _may_be_nan(x.layer, step.x):
            raise ValueError("it would have to skip the NaNs of a root, logarithm or quotient")
        below, at, above = (np.where(v, ONE * limit, ONE * -limit) for v in step.levels)
        mask = condition.holding(Step(step.x, step.threshold, (below, at, above)))
        halves.append(calculate("minimum", mask, x))
    return _expanded(calculate("maximum", *halves), call.shape)


@operator("Where")
def where(call: Call) -> Activation:
    """x[x >= 0] = 1 keeps some of x, but another Where may replace the rest and leave a step."""
    condition = call.operand(0)
    if not isinstance(condition, Activation) or not isinstance(step := condition.source, Step):
        raise ValueError("its condition must compare a tensor that depends on the input")
    kept = Step(step.x, step.threshold, (ZERO + np.nan, step.threshold, ZERO + np.nan))
    inputs = [
        x.holding(kept if x.source is step.x else x.partial_step or x.source)
        if isinstance(x, Activation)
        else x
        for x in call.inputs
    ]
    partial_step = (y := on_levels(replace(call, inputs=inputs))) and y.source
    if y and isinstance(partial_step, Step):
        if not any(np.isnan(level).any() for level in partial_step.levels):
            return y
        if (chosen := _choose(call, condition, step)).index == y.index:
            return replace(chosen, partial_step=partial_step)
    return _choose(call, condition, step)


@operator("Cast", "CastLike")
def cast(call: Call) -> Activation:
    to = call.node.get("to") or onnx.helper.np_dtype_to_tensor_dtype(call.constant(1).dtype)
    if to == onnx.TensorProto.FLOAT:
        return _as_floats(call.x)
    if to != onnx.TensorProto.INT64 or call.x.dtype.kind not in "biu":
        raise ValueError("only casts to float, and from integers to int64, are supported")
    return _as_floats(call.x)


@operator("Expand")
def expand(call: Call) -> Activation:
    x = call.operand(0)
    if not isinstance(x, Activation):
        raise ValueError("its shape must be a constant")
    return replace(_expanded(x, call.shape), unexpanded=x)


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
    return _expanded(y, np.broadcast_shapes(y.shape, constant.shape))


def _calculate_or_fold(method: str, a: Operand, b: Operand) -> Operand:
    if isinstance(a, Activation) or isinstance(b, Activation):
        return calculate(method, a, b)
    result = getattr(np, method)(compact(a), compact(b))
    return np.broadcast_to(result, np.broadcast_shapes(a.shape, b.shape))


@operator(*ARITHMETIC)
def arithmetic(call: Call) -> Activation:
    operands = [call.operand(position) for position in range(len(call.inputs))]
    for position, x in enumerate(call.inputs):  # Broadcasting needs no copies.
        if isinstance(x, Activation) and x.unexpanded and x.shape == call.shape:
            operands[position] = x.unexpanded
    y = reduce(partial(_calculate_or_fold, ARITHMETIC[call.node.op]), operands)
    assert isinstance(y, Activation)
    y = _expanded(y.holding(functions.recognised(y.layer)), call.shape)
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


@operator(*functions.FORMULAS)
def function(call: Call) -> Activation:
    return call.x.holding(functions.FORMULAS[call.node.op](call.x.layer, call))


@operator("Pow")
def power(call: Call) -> Activation:
    exponent = call.x.table(call.sample(call.constant(1)))
    if exponent.size > 1 or call.x.shape != call.shape:
        raise ValueError("its exponent must be one number")
    return call.x.holding(layers.power(call.x.layer, exponent.item()))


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

"""Operators that sum, rank or normalise along axes."""

from __future__ import annotations

import math
from collections.abc import Collection

import numpy as np

from . import layers
from .activations import Activation, inverse
from .constants import Array
from .index import Index
from .layers import Layer
from .operators import Call, operator
from .pointwise import calculate

SMALLEST = float(np.finfo(np.float32).smallest_normal)


def reduced(x: Activation, axes: Collection[int], reduction: str) -> Activation:
    """Leaves an extent of 1 on each of the axes."""
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    stored = [axis for axis in x.stored_axes() if x.shape[axis] > 1]
    inner, kept = ([axis for axis in stored if (axis in axes) == side] for side in (True, False))
    if not inner:
        return x
    if not kept:
        y = layers.reduce_channels(layers.reduce_pixels(x.layer, reduction), reduction)
        return Activation.of(y, shape)
    ones = [axis for axis in range(len(shape)) if axis not in stored]
    if stored[-1] in axes or stored[0] not in axes:
        cut = stored.index(inner[-1])  # A rotation of the stored axes takes one transposition.
        kept = [axis for axis in stored[cut:] + stored[:cut] if axis in kept]
        rows = x.transposed(kept + inner + ones).reshaped(math.prod(shape), -1)
        y = layers.reduce_channels(rows.channels_last(), reduction)
    else:
        columns = x.transposed(inner + kept + ones).reshaped(-1, math.prod(shape))
        y = layers.reduce_pixels(columns.channels_last(), reduction)
    order = kept + inner + ones
    return Activation.of(y, tuple(shape[axis] for axis in order)).transposed(inverse(order))


REDUCTIONS = {"ReduceMax": "max", "ReduceMean": "mean", "ReduceMin": "min", "ReduceSum": "sum"}


@operator(*REDUCTIONS, "ReduceL1", "ReduceL2", "ReduceSumSquare")
def reduction(call: Call) -> Activation:
    x, op, listed = call.x, call.node.op, call.optional(1, "axes")
    if listed is None or not listed.size:
        listed = np.arange(0 if call.node.get("noop_with_empty_axes", 0) else call.rank)
    if op not in REDUCTIONS:
        x = x.holding(layers.prelu(x.layer, -1) if op == "ReduceL1" else layers.power(x.layer, 2))
    y = reduced(x, {call.axis(int(axis)) for axis in listed}, REDUCTIONS.get(op, "sum"))
    y = y.holding(layers.apply(y.layer, "sqrt")) if op == "ReduceL2" else y
    return y.reshaped(*call.shape)


@operator("Softmax", "LogSoftmax")
def softmax(call: Call) -> Activation:
    x, is_old = call.x, call.node.opset < 13
    axis = call.axis(call.node.get("axis", 1 if is_old else -1))
    if is_old:  # These treat all the axes from `axis` on as one.
        x = x.reshaped(*x.shape[:axis], -1)
    method = "softmax" if call.node.op == "Softmax" else "log_softmax"
    y = x.along(axis, lambda layer: Layer(method, (layer,)))
    return y.reshaped(*call.shape)


def _ranked(x: Activation, axis: int, method: str, k: int, largest: bool) -> Activation:
    return x.along(axis, lambda layer: Layer(method, (layer,), (k, largest)))


@operator("ArgMax", "ArgMin")
def arg_max(call: Call) -> Activation:
    x, axis = call.x, call.axis(call.node.get("axis", 0))
    last = x.shape[axis] - 1
    if is_reversed := call.node.get("select_last_index", 0):
        x = x.along(axis, lambda layer: layers.gather(layer, np.arange(last, -1, -1)))
    y = _ranked(x, axis, "top_k_indices", 1, call.node.op == "ArgMax")
    return (y.holding(layers.affine(y.layer, -1, last)) if is_reversed else y).reshaped(*call.shape)


@operator("TopK")
def top_k(call: Call) -> list[Activation]:
    axis, largest = call.axis(call.node.get("axis", -1)), bool(call.node.get("largest", 1))
    if not call.node.get("sorted", 1):
        raise ValueError("it is not sorted, and each runtime has its own order for that")
    k = int(call.constant(1, "k").item())
    return [_ranked(call.x, axis, method, k, largest) for method in ("top_k", "top_k_indices")]


def _epsilon(call: Call) -> float:
    if not 0 <= (epsilon := float(call.node.get("epsilon", 1e-5))) < math.inf:
        raise ValueError(f"its epsilon is {epsilon:g} but must be finite and not negative")
    return epsilon


@operator("LayerNormalization", "RMSNormalization")
def layer_norm(call: Call) -> Activation:
    x, axis, epsilon = call.x, call.axis(call.node.get("axis", -1)), _epsilon(call)
    method = "layer_norm" if call.node.op == "LayerNormalization" else "rms_norm"
    if method == "layer_norm" and axis == 0 and len(x.shape) > 1:  # Any order will do.
        y = x.holding(Layer("group_norm", (x.layer,), (1, epsilon)))
    else:
        rows = x.reshaped(*x.shape[:axis], -1)
        y = rows.along(axis, lambda layer: Layer(method, (layer,), (epsilon,))).reshaped(*x.shape)
    for position, method in enumerate(["multiply", "add"], 1):
        if position < len(call.inputs) and call.inputs[position] is not None:
            y = calculate(method, y, call.operand(position))
    if y.shape != call.shape:
        raise ValueError("its scale or bias does not fit its input")
    return y


def _column(values: Array, channels: int) -> Array:
    return np.repeat(values.astype(np.float32), channels // len(values))[:, None]


@operator("GroupNormalization", "InstanceNormalization")
def group_norm(call: Call) -> Activation:
    x, scale, bias = call.x, call.constant(1), call.constant(2)
    channels, stored = x.shape[0], x.layer.channels
    groups = call.node.get("num_groups", channels)
    if groups < 1 or channels % groups:
        raise ValueError(f"{channels} channels do not make {groups} groups")
    if not scale.shape == bias.shape == (channels if call.node.opset >= 21 else groups,):
        raise ValueError(f"its scale or bias does not fit {channels} channels in {groups} groups")
    # PyTorch writes a group norm as an instance norm of [N, groups, -1].
    by_channels = Index.of((x.index.size // stored, stored)).transpose((1, 0))
    if stored % channels == 0 and x.index.reshape(stored, -1) == by_channels:
        channels = stored
    image = x.reshaped(channels, -1).transposed((1, 0)).channels_last()
    layer = Layer("group_norm", (image,), (groups, _epsilon(call)))
    y = Activation.of(layer, (layer.size // channels, channels)).transposed((1, 0))
    y = y.map(layers.affine, _column(scale, channels), _column(bias, channels))
    return y.reshaped(*call.shape)


@operator("LpNormalization")
def lp_norm(call: Call) -> Activation:
    """A vector of zeros stays one."""
    x, axis = call.x, call.axis(call.node.get("axis", -1))
    if (p := call.node.get("p", 2)) == 2:
        return x.along(axis, lambda layer: Layer("l2_normalize", (layer,), (SMALLEST,)))
    if p != 1:
        raise ValueError(f"its p is {p} but must be 1 or 2")
    total = reduced(x.holding(layers.prelu(x.layer, -1)), [axis], "sum")
    return calculate("divide", x, total.holding(layers.clip(total.layer, SMALLEST, math.inf)))

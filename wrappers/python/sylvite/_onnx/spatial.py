"""Operators that move or combine elements."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

import numpy as np

from . import layers, linear
from .activations import Activation, Step, inverse, moved
from .constants import Array, Shape, compact
from .index import Index
from .layers import Layer, Pair, Window
from .operators import Call, operator


@operator("Flatten", "Reshape", "Squeeze", "Unsqueeze")
def reshape(call: Call) -> Activation:
    return call.x.reshaped(*call.shape)


@operator("Transpose")
def transpose(call: Call) -> Activation:
    axes = call.node.get("perm", range(len(call.shape), -1, -1))
    return call.x.transposed([call.axis(axis) for axis in axes[1:]])


def _image(x: Activation) -> Layer:
    """The image of a tensor [C, H, W] or [C, W]."""
    if len(x.shape) not in (2, 3):
        raise ValueError("its input must have one or two spatial axes")
    x = x.reshaped(x.shape[0], -1, x.shape[-1]).transposed((1, 2, 0))
    return x.arranged(x.shape)


def _channels_first(source: Layer | Step, image: Shape, call: Call) -> Activation:
    index = Index.of(image).transpose((2, 0, 1))
    # Not call.shape, which before opset 22 may count a last window that runtimes drop.
    return Activation(source, index if len(call.shape) == 3 else index.reshape(image[2], -1))


def _window(call: Call, image: Shape, size: list[int]) -> Window:
    def pair(values: list[int], default: int) -> Pair:
        y, x = [default, default, *values][-2:]
        return y, x

    node, rank = call.node, len(call.shape) - 1
    kernel = pair(size, 1)
    stride, dilation = pair(node.get("strides", []), 1), pair(node.get("dilations", []), 1)
    pads = node.get("pads", [])
    before, after = pair(pads[:rank], 0), pair(pads[rank:], 0)
    mode = node.get("auto_pad", b"NOTSET")
    if any(pads) and mode not in (b"NOTSET", b""):
        raise ValueError(f"it has both pads and the auto_pad {mode!r}")
    if mode in (b"SAME_UPPER", b"SAME_LOWER"):
        totals = [
            max(0, (extent - 1) // step * step + gap * (taps - 1) + 1 - extent)
            for extent, taps, step, gap in zip(image[:2], kernel, stride, dilation, strict=True)
        ]
        less, more = pair([t // 2 for t in totals], 0), pair([t - t // 2 for t in totals], 0)
        before, after = (less, more) if mode == b"SAME_UPPER" else (more, less)
    elif mode not in (b"NOTSET", b"VALID", b""):
        raise ValueError(f"auto_pad is {mode!r}, which ONNX does not define")
    if min(kernel + stride + dilation) < 1 or min(before + after) < 0:
        raise ValueError("its kernel, strides and dilations must be positive, and no pad negative")
    return Window(kernel, stride, dilation, before + after, bool(node.get("ceil_mode", 0)))


@operator("Conv")
def conv(call: Call) -> Activation:
    x, weights, bias = _image(call.x), call.constant(1), call.optional(2)
    groups, size = call.node.get("group", 1), list(weights.shape[2:])
    if weights.shape[1] * groups != x.channels or len(weights) % groups:
        raise ValueError(
            f"weights of shape {list(weights.shape)} in {groups} groups do not fit "
            f"{x.channels} channels"
        )
    if call.node.get("kernel_shape", size) != size:
        raise ValueError(f"kernel_shape does not match weights of shape {list(weights.shape)}")
    if bias is not None and bias.shape != weights.shape[:1]:
        raise ValueError(f"a bias of shape {list(bias.shape)} does not fit {len(weights)} filters")
    window = _window(call, x.shape, size)
    weights = weights.reshape(*weights.shape[:2], *window.size).transpose(0, 2, 3, 1)
    y = linear.linear(x, weights, bias, window, groups)
    return _channels_first(y, y.shape, call)


@operator("MatMul", "Gemm")
def dense(call: Call) -> Activation:
    x, weights, bias = call.x, call.constant(1), call.optional(2)
    if weights.ndim != 2 or call.node.get("transA", 0):
        raise ValueError("it must multiply each row of its first input by one constant matrix")
    weights = weights if call.node.get("transB", 0) else weights.T
    if weights.shape[1] != x.shape[-1]:
        raise ValueError(f"its weights take {weights.shape[1]} values but it has {x.shape[-1]}")
    if x.index.size == x.shape[-1]:  # Reorder the weights, rather than each sample.
        layer = layers.view(x.layer, x.shape[-1:])
        if not x.index.is_in_order:
            weights = weights.take(np.argsort(x.index.array().ravel()), 1)
    else:
        layer = x.channels_last()
    y = Activation.of(linear.mix_channels(layer, weights), call.shape)
    bias = np.zeros(1) if bias is None else call.sample(bias)
    if np.broadcast_shapes(bias.shape, call.shape) != call.shape:
        raise ValueError(f"a bias of shape {list(bias.shape)} does not fit {list(call.shape)}")
    alpha, beta = (np.full(1, call.node.get(name, 1), np.float32) for name in ("alpha", "beta"))
    return y.map(layers.affine, alpha, compact(bias) * beta)


@operator("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool")
def pool(call: Call) -> Activation:
    x, step, is_max = call.x, None, "Max" in call.node.op
    if is_max and isinstance(x.source, Step) and _rises_alike_in_each_pixel(x.source, x):
        step, x = x.source, x.holding(x.source.x)  # A rising step commutes with a maximum.
    image = _image(x)
    window = _window(call, image.shape, call.node.get("kernel_shape", list(x.shape[1:])))
    if call.node.op.startswith("Global"):
        y = layers.reduce_pixels(image, "max" if is_max else "mean")
    elif is_max:
        y = layers.pool("max_pool", image, window)
    else:
        counts_padding = bool(call.node.get("count_include_pad", 0))
        y = layers.pool("avg_pool", image, window, count_include_pad=counts_padding)
    return _channels_first(Step(y, step.threshold, step.levels) if step else y, y.shape, call)


def _rises_alike_in_each_pixel(step: Step, x: Activation) -> bool:
    below, at, above = step.levels
    return (
        all(len(table) == 1 for table in (step.threshold, *step.levels))
        and bool((below <= at).all() and (at <= above).all())
        and x.index.transpose([*range(1, len(x.shape)), 0]) == Index.of(step.x.shape)
    )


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
    if stored[-1] in axes:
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
        listed = np.arange(0 if call.node.get("noop_with_empty_axes", 0) else len(x.shape) + 1)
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
    y = x.along(axis, lambda layer: Layer(method, (layer,), layer.shape))
    return y.reshaped(*call.shape)


def _select(x: Activation, axis: int, sources: Array, fill: float = 0) -> Activation:
    """Gathers along an axis. A source out of range gives `fill`."""
    if len(sources) == x.shape[axis] and (sources == np.arange(len(sources))).all():
        return x
    sources = np.where((sources >= 0) & (sources < x.shape[axis]), sources, -1)
    is_filled = (sources < 0).reshape(-1, *[1] * (len(x.shape) - 1 - axis))
    return moved(
        lambda x: x.along(axis, partial(layers.gather, channels=sources, fill=fill)),
        lambda sample: np.where(
            is_filled, np.float32(fill), sample[(*[slice(None)] * axis, sources)]
        ),
        x,
    )


def _join(*parts: Layer) -> Layer:
    """In halves, so that nothing is copied many times."""
    half = len(parts) // 2
    return layers.concat(_join(*parts[:half]), _join(*parts[half:])) if half else parts[0]


@operator("Concat")
def concat(call: Call) -> Activation:
    first = next(x for x in call.inputs if isinstance(x, Activation))
    axis = replace(call, inputs=[first]).axis(call.node.get("axis"))
    parts = []
    for position, x in enumerate(call.inputs):
        if isinstance(x, Activation):
            parts.append(x)
        elif (constant := call.sample(call.constant(position))).size:
            if (compact(constant) != constant.flat[0]).any():
                raise ValueError("a constant that it joins must hold one number throughout")
            nowhere = np.full(constant.shape[axis], -1)
            parts.append(_select(first, axis, nowhere, float(constant.flat[0])))
    return moved(
        lambda x, *others: x.along(axis, _join, *others),
        lambda *samples: np.concatenate(samples, axis),
        *parts,
    )


def split(call: Call, shapes: list[Shape]) -> list[Activation]:
    """The one operator with several outputs. It takes the shape of a sample of each."""
    axis = call.axis(call.node.get("axis", 0))
    ends = list(itertools.accumulate(shape[axis] for shape in shapes))
    if ends[-1] != call.x.shape[axis]:
        raise ValueError(f"its parts do not fit an axis of {call.x.shape[axis]}")
    return [_select(call.x, axis, np.arange(*part)) for part in itertools.pairwise([0, *ends])]


@operator("Gather")
def gather(call: Call) -> Activation:
    axis, indices = call.axis(call.node.get("axis", 0)), call.constant(1).ravel()
    extent = call.x.shape[axis]
    if (outside := indices[(indices < -extent) | (indices >= extent)]).size:
        raise ValueError(f"its index {outside[0]} is outside an axis of {extent}")
    y = _select(call.x, axis, indices % extent)
    return y.reshaped(*call.shape)


def _in_image(
    x: Activation, axes: list[int], make: Callable[[Layer, Shape], Layer]
) -> Activation | None:
    """Calls make(image, the tensor's axes that are its H and W), if `axes` are among those."""
    if len(x.shape) == 2:  # An image of one row.
        y = _in_image(x.reshaped(*x.shape, 1), axes, make)
        return y and y.reshaped(*y.shape[:2])
    for order in itertools.permutations(range(3)) if len(x.shape) == 3 else ():
        if order[2] not in axes and x.index.transpose(order) == Index.of(x.layer.shape):
            image = make(x.layer, order[:2])
            return Activation.of(image, image.shape).transposed(inverse(order))
    return None


@operator("Pad")
def pad(call: Call) -> Activation:
    x, value = call.x, call.scalar(2, "value", 0)
    if (mode := call.node.get("mode", b"constant")) != b"constant":
        raise ValueError(f"its mode is {mode.decode()!r}, but only 'constant' is supported")
    listed = call.optional(3)
    pads = np.zeros((2, len(x.shape) + 1), np.int64)
    pads[:, slice(None) if listed is None else listed] = call.constant(1, "pads").reshape(2, -1)
    if pads.min() < 0:
        raise ValueError("negative pads are not supported")
    before, after = ([*row[1:], 0] for row in pads.tolist())  # 0 for an axis that _in_image adds.
    axes = [axis for axis in range(len(x.shape)) if before[axis] or after[axis]]

    def border(image: Layer, yx: Shape) -> Layer:
        return linear.pad(image, (before[yx[0]], before[yx[1]], after[yx[0]], after[yx[1]]), value)

    if axes and (y := _in_image(x, axes, border)):
        return y
    for axis in axes:
        x = _select(x, axis, np.arange(call.shape[axis]) - before[axis], value)
    return x


def _subsample(x: Activation, axis: int, stride: int) -> Activation | None:
    def every_nth(image: Layer, yx: Shape) -> Layer:
        strides = (stride, 1) if yx[0] == axis else (1, stride)
        return layers.pool("max_pool", image, Window(stride=strides))

    return _in_image(x, [axis], every_nth)


@operator("Slice")
def slice_(call: Call) -> Activation:
    x, starts, ends = call.x, call.constant(1, "starts"), call.constant(2, "ends")
    axes, steps = call.optional(3, "axes"), call.optional(4)
    axes = np.arange(len(starts)) if axes is None else axes
    steps = np.ones_like(starts) if steps is None else steps
    for listed, start, end, step in np.stack([axes, starts, ends, steps], 1).tolist():
        if listed % (len(x.shape) + 1) == 0 and (start, step) == (0, 1) and end >= 2**31 - 1:
            continue  # The whole batch.
        axis = call.axis(listed)
        # Going backwards, Python would take nothing from a start before the first element.
        kept = range(x.shape[axis])[max(start, -x.shape[axis]) : end : step]
        if kept != range(x.shape[axis]):
            is_regular = step > 0 and kept == range(0, x.shape[axis], step)
            x = (is_regular and _subsample(x, axis, step)) or _select(x, axis, np.array(kept))
    return x

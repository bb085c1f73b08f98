"""Convolutions, dense layers and pools."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from . import layers, linear
from .activations import Activation, Step
from .constants import Array, MisfitError, Shape, compact
from .index import Index
from .layers import Layer
from .operators import Call, operator
from .shapes import Padding, Pair, Window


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


def _pair(values: list[int], default: int) -> Pair:
    y, x = [default, default, *values][-2:]
    return y, x


def _halves(totals: list[int], is_upper: bool) -> Padding:
    less, more = _pair([t // 2 for t in totals], 0), _pair([t - t // 2 for t in totals], 0)
    return less + more if is_upper else more + less


def _window(call: Call, image: Shape, size: list[int]) -> Window:
    node, rank = call.node, len(call.shape) - 1
    kernel = _pair(size, 1)
    stride, dilation = _pair(node.get("strides", []), 1), _pair(node.get("dilations", []), 1)
    pads = node.get("pads", [])
    padding = _pair(pads[:rank], 0) + _pair(pads[rank:], 0)
    mode = call.word("auto_pad", "NOTSET", "SAME_LOWER", "SAME_UPPER", "VALID", "")
    if any(pads) and mode not in ("NOTSET", ""):
        raise ValueError(f"it has both pads and the auto_pad {mode!r}")
    if min(kernel + stride + dilation) < 1 or min(padding) < 0:
        raise ValueError("its kernel, strides and dilations must be positive, and no pad negative")
    if same := mode[5:].lower() if mode.startswith("SAME_") else "":
        totals = [
            max(0, (extent - 1) // step * step + gap * (taps - 1) + 1 - extent)
            for extent, taps, step, gap in zip(image[:2], kernel, stride, dilation, strict=True)
        ]
        padding = _halves(totals, same == "upper")
    return Window(kernel, stride, dilation, padding, bool(node.get("ceil_mode", 0)), same)


def _transposed(call: Call, image: Shape, window: Window) -> Window:
    extra = _pair(call.node.get("output_padding", []), 0)
    if min(extra) < 0:
        raise ValueError("its output_padding is negative")
    window, sizes = replace(window, output_padding=extra), call.node.get("output_shape")
    if sizes or window.same:  # The padding is what the whole result has beyond that size.
        sizes = _pair(sizes, 1) if sizes else np.multiply(image[:2], window.stride)
        whole = replace(window, padding=(0, 0, 0, 0)).positions(image)
        if min(totals := np.subtract(whole, sizes).tolist()) < 0:
            raise ValueError("it asks for more pixels than its kernel reaches")
        window = replace(window, padding=_halves(totals, window.same == "upper"), same="")
    return window


def _filters(call: Call, channels: int, groups: int) -> Array:
    """[O, C / groups, ...]. A transposed convolution has [C, O / groups, ...]."""
    weights, is_transposed = call.constant(1), call.node.op == "ConvTranspose"
    taken = len(weights) if is_transposed else weights.shape[1] * groups
    if taken != channels or groups < 1 or len(weights) % groups:
        raise ValueError(
            f"weights of shape {list(weights.shape)} in {groups} groups do not fit "
            f"{channels} channels"
        )
    if not is_transposed:
        return weights
    turned = weights.reshape(groups, -1, *weights.shape[1:]).swapaxes(1, 2)
    return turned.reshape(-1, *turned.shape[2:])


@operator("Conv", "ConvTranspose")
def conv(call: Call) -> Activation:
    x, bias, groups = _image(call.x), call.optional(2), call.node.get("group", 1)
    weights = _filters(call, x.channels, groups)
    size = list(weights.shape[2:])
    if call.node.get("kernel_shape", size) != size:
        raise ValueError(f"kernel_shape does not match weights of shape {list(weights.shape)}")
    if bias is not None and bias.shape != weights.shape[:1]:
        raise ValueError(f"a bias of shape {list(bias.shape)} does not fit {len(weights)} filters")
    window = _window(call, x.shape, size)
    if call.node.op == "ConvTranspose":
        window = _transposed(call, x.shape, window)
    weights = weights.reshape(*weights.shape[:2], *window.size).transpose(0, 2, 3, 1)
    y = linear.linear(x, weights, bias, window, groups)
    return _channels_first(y, y.shape, call)


@operator("MatMul", "Gemm")
def dense(call: Call) -> Activation:
    first, second = call.inputs[:2]
    if isinstance(first, Activation) and isinstance(second, Activation):
        raise ValueError("it multiplies two computed matrices, but one must be a constant")
    if isinstance(second, Activation) and call.node.op == "MatMul" and len(second.shape) > 1:
        swap = [*range(len(second.shape) - 2), len(second.shape) - 1, len(second.shape) - 2]
        if not second.is_folded and (matrix := call.constant(0)).ndim == 2:  # W x is (x' W')'.
            shape = tuple(call.shape[axis] for axis in swap)
            turned = replace(call, inputs=[second.transposed(swap), matrix.T], shape=shape)
            return dense(turned).transposed(swap)
    x, weights, bias = call.x, call.constant(1), call.optional(2)
    if weights.ndim != 2 or call.node.get("transA", 0) or (call.rank == 1 and call.batch > 1):
        raise ValueError("it must multiply each row of its first input by one constant matrix")
    weights = weights if call.node.get("transB", 0) else weights.T
    if weights.shape[1] != x.shape[-1]:
        raise MisfitError(f"its weights take {weights.shape[1]} values but it has {x.shape[-1]}")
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
    return _channels_first(step.of(y) if step else y, y.shape, call)


def _rises_alike_in_each_pixel(step: Step, x: Activation) -> bool:
    below, at, above = step.levels
    return (
        all(len(table) == 1 for table in step.tables)
        and bool((below <= at).all() and (at <= above).all())
        and x.index.transpose([*range(1, len(x.shape)), 0]) == Index.of(step.x.shape)
    )

"""Operators that copy or blend pixels."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from . import layers
from .activations import Activation, Step, inverse, moved
from .constants import Array, MisfitError, Shape
from .index import Index
from .layers import Layer
from .operators import Call, operator
from .shapes import Window

COORDINATES = "half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel"
ROUNDINGS = "round_prefer_floor", "ceil", "floor", "round_prefer_ceil"


def select(x: Activation, axis: int, sources: Array, fill: float = 0) -> Activation:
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


def _in_image(
    x: Activation,
    axes: Collection[int],
    make: Callable[[Layer, Shape], Layer],
    *,
    only_copies: bool = True,
    may_transpose: bool = False,
) -> Activation | None:
    """Calls make(image, the tensor's axes that are its H and W), if `axes` can be among those.

    A tensor of two axes is given a third, of one element. If `make` only copies pixels, a step
    stays one, and so can still run on bits.
    """
    if len(x.shape) == 2:
        options = {"only_copies": only_copies, "may_transpose": may_transpose}
        y = _in_image(x.reshaped(*x.shape, 1), axes, make, **options)
        return y and y.reshaped(*y.shape[:2])
    if len(x.shape) != 3:
        return None
    stored = Index.of(x.stored.shape)

    def cost(order: Shape) -> tuple[bool, bool, bool]:
        index = x.index.transpose(order)
        return index != stored, not index.is_in_order or index.shape[2] == 1, order != (1, 2, 0)

    orders = (order for order in itertools.permutations(range(3)) if order[2] not in axes)
    if not (order := min(orders, key=cost, default=None)):
        return None
    if all(cost(order)[:2]) and not may_transpose:
        return None
    turned = x.transposed(order)
    step = turned.stored_as(turned.shape).source
    if only_copies and isinstance(step, Step) and all(len(table) == 1 for table in step.tables):
        image = make(step.x, order[:2])
        return Activation(step.of(image), Index.of(image.shape)).transposed(inverse(order))
    image = make(turned.arranged(turned.shape), order[:2])
    return Activation.of(image, image.shape).transposed(inverse(order))


def _padded_axis(extent: int, before: int, after: int, mode: str) -> Array:
    """The source of each cell. Negative padding cuts first."""
    if mode == "constant":
        return np.arange(-before, extent + after)
    kept = np.arange(max(-before, 0), extent + min(after, 0))
    widths = max(before, 0), max(after, 0)
    if mode == "reflect" and max(widths) >= len(kept):
        raise MisfitError(f"it reflects {max(widths)} cells of an axis of {len(kept)}")
    return np.asarray(np.pad(kept, widths, mode))  # type: ignore[call-overload]


def padded(
    x: Activation, pads: dict[int, tuple[int, int]], mode: str = "constant", value: float = 0
) -> Activation:
    """Takes the padding before and after each axis that has any."""
    sources = {axis: _padded_axis(x.shape[axis], *pads[axis], mode) for axis in pads}

    def border(image: Layer, yx: Shape) -> Layer:
        (top, bottom), (left, right) = (pads.get(axis, (0, 0)) for axis in yx)
        return layers.pad(image, (top, left, bottom, right), mode, value)

    only_copies = mode != "constant" or all(max(sides) <= 0 for sides in pads.values())
    if pads and (y := _in_image(x, pads, border, only_copies=only_copies)):
        return y
    for axis in pads:
        if len(pads) > 1:
            x = padded(x, {axis: pads[axis]}, mode, value)
        else:
            x = select(x, axis, sources[axis], value)
    return x


@operator("Pad")
def pad(call: Call) -> Activation:
    listed = call.optional(3)
    pads = np.zeros((call.rank, 2), np.int64)
    pads[slice(None) if listed is None else listed] = call.constant(1, "pads").reshape(2, -1).T
    sides = {call.axis(i): (a, b) for i, (a, b) in enumerate(pads.tolist()) if a or b}
    if any(call.x.shape[axis] + np.minimum(pair, 0).sum() < 1 for axis, pair in sides.items()):
        raise MisfitError("its negative pads leave nothing of an axis")
    mode = call.word("mode", "constant", "edge", "reflect", "wrap")
    return padded(call.x, sides, mode, call.scalar(2, "value", 0) if mode == "constant" else 0)


def sliced(x: Activation, axis: int, kept: range, is_open: bool) -> Activation:
    """`is_open` says that the slice runs to the end, whatever its last step leaves out."""
    cuts = -kept.start, 0 if is_open else kept.stop - x.shape[axis]

    def cut(image: Layer, yx: Shape) -> Layer:
        is_rows = yx[0] == axis
        image = layers.pad(image, (cuts[0], 0, cuts[1], 0) if is_rows else (0, cuts[0], 0, cuts[1]))
        if kept.step == 1 or len(kept) == 1 == image.shape[not is_rows]:
            return image
        step = min(kept.step, x.shape[axis])
        return layers.pool("max_pool", image, Window(stride=(step, 1) if is_rows else (1, step)))

    if kept == range(x.shape[axis]):
        return x
    return (kept.step > 0 and _in_image(x, [axis], cut)) or select(x, axis, np.array(kept))


def repeat(x: Activation, counts: Sequence[int]) -> Activation:
    """As np.tile."""

    def tile(image: Layer, yx: Shape, axis: int) -> Layer:
        return layers.tile(image, (counts[axis], 1) if yx[0] == axis else (1, counts[axis]))

    for axis, count in enumerate(counts):
        if count > 1:
            y = _in_image(x, [axis], partial(tile, axis=axis))
            x = y or select(x, axis, np.tile(np.arange(x.shape[axis]), count))
    return x


@operator("Tile")
def tile(call: Call) -> Activation:
    first, *counts = call.constant(1).tolist()
    if first != 1:
        raise ValueError("it repeats the batch, but samples must stay apart on axis 0")
    return repeat(call.x, counts)


@operator("DepthToSpace", "SpaceToDepth")
def blocks(call: Call) -> Activation:
    method = "depth_to_space" if call.node.op == "DepthToSpace" else "space_to_depth"
    order = "channels_last" if call.word("mode", "DCR", "CRD") == "DCR" else "channels_first"
    x = call.x.transposed((1, 2, 0))
    step = x.stored_as(x.shape).source
    keeps_step = isinstance(step, Step) and all(table.size == 1 for table in step.tables)
    image = step.x if isinstance(step, Step) and keeps_step else x.arranged(x.shape)
    y = Layer(method, (image,), ((call.node.get("blocksize"),) * 2, order))
    if y.size != image.size:
        raise MisfitError(f"{image.channels} channels do not fill whole blocks")
    source = step.of(y) if isinstance(step, Step) and keeps_step else y
    return Activation(source, Index.of(y.shape)).transposed((2, 0, 1))


def _sampling(call: Call, scales: Array | None) -> dict[str, str]:
    options = {"sampling": call.word("mode", "nearest", "linear")}
    if call.node.opset >= 11:
        coordinates = call.word("coordinate_transformation_mode", *COORDINATES)
        return options | {
            "coordinates": coordinates,
            "nearest": call.word("nearest_mode", *ROUNDINGS),
        }
    if options["sampling"] == "nearest" and scales is not None and scales.min() < 1:
        raise ValueError("before opset 11, ONNX does not say which pixels a smaller image keeps")
    return options | {"coordinates": "asymmetric", "nearest": "floor"}


@operator("Resize", "Upsample")
def resize(call: Call) -> Activation:
    x, given = call.x, call.optional(1 if call.node.opset < 11 else 2, "scales")
    if call.node.get("antialias", 0) or call.node.get("exclude_outside", 0):
        raise ValueError("antialias and exclude_outside are not supported")
    call.word("keep_aspect_ratio_policy", "stretch")
    scales = None
    if given is not None and given.size:
        scales = np.ones(call.rank, np.float32)
        scales[call.node.get("axes", slice(None))] = given
        axes = [call.axis(int(axis)) for axis in np.flatnonzero(scales != 1)]
    else:
        axes = [axis for axis, size in enumerate(x.shape) if size != call.shape[axis]]
    options = _sampling(call, scales)

    def resized(image: Layer, yx: Shape) -> Layer:
        if scales is None:
            size = tuple((*call.shape, 1)[axis] for axis in yx)
            return Layer("resize", (image,), (), {"size": size, **options})
        y, x = ((*scales[1:].tolist(), 1.0)[axis] for axis in yx)
        return Layer("resize", (image,), (), {"scale_y": y, "scale_x": x, **options})

    if not axes:
        return x
    only_copies = options["sampling"] == "nearest"
    if not (y := _in_image(x, axes, resized, only_copies=only_copies, may_transpose=True)):
        raise ValueError("it must resize one or two axes of a tensor that has three or four")
    return y

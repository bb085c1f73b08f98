"""The shape of each layer's value, by the builder's rules."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .constants import MisfitError, Shape, check_size

if TYPE_CHECKING:
    from .layers import Layer

Pair = tuple[int, int]
Padding = tuple[int, int, int, int]  # Top, left, bottom, right.

THE_REST, SAME_HEIGHT, SAME_WIDTH = -1, -2, -3  # Extents of a pattern, as in network.h.


@dataclass(frozen=True)
class Window:
    size: Pair = (1, 1)
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: Padding = (0, 0, 0, 0)
    ceil_mode: bool = False
    same: str = ""  # "upper" or "lower", if `padding` was worked out by that rule.
    output_padding: Pair | None = None  # Only a transposed convolution has it.

    @property
    def has_gaps(self) -> bool:
        """Whether some taps meet no cell of the image."""
        return any(self.padding) or self.output_padding is not None

    def positions(self, image: Shape) -> Pair:
        counts = []
        for axis, stride in enumerate(self.stride):
            before, after = self.padding[axis::2]
            reach = self.dilation[axis] * (self.size[axis] - 1) + 1
            if self.output_padding:
                cut = before + after - self.output_padding[axis]
                counts.append((image[axis] - 1) * stride + reach - cut)
                continue
            span = image[axis] + before + after - reach
            count = span // stride + 1
            overhangs = self.ceil_mode and span % stride and count * stride < image[axis] + before
            counts.append(count + bool(overhangs))
        return counts[0], counts[1]


def fit(pattern: Shape, elements: int, like: Shape) -> Shape:
    height, width, _ = (1, 1, *like)[-3:]
    shape = [{SAME_HEIGHT: height, SAME_WIDTH: width}.get(extent, extent) for extent in pattern]
    shape = [elements // -math.prod(shape) if extent == THE_REST else extent for extent in shape]
    if math.prod(shape) != elements:
        raise MisfitError(f"{elements} elements do not fit the shape {shape}")
    return tuple(shape)


def _positions(image: Shape, size: Pair, options: dict[str, Any]) -> Pair:
    if "same" in options:
        return -(-image[0] // options["stride"][0]), -(-image[1] // options["stride"][1])
    names = "stride", "dilation", "padding", "ceil_mode", "output_padding"
    return Window(size, **{n: options[n] for n in names if n in options}).positions(image)


def _shape(layer: Layer, shapes: Callable[[Layer], Shape]) -> Shape:
    method, arguments, options = (
        layer.method.removeprefix("binary_"),
        layer.arguments,
        layer.options,
    )
    x, other, *_ = *map(shapes, layer.inputs), (), ()
    match method:
        case "input":
            return tuple(arguments[0])
        case "constant":
            return tuple(arguments[0].shape)
        case "conv" | "conv_transpose":
            return *_positions(x, arguments[0].shape[1:3], options), len(arguments[0])
        case "dense" | "gather":
            return *x[:-1], len(arguments[0])
        case "max_pool" | "avg_pool":
            return *(_positions(x, options["kernel_size"], options) if options else (1, 1)), x[2]
        case "reduce":
            return *x[:-1], arguments[1]
        case "top_k" | "top_k_indices":
            return *x[:-1], arguments[0]
        case "concat":
            if x[:-1] != other[:-1]:
                raise MisfitError(f"it joins the shapes {list(x)} and {list(other)}")
            return *x[:-1], x[-1] + other[-1]
        case "flatten":
            return (math.prod(x),)
        case "reshape":
            return fit(arguments[0], math.prod(x), shapes(arguments[1]) if arguments[1:] else x)
        case "pad":
            return x[0] + sum(arguments[0][::2]), x[1] + sum(arguments[0][1::2]), x[2]
        case "tile":
            return x[0] * arguments[0][0], x[1] * arguments[0][1], x[2]
        case "expand":
            return *shapes(arguments[0])[:2], x[2]
        case "resize" if "scale_y" in options:
            sizes = np.array(x[:2], "f") * np.array([options["scale_y"], options["scale_x"]], "f")
            return *map(int, sizes), x[2]
        case "resize":
            return *(options.get("size") or shapes(options["like"])[:2]), x[2]
        case "depth_to_space":
            (height, width), _ = arguments
            return x[0] * height, x[1] * width, x[2] // (height * width)
        case "space_to_depth":
            (height, width), _ = arguments
            return fit((x[0] // height, x[1] // width, x[2] * height * width), math.prod(x), x)
    return np.broadcast_shapes(x, other)


def shape_of(layer: Layer, shapes: Callable[[Layer], Shape]) -> Shape:
    """Takes those of the earlier layers. Raises ValueError if they do not fit."""
    shape = _shape(layer, shapes)
    if min(shape) < 1:
        raise MisfitError("its output is empty")
    check_size(shape)
    return shape

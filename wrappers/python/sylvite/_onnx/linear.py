"""Convolutions and dense layers, on bits wherever their operands allow."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import reduce

import numpy as np

from .constants import Array
from .layers import Layer, Padding, Signs, Window, add, affine, finite, is_view, view

MAX_DEPTH = 2**24  # The builder's limit on the weights of a filter.
ROUNDING = 2**-24  # The relative error of one float32 operation.
# An exporter that evaluates w + (alpha * sign(w) - w) leaves the magnitudes a few ulps apart.
MAGNITUDE_TOLERANCE = 2**-19
# On bits, the smaller level of a sign is rounded as coarsely as the larger, unless it is 0.
MAX_LEVEL_RATIO = 64


class Padded(Layer):
    """A convolution that only adds a border, which a following convolution can add itself."""


def pad(x: Layer, padding: Padding, value: float) -> Layer:
    ones = np.ones((x.channels, 1, 1, 1), np.float32)
    options = {"padding": padding, "groups": x.channels, "pad_value": finite(value).item()}
    shape = (*Window(padding=padding).positions(x.shape), x.channels)
    return Padded("conv", (x,), shape, (ones,), options)


def _as_signs(x: Layer, depth: int = 8) -> Signs | None:
    """Exact, as the levels go through the same float32 steps as the values."""
    if x.signs or depth == 0 or not (x.method in ("affine", "max_pool") or is_view(x)):
        return x.signs
    if (signs := _as_signs(x.inputs[0], depth - 1)) is None:
        return None
    planes, levels = signs.planes, signs.levels
    if x.method == "affine":
        return Signs(planes, levels * x.arguments[0] + x.arguments[1])
    if x.method == "max_pool":
        if len(planes) == 1 and (levels[0] <= levels[1]).all():
            return Signs([replace(x, inputs=(planes[0],))], levels)
    elif x.channels % levels.shape[1] == 0 or (levels == levels[:, :1]).all():
        levels = levels[:, np.arange(x.channels) % levels.shape[1]]
        return Signs([view(plane, x.shape) for plane in planes], levels)
    return None


def _line(signs: Signs) -> tuple[Array, Array] | None:
    """The scale and bias that give the levels from the sum of the planes, if they give all well."""
    levels = signs.levels.astype(np.float64)
    low, high = levels[0], levels[-1]
    scale, bias = (high - low) / (2 * len(signs.planes)), (high + low) / 2
    small, large = np.sort(abs(levels[[0, -1]]), 0)
    is_even = abs(levels[1:-1] - bias) <= MAGNITUDE_TOLERANCE * abs(levels[1:-1])
    is_balanced = (small == 0) | (small * MAX_LEVEL_RATIO >= large)
    return (
        (scale, bias) if is_even.all() and is_balanced.all() and np.isfinite(large).all() else None
    )


def _magnitudes(weights: Array, tolerance: float) -> Array | None:
    """Each filter's alpha, if all its weights are +alpha, -alpha or 0.

    With no tolerance this is exact. Otherwise it must also change a sum over signs by no more than
    adding n terms in float32 does, which is about n * ROUNDING * alpha.
    """
    sizes = abs(weights).reshape(len(weights), -1)
    largest, is_used = sizes.max(1), sizes > 0
    shortfalls = np.subtract(largest[:, None], sizes, out=sizes, where=is_used)
    alphas: Array = largest.astype(np.float64)
    if ((worst := shortfalls.max(1)) > tolerance * alphas).any():
        return None
    if not worst.any():
        return alphas
    counts = np.count_nonzero(is_used, 1)
    means = shortfalls.sum(1, np.float64) / np.maximum(counts, 1)
    squares = np.einsum("ij,ij->i", shortfalls, shortfalls, dtype=np.float64) - counts * means**2
    return alphas - means if (squares <= (counts * ROUNDING * alphas) ** 2).all() else None


def _weight_planes(weights: Array) -> list[Array]:
    """Packed signs whose mean is the sign of each weight. A filter of zeros has an alpha of 0."""
    filters = weights.reshape(len(weights), -1)
    has_zeros = (filters.any(1) & ~filters.all(1)).any()
    return [_pack_bits(weights > 0), *([_pack_bits(weights >= 0)] if has_zeros else [])]


def _pack_bits(bits: Array) -> Array:
    """As sylvite.pack_bits, which may not have been compiled."""
    spare = [(0, 0)] * (bits.ndim - 1) + [(0, -bits.shape[-1] % 32)]
    packed = np.packbits(np.pad(bits, spare), axis=-1, bitorder="little")
    return np.ascontiguousarray(packed).view("<u4")


def _layer(x: Layer, weights: Array, window: Window | None, groups: int, fill: float) -> Layer:
    kind = "binary_" if weights.dtype == np.uint32 else ""
    if window is None:
        return Layer(f"{kind}dense", (x,), (len(weights),), (weights,))
    options = {
        "stride": window.stride,
        "padding": window.padding,
        "dilation": window.dilation,
        "groups": groups,
        "pad_value": fill,
    }
    shape = (*window.positions(x.shape), len(weights))
    return Layer(f"{kind}conv", (x,), shape, (weights,), options)


def _on_bits(
    signs: Signs, weights: Array, bias: Array, window: Window | None, groups: int, fill: float
) -> Layer | None:
    """Moves the scale and bias of the signs past the weights, if that leaves them binary.

    The sums of bits are exact, and so is their offset for levels of 0 and 1. The result is then
    rounded when it is scaled, and when the bias is added.
    """
    if (line := _line(signs)) is None:
        return None
    scale, middle = line

    def for_each_weight(values: Array) -> Array:
        rows = np.repeat(values.reshape(groups, -1), len(weights) // groups, axis=0)
        return rows.reshape(len(weights), *[1] * (weights.ndim - 2), -1)

    padded = window is not None and any(window.padding)
    # A channel that is the fill throughout suits any padding.
    matters = padded & ((scale != 0) | (middle != fill))
    fills = np.unique((fill - middle[matters]) / (scale[matters] * len(signs.planes)))
    if fills.tolist() not in ([], [-1], [0], [1]):
        return None
    unit = abs(scale).max() or 1
    scaled = weights if (scale == unit).all() else weights * for_each_weight(scale / unit)
    if (alphas := _magnitudes(scaled, MAGNITUDE_TOLERANCE)) is None:
        return None
    planes, depth, fill = _weight_planes(scaled), math.prod(weights.shape[1:]), float(fills.sum())
    offset = np.zeros(1)
    if middle.any():
        # A channel adds w * middle: in steps of alpha if it varies, and otherwise to the bias.
        steps = for_each_weight(np.divide(middle, scale, np.zeros_like(scale), where=scale != 0))
        constant = for_each_weight(np.where(scale == 0, middle, 0))
        offset = (np.sign(scaled) * steps).reshape(len(weights), -1).sum(1) * len(planes)
        bias = bias + (weights * constant).reshape(len(weights), -1).sum(1)

    sums = [_layer(x, bits, window, groups, fill) for x in signs.planes for bits in planes]
    for layer in sums:
        layer.integers = range(-depth, depth + 1, 1 if padded and fill == 0 else 2)
    return affine(affine(reduce(add, sums), 1, offset), alphas * unit / len(planes), bias)


def linear(
    x: Layer, weights: Array, bias: Array | None, window: Window | None = None, groups: int = 1
) -> Layer:
    """Takes weights [O, KH, KW, C / groups] with a window, and [O, C] without."""
    if (depth := math.prod(weights.shape[1:])) > MAX_DEPTH:
        raise ValueError(f"it sums {depth} terms for each output, but may sum at most {MAX_DEPTH}")
    weights = finite(weights)
    bias = np.zeros(1) if bias is None else bias
    fill = 0.0
    # Two borders are one, exactly, if they hold the same number.
    if window and isinstance(x, Padded) and not (x.options["pad_value"] and any(window.padding)):
        top, left, bottom, right = np.add(window.padding, x.options["padding"]).tolist()
        window = replace(window, padding=(top, left, bottom, right))
        x, fill = x.inputs[0], x.options["pad_value"]

    if (signs := _as_signs(x)) and (layer := _on_bits(signs, weights, bias, window, groups, fill)):
        return layer
    # Scaling the sum instead of its terms only moves a rounding.
    if (alphas := _magnitudes(weights, 0)) is not None and len(
        bits := _weight_planes(weights)
    ) == 1:
        return affine(_layer(x, bits[0], window, groups, fill), alphas, bias)
    return affine(_layer(x, weights, window, groups, fill), 1, bias)


def mix_channels(x: Layer, weights: Array) -> Layer:
    """Multiplies each pixel, or the vector, by weights [O, C]."""
    if len(x.shape) == 1:
        return linear(x, weights, None)
    return linear(x, weights[:, None, None, :], None, Window())

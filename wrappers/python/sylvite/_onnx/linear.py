"""Convolutions and dense layers, on bits wherever their operands allow."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from .constants import Array
from .layers import Layer, Padding, Window, add, affine, finite, is_view, view

# An exporter that evaluates w + (alpha * sign(w) - w) leaves the magnitudes a few ulps apart.
MAGNITUDE_TOLERANCE = 2**-19


class Padded(Layer):
    """A convolution that only adds a border, which a following convolution can add itself."""


def pad(x: Layer, padding: Padding, value: float) -> Layer:
    ones = np.ones((x.channels, 1, 1, 1), np.float32)
    options = {"padding": padding, "groups": x.channels, "pad_value": finite(value).item()}
    shape = (*Window(padding=padding).positions(x.shape), x.channels)
    return Padded("conv", (x,), shape, (ones,), options)


@dataclass
class Signs:
    """scale * sum(planes) + bias, with one scale and bias a channel, and planes of +1 and -1.

    A sign with three values is the mean of two planes, which differ only at zero.
    """

    planes: list[Layer]
    scale: Array
    bias: Array


def _as_signs(x: Layer, depth: int = 8) -> Signs | None:
    if x.method == "sign":
        return Signs([x], np.ones(x.channels), np.zeros(x.channels))
    if depth == 0 or not (x.method in ("add", "affine", "max_pool") or is_view(x)):
        return None
    if (signs := _as_signs(x.inputs[0], depth - 1)) is None:
        return None
    planes, scale, bias = signs.planes, signs.scale, signs.bias
    if x.method == "affine":
        return Signs(planes, scale * x.arguments[0], bias * x.arguments[0] + x.arguments[1])
    if x.method == "add":
        other = _as_signs(x.inputs[1], depth - 1)
        if other and len(planes + other.planes) == 2 and (other.scale == scale).all():
            return Signs(planes + other.planes, scale, bias + other.bias)
    elif x.method == "max_pool":
        if len(planes) == 1 and (scale >= 0).all():
            return Signs([replace(x, inputs=(planes[0],))], scale, bias)
    elif x.channels % len(scale) == 0 or np.ptp(scale) == np.ptp(bias) == 0:
        scale, bias = np.resize(scale, x.channels), np.resize(bias, x.channels)
        return Signs([view(plane, x.shape) for plane in planes], scale, bias)
    return None


def _magnitudes(weights: Array) -> Array | None:
    """Each filter's alpha, if all its weights are +alpha, -alpha or 0."""
    sizes = abs(weights).reshape(len(weights), -1)
    if ((sizes > 0) & (sizes < sizes.max(1, keepdims=True) * (1 - MAGNITUDE_TOLERANCE))).any():
        return None
    alphas: Array = sizes.sum(1, dtype=np.float64) / np.maximum(np.count_nonzero(sizes, 1), 1)
    return alphas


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
    """Moves the scale and bias of the signs past the weights, if that leaves them binary."""

    def for_each_weight(values: Array) -> Array:
        rows = np.repeat(values.reshape(groups, -1), len(weights) // groups, axis=0)
        return rows.reshape(len(weights), *[1] * (weights.ndim - 2), -1)

    padded = window is not None and any(window.padding)
    # A channel that is the fill throughout suits any padding.
    matters = padded & ((signs.scale != 0) | (signs.bias != fill))
    fills = np.unique((fill - signs.bias[matters]) / (signs.scale[matters] * len(signs.planes)))
    if fills.tolist() not in ([], [-1], [0], [1]):
        return None
    scaled = weights * for_each_weight(signs.scale.astype(np.float32))
    if (alphas := _magnitudes(scaled)) is None:
        return None
    if signs.bias.any():
        bias = bias + (weights * for_each_weight(signs.bias)).reshape(len(weights), -1).sum(1)

    planes, depth, fill = _weight_planes(scaled), math.prod(weights.shape[1:]), float(fills.sum())
    sums = [_layer(x, bits, window, groups, fill) for x in signs.planes for bits in planes]
    for layer in sums:
        layer.integers = range(-depth, depth + 1, 1 if padded and fill == 0 else 2)
    return affine(reduce(add, sums), alphas / len(planes), bias)


def linear(
    x: Layer, weights: Array, bias: Array | None, window: Window | None = None, groups: int = 1
) -> Layer:
    """Takes weights [O, KH, KW, C / groups] with a window, and [O, C] without."""
    weights = finite(weights)
    bias = np.zeros(1) if bias is None else bias
    fill = 0.0
    if window and isinstance(x, Padded) and not (x.options["pad_value"] and any(window.padding)):
        top, left, bottom, right = np.add(window.padding, x.options["padding"]).tolist()
        window = replace(window, padding=(top, left, bottom, right))
        x, fill = x.inputs[0], x.options["pad_value"]

    if (signs := _as_signs(x)) and (layer := _on_bits(signs, weights, bias, window, groups, fill)):
        return layer
    if (alphas := _magnitudes(weights)) is not None and len(bits := _weight_planes(weights)) == 1:
        return affine(_layer(x, bits[0], window, groups, fill), alphas, bias)
    return affine(_layer(x, weights, window, groups, fill), 1, bias)


def mix_channels(x: Layer, weights: Array, bias: Array | None = None) -> Layer:
    """Multiplies each pixel, or the vector, by weights [O, C]."""
    if len(x.shape) == 1:
        return linear(x, weights, bias)
    return linear(x, weights[:, None, None, :], bias, Window())

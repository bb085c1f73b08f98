"""Convolutions and dense layers, on bits wherever their operands allow."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from .constants import Array
from .layers import Layer, Signs, add, affine, concat, finite, gather, is_view, view
from .shapes import Window

MAX_DEPTH = 2**24  # The builder's limit on the weights of a filter.
ROUNDING = 2**-24  # The relative error of one float32 operation.
# An exporter that evaluates w + (alpha * sign(w) - w) leaves the magnitudes a few ulps apart.
MAGNITUDE_TOLERANCE = 2**-19
# On bits, the smaller level of a sign is rounded as coarsely as the larger, unless it is 0.
MAX_LEVEL_RATIO = 64
# With fewer channels in a group, a correction in float costs about what the whole layer would.
MIN_CORRECTED_CHANNELS = 8
RARE = 4  # One filter in so many.
# Weights look binary if a filter has this many, and most are this near to one of two values.
MIN_TELLING_DEPTH, NEARLY = 8, 2**-6
NOT_TWO_VALUED = "its input is a sign, but a filter's weights have more than two values"
NOT_SIGNS = "its weights are binary, but its input is not a sign"


class _NotOnBitsError(Exception):
    """Says why a layer on signs must run in float."""


def _as_signs(x: Layer, depth: int = 8) -> Signs | None:
    """Exact, as the levels go through the same float32 steps as the values."""
    if x.signs or depth == 0 or not (x.method in ("affine", "max_pool") or is_view(x)):
        return x.signs
    if (signs := _as_signs(x.inputs[0], depth - 1)) is None:
        return None
    plane, levels = signs.plane, signs.levels
    if x.method == "affine":
        return Signs(plane, levels * x.arguments[0] + x.arguments[1])
    if x.method == "max_pool":
        if len(levels) == 2 and (levels[0] <= levels[1]).all():
            return Signs(replace(x, inputs=(plane,)), levels)
    elif x.channels % levels.shape[1] == 0 or (levels == levels[:, :1]).all():
        return Signs(view(plane, x.shape), levels[:, np.arange(x.channels) % levels.shape[1]])
    return None


def _are_balanced(low: Array, high: Array) -> bool:
    small, large = np.sort(abs(np.stack([low, high])), 0)
    return bool((((small == 0) | (small * MAX_LEVEL_RATIO >= large)) & np.isfinite(large)).all())


def _line(signs: Signs) -> tuple[Array, Array]:
    """The scale and bias that give the levels from the plane."""
    levels = signs.levels.astype(np.float64)
    low, high = levels[0], levels[-1]
    scale, bias = (high - low) / 2, (high + low) / 2
    if not (abs(levels[1:-1] - bias) <= MAGNITUDE_TOLERANCE * abs(levels[1:-1])).all():
        raise _NotOnBitsError("the three values of its input are not evenly spaced")
    if not _are_balanced(low, high):
        raise _NotOnBitsError(
            f"one value of its input is over {MAX_LEVEL_RATIO} times as large as the other"
        )
    return scale, bias


def _magnitudes(weights: Array, tolerance: float) -> Array | None:
    """Each filter's alpha, if all its weights are +alpha, -alpha or 0.

    With no tolerance this is exact. Otherwise it must also change a sum over signs by no more than
    adding n terms in float32 does, which is about n * ROUNDING * alpha.
    """
    if len(weights) > 1 and _magnitudes(weights[:1], tolerance) is None:
        return None  # Ordinary weights need no more than this glance.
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


def _centres(weights: Array) -> Array:
    """Each filter's beta, where its weights are beta +- alpha. It broadcasts to them."""
    axes = tuple(range(1, weights.ndim))
    low, high = (f(weights, axes, keepdims=True).astype(np.float64) for f in (np.min, np.max))
    centres: Array = (low + high) / 2
    if any(_magnitudes(weights[:n] - centres[:n], MAGNITUDE_TOLERANCE) is None for n in (1, None)):
        raise _NotOnBitsError(_why_not_two_valued(weights))
    if not _are_balanced(low, high):
        raise _NotOnBitsError(f"one weight of a filter is over {MAX_LEVEL_RATIO} times the other")
    return centres


def _looks_binary(weights: Array) -> bool:
    """Judges by a few filters."""
    rows = weights[:4].reshape(min(len(weights), 4), -1)
    low, high = np.quantile(rows, [0.1, 0.9], axis=1, keepdims=True)
    is_near = np.minimum(abs(rows - low), abs(rows - high)) < NEARLY * (high - low)
    return rows.shape[1] >= MIN_TELLING_DEPTH and bool(is_near.mean() >= 0.9)


def _why_not_two_valued(weights: Array) -> str:
    if _looks_binary(weights):
        return "a filter's weights are nearly two values, but differ by more than rounding"
    return NOT_TWO_VALUED


def _filters_with_zeros(weights: Array) -> Array:
    """One that is all zeros does not count, as it has an alpha of 0."""
    is_used = weights.reshape(len(weights), -1) != 0
    return np.flatnonzero(is_used.any(1) & ~is_used.all(1))


def _pack_bits(bits: Array) -> Array:
    """As sylvite.pack_bits, which may not have been compiled."""
    spare = [(0, 0)] * (bits.ndim - 1) + [(0, -bits.shape[-1] % 32)]
    packed = np.packbits(np.pad(bits, spare), axis=-1, bitorder="little")
    return np.ascontiguousarray(packed).view("<u4")


def _layer(x: Layer, weights: Array, window: Window | None, groups: int, fill: float) -> Layer:
    kind = "binary_" if weights.dtype == np.uint32 else ""
    if window is None:
        return Layer(f"{kind}dense", (x,), (weights,))
    options = {
        "stride": window.stride,
        "padding": window.padding,
        "dilation": window.dilation,
        "groups": groups,
    }
    if window.output_padding:
        options["output_padding"] = window.output_padding
        return Layer(f"{kind}conv_transpose", (x,), (weights,), options)
    return Layer(f"{kind}conv", (x,), (weights,), options | {"pad_value": fill}, same=window.same)


def _for_each_weight(values: Array, weights: Array, groups: int) -> Array:
    """Spreads one value for each input channel, so that they broadcast to the weights."""
    rows = np.repeat(values.reshape(groups, -1), len(weights) // groups, axis=0)
    return rows.reshape(len(weights), *[1] * (weights.ndim - 2), -1)


def _filter_sums(terms: Array) -> Array:
    return np.asarray(terms.reshape(len(terms), -1).sum(1))


def _on_bits(
    signs: Signs, weights: Array, bias: Array, window: Window | None, groups: int, fill: float
) -> Layer:
    """Moves the scale and bias of the signs past the weights, if that leaves them binary.

    The sums of bits are exact, and so is their offset for levels of 0 and 1. The result is then
    rounded when it is scaled, and when the bias is added.
    """
    scale, middle = _line(signs)
    spread = partial(_for_each_weight, weights=weights, groups=groups)
    padded = window is not None and window.has_gaps
    # A channel that is the fill throughout suits any padding.
    matters = padded & ((scale != 0) | (middle != fill))
    fills = np.unique((fill - middle[matters]) / scale[matters])
    unit = abs(scale).max() or 1
    scaled = weights if (scale == unit).all() else weights * spread(scale / unit)
    alphas = _magnitudes(scaled, MAGNITUDE_TOLERANCE)
    possible = [0] if window and window.output_padding else [-1, 0, 1]
    if alphas is None or len(fills) > 1 or not np.isin(fills, possible).all():
        return _corrected(signs, weights, bias, window, groups, fill, alphas is not None)

    offset = np.zeros(1)
    if middle.any():
        # A channel adds w * middle: in steps of alpha if it varies, and otherwise to the bias.
        steps = np.divide(middle, scale, np.zeros_like(scale), where=scale != 0)
        offset = _filter_sums(np.sign(scaled) * spread(steps))
        bias = bias + _filter_sums(weights * spread(np.where(scale == 0, middle, 0)))
    total, count = _sum_of_bits(signs, scaled, window, groups, float(fills.sum()))
    return affine(affine(total, 1, offset * count), alphas * unit / count, bias)


def _sum_of_bits(
    signs: Signs, weights: Array, window: Window | None, groups: int, fill: float
) -> tuple[Layer, int]:
    """The products of the plane with the signs of the weights, and how many times each counts.

    A weight of 0 is -1 in one sum and +1 in a second. If few filters hold one, as happens by chance
    among millions of latent weights, only those are summed again.
    """
    depth = math.prod(weights.shape[1:])
    has_zeros = len(signs.levels) == 3 or (window and window.has_gaps and fill == 0)
    first = _layer(signs.plane, _pack_bits(weights > 0), window, groups, fill)
    first.integers = range(-depth, depth + 1, 1 if has_zeros else 2)
    if not len(again := _filters_with_zeros(weights)):
        return first, 1
    if groups == 1 and len(again) * RARE <= len(weights):
        few = _layer(signs.plane, _pack_bits(weights[again] >= 0), window, groups, fill)
        channels = np.arange(len(weights))
        channels[again] = len(weights) + np.arange(len(again))
        second = gather(concat(first, few), channels)
    else:
        second = _layer(signs.plane, _pack_bits(weights >= 0), window, groups, fill)
    second.integers = first.integers
    return add(first, second), 2


def _corrected(
    signs: Signs,
    weights: Array,
    bias: Array,
    window: Window | None,
    groups: int,
    fill: float,
    is_symmetric: bool,
) -> Layer:
    """For weights of beta +- alpha, and for padding that is no value of a sign.

    With inputs of scale * s + middle and weights of alpha * t + beta, where s and t are signs,

        y = scale * alpha * sum(s * t) + scale * beta * sum(s) + sum((middle - fill) * w)
            + fill * (the sum of all w),

    where the first three sums skip the padding. The first is the binary layer. The next two are
    one float layer on two channels a group: the sum of the group's signs, and 1. The result is
    rounded as a sum would be whose terms are all as large as the largest.
    """
    scale, middle = _line(signs)
    spread = partial(_for_each_weight, weights=weights, groups=groups)
    unit = abs(scale).max() or 1
    betas = np.zeros(1) if is_symmetric else _centres(weights)
    if not is_symmetric and (abs(scale) != unit).any():
        raise _NotOnBitsError("the channels of its input have different scales")
    scaled = (weights - betas) * spread(scale / unit)
    if (alphas := _magnitudes(scaled, MAGNITUDE_TOLERANCE)) is None:
        raise _NotOnBitsError(_why_not_two_valued(weights))
    if weights.shape[-1] < MIN_CORRECTED_CHANNELS:
        cause = "padding is no value of the sign" if is_symmetric else "weights are off centre"
        raise _NotOnBitsError(f"its {cause}, which takes {MIN_CORRECTED_CHANNELS} channels a group")

    terms = {}  # The weights of each channel of the correction, by its place in a group's sums.
    if not is_symmetric:
        terms[0] = np.broadcast_to(betas[..., 0] * unit, weights.shape[:-1])
    if window is None or not window.has_gaps:
        fill, bias = 0, bias + _filter_sums(weights * spread(middle))
    elif (middle != fill).any():
        terms[-1] = (weights * spread(middle - fill)).sum(-1)
    bias = bias + fill * weights.reshape(len(weights), -1).sum(1, np.float64)

    directions = _pack_bits(scale.reshape(groups, *[1] * (weights.ndim - 2), -1) > 0)
    sums = _layer(signs.plane, directions, window and Window(), groups, 0.0)
    channels = np.array([place or group for group in range(groups) for place in terms])
    taps = finite(np.stack(list(terms.values()), -1))
    correction = _layer(gather(sums, channels, 1), taps, window, groups, 0.0)
    total, count = _sum_of_bits(signs, scaled, window, groups, 0.0)
    return add(affine(total, alphas * unit / count, bias), correction)


def linear(
    x: Layer, weights: Array, bias: Array | None, window: Window | None = None, groups: int = 1
) -> Layer:
    """Takes weights [O, KH, KW, C / groups] with a window, and [O, C] without."""
    if (depth := math.prod(weights.shape[1:])) > MAX_DEPTH:
        raise ValueError(f"it sums {depth} terms for each output, but may sum at most {MAX_DEPTH}")
    weights = finite(weights)
    bias = np.zeros(1) if bias is None else bias
    fill, why_float = 0.0, ""
    if window and x.method == "pad" and not window.output_padding:
        border, mode, value = x.arguments
        # Two borders are one, exactly, if they hold the same number.
        if mode == "constant" and min(border) >= 0 and not (value and window.has_gaps):
            top, left, bottom, right = np.add(window.padding, border).tolist()
            window = replace(window, padding=(top, left, bottom, right), same="")
            x, fill = x.inputs[0], value

    if signs := _as_signs(x):
        try:
            return _on_bits(signs, weights, bias, window, groups, fill)
        except _NotOnBitsError as error:
            why_float = str(error)
    elif _looks_binary(weights):
        why_float = NOT_SIGNS
    # Scaling the sum instead of its terms only moves a rounding.
    if (alphas := _magnitudes(weights, 0)) is not None and not len(_filters_with_zeros(weights)):
        weights = _pack_bits(weights > 0)
    else:
        alphas = np.ones(1)
    sums = _layer(x, weights, window, groups, fill)
    sums.why_float = why_float
    return affine(sums, alphas, bias)


def mix_channels(x: Layer, weights: Array) -> Layer:
    """Multiplies each pixel, or the vector, by weights [O, C]."""
    if len(x.shape) == 1:
        return linear(x, weights, None)
    return linear(x, weights[:, None, None, :], None, Window())

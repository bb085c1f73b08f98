"""The layers of NetworkBuilder, as data. A layer's value is a vector [C] or an image [H, W, C]."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import reduce
from operator import attrgetter
from typing import Any

import numpy as np
import numpy.typing as npt

from .constants import Array, Shape
from .shapes import Padding, Pair, Window, shape_of

INPUT_BOUND = 256.0  # That of pixels, which other inputs are assumed to keep to; see Layer.bound.
LARGEST = float(np.finfo(np.float32).max)


@dataclass(eq=False, repr=False)
class Layer:
    """The call builder.method(*inputs, *arguments, **options)."""

    method: str
    inputs: tuple[Layer, ...]
    arguments: tuple[Any, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    integers: range | None = None  # If it is known to give no other values.
    signs: Signs | None = None  # If it is known to follow from bits.
    same: str = ""  # The rule that its padding came from, if that depends on the image's size.
    why_float: str = ""  # If it looks binary, but does not run on bits.
    shape: Shape = field(init=False)
    # No value is larger in size, if no input is above INPUT_BOUND. It only guides estimators.py.
    bound: float = field(init=False)
    arrangements: dict[object, Layer] = field(init=False, default_factory=dict)  # Reordered copies.

    def __post_init__(self) -> None:
        self.shape = shape_of(self, attrgetter("shape"))
        self.bound = _bound(self)

    @property
    def channels(self) -> int:
        return self.shape[-1]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_linear(self) -> bool:
        return "conv" in self.method or "dense" in self.method


@dataclass
class Signs:
    """A layer is levels[0][channel] where `plane` is -1, and levels[-1][channel] where it is +1.

    If the plane is a sign with three values, there is a level for 0 between them.
    """

    plane: Layer
    levels: Array


def _bound(layer: Layer) -> float:
    method, arguments = layer.method, layer.arguments
    x = max((source.bound for source in layer.inputs), default=INPUT_BOUND)
    x = max(x, abs(layer.options.get("pad_value", 0)))
    match method:
        case "sign" | "ternary_sign" | "softmax" | "l2_normalize":
            return 1
        case "add" | "subtract":
            x += min(source.bound for source in layer.inputs)
        case "multiply":
            x *= min(source.bound for source in layer.inputs)
        case "constant":
            x = float(abs(arguments[0]).max())
        case "reduce" if arguments[0] == "sum":
            x *= layer.inputs[0].size / layer.size
        case "apply" if arguments[0] in ("sigmoid", "tanh", "erf"):
            return 1
        case "apply" if arguments[0] not in ("exp", "log"):
            x += 1
        case "power" if 0 <= arguments[0] <= 4:
            x **= arguments[0]
        case "apply" | "power":
            x = math.inf
        case "layer_norm" | "rms_norm" | "group_norm":
            x = math.sqrt(layer.size if method == "group_norm" else layer.channels)
        case "top_k_indices":
            x = layer.inputs[0].channels
        case "affine":
            x = x * float(abs(arguments[0]).max()) + float(abs(arguments[1]).max())
        case "divide":
            x = x / float(abs(arguments[0]).min()) if arguments else math.inf
        case "prelu":
            x *= max(1, float(abs(arguments[0]).max()))
        case "clip":
            x = float(abs(np.clip([-x, x], *arguments)).max())
        case "gather" | "pad":
            x = max(x, abs(arguments[-1]))
        case "log_softmax":
            x = 2 * x + math.log(layer.channels)
        case "conv" | "conv_transpose" | "dense":
            x *= float(abs(arguments[0]).reshape(layer.channels, -1).sum(1, np.float64).max())
        case "binary_conv" | "binary_conv_transpose" | "binary_dense":
            taps = math.prod(arguments[0].shape[1:-1])
            x *= taps * layer.inputs[0].channels // layer.options.get("groups", 1)
    return min(x, LARGEST)


def finite(values: npt.ArrayLike) -> Array:
    array = np.ascontiguousarray(values, np.float32)
    if not np.isfinite(array).all():
        raise ValueError("a weight or constant is infinite or NaN")
    return array


def _per_channel(values: npt.ArrayLike) -> Array:
    array = finite(values).ravel()
    return array[:1] if (array == array[0]).all() else array


def affine(x: Layer, scale: npt.ArrayLike = 1, bias: npt.ArrayLike = 0) -> Layer:
    scale, bias = _per_channel(scale), _per_channel(bias)
    if (scale == 1).all() and not bias.any():
        return x
    # A scale that this node has just added, and then a bias, are the two steps of one layer.
    is_new_scale = x.method == "affine" and not (x.name or x.signs or x.arguments[1].any())
    if is_new_scale and (scale == 1).all():
        x, scale = x.inputs[0], x.arguments[0]
    return Layer("affine", (x,), (scale, bias))


def divide(x: Layer, divisor: npt.ArrayLike) -> Layer:
    divisor = _per_channel(divisor)
    if not divisor.all():
        raise ValueError("it divides by zero")
    # Only a power of two has an exact reciprocal, and not even that if it is subnormal.
    if (abs(np.frexp(divisor)[0]) == 0.5).all() and np.isfinite(1 / divisor).all():
        return affine(x, 1 / divisor)
    return Layer("divide", (x,), (divisor,))


def clip(x: Layer, lowest: float, highest: float) -> Layer:
    if math.isnan(lowest) or math.isnan(highest):
        raise ValueError("a bound is NaN")
    return Layer("clip", (x,), (float(min(lowest, highest)), float(highest)))


def prelu(x: Layer, slope: npt.ArrayLike) -> Layer:
    return Layer("prelu", (x,), (_per_channel(slope),))


def apply(x: Layer, function: str) -> Layer:
    return Layer("apply", (x,), (function,))


def power(x: Layer, exponent: float) -> Layer:
    return x if exponent == 1 else Layer("power", (x,), (finite(exponent).item(),))


def sign(x: Layer, threshold: Array, at_threshold: int) -> Layer:
    if np.isnan(threshold).any():
        raise ValueError("a threshold is NaN")
    levels = threshold.astype(np.float32).ravel()
    if at_threshold == 0:
        return Layer("ternary_sign", (x,), (levels,))
    return Layer("sign", (x,), (levels, at_threshold > 0))


def constant(values: Array) -> Layer:
    """Takes a vector or an image."""
    image = finite(values).reshape((1, 1, *values.shape)[-3:])
    return view(Layer("constant", (), (image,)), values.shape)


def combine(method: str, a: Layer, b: Layer) -> Layer:
    """Element by element, where an extent of 1 is repeated."""
    y = Layer(method, (a, b))
    if method == "add" and (i := a.integers) and (j := b.integers):
        y.integers = range(i[0] + j[0], i[-1] + j[-1] + 1, math.gcd(i.step, j.step))
    return y


def add(a: Layer, b: Layer) -> Layer:
    return combine("add", a, b)


def reduce_channels(x: Layer, reduction: str, groups: int = 1) -> Layer:
    if x.channels == groups:
        return x
    return Layer("reduce", (x,), (reduction, groups))


def reduce_pixels(x: Layer, reduction: str) -> Layer:
    if x.size == x.channels:
        return x
    if method := {"mean": "avg_pool", "max": "max_pool"}.get(reduction):
        return Layer(method, (x,))
    return reduce_channels(transpose(x, x.channels), reduction, x.channels)


def choose(plane: Layer, levels: Array) -> Layer:
    """The layer that Signs describes, with exactly those levels."""
    levels = finite(levels)
    low, high = levels[[0, -1]].astype(np.float64)
    scale, bias = finite((high - low) / 2), finite((high + low) / 2)
    signs = np.linspace(-1, 1, len(levels), dtype=np.float32)[:, None]
    # One affine map is exact for such levels as -1, 0 and 1, but not for -1e9 and 1.
    if np.array_equal(signs * scale + bias, levels):
        y = affine(plane, scale, bias)
    else:  # Each mask is 1 at its level and 0 elsewhere, so a level has only zeros added to it.
        at = [affine(prelu(plane, -1), -1, 1)] * (len(levels) - 2)
        masks = [clip(affine(plane, -1), 0, 1), *at, clip(plane, 0, 1)]
        y = reduce(add, map(affine, masks, levels))
    y.signs = Signs(plane, np.broadcast_to(levels, (len(levels), y.channels)))
    return y


def concat(a: Layer, b: Layer) -> Layer:
    return Layer("concat", (a, view(b, (*a.shape[:-1], b.channels))))


def gather(x: Layer, channels: Array, fill: float = 0) -> Layer:
    """A channel of -1 is `fill`."""
    if x.method == "gather" and channels.min() >= 0:
        x, channels, fill = x.inputs[0], x.arguments[0][channels], x.arguments[1]
    if len(channels) == x.channels and (channels == np.arange(x.channels)).all():
        return x
    arguments = (channels.astype(np.int64), finite(fill).item())
    return Layer("gather", (x,), arguments)


def pad(x: Layer, padding: Padding, mode: str = "constant", value: float = 0) -> Layer:
    """Negative padding cuts."""
    return Layer("pad", (x,), (padding, mode, finite(value).item())) if any(padding) else x


def tile(x: Layer, repeats: Pair) -> Layer:
    return Layer("tile", (x,), (repeats,))


def pool(method: str, x: Layer, window: Window, **options: bool) -> Layer:
    if window.dilation != (1, 1):
        raise ValueError("dilated pooling is not supported")
    if any(pad >= size for pad, size in zip(window.padding, window.size * 2, strict=True)):
        raise ValueError("its padding must be smaller than its kernel")
    geometry = {
        "kernel_size": window.size,
        "stride": window.stride,
        "padding": window.padding,
        "ceil_mode": window.ceil_mode,
    }
    return Layer(method, (x,), (), geometry | options, same=window.same)


def is_view(x: Layer) -> bool:
    """Whether it only gives another shape to the same elements, in the same order."""
    return x.method == "reshape" or (x.method == "flatten" and x.arguments == ("NHWC",))


def view(x: Layer, shape: Shape) -> Layer:
    if x.shape != shape and is_view(x):
        x = x.inputs[0]
    if x.shape == shape:
        return x
    if len(shape) == 1:
        return Layer("flatten", (x,), ("NHWC",))
    return Layer("reshape", (x,), (shape,))


def transpose(x: Layer, columns: int) -> Layer:
    """Reads the elements as a matrix with that many columns, and lists them column by column."""
    if len(x.shape) == 1 or x.channels != columns:
        x = view(x, (1, x.size // columns, columns))
    return Layer("flatten", (x,), ("NCHW",))


_FUNCTIONS: dict[str, Any] = {
    "affine": lambda x, scale, bias: x * scale + bias,
    "clip": np.clip,
    "divide": np.divide,
    "gather": lambda x, channels, fill: np.where(
        channels < 0, fill, x.take(channels, 1, mode="clip")
    ),
    "max_pool": lambda x: x,
    "prelu": lambda x, slope: np.where(x > 0, x, x * slope),
}


def may_equal(x: Layer, values: Array) -> bool:
    """False if x is a function of integer sums, and no sum takes a channel to its value.

    This is exact: it tries every sum, with the network's own float32 steps.
    """
    steps: list[Layer] = []
    while x.integers is None and len(x.inputs) == 1 and len(steps) < 32:
        if not (x.method in _FUNCTIONS or is_view(x)):
            break
        steps.append(x)
        x = x.inputs[0]
    widest = max(step.channels for step in [x, *steps])
    if x.integers is None or len(x.integers) * widest > 2**25:
        return True
    reachable = np.array(x.integers, np.float32)[:, None]
    for step in reversed(steps):
        if not is_view(step):
            reachable = _FUNCTIONS[step.method](reachable, *step.arguments)
        elif step.channels % reachable.shape[1] == 0:
            reachable = np.tile(reachable, step.channels // reachable.shape[1])
        else:
            return True
    return bool((reachable == values).any())

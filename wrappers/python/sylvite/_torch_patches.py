"""unfold and fold as PyTorch operators. Both are linear, and each is the other's adjoint."""

import math
import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias

import torch
from torch import Tensor

import sylvite
from sylvite._torch_ops import _Operator

Size: TypeAlias = SupportsIndex | Sequence[SupportsIndex]

_WINDOW = "SymInt[] kernel_size, SymInt[] dilation, SymInt[] padding, SymInt[] stride, str layout"


def _items(name: str, value: Size) -> list[int]:
    has_items = isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0
    items: Any = value if has_items else [value]
    try:
        if any(isinstance(item, bool) for item in items):
            raise TypeError
        # An index would fix a size that torch.compile keeps free.
        return [i if isinstance(i, int | torch.SymInt) else operator.index(i) for i in items]
    except TypeError:
        raise TypeError(f"{name} is {value!r} but must be an int or a sequence of ints") from None


def _numbers(name: str, value: Size, axes: int, least: int, sides: int = 1) -> list[int]:
    """One for each axis and side, from one, one for each axis, or that many."""
    values = _items(name, value)
    if len(values) not in (1, axes, axes * sides) or any(number < least for number in values):
        counts = f"{axes} or {axes * sides}" if sides > 1 else axes
        raise ValueError(f"{name} is {value} but must be 1 or {counts} ints, each at least {least}")
    return values * (axes * sides // len(values))


def _window(kernel_size: Size, dilation: Size, padding: Size, stride: Size, layout: str) -> Any:
    if layout not in ("NCHW", "NHWC"):
        raise ValueError(f"layout is {layout!r} but must be 'NCHW' or 'NHWC'")
    axes = 3 if len(_items("kernel_size", kernel_size)) >= 3 else 2
    return (
        _numbers("kernel_size", kernel_size, axes, 1),
        _numbers("dilation", dilation, axes, 1),
        _numbers("padding", padding, axes, 0, sides=2),
        _numbers("stride", stride, axes, 1),
        layout,
    )


def _split(x: Tensor, axes: int, layout: str) -> tuple[list[int], int, list[int]]:
    """The extents of an image's batch, channels and size."""
    if not isinstance(x, Tensor):
        raise TypeError(f"x is a {type(x).__name__} but must be a tensor")
    if x.dim() not in (axes + 1, axes + 2):
        raise ValueError(f"x has shape {list(x.shape)} but must have {axes + 1} or {axes + 2} axes")
    batch, image = list(x.shape[: -axes - 1]), list(x.shape[-axes - 1 :])
    return (batch, image[0], image[1:]) if layout == "NCHW" else (batch, image[-1], image[:-1])


def _shape_of_matrix(channels: int, size: Sequence[int], *window: Any) -> list[int]:
    taps, dilation, padding, stride, layout = window
    places = 1
    for i, extent in enumerate(size):
        room = padding[i] + extent + padding[len(taps) + i] - dilation[i] * (taps[i] - 1) - 1
        torch._check_value(
            room >= 0, lambda: f"kernel_size is {taps} but must fit the padded image"
        )
        places *= room // stride[i] + 1
    matrix = [channels * math.prod(taps), places]
    return matrix if layout == "NCHW" else matrix[::-1]


def _shape_of_columns(x: Tensor, *window: Any) -> list[int]:
    batch, channels, size = _split(x, len(window[0]), window[-1])
    return batch + _shape_of_matrix(channels, size, *window)


def _shape_of_image(columns: Tensor, size: Sequence[int], *window: Any) -> list[int]:
    is_planar = window[-1] == "NCHW"
    batch, channels = (
        columns.shape[:-2],
        columns.shape[-2 if is_planar else -1] // math.prod(window[0]),
    )
    matrix = _shape_of_matrix(channels, size, *window)
    for given, right in zip(columns.shape[-2:], matrix, strict=True):
        torch._check_value(
            given == right,
            lambda: f"columns has shape {list(columns.shape)} but must end in {matrix}",
        )
    return [*batch, channels, *size] if is_planar else [*batch, *size, channels]


def _fold_in_own_type(columns: Tensor, size: Sequence[int], *window: Any) -> Tensor:
    if not (columns.is_floating_point() or columns.is_complex()):
        raise TypeError(f"columns has type {columns.dtype} but must be of a float or complex type")
    return sylvite.fold(columns, size, *window[:-1], layout=window[-1])


# Both take the size of the image, since the gradient of unfold needs it and the tensor is not kept.
_unfold: _Operator = _Operator(
    "unfold",
    f"Tensor x, SymInt[] size, {_WINDOW}",
    lambda x, size, *window: sylvite.unfold(x, *window[:-1], layout=window[-1]),
    lambda x, size, *window: _shape_of_columns(x, *window),
    lambda index, incoming, tensors, settings: _fold(incoming, *settings),
)
_fold: _Operator = _Operator(
    "fold",
    f"Tensor columns, SymInt[] size, {_WINDOW}",
    _fold_in_own_type,
    _shape_of_image,
    lambda index, incoming, tensors, settings: _unfold(incoming, *settings),
)


def unfold(
    x: Tensor,
    kernel_size: Size,
    dilation: Size = 1,
    padding: Size = 0,
    stride: Size = 1,
    *,
    layout: str = "NCHW",
) -> Tensor:
    """sylvite.unfold with gradients, for images or volumes. The padding holds 0.

    >>> import torch
    >>> x = torch.ones(1, 1, 3, requires_grad=True)
    >>> unfold(x, (1, 2)).sum().backward()
    >>> x.grad
    tensor([[[1., 2., 1.]]])
    """
    window = _window(kernel_size, dilation, padding, stride, layout)
    return _unfold(x, _split(x, len(window[0]), layout)[2], *window)


def fold(
    columns: Tensor,
    output_size: Size,
    kernel_size: Size,
    dilation: Size = 1,
    padding: Size = 0,
    stride: Size = 1,
    *,
    layout: str = "NCHW",
) -> Tensor:
    """The sum of sylvite.fold with gradients, for float and complex types."""
    window = _window(kernel_size, dilation, padding, stride, layout)
    return _fold(columns, _numbers("output_size", output_size, len(window[0]), 0), *window)

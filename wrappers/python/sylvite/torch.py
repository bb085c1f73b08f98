"""Quaternion layers for PyTorch, on the CPU or on a GPU. They need the extra `sylvite[torch]`.

Tensors are float32 [N, C, H, W], and the channels are four blocks: every r, then i, j and k.

>>> import torch, sylvite.torch
>>> layer = sylvite.torch.QuaternionConv2d(8, 16, 3, padding=1)
>>> layer(torch.ones(1, 8, 5, 5)).shape
torch.Size([1, 16, 5, 5])
"""

import copy
import operator
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, Literal, SupportsIndex, TypeAlias

if find_spec("torch") is None:
    raise ModuleNotFoundError("sylvite.torch needs PyTorch: install sylvite[torch]", name="torch")

import torch
from torch import Tensor

from sylvite import _torch_ops as ops
from sylvite._torch_patches import fold, unfold

__all__ = [
    "QuaternionConv2d",
    "QuaternionConvTranspose2d",
    "convert_qnn_state_dict",
    "fold",
    "unfold",
]

Size: TypeAlias = SupportsIndex | Sequence[SupportsIndex]


def _sizes(name: str, value: Size, least: int, count: int = 2) -> tuple[int, ...]:
    """`count` numbers, from one, two or that many."""
    has_items = isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0
    items: Any = value if has_items else [value]
    try:
        values = tuple(map(operator.index, items))
    except TypeError:
        raise TypeError(f"{name} is {value!r} but must be an int or a sequence of ints") from None
    if len(values) not in (1, 2, count) or min(values) < least:
        forms = "an int or (y, x)" if count == 2 else "an int, (y, x) or (top, left, bottom, right)"
        raise ValueError(f"{name} is {value} but must be {forms}, each at least {least}")
    return values * (count // len(values))


def _channels(name: str, value: SupportsIndex) -> int:
    if not isinstance(value, SupportsIndex):
        raise TypeError(f"{name} is {value!r} but must be an int")
    count = operator.index(value)
    if count <= 0 or count % 4 != 0:
        raise ValueError(f"{name} is {count} but must be a positive multiple of 4")
    return count


def _add(fresh: Tensor, bias: Tensor) -> Tensor:
    """In place, which is faster, unless a transform may batch the bias alone or replay the sum."""
    is_transformed = (
        torch.compiler.is_compiling()
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
    )
    return fresh + bias if is_transformed else fresh.add_(bias)


class _QuaternionLayer(torch.nn.Module):  # type: ignore[misc]
    _transpose: bool

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        *,
        bias: bool = True,
        weight_side: Literal["left", "right"] = "left",
        precision: Literal["double", "single"] = "double",
        device: Any = None,
    ) -> None:
        super().__init__()
        in_channels = _channels("in_channels", in_channels)
        out_channels = _channels("out_channels", out_channels)
        if weight_side not in ("left", "right"):
            raise ValueError(f"weight_side is {weight_side!r} but must be 'left' or 'right'")
        if precision not in ("double", "single"):
            raise ValueError(f"precision is {precision!r} but must be 'double' or 'single'")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size = _sizes("kernel_size", kernel_size, 1)
        self.stride = _sizes("stride", stride, 1)
        self.padding = _sizes("padding", padding, 0, 4)
        self.weight_side, self.precision = weight_side, precision

        def parameter(*shape: int) -> Any:
            return torch.nn.Parameter(torch.empty(shape, dtype=torch.float32, device=device))

        of_y, of_x = (in_channels, out_channels) if self._transpose else (out_channels, in_channels)
        self.weight = parameter(*self.kernel_size, of_y // 4, of_x // 4, 4)
        self.register_parameter("bias", parameter(out_channels) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws them as PyTorch does for the expanded real layer."""
        bound = self.weight[:, :, 0].numel() ** -0.5
        for values in self.parameters(recurse=False):
            torch.nn.init.uniform_(values, -bound, bound)

    def expanded_weight(self) -> Tensor:
        """The weight with which PyTorch's real convolution gives the same result."""
        r, i, j, k = self.weight.permute(4, 2, 3, 0, 1)
        s = 1 if self.weight_side == "left" else -1  # The sign of the cross product.
        matrix = [
            [r, -i, -j, -k],
            [i, r, -s * k, s * j],
            [j, s * k, r, -s * i],
            [k, -s * j, s * i, r],
        ]
        outputs, inputs = (1, 0) if self._transpose else (0, 1)
        return torch.cat([torch.cat(row, inputs) for row in matrix], outputs)

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, "
            f"stride={self.stride}, padding={self.padding}, bias={self.bias is not None}, "
            f"weight_side={self.weight_side!r}, precision={self.precision!r}"
        )

    def _apply(self, convert: Any, recurse: bool = True) -> Any:
        """Hides the weight's rank from Module.to, whose memory formats are for other axes."""

        def as_vector(values: Tensor) -> Tensor:
            if values.dim() != 5:
                return convert(values)
            return convert(values.detach().flatten()).view(values.shape).detach()

        return super()._apply(as_vector, recurse)

    def _check(self, x: Tensor) -> None:
        if x.dim() not in (3, 4) or x.shape[-3] != self.in_channels:
            raise ValueError(
                f"the input has shape {list(x.shape)} but must have shape "
                f"[N, {self.in_channels}, H, W] or [{self.in_channels}, H, W]"
            )

    def _convolve(self, convolution: Any, x: Tensor, *size: Size) -> Tensor:
        batch = x if x.dim() == 4 else x[None]
        if x.dtype != torch.float32 and not x.is_meta and torch.is_autocast_enabled(x.device.type):
            batch = batch.float()
        layer = (self.stride, self.padding, self._transpose, self.weight_side, self.precision)
        result = ops.to_blocks(convolution(ops.to_quaternions(batch), self.weight, *size, *layer))
        if self.bias is not None:
            result = _add(result, self.bias[:, None, None])
        return result if x.dim() == 4 else result[0]


class QuaternionConv2d(_QuaternionLayer):
    """A convolution of quaternions. Channels count floats, so they are multiples of 4.

    `weight` is [KH, KW, out_channels / 4, in_channels / 4, 4]. It is the left factor of each
    product by default, as in most PyTorch quaternion layers. `precision` is that of the sums:
    "single" is faster, but a component much smaller than its quaternion then loses digits.
    """

    _transpose = False

    def forward(self, x: Tensor) -> Tensor:
        self._check(x)
        return self._convolve(ops.quaternion_y, x)


class QuaternionConvTranspose2d(_QuaternionLayer):
    """A transposed convolution of quaternions, with the other arguments of QuaternionConv2d.

    `weight` is [KH, KW, in_channels / 4, out_channels / 4, 4]. `output_padding`, which is less than
    the stride, adds rows and columns at the end; `output_size` overrides it for one call.
    """

    _transpose = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        *,
        bias: bool = True,
        weight_side: Literal["left", "right"] = "left",
        precision: Literal["double", "single"] = "double",
        device: Any = None,
    ) -> None:
        layer = (in_channels, out_channels, kernel_size, stride, padding)
        super().__init__(
            *layer, bias=bias, weight_side=weight_side, precision=precision, device=device
        )
        self.output_padding = _sizes("output_padding", output_padding, 0)
        if any(map(operator.ge, self.output_padding, self.stride)):
            raise ValueError(
                f"output_padding is {output_padding} but must be less than the stride, {stride}"
            )

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, output_padding={self.output_padding}"

    def forward(self, x: Tensor, output_size: Size | None = None) -> Tensor:
        self._check(x)
        if output_size is None:
            output_size = [
                (x.shape[axis - 2] - 1) * self.stride[axis]
                + self.kernel_size[axis]
                + self.output_padding[axis]
                - sum(self.padding[axis::2])
                for axis in range(2)
            ]
        elif not isinstance(output_size, Sequence) or len(output_size) < 2:
            output_size = _sizes("output_size", output_size, 0)
        return self._convolve(ops.quaternion_x, x, output_size[-2:])


def convert_qnn_state_dict(model: torch.nn.Module, state: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint of Pytorch-Quaternion-Neural-Networks, in the form that `model` loads.

    `model` has QuaternionConv2d in the places of that project's QuaternionConv, and
    QuaternionConvTranspose2d in those of its QuaternionTransposeConv. Other entries are kept.
    """
    converted = copy.copy(state)  # With the versions of its modules.
    for name, layer in model.named_modules(remove_duplicate=False):
        prefix = f"{name}." if name else ""
        if not isinstance(layer, _QuaternionLayer) or f"{prefix}r_weight" not in state:
            continue
        if layer.weight_side != "left":
            raise ValueError(f"{prefix}weight_side is {layer.weight_side!r} but must be 'left'")
        if f"{prefix}zero_kernel" in state:
            raise ValueError(f"the checkpoint has {prefix}zero_kernel, but no layer here rotates")
        r, i, j, k = (converted.pop(f"{prefix}{part}_weight") for part in "rijk")
        shape = [*layer.weight.shape[2:4], *layer.kernel_size]
        if list(r.shape) != shape:
            raise ValueError(f"{prefix}r_weight has shape {list(r.shape)} but must have {shape}")
        # Their transposed layer uses the transpose of a product's matrix: that of the conjugate.
        parts = [r, -i, -j, -k] if layer._transpose else [r, i, j, k]
        converted[f"{prefix}weight"] = torch.stack(parts, -1).permute(2, 3, 0, 1, 4).contiguous()
    return converted

"""The layers of sylvite.torch. Each runs as a convolution of images."""

import operator
from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias

import torch
from torch import Tensor
from torch.nn import functional

from sylvite import _torch_step as step
from sylvite._torch_ops import Layer

Size: TypeAlias = SupportsIndex | Sequence[SupportsIndex]

_FORMS = {
    (1, 1): "an int",
    (1, 2): "an int or (before, after)",
    (2, 2): "an int or (y, x)",
    (2, 4): "an int, (y, x) or (top, left, bottom, right)",
}


def _sizes(name: str, value: Any, least: int, rank: int, count: int = 0) -> tuple[int, ...]:
    """`count` numbers, or one for each axis: from one, one for each axis, or that many."""
    count = count or rank
    has_items = isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0
    try:
        values = tuple(map(operator.index, value if has_items else [value]))
    except TypeError:
        raise TypeError(f"{name} is {value!r} but must be an int or a sequence of ints") from None
    if len(values) not in (1, rank, count) or min(values) < least:
        forms = _FORMS[rank, count]
        raise ValueError(f"{name} is {value} but must be {forms}, each at least {least}")
    return values * (count // len(values))


def _multiple(name: str, value: SupportsIndex, unit: int, rule: str) -> int:
    if not isinstance(value, SupportsIndex):
        raise TypeError(f"{name} is {value!r} but must be an int")
    count = operator.index(value)
    if count <= 0 or count % unit != 0:
        raise ValueError(f"{name} is {count} but must be {rule}")
    return count


def _choice(name: str, value: str, *choices: str) -> str:
    if value not in choices:
        listed = ", ".join(map(repr, choices[:-1]))
        raise ValueError(f"{name} is {value!r} but must be {listed} or {choices[-1]!r}")
    return value


def _swap_runs(channels: Tensor, axis: int, runs: int, inner_runs: int) -> Tensor:
    """Channels in `runs` of `inner_runs` each, as `inner_runs` of `runs` each."""
    split = channels.unflatten(axis, (runs, inner_runs, -1))
    return split.transpose(axis, axis + 1).flatten(axis, axis + 2)


class QuaternionLayer(torch.nn.Module):  # type: ignore[misc]
    _rank: int  # Of the kernel.
    _transpose = False
    # Whether `groups` cuts the expanded real layer instead, through its quaternions.
    _has_real_groups = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
        *,
        weight_side: Literal["left", "right"] = "left",
        precision: Literal["double", "single"] = "double",
    ) -> None:
        super().__init__()
        self.groups = _multiple("groups", groups, 1, "positive")
        unit, kind = 4 * self.groups, "channels" if self._rank > 0 else "features"
        rule = "a positive multiple of 4" + (f" times groups, {unit}" if unit > 4 else "")
        self.in_channels = _multiple(f"in_{kind}", in_channels, unit, rule)
        self.out_channels = _multiple(f"out_{kind}", out_channels, unit, rule)
        self.weight_side = _choice("weight_side", weight_side, "left", "right")
        self.precision = _choice("precision", precision, "double", "single")
        modes = "zeros", "reflect", "replicate", "circular"
        self.padding_mode = _choice("padding_mode", padding_mode, *modes)
        rank = max(self._rank, 1)
        self.kernel_size = _sizes("kernel_size", kernel_size, 1, rank)
        self.stride = _sizes("stride", stride, 1, rank)
        self.dilation = _sizes("dilation", dilation, 1, rank)
        if isinstance(padding, str):
            is_same = _choice("padding", padding, "same", "valid") == "same"
            totals = [span - 1 if is_same else 0 for span in self._spans()]
            padding = [total // 2 for total in totals] + [total - total // 2 for total in totals]
        self.padding = _sizes("padding", padding, 0, rank, 2 * rank)

        def parameter(*shape: int) -> Any:
            values = torch.empty(shape, dtype=dtype or torch.float32, device=device)
            return torch.nn.Parameter(values)

        self.weight = parameter(*self._weight_shape())
        self.register_parameter("bias", parameter(self.out_channels) if bias else None)
        self.reset_parameters()

    def _spans(self) -> list[int]:
        pairs = zip(self.kernel_size, self.dilation, strict=True)
        return [(taps - 1) * apart + 1 for taps, apart in pairs]

    def _weight_shape(self) -> tuple[int, ...]:
        """Six axes, so that neither a checkpoint nor a function can take it for the five of w."""
        kernel = (1, 1, *self.kernel_size)[-3:]
        return self.out_channels // 4, self.in_channels // 4 // self.groups, *kernel, 4

    def _as_2d(self) -> Layer:
        stride, padding, dilation = self.stride, self.padding, self.dilation
        if self._rank < 2:
            stride, dilation = (1, *stride), (1, *dilation)
            padding = (0, padding[0], 0, padding[1])
        options = self._transpose, self.weight_side, self.precision
        return Layer(stride, padding, *options, dilation, self.groups)

    def reset_parameters(self) -> None:
        """Draws them as PyTorch does for the expanded real layer."""
        fan = step.to_factor(self.weight, self._as_2d())[:, :, 0].numel()
        for values in self.parameters(recurse=False):
            torch.nn.init.uniform_(values, -(fan**-0.5), fan**-0.5)

    def function_arguments(self) -> dict[str, Any]:
        """`w` and the options with which a function computes this layer, less its bias."""
        if self._has_real_groups:
            raise ValueError(f"groups is {self.groups} and cuts quaternions, as no function does")
        layer = self._as_2d()
        w = step.to_factor(self.weight.detach(), layer)
        return {"w": w, **layer.options(), "padding_mode": self.padding_mode}

    def _real_weight(self, weight: Tensor, groups: int) -> Tensor:
        """Of a real 2-D convolution in which each group has its own four blocks."""
        r, i, j, k = weight[:, :, 0].unflatten(0, (groups, -1)).unbind(-1)
        s = 1 if self.weight_side == "left" else -1  # The sign of the cross product.
        matrix = [
            [r, -i, -j, -k],
            [i, r, -s * k, s * j],
            [j, s * k, r, -s * i],
            [k, -s * j, s * i, r],
        ]
        real = torch.cat([torch.cat(row, 2) for row in matrix], 1)
        return (real.transpose(1, 2) if self._transpose else real).flatten(0, 1)

    def expanded_weight(self) -> Tensor:
        """The weight with which PyTorch's real layer gives the same result, with `groups=1`."""
        weight, groups = self.weight, self.groups
        if self._has_real_groups:
            real = _block_diagonal(self._real_weight(weight, 1), groups)
        else:
            real = self._real_weight(_block_diagonal(weight, groups), 1)
        return real.reshape(*real.shape[:2], *self.kernel_size[: self._rank])

    def extra_repr(self) -> str:
        window = ["kernel_size", "stride", "padding", "dilation", "groups", "padding_mode"]
        names = window * (self._rank > 0) + ["output_padding"] * self._transpose
        options = [f"{n}={getattr(self, n)!r}" for n in [*names, "weight_side", "precision"]]
        sizes = f"{self.in_channels}, {self.out_channels}"
        return ", ".join([sizes, *options, f"bias={self.bias is not None}"])

    # Release 0.2.0 stored the weight as the functions take it, with five axes.

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        weight = state.get(f"{prefix}weight")
        if isinstance(weight, Tensor) and weight.dim() == 5 and self.groups == 1:
            state[f"{prefix}weight"] = step.to_weight(weight, self._as_2d()).contiguous()
        super()._load_from_state_dict(state, prefix, *rest)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"dilation": (1, 1), "groups": 1, "padding_mode": "zeros"} | state)
        weight = self._parameters.get("weight")
        if weight is not None and weight.dim() == 5:
            weight.data = step.to_weight(weight.data, self._as_2d()).contiguous()

    def _check(self, x: Tensor) -> None:
        if x.dim() <= self._rank or x.shape[-1 - self._rank] != self.in_channels:
            axes = ["", ", L", ", H, W"][self._rank]
            raise ValueError(
                f"the input has shape {list(x.shape)} but must have shape "
                f"[..., {self.in_channels}{axes}]"
            )

    def _convolve(self, x: Tensor, size: Sequence[int] = ()) -> Tensor:
        """`size` is that of a transposed layer's output."""
        weight, layer, rank = self.weight, self._as_2d(), self._rank
        if weight.dim() != 6:
            raise ValueError(
                f"weight has shape {list(weight.shape)} but must have shape "
                f"{list(self._weight_shape())}, with outputs first and inputs second"
            )
        images = x
        if rank < 2 or x.dim() != 4:
            leading = x.shape[: -1 - rank]
            images = x.flatten(0, -2 - rank) if leading else x[None]
            for _ in range(2 - rank):
                images = images.unsqueeze(2)
        if self.padding_mode != "zeros":
            images, layer = _padded(images, layer, self.padding_mode)
        if weight.dtype != torch.float32 or self._has_real_groups or torch.onnx.is_in_onnx_export():
            result = self._convolve_expanded(images, weight, layer, size)
        else:
            if (
                x.dtype != weight.dtype
                and not x.is_meta
                and torch.is_autocast_enabled(x.device.type)
            ):
                images = images.float()
            result = step.convolve(images, weight, self.bias, layer, size)
        if rank < 2 or x.dim() != 4:
            return result.reshape(*leading, self.out_channels, *result.shape[4 - rank :])
        return result

    def _convolve_expanded(
        self, x: Tensor, weight: Tensor, layer: Layer, size: Sequence[int]
    ) -> Tensor:
        groups = 1 if self._has_real_groups else self.groups
        real = self._real_weight(weight, groups)
        x = _swap_runs(x, 1, 4, groups) if groups > 1 else x
        if layer.padding[:2] != layer.padding[2:] and not layer.transpose:
            x, layer = _padded(x, layer, "constant")
        options = {"stride": layer.stride, "dilation": layer.dilation, "groups": layer.groups}
        if layer.transpose:
            y = functional.conv_transpose2d(x, real, **options)
            top, left = layer.padding[:2]
            edges = -left, left + size[1] - y.shape[3], -top, top + size[0] - y.shape[2]
            y = functional.pad(y, edges)
        else:
            y = functional.conv2d(x, real, padding=layer.padding[:2], **options)
        y = _swap_runs(y, 1, groups, 4) if groups > 1 else y
        return y if self.bias is None else y + self.bias[:, None, None]

    def forward(self, x: Tensor) -> Tensor:
        self._check(x)
        return self._convolve(x)


def _padded(images: Tensor, layer: Layer, mode: str) -> tuple[Tensor, Layer]:
    top, left, bottom, right = layer.padding
    padded = functional.pad(images, (left, right, top, bottom), mode)
    return padded, layer._replace(padding=(0, 0, 0, 0))


def _block_diagonal(weight: Tensor, groups: int) -> Tensor:
    """A grouped layer's weight as a dense layer's."""
    if groups == 1:
        return weight
    blocks = weight.chunk(groups)
    zeros = torch.zeros_like(blocks[0])
    rows = [[zeros] * i + [block] + [zeros] * (groups - 1 - i) for i, block in enumerate(blocks)]
    return torch.cat([torch.cat(row, 1) for row in rows])


class QuaternionConv2d(QuaternionLayer):
    """A convolution of quaternions, [..., C, H, W]. Channels count floats, four to each.

    `weight` is [out_channels / 4, in_channels / 4 / groups, 1, KH, KW, 4]. It is the left factor of
    each product by default, as in most PyTorch quaternion layers. `precision` is that of the sums:
    with "single", a component much smaller than its quaternion loses digits.
    """

    _rank = 2


class QuaternionConv1d(QuaternionLayer):
    """QuaternionConv2d for [..., C, L]. Its `weight` has a KH of 1."""

    _rank = 1


class QuaternionLinear(QuaternionLayer):
    """A product with a matrix of quaternions, for [..., in_features].

    `weight` is [out_features / 4, in_features / 4, 1, 1, 1, 4]. The rest is as in QuaternionConv2d.
    """

    _rank = 0

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        weight_side: Literal["left", "right"] = "left",
        precision: Literal["double", "single"] = "double",
    ) -> None:
        sums: dict[str, Any] = {"weight_side": weight_side, "precision": precision}
        super().__init__(
            in_features, out_features, 1, bias=bias, device=device, dtype=dtype, **sums
        )
        self.in_features, self.out_features = self.in_channels, self.out_channels


class TransposedLayer(QuaternionLayer):
    _transpose = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Size = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
        *,
        weight_side: Literal["left", "right"] = "left",
        precision: Literal["double", "single"] = "double",
    ) -> None:
        if padding_mode != "zeros":
            raise ValueError(
                f"padding_mode is {padding_mode!r} but must be 'zeros' when transposed"
            )
        layer = in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias
        super().__init__(
            *layer, device=device, dtype=dtype, weight_side=weight_side, precision=precision
        )
        self.output_padding = _sizes("output_padding", output_padding, 0, self._rank)
        if any(map(operator.ge, self.output_padding, self.stride)):
            raise ValueError(
                f"output_padding is {output_padding} but must be less than the stride, {stride}"
            )

    def forward(self, x: Tensor, output_size: Size | None = None) -> Tensor:
        self._check(x)
        rank = self._rank
        least = [
            (x.shape[axis - rank] - 1) * self.stride[axis] + span - sum(self.padding[axis::rank])
            for axis, span in enumerate(self._spans())
        ]
        if output_size is None:
            size = list(map(operator.add, least, self.output_padding))
        else:
            if not isinstance(output_size, Sequence) or len(output_size) < rank:
                output_size = _sizes("output_size", output_size, 0, rank)
            size = list(output_size[-rank:])
            most = [first + stride - 1 for first, stride in zip(least, self.stride, strict=True)]
            if any(map(operator.lt, size, least)) or any(map(operator.gt, size, most)):
                raise ValueError(f"output_size is {size} but must be from {least} to {most}")
        return self._convolve(x, [1, *size][-2:])


class QuaternionConvTranspose2d(TransposedLayer):
    """A transposed convolution of quaternions, whose `weight` is laid out as in QuaternionConv2d.

    `output_padding`, which is less than the stride, adds rows and columns at the end; `output_size`
    overrides it for one call.
    """

    _rank = 2


class QuaternionConvTranspose1d(TransposedLayer):
    """QuaternionConvTranspose2d for [..., C, L]. Its `weight` has a KH of 1."""

    _rank = 1

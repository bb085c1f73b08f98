"""Takes over the layers of SpeechBrain and of Pytorch-Quaternion-Neural-Networks (QNN).

Both keep a tensor for each component, and hand PyTorch the real matrix of a product from the left.
Neither is imported: their layers are known by name.
"""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from sylvite._torch_layers import (
    QuaternionConv1d,
    QuaternionConv2d,
    QuaternionConvTranspose1d,
    QuaternionConvTranspose2d,
    QuaternionLayer,
    QuaternionLinear,
)


class _ConvertedConv(QuaternionLayer):
    """It keeps the axes and the groups of the layer that it replaces."""

    axes: tuple[int, ...] | None = None  # Those of its input, in the order N, C and the rest.

    def forward(self, x: Tensor) -> Tensor:
        if self.axes is None:
            return super().forward(x)
        back = [self.axes.index(axis) for axis in range(len(self.axes))]
        return super().forward(x.permute(self.axes)).permute(back)


class ConvertedConv1d(_ConvertedConv, QuaternionConv1d):
    pass


class ConvertedConv2d(_ConvertedConv, QuaternionConv2d):
    pass


def _convolution(theirs: Any, axes: tuple[int, ...] | None, **options: Any) -> QuaternionLayer:
    outputs, inputs, *kernel = theirs.r_weight.shape
    kind = _of_rank(kernel, ConvertedConv1d, ConvertedConv2d)
    layer: _ConvertedConv = kind(
        4 * inputs * theirs.groups, 4 * outputs, kernel, groups=theirs.groups, **options
    )
    layer.axes, layer._has_real_groups = axes, theirs.groups > 1
    return layer


def _of_rank(kernel: list[int], *kinds: Any) -> Any:
    if len(kernel) not in (1, 2):
        raise ValueError(f"its kernel has {len(kernel)} axes but must have 1 or 2")
    return kinds[len(kernel) - 1]


def _from_speechbrain(theirs: Any, **options: Any) -> QuaternionLayer:
    kernel = theirs.r_weight.shape[2:]
    strides, dilations = (
        [value] * len(kernel) if isinstance(value, int) else value
        for value in (theirs.stride, theirs.dilation)
    )
    if theirs.padding == "same":  # With a stride, it takes no account of the dilation.
        axes = zip(kernel, strides, dilations, strict=True)
        options["padding"] = [taps // 2 * (1 if step > 1 else apart) for taps, step, apart in axes]
        mode = theirs.padding_mode
        options["padding_mode"] = "zeros" if mode == "constant" else mode
    elif theirs.padding == "causal" and len(kernel) == 1:
        options["padding"] = (kernel[0] - 1) * dilations[0], 0
    elif theirs.padding != "valid":
        raise ValueError(f"padding is {theirs.padding!r} but must be 'same', 'valid' or 'causal'")
    order: tuple[int, ...] | None = (0, 2, 1)
    if len(kernel) == 2:
        order = None if theirs.skip_transpose else (0, 3, 1, 2) if theirs.swap else (0, 3, 2, 1)
    # QConv2d gives both axes the stride and the dilation of the first.
    return _convolution(theirs, order, stride=strides[0], dilation=dilations[0], **options)


def _window_of_qnn(theirs: Any) -> dict[str, Any]:
    return {"stride": theirs.stride, "padding": theirs.padding, "dilation": theirs.dilatation}


def _from_qnn(theirs: Any, **options: Any) -> QuaternionLayer:
    return _convolution(theirs, None, **_window_of_qnn(theirs), **options)


def _from_transposed(theirs: Any, **options: Any) -> QuaternionLayer:
    if theirs.groups != 1:
        raise ValueError(f"groups is {theirs.groups} but must be 1 in a transposed layer")
    inputs, outputs, *kernel = theirs.r_weight.shape
    kind = _of_rank(kernel, QuaternionConvTranspose1d, QuaternionConvTranspose2d)
    options |= _window_of_qnn(theirs) | {"output_padding": theirs.output_padding}
    layer: QuaternionLayer = kind(4 * inputs, 4 * outputs, kernel, **options)
    return layer


def _from_linear(theirs: Any, **options: Any) -> QuaternionLayer:
    is_frozen = options["bias"] and not theirs.bias.requires_grad
    if type(theirs).__name__ == "QLinear" and is_frozen and theirs.bias.any():
        raise ValueError("its bias is frozen, which QLinear then leaves out; freeze it afterwards")
    inputs, outputs = theirs.r_weight.shape
    return QuaternionLinear(4 * inputs, 4 * outputs, **options)


_BUILDERS: dict[str, Callable[..., QuaternionLayer]] = {
    "QConv1d": _from_speechbrain,
    "QConv2d": _from_speechbrain,
    "QLinear": _from_linear,
    "QuaternionConv": _from_qnn,
    "QuaternionTransposeConv": _from_transposed,
    "QuaternionLinear": _from_linear,
    "QuaternionLinearAutograd": _from_linear,
}


def _weight(layer: QuaternionLayer, parts: list[Tensor], name: str) -> Tensor:
    outputs, inputs, *_ = shape = layer._weight_shape()
    has_inputs_first = layer._transpose or layer._rank == 0
    channels = [inputs, outputs] if has_inputs_first else [outputs, inputs]
    expected = [*channels, *layer.kernel_size[: layer._rank]]
    if list(parts[0].shape) != expected:
        raise ValueError(f"{name} has shape {list(parts[0].shape)} but must have {expected}")
    r, i, j, k = (part.detach() for part in parts)
    # Their transposed layer uses the transpose of a product's matrix: that of the conjugate.
    weight = torch.stack([r, -i, -j, -k] if layer._transpose else [r, i, j, k], -1)
    return (weight.transpose(0, 1) if has_inputs_first else weight).reshape(shape).contiguous()


def _convert_layer(theirs: Any) -> QuaternionLayer:
    build = _BUILDERS.get(type(theirs).__name__)
    if build is None:
        raise ValueError(f"it has r_weight, but is none of {', '.join(_BUILDERS)}")
    for option in "spinor", "rotation", "max_norm":
        if getattr(theirs, option, None) not in (None, False):
            raise ValueError(f"{option} is {getattr(theirs, option)}, which no layer here has")
    # Without a bias, SpeechBrain keeps a plain tensor of zeros.
    has_bias = isinstance(theirs.bias, torch.nn.Parameter)
    layer = build(theirs, bias=has_bias, device="meta")
    weight = _weight(layer, [getattr(theirs, f"{part}_weight") for part in "rijk"], "r_weight")
    layer.weight = torch.nn.Parameter(weight, theirs.r_weight.requires_grad)
    layer.bias = theirs.bias if has_bias else None
    layer.train(theirs.training)
    return layer


def _convert_model(model: torch.nn.Module) -> torch.nn.Module:
    # deepcopy takes what its memo holds in place of a copy, wherever the model refers to it.
    memo: dict[int, Any] = {}
    weights: dict[Any, Any] = {}  # Those that were shared stay so.
    for name, theirs in model.named_modules():
        if hasattr(theirs, "r_weight"):
            try:
                layer = _convert_layer(theirs)
            except ValueError as error:
                raise ValueError(f"cannot convert {name or 'the layer'}: {error}") from None
            layer.bias = copy.deepcopy(layer.bias, memo)
            layer.weight = weights.setdefault((id(theirs.r_weight), layer._transpose), layer.weight)
            memo[id(theirs)] = layer
    return copy.deepcopy(model, memo)


def _convert_checkpoint(state: Any, model: torch.nn.Module) -> Any:
    converted = copy.copy(state)  # With the versions of its modules.
    for name, layer in model.named_modules(remove_duplicate=False):
        prefix = f"{name}." if name else ""
        if not isinstance(layer, QuaternionLayer) or f"{prefix}r_weight" not in state:
            continue
        if layer.weight_side != "left":
            raise ValueError(f"{prefix}weight_side is {layer.weight_side!r} but must be 'left'")
        if f"{prefix}zero_kernel" in state:
            raise ValueError(f"the checkpoint has {prefix}zero_kernel, but no layer here rotates")
        if layer.groups > 1 and not layer._has_real_groups:
            raise ValueError(
                f"{prefix}groups is {layer.groups}, but the checkpoint's groups cut through "
                "quaternions; convert its own model, and load it into that"
            )
        parts = [converted.pop(f"{prefix}{part}_weight") for part in "rijk"]
        converted[f"{prefix}weight"] = _weight(layer, parts, f"{prefix}r_weight")
        if layer.bias is None and f"{prefix}bias" in state and not state[f"{prefix}bias"].any():
            del converted[f"{prefix}bias"]
    return converted


def convert(source: Any, into: torch.nn.Module | None = None) -> Any:
    """Converts a model or a checkpoint of SpeechBrain or Pytorch-Quaternion-Neural-Networks.

    For a model, it returns a copy whose quaternion layers are sylvite's. For a checkpoint, it
    returns what the model `into` loads, which has sylvite's layers in their places. All else is
    kept, and `source` is not changed.
    """
    if isinstance(source, torch.nn.Module) and into is None:
        return _convert_model(source)
    if isinstance(source, Mapping) and isinstance(into, torch.nn.Module):
        return _convert_checkpoint(source, into)
    raise TypeError(
        f"source is a {type(source).__name__} and into is a {type(into).__name__}, but convert "
        "takes a model alone, or a checkpoint and the model that will load it"
    )

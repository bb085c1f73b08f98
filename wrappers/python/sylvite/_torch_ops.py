"""The quaternion functions as PyTorch operators, with shapes and gradients.

A layer relates x, y and w, and one operator computes each from the other two. Every gradient of one
is another, so they can be differentiated any number of times. `transpose` chooses the layer.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

import sylvite
from sylvite import _core

_LAYER = (
    "int[] stride, int[] padding, bool transpose, str weight_side, str precision, "
    "int[] dilation=[1, 1], int groups=1"
)
_library = torch.library.Library("sylvite", "FRAGMENT")


class Layer(NamedTuple):
    """The last arguments of an operator. The dispatcher leaves out trailing defaults."""

    stride: Sequence[int]
    padding: Sequence[int]
    transpose: bool
    weight_side: Any
    precision: Any
    dilation: Sequence[int] = (1, 1)
    groups: int = 1

    def options(self) -> dict[str, Any]:
        """As the functions take them."""
        options = self._asdict()
        del options["transpose"]
        return options


class PyTorchThreads:
    """Within it, sylvite runs on the threads of PyTorch."""

    def __enter__(self) -> None:
        _core._borrow_threads(torch.get_num_threads())

    def __exit__(self, *_: object) -> None:
        _core._borrow_threads(0)


class _Operator:
    """A registered operator that is linear in each of its tensors, which come before its settings.

    `gradient(index, incoming, tensors, settings)` gives the gradient of one tensor.

    torch.library.custom_op takes no forward-mode rule, and drops tangents in silence. So this
    registers its own kernel for autograd, which torch.func calls once for each nested transform,
    as it does for PyTorch's operators. Traced and compiled graphs reach it too.
    """

    def __init__(self, name: str, arguments: str, compute: Any, shape: Any, gradient: Any) -> None:
        def run(*values: Any) -> Tensor:
            with PyTorchThreads():
                return compute(*values)

        def record(keys: Any, *values: Any) -> Tensor:
            tensors, settings = values[:count], values[count:]
            if not torch._C._are_functorch_transforms_active():
                return _Derivatives.apply(_Call(self, settings, keys), *tensors)
            modes = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()
            with enable_single_level_autograd_function():
                return _Derivatives.apply(_Call(self, settings, keys, *modes), *tensors)

        self.compute, self.gradient, count = compute, gradient, arguments.count("Tensor")
        _library.define(f"{name}({arguments}) -> Tensor", tags=[torch.Tag.pt2_compliant_tag])
        self.registered = getattr(torch.ops.sylvite, name).default
        _library.impl(name, torch._disable_dynamo(run), "CompositeExplicitAutograd")
        _library.impl(name, torch._disable_dynamo(record), "Autograd", with_keyset=True)
        torch.library.register_fake(
            self.registered, lambda first, *rest: first.new_empty(shape(first, *rest)), lib=_library
        )

    def __call__(self, *values: Any) -> Tensor:
        return self.registered(*values)


class _Call(NamedTuple):
    operator: _Operator
    settings: Sequence[Any]
    keys: Any  # The dispatcher's.
    # What the outer transforms of torch.func record, if there may be any.
    records_gradients: bool = False
    records_tangents: bool = False


class _Derivatives(torch.autograd.function._SingleLevelFunction):  # type: ignore[misc]
    """Those of plain autograd, or of one transform. Each step lets the outer ones record it."""

    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Tensor) -> Tensor:
        ctx.call = call
        ctx.set_materialize_grads(False)
        if len(tensors) > 1:  # A lone tensor plays no part in its own derivatives.
            ctx.save_for_backward(*tensors)
            ctx.save_for_forward(*tensors)
        # apply() has turned both off, and restores them when this returns.
        torch._C._set_grad_enabled(call.records_gradients)
        torch._C._set_fwd_grad_enabled(call.records_tangents)
        later_keys = call.keys & torch._C._after_autograd_keyset
        with torch._C._AutoDispatchBelowAutograd():
            return call.operator.registered.redispatch(later_keys, *tensors, *call.settings)

    @staticmethod
    def backward(ctx: Any, incoming: Tensor | None) -> tuple[Tensor | None, ...]:
        call, tensors = ctx.call, ctx.saved_tensors
        return None, *(
            call.operator.gradient(index, incoming, tensors, call.settings)
            if is_needed and incoming is not None
            else None
            for index, is_needed in enumerate(ctx.needs_input_grad[1:])
        )

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Tensor:
        with forward_ad._set_fwd_grad_enabled(True):
            # This strips the tangents of this transform alone.
            primals = [forward_ad.unpack_dual(t, level=0).primal for t in ctx.saved_tensors]
            first, *rest = (
                ctx.call.operator(*primals[:i], tangent, *primals[i + 1 :], *ctx.call.settings)
                for i, tangent in enumerate(tangents)
                if tangent is not None
            )
            return sum(rest, first)


def _compute_y(x: Tensor, w: Tensor, *settings: Any) -> Tensor:
    layer = Layer(*settings)
    if layer.transpose:
        return sylvite.quaternion_conv_transpose2d_input_grad(x, w, **layer.options())
    return sylvite.quaternion_conv2d(x, w, **layer.options())


def _compute_x(y: Tensor, w: Tensor, size: Sequence[int], *settings: Any) -> Tensor:
    layer = Layer(*settings)
    if layer.transpose:
        return sylvite.quaternion_conv_transpose2d(y, w, size, **layer.options())
    return sylvite.quaternion_conv2d_input_grad(y, w, size, **layer.options())


def _compute_w(x: Tensor, y: Tensor, size: Sequence[int], *settings: Any) -> Tensor:
    return sylvite.quaternion_conv2d_weight_grad(x, y, size, **Layer(*settings)._asdict())


def _shape_of_y(x: Tensor, w: Tensor, *settings: Any) -> list[int]:
    layer = Layer(*settings)

    def positions(axis: int) -> int:
        padded = layer.padding[axis] + x.shape[1 + axis] + layer.padding[2 + axis]
        span = layer.dilation[axis] * (w.shape[axis] - 1) + 1
        count: int = (padded - span) // layer.stride[axis] + 1
        return count

    return [x.shape[0], positions(0), positions(1), w.shape[2], 4]


def _shape_of_x(y: Tensor, w: Tensor, size: Sequence[int], *settings: Any) -> list[int]:
    return [y.shape[0], size[0], size[1], w.shape[3] * Layer(*settings).groups, 4]


def _shape_of_w(x: Tensor, y: Tensor, size: Sequence[int], *settings: Any) -> list[int]:
    return [size[0], size[1], y.shape[3], x.shape[3] // Layer(*settings).groups, 4]


def _gradient(inputs: str, output: str) -> Any:
    """The incoming gradient takes the output's place, and an input is computed from the rest."""

    def gradient(index: int, incoming: Tensor, tensors: Sequence[Tensor], settings: Any) -> Tensor:
        known = {output: incoming, **dict(zip(inputs, tensors, strict=True))}
        x, y, w = known["x"], known["y"], known["w"]
        layer = settings if output == "y" else settings[1:]  # After the size.
        if inputs[index] == "x":
            return quaternion_x(y, w, x.shape[1:3], *layer)
        if inputs[index] == "y":
            return quaternion_y(x, w, *layer)
        return quaternion_w(x, y, w.shape[:2], *layer)

    return gradient


quaternion_y = _Operator(
    "quaternion_y", f"Tensor x, Tensor w, {_LAYER}", _compute_y, _shape_of_y, _gradient("xw", "y")
)
quaternion_x = _Operator(
    "quaternion_x",
    f"Tensor y, Tensor w, SymInt[] size, {_LAYER}",
    _compute_x,
    _shape_of_x,
    _gradient("yw", "x"),
)
quaternion_w = _Operator(
    "quaternion_w",
    f"Tensor x, Tensor y, SymInt[] size, {_LAYER}",
    _compute_w,
    _shape_of_w,
    _gradient("xy", "w"),
)


def _to_quaternions(blocks: Tensor) -> Tensor:
    """[N, 4 * C, H, W] to [N, H, W, C, 4]."""
    return sylvite.permute(blocks.unflatten(1, (4, blocks.shape[1] // 4)), (0, 3, 4, 2, 1))


def _shape_of_blocks(quaternions: Tensor) -> list[int]:
    images, height, width, channels, _ = quaternions.shape
    return [images, 4 * channels, height, width]


def _to_blocks(quaternions: Tensor) -> Tensor:
    blocks = quaternions.new_empty(_shape_of_blocks(quaternions))
    planes = blocks.unflatten(1, (4, quaternions.shape[3]))
    sylvite.permute(quaternions, (0, 4, 3, 1, 2), out=planes)
    return blocks


to_quaternions: _Operator = _Operator(
    "to_quaternions",
    "Tensor blocks",
    _to_quaternions,
    lambda blocks: [blocks.shape[0], *blocks.shape[2:], blocks.shape[1] // 4, 4],
    lambda index, incoming, *_: to_blocks(incoming),
)
to_blocks: _Operator = _Operator(
    "to_blocks",
    "Tensor quaternions",
    _to_blocks,
    _shape_of_blocks,
    lambda index, incoming, *_: to_quaternions(incoming),
)

"""The quaternion functions as PyTorch operators, with shapes and gradients.

A layer relates x, y and w, and one operator computes each from the other two. Every gradient of one
is another, so they can be differentiated any number of times. `transpose` chooses the layer.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

import sylvite
from sylvite import _core

_LAYER = "int[] stride, int[] padding, bool transpose, str weight_side, str precision"


class _Operator:
    """A registered operator that is linear in each of its tensors, which come before its settings.

    `gradient(index, incoming, tensors, settings)` gives the gradient of one tensor.
    """

    def __init__(self, name: str, arguments: str, compute: Any, shape: Any, gradient: Any) -> None:
        def on_pytorchs_threads(*values: Any) -> Tensor:
            # Inside _WithTangents, forward mode is off.
            if forward_ad._current_level >= 0 and torch._C._is_fwd_grad_enabled():
                raise NotImplementedError(
                    f"torch.ops.sylvite.{name} would lose forward-mode tangents; use the layers of "
                    "sylvite.torch"
                )
            _core._borrow_threads(torch.get_num_threads())
            try:
                return compute(*values)
            finally:
                _core._borrow_threads(0)

        self.gradient, self.count = gradient, arguments.count("Tensor")
        self.registered = torch.library.custom_op(
            f"sylvite::{name}",
            on_pytorchs_threads,
            mutates_args=(),
            schema=f"({arguments}) -> Tensor",
        )
        self.registered.register_fake(lambda first, *rest: first.new_empty(shape(first, *rest)))
        self.registered.register_autograd(
            lambda ctx, incoming: (
                *self.gradients(ctx, incoming, ctx.needs_input_grad),
                *[None] * len(ctx.settings),
            ),
            setup_context=lambda ctx, inputs, output: self.save(
                ctx, inputs[: self.count], inputs[self.count :]
            ),
        )

    def __call__(self, *values: Any) -> Tensor:
        # PyTorch has no forward-mode rule for a registered operator, and drops its tangents.
        if forward_ad._current_level >= 0:
            return _WithTangents.apply(_Call(self, values[self.count :]), *values[: self.count])
        return self.registered(*values)

    def save(self, ctx: Any, tensors: Sequence[Tensor], settings: Sequence[Any]) -> None:
        ctx.settings = settings
        if self.count > 1:  # A lone tensor plays no part in its own gradient.
            ctx.save_for_backward(*tensors)

    def gradients(self, ctx: Any, incoming: Tensor, needed: Sequence[bool]) -> list[Tensor | None]:
        tensors = ctx.saved_tensors
        return [
            self.gradient(index, incoming, tensors, ctx.settings) if needed[index] else None
            for index in range(self.count)
        ]


@dataclass(frozen=True)
class _Call:
    operator: _Operator
    settings: Sequence[Any]


class _WithTangents(torch.autograd.Function):  # type: ignore[misc]
    """It serves only forward-mode differentiation, since torch.compile cannot trace it."""

    generate_vmap_rule = True

    @staticmethod
    def forward(call: _Call, *tensors: Tensor) -> Tensor:
        return call.operator.registered(*tensors, *call.settings)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
        call, *tensors = inputs
        ctx.operator, ctx.settings = call.operator, call.settings
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor | None, ...]:
        return (None, *ctx.operator.gradients(ctx, incoming, ctx.needs_input_grad[1:]))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor) -> Tensor:
        tensors = ctx.saved_tensors
        return sum(
            ctx.operator(*tensors[:index], tangent, *tensors[index + 1 :], *ctx.settings)
            for index, tangent in enumerate(tangents)
        )


def _compute_y(x: Tensor, w: Tensor, *layer: Any) -> Tensor:
    stride, padding, transpose, side, precision = layer
    function: Any = (
        sylvite.quaternion_conv_transpose2d_input_grad if transpose else sylvite.quaternion_conv2d
    )
    return function(x, w, stride, padding, weight_side=side, precision=precision)


def _compute_x(y: Tensor, w: Tensor, size: Sequence[int], *layer: Any) -> Tensor:
    stride, padding, transpose, side, precision = layer
    function: Any = (
        sylvite.quaternion_conv_transpose2d if transpose else sylvite.quaternion_conv2d_input_grad
    )
    return function(y, w, size, stride, padding, weight_side=side, precision=precision)


def _compute_w(x: Tensor, y: Tensor, size: Sequence[int], *layer: Any) -> Tensor:
    stride, padding, transpose, side, precision = layer
    return sylvite.quaternion_conv2d_weight_grad(
        x, y, size, stride, padding, transpose=transpose, weight_side=side, precision=precision
    )


def _shape_of_y(x: Tensor, w: Tensor, *layer: Any) -> list[int]:
    stride, padding = layer[:2]
    size = [
        (padding[axis] + x.shape[1 + axis] + padding[2 + axis] - w.shape[axis]) // stride[axis] + 1
        for axis in range(2)
    ]
    return [x.shape[0], *size, w.shape[2], 4]


def _gradient(inputs: str, output: str) -> Any:
    """The incoming gradient takes the output's place, and an input is computed from the rest."""

    def gradient(index: int, incoming: Tensor, tensors: Sequence[Tensor], settings: Any) -> Tensor:
        known = {output: incoming, **dict(zip(inputs, tensors, strict=True))}
        x, y, w, layer = known["x"], known["y"], known["w"], settings[-5:]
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
    lambda y, w, size, *_: [y.shape[0], *size, w.shape[3], 4],
    _gradient("yw", "x"),
)
quaternion_w = _Operator(
    "quaternion_w",
    f"Tensor x, Tensor y, SymInt[] size, {_LAYER}",
    _compute_w,
    lambda x, y, size, *_: [*size, y.shape[3], x.shape[3], 4],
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

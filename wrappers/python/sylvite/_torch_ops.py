"""The quaternion functions as PyTorch operators, with shapes and gradients.

A layer relates x, y and w, and one operator computes each from the other two. Every gradient of one
is another, so they can be differentiated any number of times. `transpose` chooses the layer.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import sylvite
from sylvite import _core

_LAYER = "int[] stride, int[] padding, bool transpose, str weight_side, str precision"


def _define(name: str, arguments: str, compute: Any, shape: Any) -> Any:
    def on_pytorchs_threads(*values: Any) -> Tensor:
        _core._borrow_threads(torch.get_num_threads())
        try:
            return compute(*values)
        finally:
            _core._borrow_threads(0)

    operator = torch.library.custom_op(
        f"sylvite::{name}", on_pytorchs_threads, mutates_args=(), schema=f"({arguments}) -> Tensor"
    )
    operator.register_fake(lambda first, *rest: first.new_empty(shape(first, *rest)))
    return operator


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


quaternion_y = _define("quaternion_y", f"Tensor x, Tensor w, {_LAYER}", _compute_y, _shape_of_y)
quaternion_x = _define(
    "quaternion_x",
    f"Tensor y, Tensor w, SymInt[] size, {_LAYER}",
    _compute_x,
    lambda y, w, size, *_: [y.shape[0], *size, w.shape[3], 4],
)
quaternion_w = _define(
    "quaternion_w",
    f"Tensor x, Tensor y, SymInt[] size, {_LAYER}",
    _compute_w,
    lambda x, y, size, *_: [*size, y.shape[3], x.shape[3], 4],
)


def _register_gradients(operator: Any, inputs: str, output: str) -> None:
    """The incoming gradient takes the output's place, and each input is computed from the rest."""

    def save(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:2])
        ctx.layer, ctx.settings = inputs[-5:], len(inputs) - 2

    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        known = {output: gradient, **dict(zip(inputs, ctx.saved_tensors, strict=True))}
        x, y, w = known["x"], known["y"], known["w"]
        formulas: dict[str, Any] = {
            "x": lambda: quaternion_x(y, w, x.shape[1:3], *ctx.layer),
            "y": lambda: quaternion_y(x, w, *ctx.layer),
            "w": lambda: quaternion_w(x, y, w.shape[:2], *ctx.layer),
        }
        wanted = zip(inputs, ctx.needs_input_grad, strict=False)
        gradients = [formulas[name]() if needed else None for name, needed in wanted]
        return (*gradients, *[None] * ctx.settings)

    operator.register_autograd(backward, setup_context=save)


_register_gradients(quaternion_y, "xw", "y")
_register_gradients(quaternion_x, "yw", "x")
_register_gradients(quaternion_w, "xy", "w")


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


to_quaternions = _define(
    "to_quaternions",
    "Tensor blocks",
    _to_quaternions,
    lambda blocks: [blocks.shape[0], *blocks.shape[2:], blocks.shape[1] // 4, 4],
)
to_blocks = _define("to_blocks", "Tensor quaternions", _to_blocks, _shape_of_blocks)
to_quaternions.register_autograd(lambda _, gradient: to_blocks(gradient))
to_blocks.register_autograd(lambda _, gradient: to_quaternions(gradient))

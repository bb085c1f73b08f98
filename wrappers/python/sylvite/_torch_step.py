"""A quaternion layer from and to [N, C, H, W], with its bias and its gradients.

Tracers and transforms need the registered operators. Each of those costs a round trip through the
dispatcher, so plain eager code records the whole layer as one step, which calls their kernels.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sylvite import _torch_ops as ops
from sylvite._torch_ops import Layer


def _exchange_channels(weight: Tensor, layer: Layer) -> Tensor:
    """A transposed layer's outputs are the inputs of w, within each group."""
    if not layer.transpose:
        return weight
    return weight.unflatten(0, (layer.groups, -1)).transpose(1, 2).flatten(0, 1)


def to_factor(weight: Tensor, layer: Layer) -> Tensor:
    """A layer's weight as the w of the functions."""
    return _exchange_channels(weight, layer).select(2, 0).permute(2, 3, 0, 1, 4)


def to_weight(factor: Tensor, layer: Layer) -> Tensor:
    return _exchange_channels(factor.permute(2, 3, 0, 1, 4).unsqueeze(2), layer)


def _is_plain(*tensors: Tensor | None) -> bool:
    """Whether nothing but autograd's reverse mode watches what happens to them."""
    return not (
        torch.compiler.is_compiling()
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
        or torch._C._get_tracing_state()
        or torch._C._len_torch_function_stack() > 0
        or any(t is not None and torch._C._dispatch_isTensorSubclassLike(t) for t in tensors)
    )


def _registered(operator: Any, *values: Any) -> Tensor:
    return operator(*values)


def _direct(operator: Any, *values: Any) -> Tensor:
    return operator.compute(*values)


def _multiply(run: Any, image: Tensor, w: Tensor, layer: Layer, size: Sequence[int]) -> Tensor:
    """Computes x, which has a `size`, or else y. It takes quaternions, and gives blocks."""
    if size:
        return run(ops.to_blocks, run(ops.quaternion_x, image, w, size, *layer))
    return run(ops.to_blocks, run(ops.quaternion_y, image, w, *layer))


def _gradients(run: Any, ctx: Any, incoming: Tensor) -> list[Tensor | None]:
    (image, weight), layer = ctx.saved_tensors, ctx.layer
    gradients: list[Tensor | None] = [None] * 3
    if ctx.needs_input_grad[2]:
        gradients[2] = incoming.sum((0, 2, 3))
    incoming = run(ops.to_quaternions, incoming)
    if ctx.needs_input_grad[0]:
        size = () if layer.transpose else image.shape[1:3]
        gradients[0] = _multiply(run, incoming, to_factor(weight, layer), layer, size)
    if ctx.needs_input_grad[1]:
        x, y = (incoming, image) if layer.transpose else (image, incoming)
        gradients[1] = to_weight(run(ops.quaternion_w, x, y, weight.shape[3:5], *layer), layer)
    return gradients


class _Step(torch.autograd.Function):  # type: ignore[misc]
    """It keeps x as quaternions. They are a second output, so that second derivatives reach x."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, layer: Layer, size: Sequence[int]
    ) -> tuple[Tensor, Tensor]:
        with ops.PyTorchThreads():
            image = _direct(ops.to_quaternions, x)
            result = _multiply(_direct, image, to_factor(weight, layer), layer, size)
        ctx.layer = layer
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(image, weight)
        return result if bias is None else result.add_(bias.view(-1, 1, 1)), image

    @staticmethod
    def backward(
        ctx: Any, incoming: Tensor | None, of_image: Tensor | None
    ) -> tuple[Tensor | None, ...]:
        if incoming is None:
            of_x = of_weight = of_bias = None
        elif torch.is_grad_enabled() or not _is_plain(incoming):
            of_x, of_weight, of_bias = _gradients(_registered, ctx, incoming)
        else:
            with ops.PyTorchThreads():
                of_x, of_weight, of_bias = _gradients(_direct, ctx, incoming)
        if of_image is not None and ctx.needs_input_grad[0]:
            blocks = ops.to_blocks(of_image)
            of_x = blocks if of_x is None else of_x + blocks
        return of_x, of_weight, of_bias, None, None


def convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, layer: Layer, size: Sequence[int]
) -> Tensor:
    """`size` is that of a transposed layer's output, and otherwise empty."""
    if _is_plain(x, weight, bias):
        return _Step.apply(x, weight, bias, layer, size)[0]
    result = _multiply(_registered, ops.to_quaternions(x), to_factor(weight, layer), layer, size)
    return result if bias is None else result + bias[:, None, None]

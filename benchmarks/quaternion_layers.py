"""Quaternion layers beside PyTorch's expanded real convolution, on any device."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

import sylvite
from benchmarks.contest import Contestants, shape_name
from sylvite.torch import QuaternionConv2d

OPERATORS = ["weight_grad", "conv", "input_grad"]


@dataclass(frozen=True)
class Layer:
    """Square images and windows. Channels count floats."""

    images: int
    size: int
    inputs: int
    outputs: int
    kernel: int
    stride: int
    padding: int

    def __str__(self) -> str:
        image = shape_name(self.images, self.size, self.size, self.inputs)
        return f"{image}_to{self.outputs}_k{self.kernel}s{self.stride}"

    def operands(self, precision: Any, device: str) -> tuple[QuaternionConv2d, Any, Any]:
        """The module, an input and an incoming gradient."""
        torch.manual_seed(0)
        shape = (self.inputs, self.outputs, self.kernel, self.stride, self.padding)
        size = (self.size + 2 * self.padding - self.kernel) // self.stride + 1
        return (
            QuaternionConv2d(*shape, precision=precision, device=device),
            torch.randn(self.images, self.inputs, self.size, self.size, device=device),
            torch.randn(self.images, self.outputs, size, size, device=device),
        )


HEADLINE = Layer(1, 512, 32, 32, 3, 2, 0)


def assert_close(actual: Any, expected: Any) -> None:
    """Loose enough for TF32."""
    torch.testing.assert_close(actual, expected, rtol=0, atol=5e-3 * expected.abs().max().item())


def quaternions(blocks: Any) -> Any:
    return blocks.unflatten(1, (4, -1)).permute(0, 3, 4, 2, 1).contiguous()


@torch.enable_grad()  # type: ignore[untyped-decorator]
def one_operator(layer: Layer, operator: str, precision: str, device: str) -> Contestants:
    """PyTorch gets both of its layouts, and is not charged for expanding or folding weights."""
    module, x, y = layer.operands(precision, device)
    w, expanded = module.weight.detach(), module.expanded_weight()
    window = ([layer.stride] * 2, [layer.padding] * 2)

    def pytorch(x: Any, y: Any, weight: Any) -> Any:
        if operator == "conv":
            return torch.nn.functional.conv2d(x, weight, None, *window)
        wanted = [operator == "input_grad", operator == "weight_grad", False]
        return torch.ops.aten.convolution_backward(
            y, x, weight, None, *window, [1, 1], False, [0, 0], 1, wanted
        )[wanted.index(True)]

    planes = (x, y, expanded.detach())
    pixels = [operand.contiguous(memory_format=torch.channels_last) for operand in planes]
    expected = pytorch(*planes)
    call: Any
    if operator == "weight_grad":
        call = partial(
            sylvite.quaternion_conv2d_weight_grad, quaternions(x), quaternions(y), layer.kernel
        )
        (expected,) = torch.autograd.grad(expanded, module.weight, expected)
    elif operator == "conv":
        call, expected = (
            partial(sylvite.quaternion_conv2d, quaternions(x), w),
            quaternions(expected),
        )
    else:
        call = partial(sylvite.quaternion_conv2d_input_grad, quaternions(y), w, layer.size)
        expected = quaternions(expected)
    call = partial(call, *window, weight_side="left", precision=precision)
    out = call()
    assert_close(out, expected)
    return {
        "sylvite": partial(call, out=out),
        "pytorch": partial(pytorch, *pixels),
        "pytorch_nchw": partial(pytorch, *planes),
    }


def training_step(layer: Layer, precision: str, device: str) -> Contestants:
    """The forward pass and all three gradients of a module, from and to NCHW."""
    module, x, y = layer.operands(precision, device)
    inputs = [x.requires_grad_(), module.weight, module.bias]

    def expanded(x: Any) -> Any:
        weight = module.expanded_weight()
        return torch.nn.functional.conv2d(x, weight, module.bias, layer.stride, layer.padding)

    def step(forward: Any) -> Any:
        with torch.enable_grad():
            return torch.autograd.grad(forward(x), inputs, y)

    ours, pytorch = partial(step, module), partial(step, expanded)
    for actual, expected in zip(ours(), pytorch(), strict=True):
        assert_close(actual, expected)
    return {"sylvite": ours, "pytorch": pytorch}

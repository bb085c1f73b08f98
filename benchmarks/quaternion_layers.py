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
    """Square windows, on square images unless a width is given. Channels count floats."""

    images: int
    size: int
    inputs: int
    outputs: int
    kernel: int
    stride: int
    padding: int
    width: int | None = None

    @property
    def image(self) -> tuple[int, int]:
        return self.size, self.width or self.size

    def __str__(self) -> str:
        image = shape_name(self.images, *self.image, self.inputs)
        return f"{image}_to{self.outputs}_k{self.kernel}s{self.stride}"

    def operands(self, precision: Any, device: str) -> tuple[QuaternionConv2d, Any, Any]:
        """The module, an input and an incoming gradient."""
        torch.manual_seed(0)
        shape = (self.inputs, self.outputs, self.kernel, self.stride, self.padding)
        sizes = [(size + 2 * self.padding - self.kernel) // self.stride + 1 for size in self.image]
        return (
            QuaternionConv2d(*shape, precision=precision, device=device),
            torch.randn(self.images, self.inputs, *self.image, device=device),
            torch.randn(self.images, self.outputs, *sizes, device=device),
        )


HEADLINE = Layer(1, 512, 32, 32, 3, 2, 0)


def assert_close(actual: Any, expected: Any) -> None:
    """Loose enough for TF32."""
    torch.testing.assert_close(actual, expected, rtol=0, atol=5e-3 * expected.abs().max().item())


def quaternions(blocks: Any, strided: bool = False) -> Any:
    """Strided ones are a crop of wider images."""
    dense = blocks.unflatten(1, (4, -1)).permute(0, 3, 4, 2, 1).contiguous()
    return torch.cat([dense, dense[:, :, :3]], 2)[:, :, : dense.shape[2]] if strided else dense


@torch.enable_grad()  # type: ignore[untyped-decorator]
def one_operator(
    layer: Layer, operator: str, precision: str, device: str, strided: bool = False
) -> Contestants:
    """PyTorch gets both of its layouts, and is not charged for expanding or folding weights."""
    module, x, y = layer.operands(precision, device)
    w, expanded = module.function_arguments()["w"].contiguous(), module.expanded_weight()
    window = ([layer.stride] * 2, [layer.padding] * 2)
    # On conjugate weights, a transposed operator gives what another does.
    forward: Any = sylvite.quaternion_conv2d
    backward: Any = sylvite.quaternion_conv2d_input_grad
    if operator.startswith("transposed"):
        operator = "input_grad" if operator == "transposed" else "conv"
        forward = sylvite.quaternion_conv_transpose2d_input_grad
        backward = sylvite.quaternion_conv_transpose2d
        w = w * w.new_tensor([1, -1, -1, -1])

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
    x, y = quaternions(x, strided), quaternions(y, strided)
    call: Any
    if operator == "weight_grad":
        call = partial(sylvite.quaternion_conv2d_weight_grad, x, y, layer.kernel)
        (expected,) = torch.autograd.grad(expanded, module.weight, expected)
        expected = expected[:, :, 0].permute(2, 3, 0, 1, 4)
    else:
        call = (
            partial(forward, x, w) if operator == "conv" else partial(backward, y, w, layer.image)
        )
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

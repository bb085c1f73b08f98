"""Well-known binary networks in PyTorch, with random weights.

The plan of the layers, and the way that each spells its sign, follow the authors' public code. The
constant folding and the training terms that an importer meets are therefore those of real exports.

    python -m benchmarks.architectures FOLDER [NAME...]

writes each network to FOLDER/NAME.onnx.
"""

import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import nn
from torch.nn import BatchNorm2d, Sequential, functional

from benchmarks.outputs import write_whole

Tensor: TypeAlias = torch.Tensor
Module: TypeAlias = nn.Module
Rule = Callable[[Tensor], Tensor]


class Architecture(NamedTuple):
    module: Module
    sample: tuple[int, int, int] = (3, 224, 224)


# Signs of activations


def sign_ge(x: Tensor) -> Tensor:
    """Two values, +1 at zero, as in Larq."""
    return torch.where(x >= 0, 1.0, -1.0)


def sign_polynomial(x: Tensor) -> Tensor:
    """torch.sign, with Bi-Real Net's piecewise quadratic surrogate left in the graph."""
    a, b, c = ((x < edge).float() for edge in (-1, 0, 1))
    soft = -a + (1 - a) * (x * x + 2 * x)
    soft = b * soft + (1 - b) * (2 * x - x * x)
    soft = c * soft + (1 - c)
    return torch.sign(x).detach() - soft.detach() + soft


def sign_adabin(x: Tensor) -> Tensor:
    return 0.8 * sign_ge(x - 0.2) + 0.2


# Rules that turn latent weights into those of the layer


def filter_mean(w: Tensor) -> Tensor:
    return w.mean(dim=tuple(range(1, w.dim())), keepdim=True)


def weights_scaled(w: Tensor) -> Tensor:
    return filter_mean(w.abs()) * w.sign()


def weights_bireal(w: Tensor) -> Tensor:
    soft = w.clamp(-1, 1)
    return weights_scaled(w).detach() - soft.detach() + soft


def weights_adabin(w: Tensor) -> Tensor:
    """Two values for each filter: its mean plus or minus its deviation."""
    centred = w - filter_mean(w)
    return filter_mean(w) + sign_ge(centred) * filter_mean(centred * centred).sqrt()


# Parts


class Formula(nn.Module):  # type: ignore[misc]
    """forward(x) = function(x, *parts)."""

    def __init__(self, function: Callable[..., Any], *parts: Module) -> None:
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x: Tensor) -> Any:
        return self.function(x, *self.parts)


class Shift(nn.Module):  # type: ignore[misc]
    """Adds a learned value to each channel of an image."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.value = nn.Parameter(0.4 * torch.rand(1, channels, 1, 1) - 0.2)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.value.expand_as(x)


class BinaryConv(nn.Conv2d):  # type: ignore[misc]
    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int = 3,
        stride: int = 1,
        sign: Rule = sign_ge,
        rule: Rule = sign_ge,
        *,
        pad_value: float = 0,
        bias: bool = False,
    ) -> None:
        super().__init__(inputs, outputs, size, stride, size // 2, bias=bias)
        self.sign, self.rule, self.pad_value = sign, rule, pad_value

    def forward(self, x: Tensor) -> Tensor:
        x, padding = self.sign(x), self.padding
        if self.pad_value:
            x, padding = functional.pad(x, padding * 2, value=self.pad_value), 0
        return functional.conv2d(x, self.rule(self.weight), self.bias, self.stride, padding)


class BinaryLinear(nn.Linear):  # type: ignore[misc]
    """XNOR-Net's."""

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(torch.sign(x), weights_scaled(self.weight), self.bias)


def float_conv(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return Sequential(conv, BatchNorm2d(outputs))


def binary_conv(
    inputs: int, outputs: int, stride: int = 1, sign: Rule = sign_ge, rule: Rule = sign_ge
) -> Module:
    return Sequential(BinaryConv(inputs, outputs, 3, stride, sign, rule), BatchNorm2d(outputs))


def residual(body: Module, shortcut: Module | None = None) -> Module:
    return Formula(lambda x, f, g: f(x) + g(x), body, shortcut or nn.Identity())


def appended(body: Module) -> Module:
    return Formula(lambda x, f: torch.cat([x, f(x)], 1), body)


def pooled_shortcut(inputs: int, outputs: int, stride: int) -> Module | None:
    return Sequential(nn.AvgPool2d(2), float_conv(inputs, outputs, 1)) if stride > 1 else None


def strided_shortcut(inputs: int, outputs: int, stride: int) -> Module | None:
    return float_conv(inputs, outputs, 1, stride) if stride > 1 else None


def shifted_prelu(channels: int) -> Module:
    """ReActNet's RPReLU."""
    return Sequential(Shift(channels), nn.PReLU(channels), Shift(channels))


def stem(*activation: Module) -> Module:
    return Sequential(float_conv(3, 64, 7, 2), *activation, nn.MaxPool2d(3, 2, 1))


def head(channels: int) -> Module:
    flatten = Formula(lambda x: x.view(x.size(0), -1))
    return Sequential(nn.AdaptiveAvgPool2d(1), flatten, nn.Linear(channels, 1000))


def resnet18_units() -> Iterator[tuple[int, int, int]]:
    """The inputs, outputs and stride of ResNet-18's sixteen 3x3 convolutions."""
    for inputs, outputs in pairwise([64] * 5 + [128] * 4 + [256] * 4 + [512] * 4):
        yield inputs, outputs, 1 if inputs == outputs else 2


# ImageNet classifiers


def float_resnet18() -> Architecture:
    """The float network of Bi-Real Net's shape."""
    units = [
        Sequential(residual(float_conv(i, o, 3, s), pooled_shortcut(i, o, s)), nn.ReLU())
        for i, o, s in resnet18_units()
    ]
    return Architecture(Sequential(stem(nn.ReLU()), *units, head(512)))


def bireal18(sign: Rule = sign_polynomial) -> Architecture:
    units = [
        residual(binary_conv(i, o, s, sign, weights_bireal), pooled_shortcut(i, o, s))
        for i, o, s in resnet18_units()
    ]
    return Architecture(Sequential(stem(), *units, head(512)))


def adabin18() -> Architecture:
    """AdaBin's sets of values (from the paper, not its code) in a ResNet-18 that clips."""

    def unit(i: int, o: int, s: int) -> Module:
        conv = binary_conv(i, o, s, sign_adabin, weights_adabin)
        return Sequential(residual(conv, strided_shortcut(i, o, s)), nn.Hardtanh())

    units = [unit(*sizes) for sizes in resnet18_units()]
    return Architecture(Sequential(stem(nn.Hardtanh()), *units, head(512)))


def reactnet_a() -> Architecture:
    def conv(channels: int, size: int, stride: int, sign: Rule) -> Module:
        sums = BinaryConv(channels, channels, size, stride, sign, weights_bireal)
        return Sequential(sums, BatchNorm2d(channels))

    def pointwise(x: Tensor, shift: Module, *convs: Module) -> Tensor:
        signs = sign_polynomial(shift(x))
        halves = [conv(signs) + x for conv in convs]
        return halves[0] if len(halves) == 1 else torch.cat(halves, 1)

    layers = [float_conv(3, 32, 3, 2)]
    for i, o in pairwise([32, 64, 128, 128, 256, 256] + [512] * 6 + [1024] * 2):
        stride = 2 if 64 != o != i else 1
        spatial = Sequential(Shift(i), conv(i, 3, stride, sign_polynomial))
        convs = [conv(i, 1, 1, lambda signs: signs) for _ in range(o // i)]
        layers += [residual(spatial, nn.AvgPool2d(2) if stride > 1 else None), shifted_prelu(i)]
        layers += [Formula(pointwise, Shift(i), *convs), shifted_prelu(o)]
    return Architecture(Sequential(*layers, head(1024)))


def xnor_conv(inputs: int, outputs: int, size: int, stride: int, input_scale: bool) -> Module:
    def scaled(x: Tensor, conv: Module) -> Tensor:
        """By the paper's K: the mean magnitude over the channels and the window."""
        magnitude = x.abs().mean(1, keepdim=True)
        return conv(x) * functional.avg_pool2d(magnitude, size, stride, size // 2)

    conv = BinaryConv(inputs, outputs, size, stride, torch.sign, weights_scaled, bias=True)
    sums = Formula(scaled, conv) if input_scale else conv
    return Sequential(BatchNorm2d(inputs), sums, nn.ReLU())


def xnor_alexnet() -> Architecture:
    """The usual PyTorch port, which drops the input scale."""
    conv, pool = partial(xnor_conv, stride=1, input_scale=False), nn.MaxPool2d(3, 2)

    def dense(inputs: int) -> Module:
        return Sequential(nn.BatchNorm1d(inputs), BinaryLinear(inputs, 4096), nn.ReLU())

    layers = [nn.Conv2d(3, 96, 11, 4), BatchNorm2d(96), nn.ReLU(), pool, conv(96, 256, 5), pool]
    layers += [conv(256, 384, 3), conv(384, 384, 3), conv(384, 256, 3), pool, nn.Flatten()]
    layers += [dense(9216), dense(4096), nn.BatchNorm1d(4096), nn.Linear(4096, 1000)]
    return Architecture(Sequential(*layers), (3, 227, 227))


def xnor_resnet18() -> Architecture:
    conv = partial(xnor_conv, input_scale=True)
    blocks = [
        residual(Sequential(conv(i, o, 3, s), conv(o, o, 3, 1)), strided_shortcut(i, o, s))
        for i, o, s in list(resnet18_units())[::2]
    ]
    return Architecture(Sequential(stem(nn.ReLU()), *blocks, BatchNorm2d(512), head(512)))


def real_to_binary18() -> Architecture:
    def unit(i: int, o: int, s: int) -> Module:
        squeeze = Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(i, i // 8, 1), nn.ReLU())
        gate = Sequential(squeeze, nn.Conv2d(i // 8, o, 1), nn.Sigmoid())
        gated = Formula(lambda x, f, g: f(x) * g(x), BinaryConv(i, o, 3, s), gate)
        return residual(Sequential(BatchNorm2d(i), gated, nn.PReLU(o)), pooled_shortcut(i, o, s))

    units = [unit(*sizes) for sizes in resnet18_units()]
    return Architecture(Sequential(stem(nn.PReLU(64)), *units, BatchNorm2d(512), head(512)))


def binary_densenet28() -> Architecture:
    layers, width = [stem(nn.ReLU())], 64
    for count, reduction in (6, 2.7), (6, 2.7), (6, 2.2), (5, None):
        for _ in range(count):
            layers.append(appended(Sequential(BatchNorm2d(width), BinaryConv(width, 64))))
            width += 64
        if reduction:
            narrow = 32 * round(width // reduction / 32)
            layers += [BatchNorm2d(width), nn.MaxPool2d(2), nn.ReLU()]
            layers.append(nn.Conv2d(width, narrow, 1, bias=False))
            width = narrow
    return Architecture(Sequential(*layers, BatchNorm2d(width), nn.ReLU(), head(width)))


def quicknet() -> Architecture:
    def blur_pool(channels: int) -> Module:
        blur = nn.Conv2d(channels, channels, 3, 2, 1, groups=channels, bias=False)
        taps = torch.tensor([0.25, 0.5, 0.25])
        blur.weight.data[:] = taps[:, None] * taps
        return Sequential(nn.ReLU(), nn.MaxPool2d(2, 1), blur)

    layers = [float_conv(3, 16, 3, 2), nn.ReLU(), float_conv(16, 16, 3, 2, groups=16)]
    layers.append(float_conv(16, 64, 1))
    for i, o, s in resnet18_units():
        if s > 1:
            layers += [blur_pool(i), float_conv(i, o, 1)]
        conv = BinaryConv(o, o, pad_value=1)
        layers.append(residual(Sequential(conv, nn.ReLU(), BatchNorm2d(o))))
    return Architecture(Sequential(*layers, nn.ReLU(), head(512)))


# Networks that predict something for each pixel


def binary_unet() -> Architecture:
    def level(width: int, inner: Module) -> Module:
        down = Sequential(nn.MaxPool2d(2), binary_conv(width, 2 * width))
        deeper = Sequential(down, inner, nn.Upsample(scale_factor=2))
        return Sequential(appended(deeper), binary_conv(3 * width, width))

    levels = level(32, level(64, binary_conv(128, 128)))
    module = Sequential(float_conv(3, 32, 3), levels, nn.Conv2d(32, 2, 1))
    return Architecture(module, (3, 128, 128))


def binary_super_resolution() -> Architecture:
    """Like EDSR, with a pixel shuffle by two."""
    units = [
        residual(Sequential(Shift(64), BinaryConv(64, 64, rule=weights_scaled), shifted_prelu(64)))
        for _ in range(8)
    ]
    first, last = nn.Conv2d(3, 64, 3, padding=1), nn.Conv2d(64, 12, 3, padding=1)
    module = Sequential(first, residual(Sequential(*units)), last, nn.PixelShuffle(2))
    return Architecture(module, (3, 96, 96))


def binary_detector() -> Architecture:
    """Like SSD, with an output for each of two scales."""
    trunk = Sequential(float_conv(3, 32, 3, 2), binary_conv(32, 64, 2), binary_conv(64, 128, 2))
    coarse = Sequential(binary_conv(128, 256, 2), nn.Conv2d(256, 24, 1))
    heads = Formula(lambda x, f, g: (f(x), g(x)), nn.Conv2d(128, 24, 1), coarse)
    return Architecture(Sequential(trunk, heads), (3, 160, 160))


CLASSIFIERS: dict[str, Callable[[], Architecture]] = {
    "bireal18": bireal18,
    "bireal18_two_valued": partial(bireal18, sign_ge),
    "reactnet_a": reactnet_a,
    "quicknet": quicknet,
    "binary_densenet28": binary_densenet28,
    "xnor_resnet18": xnor_resnet18,
    "xnor_alexnet": xnor_alexnet,
    "real_to_binary18": real_to_binary18,
    "adabin18": adabin18,
}
PIXELWISE = {f.__name__: f for f in (binary_unet, binary_super_resolution, binary_detector)}
ARCHITECTURES = CLASSIFIERS | PIXELWISE | {"float_resnet18": float_resnet18}


def calibrated(name: str) -> Architecture:
    """Seeded. Batch norms have random gains, a few negative, and the statistics of noise."""
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        module, sample = ARCHITECTURES[name]()
        for part in module.modules():
            if isinstance(part, nn.BatchNorm1d | BatchNorm2d):
                part.momentum = 1.0
                signs = torch.where(torch.rand_like(part.weight) < 0.05, -1, 1)
                part.weight.uniform_(0.5, 1.5).mul_(signs)
                part.bias.normal_(0, 0.3)
            elif isinstance(part, nn.PReLU):  # Trained slopes have both signs.
                part.weight.normal_(0.2, 0.2)
        module.train()(torch.randn(4, *sample))
    return Architecture(module.eval(), sample)


def multiply_adds(architecture: Architecture) -> Counter[str]:
    """The "binary" and the "float" ones for one sample, with those on padding."""
    counts = Counter[str]()

    def count(layer: Module, _: Any, out: Tensor) -> None:
        kind = "binary" if isinstance(layer, BinaryConv | BinaryLinear) else "float"
        counts[kind] += out.numel() * layer.weight[0].numel()

    layers = (m for m in architecture.module.modules() if isinstance(m, nn.Conv2d | nn.Linear))
    hooks = [layer.register_forward_hook(count) for layer in layers]
    with torch.no_grad():
        architecture.module.eval()(torch.zeros(1, *architecture.sample))
    for hook in hooks:
        hook.remove()
    return counts


def export(architecture: Architecture, path: Path) -> None:
    """One ONNX file from PyTorch's default exporter, with the input "x" at batch 1."""
    x = torch.zeros(1, *architecture.sample)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(architecture.module, (x,), input_names=["x"], verbose=False)
    write_whole({path: program.model_proto.SerializeToString()})


def main(folder: str, *names: str) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name in names or ARCHITECTURES:
        export(calibrated(name), Path(folder, f"{name}.onnx"))


if __name__ == "__main__":
    main(*sys.argv[1:])

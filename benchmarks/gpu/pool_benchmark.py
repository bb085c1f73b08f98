"""Quantized pooling beside PyTorch's float16 pooling, as it has no general uint8 pooling on CUDA.

PyTorch is timed in both of its memory formats, and the target is set by the faster.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

import sylvite
from benchmarks.contest import Contestants, Entry, shape_name
from benchmarks.gpu.contest import Tensor, check, copy_limit, random, torch_add


class Layer(NamedTuple):
    """A square window on square images."""

    images: int
    size: int
    channels: int
    window: int
    stride: int
    padding: int

    def name(self) -> str:
        image = shape_name(self.images, self.size, self.size, self.channels)
        return f"{image}_k{self.window}s{self.stride}p{self.padding}"


# Layers of ResNet, VGG, Inception, YOLO and MobileNet, and camera frames.
LAYERS = [
    Layer(256, 112, 64, 3, 2, 1),
    Layer(8, 112, 64, 3, 2, 1),
    Layer(256, 56, 128, 2, 2, 0),
    Layer(128, 35, 288, 3, 1, 1),
    Layer(32, 20, 512, 13, 1, 6),
    Layer(1024, 7, 2048, 7, 7, 0),
    Layer(32, 7, 2048, 7, 7, 0),
    Layer(512, 56, 72, 56, 56, 0),
    Layer(256, 224, 3, 3, 2, 1),
]


def unseen_layers(count: int) -> Iterator[Layer]:
    rng = np.random.default_rng(9)
    for _ in range(count):
        n, size, c, window, stride = rng.integers([8, 10, 4, 2, 1], [64, 90, 200, 6, 4]).tolist()
        yield Layer(n, size, c, window, stride, window // 2)


def pooling(kind: str, layer: Layer, layout: str) -> Contestants:
    planes = random((layer.images, layer.channels, layer.size, layer.size), torch.uint8)
    geometry = layer.window, layer.stride, layer.padding

    def pytorch(values: Tensor) -> Tensor:
        if layer.window == layer.size:  # Its reductions are much faster than its windows.
            return (values.mean if kind == "avg" else values.amax)((2, 3), keepdim=True)
        return getattr(torch.nn.functional, f"{kind}_pool2d")(values, *geometry)

    def laid_out(values: Tensor) -> Tensor:
        return values.permute(0, 2, 3, 1).contiguous() if layout == "NHWC" else values

    x = laid_out(planes)
    ours = partial(getattr(sylvite, f"{kind}_pool2d"), x, *geometry, layout=layout)
    out = ours()
    check((out - laid_out(pytorch(planes.float()))).abs().max() < 0.501, torch.tensor(True))
    return {
        "sylvite": partial(ours, out=out),
        "pytorch": partial(pytorch, planes.half().contiguous(memory_format=torch.channels_last)),
        "pytorch_nchw": partial(pytorch, planes.half()),
        "copy_limit": copy_limit(x, out),
    }


def tiny() -> Contestants:
    x = torch.ones((1, 4, 4, 16), dtype=torch.uint8, device="cuda")
    check(sylvite.avg_pool2d(x, 2, layout="NHWC"), x[:, :2, :2])
    return {"sylvite": lambda: sylvite.avg_pool2d(x, 2, layout="NHWC"), "torch_add": torch_add()}


def contests() -> Iterator[Entry]:
    for kind in ["avg", "max"]:
        for suffix, layout in [("", "NHWC"), ("_nchw", "NCHW")]:
            for group, layers in [("", LAYERS), ("_unseen", list(unseen_layers(2)))]:
                for layer in layers:
                    prepare = partial(pooling, kind, layer, layout)
                    yield Entry(f"{kind}_pool{suffix}{group}", layer.name(), prepare)
    yield Entry("tiny_call", "avg_pool_1x4x4x16_k2s2p0", tiny)

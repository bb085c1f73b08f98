"""unfold, unwrap, fold and wrap beside PyTorch's unfold and fold.

PyTorch has only its own order, and no integer types. It is timed on that order, and on float16 in
place of uint8.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

import sylvite
from benchmarks.contest import Contestants, Entry, shape_name
from benchmarks.gpu.contest import Tensor, check, copy_limit, random, torch_add


class Layer(NamedTuple):
    """An NCHW image and a square window, or a 1-D one if the image is one row."""

    image: tuple[int, int, int, int]
    size: int
    stride: int = 1
    padding: int = 0
    dtype: str = "float32"

    def name(self) -> str:
        return f"{self.dtype}_{shape_name(*self.image)}_k{self.size}_s{self.stride}"

    def window(self) -> dict[str, Any]:
        size = (1 if self.image[2] == 1 else self.size, self.size)
        return {"kernel_size": size, "stride": self.stride, "padding": self.padding}

    def values(self) -> Tensor:
        """Small whole numbers, whose sums do not depend on their order."""
        return (random(self.image, torch.uint8) // 4).to(getattr(torch, self.dtype))


# Batches of ResNet and ViT, large single images, frames of sound, and one small image.
LAYERS = [
    Layer((32, 64, 56, 56), 3, padding=1),
    Layer((128, 512, 7, 7), 3, padding=1),
    Layer((64, 64, 56, 56), 3, stride=2, padding=1),
    Layer((32, 3, 224, 224), 7, stride=2, padding=3),
    Layer((256, 3, 224, 224), 16, stride=16),
    Layer((1, 3, 2048, 2048), 3, padding=1),
    Layer((1, 1, 1, 1 << 24), 1024, stride=256),
    Layer((1, 64, 56, 56), 3, padding=1),
    Layer((1, 64, 512, 512), 3, padding=1, dtype="float16"),
    Layer((128, 64, 56, 56), 3, padding=1, dtype="uint8"),
]


def unseen_layers(count: int) -> Iterator[Layer]:
    rng = np.random.default_rng(8)
    for _ in range(count):
        n, c, h, w, size, stride = rng.integers(
            [1, 1, 8, 8, 2, 1], [24, 96, 120, 120, 6, 4]
        ).tolist()
        yield Layer((n, c, h, w), size, stride, padding=size // 2)


def in_order(layer: Layer, form: str, x: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
    """PyTorch's image and patches, as the operators of a form take them."""
    planes = columns.unflatten(1, (layer.image[1], -1))
    if form.endswith("nhwc"):
        x, columns = x.permute(0, 2, 3, 1), planes.permute(0, 3, 2, 1).flatten(2)
    elif form.endswith("wrap"):
        columns = planes.transpose(2, 3)
    return x.contiguous(), columns.contiguous()


def operator(layer: Layer, form: str) -> Any:
    layout = {"layout": "NHWC"} if form.endswith("nhwc") else {}
    return partial(getattr(sylvite, form.removesuffix("_nhwc")), **layer.window(), **layout)


def cutting(layer: Layer, form: str) -> Contestants:
    x = layer.values()
    pytorch = partial(
        torch.nn.functional.unfold, x if x.is_floating_point() else x.half(), **layer.window()
    )
    x, expected = in_order(layer, form, x, pytorch())
    cut = partial(operator(layer, form), x)
    out = cut()
    check(out, expected)
    return {"sylvite": partial(cut, out=out), "pytorch": pytorch, "copy_limit": copy_limit(x, out)}


def adding(layer: Layer, form: str) -> Contestants:
    size = layer.image[2:]
    columns = torch.nn.functional.unfold(layer.values(), **layer.window())
    pytorch = partial(torch.nn.functional.fold, columns, size, **layer.window())
    expected, patches = in_order(layer, form, pytorch(), columns)
    add = partial(operator(layer, form), patches, size)
    out = add()
    check(out, expected)
    limit = copy_limit(patches, out)
    return {"sylvite": partial(add, out=out), "pytorch": pytorch, "copy_limit": limit}


def tiny() -> Contestants:
    x = torch.ones((1, 1, 4, 4), device="cuda")
    check(sylvite.unfold(x, 3), torch.ones((1, 9, 4)))
    return {"sylvite": lambda: sylvite.unfold(x, 3), "torch_add": torch_add()}


def contests() -> Iterator[Entry]:
    for suffix, layers in [("", LAYERS), ("_unseen", list(unseen_layers(2)))]:
        for layer in layers:
            for form in ["unfold", "unfold_nhwc", "unwrap"]:
                yield Entry(form + suffix, layer.name(), partial(cutting, layer, form))
            for form in ["fold", "fold_nhwc", "wrap"] if layer.dtype == "float32" else []:
                yield Entry(form + suffix, layer.name(), partial(adding, layer, form))
    yield Entry("tiny_call", "unfold_1x1x4x4", tiny)

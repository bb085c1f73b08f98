"""unfold, unwrap, fold and wrap beside PyTorch and NumPy."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace as Sizes
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from numpy.lib.stride_tricks import sliding_window_view

import sylvite
from benchmarks.contest import (
    Contestants,
    Entry,
    Sweeper,
    Work,
    aligned,
    check,
    copy_limit,
    is_strided,
    placed,
    read_limit,
    shape_name,
    tiny_call,
    window_of,
)

Array = npt.NDArray[Any]

# Each form's order of the axes [N, C, OH, OW, KH, KW].
ORDERS = {
    "unfold": (0, 1, 4, 5, 2, 3),
    "unfold_nhwc": (0, 2, 3, 4, 5, 1),
    "unwrap": (0, 1, 2, 3, 4, 5),
}


@dataclass(frozen=True)
class Layer:
    """An NCHW image and a square window, or a 1-D one if the image is one row."""

    image: tuple[int, int, int, int]
    size: int
    stride: int = 1
    padding: int = 0
    dtype: str = "float32"
    strided: bool = False

    @property
    def name(self) -> str:
        return f"{self.dtype}_{shape_name(*self.image)}_k{self.size}_s{self.stride}"

    @property
    def window(self) -> dict[str, Any]:
        size = (1 if self.image[2] == 1 else self.size, self.size)
        return {"kernel_size": size, "stride": self.stride, "padding": self.padding}

    def values(self) -> Array:
        values = np.random.default_rng(0).integers(0, 100, self.image, np.uint8)
        return placed(values.astype(self.dtype), self.strided)


LAYERS = [
    Layer((1, 64, 56, 56), 3, padding=1),
    Layer((1, 256, 14, 14), 3, padding=1),
    Layer((1, 512, 7, 7), 3, padding=1),
    Layer((1, 64, 56, 56), 3, stride=2, padding=1),
    Layer((1, 256, 14, 14), 3, stride=2, padding=1),
    Layer((1, 3, 224, 224), 3, padding=1),
    Layer((1, 3, 224, 224), 7, stride=2, padding=3),
    Layer((1, 3, 224, 224), 16, stride=16),
    Layer((1, 1, 1, 262_144), 1024, stride=256),
    Layer((1, 16, 512, 512), 3, padding=1),
    Layer((1, 64, 56, 56), 3, padding=1, dtype="uint8"),
]


def random_layers(count: int) -> Iterator[Layer]:
    """Shapes that no tuning has seen."""
    rng = np.random.default_rng(4)
    for _ in range(count):
        channels, height, width, size, stride = rng.integers(
            [1, 8, 8, 2, 1], [48, 90, 90, 8, 4]
        ).tolist()
        yield Layer((1, channels, height, width), size, stride, padding=size // 2)


def strided_copy(layer: Layer, x: Array, form: str, out: Array) -> Work:
    """NumPy's best: the padded image, its windows and the output are all made beforehand."""
    pad = layer.padding
    padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    if form == "unfold_nhwc":
        padded = np.moveaxis(np.moveaxis(padded, 1, 3).copy(), 3, 1)
    inside = padded[:, :, pad : pad + x.shape[2], pad : pad + x.shape[3]]
    windows = sliding_window_view(padded if pad else x, layer.window["kernel_size"], (2, 3))
    windows = windows[:, :, :: layer.stride, :: layer.stride].transpose(ORDERS[form])
    target = out.reshape(windows.shape)

    def work() -> None:
        if pad:
            np.copyto(inside, x)
        np.copyto(target, windows)

    return work


def cutting(layer: Layer, form: str) -> Contestants:
    x = layer.values()
    # Unlike these functions, a partial with keywords copies a dictionary in every call.
    size, stride, pad = layer.window["kernel_size"], layer.stride, layer.padding
    if form == "unfold_nhwc":
        pixels = placed(np.moveaxis(x, 1, 3), layer.strided)
        x = np.moveaxis(pixels, 3, 1)

        def cut() -> Any:
            return sylvite.unfold(pixels, size, padding=pad, stride=stride, layout="NHWC", out=out)
    else:
        operator = getattr(sylvite, form)

        def cut() -> Any:
            return operator(x, size, padding=pad, stride=stride, out=out)

    out: Any = None
    out = cut()
    expected = aligned(np.zeros_like(out))
    contestants: Contestants = {
        "sylvite": cut,
        "numpy": strided_copy(layer, x, form, expected),
        "copy_limit": copy_limit(out.nbytes),
    }
    contestants["numpy"]()
    check(out, expected)
    # PyTorch has no integer types, and only its own order: the others would cost it a second pass.
    if layer.dtype == "float32":
        window = [layer.window["kernel_size"], [1, 1], [layer.padding] * 2, [layer.stride] * 2]
        tensor = torch.from_numpy(layer.values())
        columns = torch.nn.functional.unfold(tensor, **layer.window)
        check(columns, sylvite.unfold(x, **layer.window))
        contestants["pytorch"] = partial(torch.ops.aten.im2col.out, tensor, *window, out=columns)
    return contestants


def adding(layer: Layer, form: str) -> Contestants:
    x, size = layer.values(), layer.image[2:]
    place = partial(placed, strided=layer.strided)
    columns = place(sylvite.unfold(x, **layer.window))
    expected = torch.nn.functional.fold(torch.from_numpy(columns), size, **layer.window)
    if form == "fold_nhwc":
        patches = sylvite.unfold(np.moveaxis(x, 1, 3), **layer.window, layout="NHWC")
        add = partial(sylvite.fold, place(patches), size, **layer.window, layout="NHWC")
    elif form == "wrap":
        add = partial(sylvite.wrap, place(sylvite.unwrap(x, **layer.window)), size, **layer.window)
    else:
        add = partial(sylvite.fold, columns, size, **layer.window)
    out = add()
    check(np.moveaxis(out, 3, 1) if form == "fold_nhwc" else out, expected)
    window = [layer.window["kernel_size"], [1, 1], [layer.padding] * 2, [layer.stride] * 2]
    return {
        "sylvite": partial(add, out=out),
        "pytorch": partial(
            torch.ops.aten.col2im.out, torch.from_numpy(columns), size, *window, out=expected
        ),
        "read_limit": read_limit(columns.nbytes),
    }


# A convolution's layer, a scan, a scan's blocks, and a video transformer's tubelets.
VOLUMES = [
    ((1, 16, 16, 28, 28), (3, 3, 3), (1, 1, 1), 1),
    ((1, 1, 64, 64, 64), (3, 3, 3), (1, 1, 1), 0),
    ((1, 1, 96, 96, 96), (16, 16, 16), (8, 8, 8), 0),
    ((1, 3, 16, 224, 224), (2, 16, 16), (2, 16, 16), 0),
]


def cutting_volume(shape: Any, size: Any, stride: Any, pad: int, layout: str) -> Contestants:
    """PyTorch's unfold takes no volumes, so the usual way is Tensor.unfold and a copy."""
    x = torch.rand(shape)
    if layout == "NHWC":
        x = x.contiguous(memory_format=torch.channels_last_3d)
    pixels = (x if layout == "NCHW" else x.movedim(1, 4)).numpy()
    out = sylvite.unfold(pixels, size, 1, pad, stride, layout=layout)
    expected = torch.empty(out.shape)

    def with_torch() -> None:
        windows = torch.nn.functional.pad(x, [pad] * 6) if pad else x
        for axis in range(3):
            windows = windows.unfold(2 + axis, size[axis], stride[axis])
        order = (0, 1, 5, 6, 7, 2, 3, 4) if layout == "NCHW" else (0, 2, 3, 4, 5, 6, 7, 1)
        windows = windows.permute(order)
        expected.view(windows.shape).copy_(windows)

    with_torch()
    check(out, expected)
    return {
        "sylvite": lambda: sylvite.unfold(pixels, size, 1, pad, stride, layout=layout, out=out),
        "pytorch": with_torch,
        "copy_limit": copy_limit(out.nbytes),
    }


def adding_volume(shape: Any, size: Any, stride: Any, pad: int, layout: str) -> Contestants:
    """The peer is the backward pass of the usual way."""
    x = torch.zeros(shape, requires_grad=True)
    windows = torch.nn.functional.pad(x, [pad] * 6) if pad else x
    for axis in range(3):
        windows = windows.unfold(2 + axis, size[axis], stride[axis])
    order = (0, 1, 5, 6, 7, 2, 3, 4) if layout == "NCHW" else (0, 2, 3, 4, 5, 6, 7, 1)
    windows = windows.permute(order)
    terms = torch.randint(100, windows.shape, dtype=torch.float32)
    columns = terms.flatten(1, 4 if layout == "NCHW" else 3).flatten(2).numpy()
    add = partial(sylvite.fold, columns, shape[2:], size, 1, pad, stride, layout=layout)
    out, backward = add(), partial(torch.autograd.grad, windows, x, terms, retain_graph=True)
    check(out if layout == "NCHW" else np.moveaxis(out, 4, 1), backward()[0])
    return {
        "sylvite": partial(add, out=out),
        "pytorch": backward,
        "read_limit": read_limit(columns.nbytes),
    }


def adding_halves(layer: Layer, dtype: torch.dtype) -> Contestants:
    x, size = torch.from_numpy(layer.values() % 8).to(dtype), layer.image[2:]
    columns = sylvite.unfold(x, **layer.window)
    peer = partial(torch.nn.functional.fold, columns, size, **layer.window)
    out = sylvite.fold(columns, size, **layer.window)
    check(out.float(), peer().float())
    return {
        "sylvite": partial(sylvite.fold, columns, size, **layer.window, out=out),
        "pytorch": peer,
        "read_limit": read_limit(columns.nbytes),
    }


def swept(form: str, s: Sizes) -> Contestants:
    layer = Layer((s.images, s.channels, s.height, s.width), *window_of(s), strided=is_strided(s))
    form += "_nhwc" if vars(s).get("layout") == "NHWC" else ""
    return cutting(layer, form) if form in ORDERS else adding(layer, form)


def contests() -> Iterator[Entry]:
    for suffix, layers in [("", LAYERS), ("_random", list(random_layers(5)))]:
        for layer in layers:
            for form in ORDERS:
                yield Entry(form + suffix, layer.name, partial(cutting, layer, form))
            for form in ["fold", "fold_nhwc", "wrap"] if layer.dtype == "float32" else []:
                yield Entry(form + suffix, layer.name, partial(adding, layer, form))
    for volume in VOLUMES:
        for layout in ["NCHW", "NHWC"]:
            name = f"{layout}_{shape_name(*volume[0])}_k{shape_name(*volume[1])}"
            yield Entry("unfold_volume", name, partial(cutting_volume, *volume, layout))
            yield Entry("fold_volume", name, partial(adding_volume, *volume, layout))
    for half, dtype in [("float16", torch.float16), ("bfloat16", torch.bfloat16)]:
        for layer in LAYERS[0], LAYERS[1], LAYERS[6]:
            name = layer.name.replace("float32", half)
            yield Entry("fold_half", name, partial(adding_halves, layer, dtype))
    x = np.ones((1, 1, 4, 4), np.float32)
    yield tiny_call("unfold_1x1x4x4", lambda: sylvite.unfold(x, 3), np.ones((1, 9, 4)))


SWEPT: dict[str, Sweeper] = {
    form: partial(swept, form) for form in ["unfold", "unwrap", "fold", "wrap"]
}

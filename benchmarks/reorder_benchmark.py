"""Reorders beside PyTorch and ONNX Runtime, and beside OpenCV where it has the operation."""

from collections.abc import Iterator
from functools import partial
from types import SimpleNamespace as Sizes
from typing import Any

import cv2
import numpy as np
import numpy.typing as npt
import onnx
import torch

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
    shape_name,
    tiny_call,
)
from benchmarks.onnx_peer import onnx_graph

Array = npt.NDArray[Any]


def onnx_transpose(x: Array, axes: list[int], out: Array) -> Work:
    return onnx_graph([onnx.helper.make_node("Transpose", ["x"], ["out"], perm=axes)], x, out, 21)


def reordering(
    source: str, target: str, shape: tuple[int, ...], dtype: str, strided: bool = False
) -> Contestants:
    axes = [source.index(letter) for letter in target]
    x = placed(np.random.default_rng(0).integers(1, 100, shape, np.uint8).astype(dtype), strided)
    out = aligned(x.transpose(axes))
    contestants: Contestants = {
        "sylvite": lambda: sylvite.reorder(x, source, target, out=out),
        "pytorch": partial(torch.from_numpy(out).copy_, torch.from_numpy(x).permute(axes)),
        "numpy": partial(np.copyto, out, x.transpose(axes)),
    }
    if not strided:
        contestants["onnxruntime"] = onnx_transpose(x, axes, out)
    if source == "ABCD":
        contestants["sylvite"] = lambda: sylvite.permute(x, axes, out=out)
    elif (source, target) == ("HWC", "CHW"):
        contestants["opencv"] = partial(cv2.split, x, list(out))
    elif (source, target) == ("CHW", "HWC"):
        contestants["opencv"] = partial(cv2.merge, list(x), out)
    for work in contestants.values():
        out[...] = 0
        work()
        check(out, x.transpose(axes))
    return contestants | {"copy_limit": copy_limit(x.nbytes)}


def swept_reorder(s: Sizes) -> Contestants:
    source = "NCHW" if s.target == "NHWC" else "NHWC"
    sizes = {"N": s.images, "C": s.channels, "H": s.height, "W": s.width}
    return reordering(
        source, s.target, tuple(sizes[axis] for axis in source), s.type, is_strided(s)
    )


def both_ways(
    suite: str, first: str, second: str, shape: tuple[int, ...], *dtypes: str
) -> Iterator[Entry]:
    """`shape` is in the first layout."""
    for dtype in dtypes:
        for source, target in [(first, second), (second, first)]:
            extents = tuple(shape[first.index(letter)] for letter in source)
            name = f"{source}_to_{target}_{dtype}_{shape_name(*extents)}"
            yield Entry(suite, name, partial(reordering, source, target, extents, dtype))


def contests() -> Iterator[Entry]:
    both = ("uint8", "float32")
    yield from both_ways("reorder", "NCHW", "NHWC", (1, 64, 56, 56), *both, "float16")
    yield from both_ways("reorder", "NCHW", "NHWC", (1, 512, 7, 7), *both)
    yield from both_ways("reorder", "NCHW", "NHWC", (2, 37, 45, 51), "float32")
    yield from both_ways("reorder_weights", "OIHW", "HWIO", (256, 256, 3, 3), "float32")
    yield from both_ways("reorder_power_of_two", "NCHW", "NHWC", (1, 256, 64, 64), *both)
    yield from both_ways("reorder_beyond_cache", "NCHW", "NHWC", (16, 64, 112, 112), "float32")
    yield from both_ways("reorder_frames", "HWC", "CHW", (224, 224, 3), "float32")
    yield from both_ways("reorder_frames", "HWC", "CHW", (1080, 1920, 3), "uint8")
    yield from both_ways("reorder_frames", "HWC", "CHW", (800, 1366, 3), "float64")
    x = np.ones((4, 8), np.float32)
    yield tiny_call("permute_4x8", lambda: sylvite.permute(x, (1, 0)), x.T)


SWEPT: dict[str, Sweeper] = {
    "permute": lambda s: reordering("ABCD", s.target, (s.A, s.B, s.C, s.D), s.type, is_strided(s)),
    "reorder": swept_reorder,
}

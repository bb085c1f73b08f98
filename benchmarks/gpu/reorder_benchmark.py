"""Reorders beside PyTorch's copy into a dense tensor."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch

import sylvite
from benchmarks.contest import Contestants, Entry, shape_name
from benchmarks.gpu.contest import Tensor, check, copy_limit, random, torch_add

SIZES = ("uint8", "float16", "float32")

# Dense copies of views, as the type, the shape of the whole, and how the view is taken.
VIEWS: dict[str, tuple[str, tuple[int, ...], Callable[[Tensor], Tensor]]] = {
    "odd_crop": ("uint8", (32, 1080, 1920, 3), lambda x: x[:, 11:1000, 101:1800]),
    "crop": ("float32", (256, 64, 58, 58), lambda x: x[..., 1:-1, 1:-1]),
    "no_alpha": ("uint8", (16, 1080, 1920, 4), lambda x: x[..., :3]),
    "broadcast": ("float32", (64, 256, 1), lambda x: x.expand(64, 256, 3136)),
    "odd_length": ("uint8", (200_000_003,), lambda x: x),
}


def copying(view: Tensor, axes: list[int]) -> Contestants:
    out = sylvite.permute(view, axes)
    check(out, view.permute(axes))
    return {
        "sylvite": partial(sylvite.permute, view, axes, out=out),
        "pytorch": partial(out.copy_, view.permute(axes)),
        "copy_limit": copy_limit(out, out),
    }


def permuting(shape: tuple[int, ...], axes: list[int], dtype: str) -> Contestants:
    return copying(random(shape, getattr(torch, dtype)), axes)


def densifying(name: str) -> Contestants:
    dtype, shape, take = VIEWS[name]
    return copying(take(random(shape, getattr(torch, dtype))), list(range(len(shape))))


def tiny() -> Contestants:
    x = random([4, 8], torch.float32)
    check(sylvite.permute(x, (1, 0)), x.T)
    return {"sylvite": lambda: sylvite.permute(x, (1, 0)), "torch_add": torch_add()}


def both_ways(
    suite: str, first: str, second: str, shape: tuple[int, ...], *dtypes: str
) -> Iterator[Entry]:
    """`shape` is in the first layout."""
    for dtype in dtypes:
        for source, target in [(first, second), (second, first)]:
            extents = tuple(shape[first.index(letter)] for letter in source)
            axes = [source.index(letter) for letter in target]
            name = f"{source}_to_{target}_{dtype}_{shape_name(*extents)}"
            yield Entry(suite, name, partial(permuting, extents, axes, dtype))


def unseen() -> Iterator[Entry]:
    """Tuning never sees these: about 2^25 elements, in any order of 3 to 6 uneven axes."""
    generator = np.random.default_rng(2029)
    for index in range(9):
        rank, dtype = 3 + index % 4, SIZES[index % 3]
        shape = tuple(int(2 + 2**bits) for bits in 24 * generator.dirichlet([3] * rank))
        axes = generator.permutation(rank).tolist()
        name = f"{dtype}_{shape_name(*shape)}_as_{''.join(map(str, axes))}"
        yield Entry("permute_unseen", name, partial(permuting, shape, axes, dtype))


def contests() -> Iterator[Entry]:
    yield from both_ways("reorder_beyond_cache", "NCHW", "NHWC", (128, 64, 112, 112), *SIZES)
    yield from both_ways("reorder_beyond_cache", "NCHW", "NHWC", (64, 131, 99, 101), *SIZES)
    yield from both_ways("reorder_beyond_cache", "NCHW", "NHWC", (256, 16, 112, 112), "float16")
    yield from both_ways("reorder_beyond_cache", "XY", "YX", (4096, 6000), "float64", "complex128")
    yield from both_ways("reorder", "NCHW", "NHWC", (32, 256, 56, 56), "float16")
    yield from both_ways("reorder", "NCHW", "NHWC", (64, 1024, 14, 14), "uint8", "float32")
    yield from both_ways("reorder", "NCHW", "NHWC", (64, 2048, 7, 7), "float16", "float32")
    yield from both_ways("reorder", "NCHW", "NHWC", (1, 64, 56, 56), "float32")
    yield from both_ways("reorder", "NCHW", "NHWC", (4096, 64, 6, 6), "uint8", "float32")
    yield from both_ways("reorder", "BSHD", "BHSD", (8, 2048, 32, 128), "float16")
    yield from both_ways("reorder_weights", "OIHW", "HWIO", (512, 512, 3, 3), "float32")
    yield from both_ways("reorder_weights", "OIHW", "OHWI", (512, 512, 3, 3), "float16")
    yield from both_ways("reorder_frames", "NHWC", "NCHW", (16, 1080, 1920, 3), *SIZES)
    yield from both_ways("reorder_frames", "NHWC", "NCHW", (64, 224, 224, 3), "float32")
    yield from both_ways("reorder_frames", "HWC", "CHW", (2160, 3840, 4), "uint8")
    yield from both_ways("reorder_frames", "HWC", "WHC", (2160, 3840, 3), "uint8")
    for name, (dtype, _, _) in VIEWS.items():
        yield Entry("permute_views", f"{name}_{dtype}", partial(densifying, name))
    yield from unseen()
    yield Entry("tiny_call", "permute_4x8", tiny)

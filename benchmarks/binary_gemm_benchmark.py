"""XNOR GEMM beside NumKong's Hamming distances and PyTorch's int8 layer, all prepacked."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numkong
import numpy as np
import numpy.typing as npt

import sylvite
from benchmarks.contest import (
    Contestants,
    Entry,
    Work,
    aligned,
    check,
    read_limit,
    shape_name,
    two_numpy_calls,
)

Array = npt.NDArray[Any]

# 3x3 layers of ResNet-18 and VGG, a dense layer, and batches of embeddings, as M, N and depth.
LAYERS = [
    (1024, 1024, 4608),
    (784, 128, 1152),
    (3136, 64, 768),
    (3136, 64, 576),
    (196, 256, 2304),
    (49, 512, 4608),
    (256, 4096, 4096),
    (100, 10_000, 1024),
    (1000, 1000, 256),
]


def random_words(rows: int, depth: int, seed: int) -> Array:
    words = np.random.default_rng(seed).integers(0, 2**32, (rows, -(-depth // 32)), np.uint32)
    words[:, -1] >>= -depth % 32
    return aligned(words)


def with_numkong(a: Array, b: Array, depth: int, product: Array) -> Work:
    if sylvite.isa() == "avx2":
        for family in numkong.get_capabilities().keys() - {"serial", "haswell"}:
            numkong.disable_capability(family)
    size = -(-depth // 8)
    rows = aligned(a.view(np.uint8)[:, :size])
    packed = numkong.hammings_pack(aligned(b.view(np.uint8)[:, :size]))
    out = numkong.hammings_packed(rows, packed)
    check(depth - 2 * np.asarray(out).view(np.int32), product)
    return lambda: numkong.hammings_packed(rows, packed, out=out)


def with_torch(a: Array, b: Array, depth: int, product: Array) -> Work:
    """The quantized linear layer that torch.compile calls. Its activations here are 0 and 1."""
    import torch

    x = torch.from_numpy(np.unpackbits(a.view(np.uint8), 1, depth, "little"))
    w = torch.from_numpy(sylvite.unpack_bits(b, depth))
    weights = (
        torch.ops.onednn.qlinear_prepack(w, list(x.shape)),
        torch.ones(1),
        torch.zeros(1).long(),
    )
    output = 1.0, 0, torch.float32, "none", [None], ""
    work = partial(torch.ops.onednn.qlinear_pointwise.default, x, 1.0, 0, *weights, None, *output)
    check(2 * work() - w.sum(1), product)
    return work


def product(m: int, n: int, depth: int) -> Contestants:
    a, b = random_words(m, depth, seed=1), random_words(n, depth, seed=2)
    weights = sylvite.PackedWeights(b, depth, transpose_b=True)
    out = sylvite.binary_gemm(a, weights, depth)
    contestants: Contestants = {
        "sylvite": lambda: sylvite.binary_gemm(a, weights, depth, out=out),
        "numkong": with_numkong(a, b, depth, out),
    }
    if m == 1:
        return contestants | {"read_limit": read_limit(b.nbytes)}
    return contestants | {"pytorch_int8": with_torch(a, b, depth, out)}


def tiny(m: int, n: int, depth: int, packed: bool) -> Contestants:
    a, b = np.zeros((m, depth // 32), np.uint32), np.zeros((depth // 32, n), np.uint32)
    weights = sylvite.PackedWeights(b, depth) if packed else b
    check(sylvite.binary_gemm(a, weights, depth), np.full((m, n), depth))
    return {
        "sylvite": lambda: sylvite.binary_gemm(a, weights, depth),
        "two_numpy_calls": two_numpy_calls(),
    }


def contests() -> Iterator[Entry]:
    # Tuning never sees these. Each size is uniform in its logarithm.
    unseen = (2 ** np.random.default_rng(2028).uniform([2, 2, 7], [11, 11, 13], (10, 3))).astype(
        int
    )
    for suite, shapes in [
        ("binary_gemm", LAYERS),
        ("binary_gemm_unseen", unseen.tolist()),
        ("one_row", [(1, 1 << 20, 1024), (1, 1 << 22, 256)]),
    ]:
        for shape in shapes:
            yield Entry(suite, shape_name(*shape), partial(product, *shape))
    for form, packed in [("packed", True), ("plain", False)]:
        for shape in [(1, 10, 64), (4, 4, 256), (4, 16, 128)]:
            name = f"binary_gemm_{form}_{shape_name(*shape)}"
            yield Entry("tiny_call", name, partial(tiny, *shape, packed))

"""XNOR GEMM beside NumKong's Hamming distances and PyTorch's int8 layer, all prepacked."""

from collections.abc import Iterator
from functools import partial
from types import SimpleNamespace as Sizes
from typing import Any

import numkong
import numpy as np
import numpy.typing as npt

import sylvite
from benchmarks.contest import (
    Contestants,
    Entry,
    Sweeper,
    Work,
    aligned,
    check,
    is_strided,
    placed,
    read_limit,
    shape_name,
    tiny_call,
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


def numkong_rows(words: Array, depth: int) -> Array:
    """Also holds NumKong to sylvite's instruction set."""
    allowed = {"baseline": {"serial"}, "avx2": {"serial", "haswell"}}
    families = numkong.get_capabilities().keys()
    for family in families - allowed.get(sylvite.isa(), families):
        numkong.disable_capability(family)
    return aligned(words.view(np.uint8)[:, : -(-depth // 8)])


def with_numkong(a: Array, b: Array, depth: int, product: Array, prepacked: bool) -> Work:
    rows, columns = numkong_rows(a, depth), numkong_rows(b, depth)
    packed = numkong.hammings_pack(columns)
    out = numkong.hammings_packed(rows, packed)
    check(depth - 2 * np.asarray(out).view(np.int32), product)
    if prepacked:
        return lambda: numkong.hammings_packed(rows, packed, out=out)
    return lambda: numkong.hammings_packed(rows, numkong.hammings_pack(columns), out=out)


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


def product(
    m: int, n: int, depth: int, form: str = "packed", output: str = "int32", strided: bool = False
) -> Contestants:
    """The peers are not charged for scaling."""
    dense_a, b = random_words(m, depth, seed=1), random_words(n, depth, seed=2)
    a, ones = placed(dense_a, strided), np.ones(m, np.float32)
    dots = sylvite.binary_gemm(a, b, depth, transpose_b=True)
    weights: Any = sylvite.PackedWeights(b, depth, transpose_b=True)
    if form != "packed":
        weights = placed(b.T if form == "plain" else b, strided)
    flip, step = form == "transposed", ones / 256
    calls: dict[str, Work] = {
        "int32": lambda: sylvite.binary_gemm(a, weights, depth, transpose_b=flip, out=out),
        "float32": lambda: sylvite.binary_gemm(
            a, weights, depth, transpose_b=flip, row_scale=ones, out=out
        ),
        "q8_8": lambda: sylvite.binary_gemm_q8_8(
            a, weights, depth, step, transpose_b=flip, out=out
        ),
    }
    out = aligned(np.zeros((m, n), "int16" if output == "q8_8" else output))
    check(calls[output](), dots)
    contestants: Contestants = {
        "sylvite": calls[output],
        "numkong": with_numkong(dense_a, b, depth, dots, prepacked=form == "packed"),
    }
    if m == 1:
        return contestants | {"read_limit": read_limit(b.nbytes)}
    if form == "packed":
        contestants["pytorch_int8"] = with_torch(dense_a, b, depth, dots)
    return contestants


def swept_product(s: Sizes) -> Contestants:
    return product(s.m, s.n, s.depth, s.weights, s.output, is_strided(s))


def swept_packing(s: Sizes) -> Contestants:
    rows, flip = random_words(s.n, s.depth, seed=2), s.weights == "transposed"
    b = placed(rows if flip else rows.T, is_strided(s))
    depth, theirs = s.depth, numkong_rows(rows, s.depth)

    def pack() -> sylvite.PackedWeights:  # A partial would copy its keywords on every call.
        return sylvite.PackedWeights(b, depth, transpose_b=flip)

    expected = sylvite.binary_gemm(rows[:1], b, depth, transpose_b=flip)
    check(sylvite.binary_gemm(rows[:1], pack(), depth), expected)
    return {"sylvite": pack, "numkong": lambda: numkong.hammings_pack(theirs)}


def tiny(form: str, m: int, n: int, depth: int) -> Entry:
    a, b = np.zeros((m, depth // 32), np.uint32), np.zeros((depth // 32, n), np.uint32)
    weights = sylvite.PackedWeights(b, depth) if form == "packed" else b
    name = f"binary_gemm_{form}_{shape_name(m, n, depth)}"
    return tiny_call(name, lambda: sylvite.binary_gemm(a, weights, depth), np.full((m, n), depth))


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
    for form in "packed", "plain":
        for shape in [(1, 10, 64), (4, 4, 256), (4, 16, 128)]:
            yield tiny(form, *shape)


SWEPT: dict[str, Sweeper] = {
    "binary_gemm": swept_product,
    "binary_gemm_q8_8": swept_product,
    "pack_weights": swept_packing,
}

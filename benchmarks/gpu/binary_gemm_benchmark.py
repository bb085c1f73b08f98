"""XNOR GEMM beside cuBLAS's int8 product of the same signs, with weights prepared beforehand."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

import sylvite
from benchmarks.contest import Contestants, Entry, shape_name
from benchmarks.gpu.contest import Tensor, check, copy_limit, random, torch_add

# As M, N and depth.
LARGE = [
    (4096, 4096, 4096),
    (8192, 8192, 8192),
    (2048, 2048, 16384),
    (4096, 11008, 4096),
    (16384, 1024, 4608),
]
# The 3x3 layers of ResNet-18 on 64 images, a dense layer, and batches of embeddings.
LAYERS = [
    (64 * 3136, 64, 576),
    (64 * 784, 128, 1152),
    (64 * 196, 256, 2304),
    (64 * 49, 512, 4608),
    (256, 4096, 4096),
    (1000, 100_000, 1024),
    (1000, 1000, 256),
]
ONE_ROW = [(1, 1 << 20, 1024), (1, 1 << 22, 256), (1, 16384, 16384)]


def random_words(rows: int, depth: int, seed: int) -> Tensor:
    return random([rows, -(-depth // 32)], torch.int32, seed)


def signs(words: Tensor, depth: int) -> Tensor:
    """int8 rows, padded with zeros to the multiples of 32 that cuBLAS's fastest kernels need."""
    shifts = torch.arange(8, dtype=torch.uint8, device="cuda")
    bits = (words.view(torch.uint8)[..., None] >> shifts & 1).flatten(1).view(torch.int8)
    values = 2 * bits - 1
    values[:, depth:] = 0
    return torch.nn.functional.pad(values, (0, 0, 0, -len(values) % 32))


def product(m: int, n: int, depth: int, scaled: bool = False) -> Contestants:
    a, b = random_words(m, depth, seed=1), random_words(n, depth, seed=2)
    weights = sylvite.PackedWeights(b, depth, transpose_b=True)
    # The int8 tensor cores read both operands along the depth.
    x, w = signs(a, depth), signs(b, depth).T
    dot = torch._int_mm(x, w)
    expected, options = dot[:m, :n], {}
    if scaled:
        options = {
            "column_scale": random([n], torch.float32),
            "bias": random([n], torch.float32, 1),
        }
        expected = expected * options["column_scale"] + options["bias"]
    out = sylvite.binary_gemm(a, weights, depth, **options)
    check(out, expected)

    contestants: Contestants = {
        "sylvite": partial(sylvite.binary_gemm, a, weights, depth, out=out, **options),
        "copy_limit": copy_limit(a, b, out),
    }
    if m == 1:
        return contestants
    # cuBLAS is not charged for a scale and a bias, which it could fuse.
    return contestants | {"cublas_int8": partial(torch._int_mm, x, w, out=dot)}


def tiny(m: int, n: int, depth: int, with_out: bool) -> Contestants:
    a, b = random_words(m, depth, seed=1), random_words(n, depth, seed=2)
    weights = sylvite.PackedWeights(b, depth, transpose_b=True)
    result = sylvite.binary_gemm(a, weights, depth)
    check(result, torch._int_mm(signs(a, depth), signs(b, depth).T)[:m, :n])
    out = result if with_out else None
    return {
        "sylvite": lambda: sylvite.binary_gemm(a, weights, depth, out=out),
        "torch_add": torch_add(),
    }


def contests() -> Iterator[Entry]:
    # Tuning never sees these. Each size is uniform in its logarithm.
    unseen = 2 ** np.random.default_rng(2028).uniform([6, 6, 8], [14, 14, 14], (10, 3))
    for suite, shapes in [
        ("binary_gemm", LARGE),
        ("binary_gemm_layers", LAYERS),
        ("binary_gemm_unseen", unseen.astype(int).tolist()),
        ("one_row", ONE_ROW),
    ]:
        for shape in shapes:
            yield Entry(suite, shape_name(*shape), partial(product, *shape))
    for shape in [LARGE[0], LARGE[3], LAYERS[2]]:
        yield Entry("binary_gemm_float", shape_name(*shape), partial(product, *shape, scaled=True))
    for name, with_out in [("binary_gemm", False), ("binary_gemm_out", True)]:
        yield Entry("tiny_call", f"{name}_4x16x128", partial(tiny, 4, 16, 128, with_out))

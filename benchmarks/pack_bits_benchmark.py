"""Bit encoding beside NumPy."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import sylvite
from benchmarks.contest import (
    Contestants,
    Entry,
    check,
    read_limit,
    shape_name,
    two_numpy_calls,
)

BEYOND_CACHE = 1 << 27
IN_CACHE = 1 << 18


def encoding(dtype: str, rows: int, columns: int, axis: int) -> Contestants:
    x = np.random.default_rng(0).integers(-100, 100, (rows, columns), np.int8).astype(dtype)
    out = sylvite.pack_bits(x, axis)
    positive = x > 0
    check(sylvite.unpack_bits(out, x.shape[axis], axis) > 0, positive)
    return {
        "sylvite": lambda: sylvite.pack_bits(x, axis, out=out),
        "numpy": lambda: np.packbits(np.greater(x, 0, out=positive), axis, "little"),
        "read_limit": read_limit(x.nbytes),
    }


def tiny() -> Contestants:
    x = np.ones((1, 64), np.float32)
    check(sylvite.pack_bits(x), [[0xFFFFFFFF] * 2])
    return {"sylvite": lambda: sylvite.pack_bits(x), "two_numpy_calls": two_numpy_calls()}


def contests() -> Iterator[Entry]:
    for suite, axis in [("pack_rows", 1), ("pack_columns", 0)]:
        for suffix, dtype, columns, size in [
            ("", "float32", 784, BEYOND_CACHE),
            ("", "float32", 49, BEYOND_CACHE),
            ("", "float64", 4096, BEYOND_CACHE),
            ("_in_cache", "float32", 784, IN_CACHE),
            ("_in_cache", "int8", 784, IN_CACHE),
        ]:
            rows = size // np.dtype(dtype).itemsize // columns
            shape = f"{dtype}_{shape_name(rows, columns)}"
            yield Entry(suite + suffix, shape, partial(encoding, dtype, rows, columns, axis))
    yield Entry("tiny_call", "pack_bits_1x64", tiny)

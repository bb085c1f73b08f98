"""Bit encoding beside NumPy."""

from collections.abc import Iterator
from functools import partial
from types import SimpleNamespace as Sizes

import numpy as np

import sylvite
from benchmarks.contest import (
    Contestants,
    Entry,
    Sweeper,
    check,
    is_strided,
    placed,
    read_limit,
    shape_name,
    tiny_call,
)

BEYOND_CACHE = 1 << 27
IN_CACHE = 1 << 18


def encoding(dtype: str, rows: int, columns: int, axis: int, strided: bool = False) -> Contestants:
    x = np.random.default_rng(0).integers(-100, 100, (rows, columns), np.int8).astype(dtype)
    x = placed(x, strided)
    out = sylvite.pack_bits(x, axis)
    positive = x > 0
    check(sylvite.unpack_bits(out, x.shape[axis], axis) > 0, positive)
    return {
        "sylvite": lambda: sylvite.pack_bits(x, axis, out=out),
        "numpy": lambda: np.packbits(np.greater(x, 0, out=positive), axis, "little"),
        "read_limit": read_limit(x.nbytes),
    }


def swept_decoding(s: Sizes) -> Contestants:
    """NumPy gives 0 and 1, and is not charged for making signs of them."""
    x = np.random.default_rng(0).integers(0, 2, (s.rows, s.columns), np.int8)
    bits, count = placed(sylvite.pack_bits(x, s.axis), is_strided(s)), x.shape[s.axis]
    out = sylvite.unpack_bits(bits, count, s.axis)
    check(out, 2 * x - 1)
    return {
        "sylvite": partial(sylvite.unpack_bits, bits, count, s.axis, out=out),
        "numpy": partial(np.unpackbits, np.packbits(x, s.axis), s.axis, count),
    }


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
    x = np.ones((1, 64), np.float32)
    yield tiny_call("pack_bits_1x64", lambda: sylvite.pack_bits(x), [[0xFFFFFFFF] * 2])


SWEPT: dict[str, Sweeper] = {
    "pack_bits": lambda s: encoding(s.type, s.rows, s.columns, s.axis, is_strided(s)),
    "unpack_bits": swept_decoding,
}

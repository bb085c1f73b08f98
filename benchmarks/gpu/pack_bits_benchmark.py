"""Bit encoding and decoding beside the same in PyTorch, which has no operator for either."""

from collections.abc import Iterator
from functools import partial

import torch

import sylvite
from benchmarks.contest import Contestants, Entry, shape_name
from benchmarks.gpu.contest import Tensor, check, copy_limit, random

# As the type, the shape and the packed axis.
Cases = list[tuple[str, tuple[int, ...], int]]
ROWS: Cases = [
    ("float32", (16384, 4096), 1),
    ("float16", (32768, 4096), 1),
    ("int8", (65536, 4096), 1),
    ("float64", (8192, 4096), 1),
    ("float32", (100_000, 784), 1),
    ("float32", (400_000, 147), 1),
    ("int8", (250_000, 1001), 1),
    ("float32", (256, 4096), 1),
]
COLUMNS: Cases = [
    ("float32", (4096, 16384), 0),
    ("float16", (128, 256, 56, 56), 1),
    ("int8", (256, 256, 56, 56), 1),
    ("int8", (4096, 50_001), 0),
    ("float32", (64, 512, 7, 7), 1),
]


def bit_numbers(rank: int, axis: int) -> Tensor:
    """0 to 7, along a new axis after `axis`."""
    return torch.arange(8, dtype=torch.uint8, device="cuda").view(8, *[1] * (rank - 1 - axis))


def encoding(dtype: str, shape: tuple[int, ...], axis: int) -> Contestants:
    x = random(shape, getattr(torch, dtype))
    out = sylvite.pack_bits(x, axis)
    check(sylvite.unpack_bits(out, shape[axis], axis) > 0, x > 0)
    # PyTorch is spared the last few values, and stops at bytes.
    octets = x.narrow(axis, 0, shape[axis] // 8 * 8).unflatten(axis, (-1, 8))
    shifts = bit_numbers(len(shape), axis)
    return {
        "sylvite": partial(sylvite.pack_bits, x, axis, out=out),
        "pytorch": lambda: ((octets > 0).view(torch.uint8) << shifts).sum(
            axis + 1, dtype=torch.uint8
        ),
        "copy_limit": copy_limit(x, out),
    }


def decoding(shape: tuple[int, ...], axis: int) -> Contestants:
    x = random(shape, torch.int8)
    bits = sylvite.pack_bits(x, axis)
    out = sylvite.unpack_bits(bits, shape[axis], axis)
    check(out, torch.where(x > 0, 1, -1))
    # PyTorch starts from bytes, and stops at 0 and 1.
    octets = random([*shape[:axis], shape[axis] // 8, 1, *shape[axis + 1 :]], torch.uint8)
    shifts = bit_numbers(len(shape), axis)
    return {
        "sylvite": partial(sylvite.unpack_bits, bits, shape[axis], axis, out=out),
        "pytorch": lambda: (octets >> shifts).bitwise_and_(1),
        "copy_limit": copy_limit(bits, out),
    }


def contests() -> Iterator[Entry]:
    for direction, cases in [("rows", ROWS), ("columns", COLUMNS)]:
        for dtype, shape, axis in cases:
            name = shape_name(*shape)
            yield Entry(
                f"pack_{direction}", f"{dtype}_{name}", partial(encoding, dtype, shape, axis)
            )
            if dtype == "int8":
                yield Entry(f"unpack_{direction}", name, partial(decoding, shape, axis))

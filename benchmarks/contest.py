"""What a Python benchmark file is made of. Each *_benchmark.py has a function contests()."""

import ctypes
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import numpy as np
import numpy.typing as npt

Work = Callable[[], object]
Contestants = dict[str, Work]


@dataclass(frozen=True)
class Entry:
    """`prepare` makes the operands, checks every result, and returns "sylvite" and its rivals.

    It runs only if suite/shape is selected. sylvite, PyTorch and OpenMP are held to one thread.
    """

    suite: str
    shape: str
    prepare: Callable[[], Contestants]


def entries(package: str) -> Iterator[Entry]:
    for module in iter_modules(import_module(package).__path__):
        if module.name.endswith("_benchmark"):
            yield from import_module(f"{package}.{module.name}").contests()


def shape_name(*extents: int) -> str:
    return "x".join(map(str, extents))


def check(actual: Any, expected: Any) -> None:
    """Raises unless the shapes and all values are equal."""
    if not np.array_equal(actual, expected):
        raise AssertionError(f"a contestant gave\n{actual}\ninstead of\n{expected}")


def aligned(values: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """A dense copy that starts on a cache line, as PyTorch's tensors and sylvite's results do."""
    storage = np.empty(values.nbytes + 64, np.uint8)
    start = -storage.ctypes.data % 64
    copy = storage[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


def read_limit(size: int) -> Work:
    """Reads this many bytes once, with the C library's vector search for a byte that is absent."""
    search = ctypes.CDLL(None).memchr
    search.argtypes = [ctypes.c_void_p, ctypes.c_int, ctypes.c_size_t]
    # The pointer keeps the array alive.
    return partial(search, np.ones(size, np.uint8).ctypes.data_as(ctypes.c_void_p), 0, size)


def copy_limit(size: int) -> Work:
    """Copies this many bytes with the C library's memmove."""
    source = aligned(np.ones(size, np.uint8))
    return partial(np.copyto, aligned(source), source)


def two_numpy_calls() -> Work:
    """The most that a tiny call may cost. Wrap that call in a lambda too, to compare fairly."""
    x = np.ones(4, np.float32)
    return lambda: np.add(np.add(x, x), x)

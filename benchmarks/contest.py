"""What a Python benchmark file is made of.

Each *_benchmark.py has a function contests(), and a table SWEPT with a Sweeper for each operator.
"""

import ctypes
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import numpy.typing as npt

import sylvite

Work = Callable[[], object]
Contestants = dict[str, Work]
# Prepares the contestants for a shape of benchmarks/sweep/shapes.py.
Sweeper = Callable[[SimpleNamespace], Contestants]


@dataclass(frozen=True)
class Entry:
    """`prepare` makes the operands, checks every result, and returns "sylvite" and its rivals.

    It runs only if suite/shape is selected. sylvite, PyTorch and OpenMP are held to one thread.
    Where the rivals are slow to set up, `prepare_own` makes sylvite's contestants alone, for a
    comparison with another commit. Either may raise Refusal.
    """

    suite: str
    shape: str
    prepare: Callable[[], Contestants]
    prepare_own: Callable[[], Contestants] | None = None


class Refusal(Exception):
    """This version of sylvite cannot do the work of a contest."""


def modules(package: str) -> Iterator[ModuleType]:
    for module in iter_modules(import_module(package).__path__):
        if module.name.endswith("_benchmark"):
            yield import_module(f"{package}.{module.name}")


def entries(package: str) -> Iterator[Entry]:
    for module in modules(package):
        yield from module.contests()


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


def placed(values: npt.NDArray[Any], strided: bool) -> npt.NDArray[Any]:
    """An aligned copy. A strided one is cut from an array with 3 more along each inner axis."""
    if not strided:
        return aligned(values)
    larger = aligned(np.pad(values, [(0, 0)] + [(0, 3)] * (values.ndim - 1)))
    return larger[tuple(map(slice, values.shape))]


def is_strided(shape: SimpleNamespace) -> bool:
    return bool(shape.kind == "strided")


def window_of(shape: SimpleNamespace) -> tuple[int, int, int]:
    """The size, stride and padding."""
    return shape.kernel, shape.stride, (shape.kernel - 1) // 2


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


def on_two_threads(work: Work) -> Work:
    def run() -> None:
        sylvite.set_num_threads(2)
        work()
        sylvite.set_num_threads(1)

    return run


def two_numpy_calls() -> Work:
    """The most that a tiny call may cost. Wrap that call in a lambda too, to compare fairly."""
    x = np.ones(4, np.float32)
    return lambda: np.add(np.add(x, x), x)


def tiny_call(name: str, call: Work, expected: Any) -> Entry:
    """`call` is a lambda."""

    def prepare() -> Contestants:
        check(call(), expected)
        return {"sylvite": call, "two_numpy_calls": two_numpy_calls()}

    return Entry("tiny_call", name, prepare)

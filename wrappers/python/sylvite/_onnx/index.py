"""Where the elements of a tensor are stored, without listing them while strides can say it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .constants import Array, Shape


@dataclass(frozen=True, eq=False)
class Index:
    """An array that holds each of the positions 0 to size - 1 once.

    Its element [i, j, ...] is i * strides[0] + j * strides[1] + ..., or the element of `origin` at
    that place. An axis of one element has the stride 0.
    """

    shape: Shape
    strides: Shape
    origin: Index | Array | None = None  # A list, or an index that has no origin itself.

    @staticmethod
    def of(shape: Shape, origin: Index | Array | None = None) -> Index:
        strides = (math.prod(shape[axis + 1 :]) * (size > 1) for axis, size in enumerate(shape))
        return Index(shape, tuple(strides), origin)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return 0 if self.origin is None else 4 * self.size

    @property
    def is_in_order(self) -> bool:
        return self == Index.of(self.shape)

    @cached_property
    def _list(self) -> Array:
        return self.array().ravel()

    def array(self) -> Array:
        flat = self.origin._list if isinstance(self.origin, Index) else self.origin
        flat = np.arange(self.size, dtype=np.int32) if flat is None else flat
        strides = [stride * flat.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(flat, self.shape, strides, writeable=False)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Index) or self.shape != other.shape:
            return False
        if self.origin is other.origin:
            return self.strides == other.strides
        alike = all(self.first_step(a) == other.first_step(a) for a in range(len(self.shape)))
        return alike and np.array_equal(self.array(), other.array())

    def __hash__(self) -> int:
        return hash(self.shape)

    def first_step(self, axis: int) -> int:
        """The position of the second element along an axis. That of the first is always 0."""
        step, origin = self.strides[axis], self.origin
        if isinstance(origin, Index):
            return int(np.dot(np.unravel_index(step, origin.shape), origin.strides))
        return step if origin is None else int(origin[step])

    def transpose(self, axes: Sequence[int]) -> Index:
        shape, strides = (tuple(values[a] for a in axes) for values in (self.shape, self.strides))
        return Index(shape, strides, self.origin)

    def reshape(self, *shape: int) -> Index:
        """As in NumPy, one extent may be -1."""
        shape = tuple(self.size // -math.prod(shape) if size == -1 else size for size in shape)
        if isinstance(self.origin, Index) and self.strides == Index.of(self.shape).strides:
            return self.origin.reshape(*shape)  # This may undo the last reshape.
        runs = self.runs()
        strides: list[int] = []
        for size in reversed(shape):
            length, stride = runs.pop() if size > 1 else (1, 0)
            if length % size:
                return Index.of(shape, self if self.origin is None else self._list)
            if length > size:
                runs.append((length // size, stride * size))
            strides.insert(0, stride)
        return Index(shape, tuple(strides), self.origin)

    def runs(self) -> list[tuple[int, int]]:
        """The length and stride of each group of neighbouring axes that act as one."""
        runs: list[tuple[int, int]] = []
        for size, stride in zip(self.shape, self.strides, strict=True):
            if runs and runs[-1][1] == size * stride:
                runs[-1] = (runs[-1][0] * size, stride)
            elif size > 1:
                runs.append((size, stride))
        return runs

"""What is known of a tensor that depends on the input.

Two kinds of node are remembered rather than run. Transposes and reshapes change only an index, so
they cancel, or end in the order of some weights. And whatever a graph computes from one comparison
is a Step, so every way of spelling a sign arrives at the same thing.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from . import layers
from .constants import Array
from .layers import Layer, Shape


def positions(shape: Shape) -> Array:
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)


def _transpositions(order: Array) -> list[int] | None:
    """The column counts of at most two matrix transpositions that list elements in this order.

    Transposing n elements in c columns fills position i from position i * c modulo n - 1.
    """
    n = len(order)
    if np.array_equal(order, positions((n,))):
        return []
    factor = int(order[1])
    if np.array_equal(order[:-1], np.arange(n - 1) * factor % (n - 1)):
        small = [d for d in range(1, math.isqrt(n) + 1) if n % d == 0]
        for first in sorted({*small, *(n // d for d in small)}):
            second = factor * (n // first) % (n - 1)
            if second and n % second == 0:
                return [second] if first == 1 else [first, second]
    return None


def per_channel(x: Layer, make: Callable[..., Layer], *tables: Array) -> Layer:
    """Calls make(x, *constants), on a vector if the tables differ between pixels."""
    if all(len(table) == 1 for table in tables):
        return make(x, *(table[0] for table in tables))
    pixels = (x.size // x.channels, x.channels)
    return make(layers.view(x, (x.size,)), *(np.broadcast_to(t, pixels).ravel() for t in tables))


@dataclass(eq=False)
class Step:
    """A function of `x` that has one value below a threshold, one at it and one above.

    These are tables: arrays that broadcast to [pixels, channels] of `x`.
    """

    x: Layer
    threshold: Array
    levels: tuple[Array, Array, Array]

    @cached_property
    def layer(self) -> Layer:
        if self.levels[0].dtype != np.float32:
            raise ValueError(f"it takes {self.levels[0].dtype} values, but only float is supported")
        return per_channel(self.x, _step_layers, self.threshold, *self.levels)


def _step_layers(x: Layer, threshold: Array, *levels: Array) -> Layer:
    below, at, above = (level.astype(np.float64) for level in levels)

    def jump(low: Array, high: Array, zero_is_positive: bool) -> Layer:
        signs = layers.sign(x, threshold, zero_is_positive)
        return layers.affine(signs, (high - low) / 2, (high + low) / 2)

    if (at == above).all():
        return jump(below, above, True)
    if (at == below).all() or not layers.may_equal(x, threshold):
        return jump(below, above, False)
    return layers.add(jump(below, at, True), jump(np.zeros(1), above - at, False))


@dataclass(eq=False)
class Activation:
    """One sample of the tensor is source.ravel()[index]. The batch is always the first axis."""

    source: Layer | Step
    index: Array
    input_type: type[np.generic] = np.float32  # Differs only before the input's Cast.

    @staticmethod
    def of(layer: Layer, shape: Shape) -> Activation:
        return Activation(layer, positions(shape))

    @property
    def shape(self) -> Shape:
        return self.index.shape

    @property
    def dtype(self) -> np.dtype[np.generic]:
        if isinstance(self.source, Step):
            return self.source.levels[0].dtype
        return np.dtype(self.input_type)

    @property
    def layer(self) -> Layer:
        """The values as floats, in the order that `index` refers to."""
        return self.source.layer if isinstance(self.source, Step) else self.source

    def holding(self, source: Layer | Step) -> Activation:
        return Activation(source, self.index)

    def indexed(self, index: Array) -> Activation:
        return Activation(self.source, index, self.input_type)

    def table(self, constant: Array) -> Array:
        """Lays out a constant that broadcasts to one sample, as the smallest table for it."""
        if constant.size == 1:
            return constant.reshape(1, 1)
        stored = np.empty(self.index.size, constant.dtype)
        stored[self.index] = constant
        x = self.source.x if isinstance(self.source, Step) else self.source
        table = stored.reshape(-1, x.channels)
        table = table[:1] if (table == table[:1]).all() else table
        return table[:, :1] if table.size == x.channels and (table == table[0, 0]).all() else table

    def spread(self, table: Array) -> Array:
        """The inverse of `table`: its entry for each element of a sample."""
        x = self.source.x if isinstance(self.source, Step) else self.source
        return np.asarray(
            np.broadcast_to(table, (x.size // x.channels, x.channels)).ravel()[self.index]
        )

    def map(self, make: Callable[..., Layer], *constants: Array) -> Activation:
        """Applies a layer that takes constants for each channel."""
        x = self.holding(self.layer)
        return self.holding(per_channel(x.layer, make, *map(x.table, constants)))

    def arranged(self, shape: Shape) -> Layer:
        """A layer of that shape, with the elements in the order that they have in the tensor."""
        order = self.index.ravel()
        if (transpositions := _transpositions(order)) == []:
            return layers.view(self.layer, shape)
        if isinstance(self.source, Step):
            y = moved(lambda x: Activation.of(x.arranged(shape), self.shape), np.copy, self)
            return layers.view(y.layer, shape)

        x, pixels = self.layer, order.reshape(-1, shape[-1])
        channels = pixels - positions(pixels.shape)[:, :1]
        if (channels == channels[0]).all():  # A channel shuffle.
            return layers.gather(layers.view(x, shape), channels[0])
        if transpositions is None:
            x = layers.gather(layers.view(x, (x.size,)), order)
        for columns in transpositions or ():
            x = layers.transpose(x, columns)
        return layers.view(x, shape)

    def channels_last(self) -> Layer:
        """A layer whose channels are the last axis, and whose pixels are the others in order."""
        x, channels = self.layer, self.shape[-1]
        pixels = self.index.size // channels
        if x.channels == channels:
            return self.arranged(x.shape)
        return self.arranged((channels,) if pixels == 1 else (1, pixels, channels))

    def axes_ending_in(self, axis: int) -> list[int]:
        """An order of the axes that at most one transposition reaches: the stored one, rotated."""
        origin = (0,) * self.index.ndim
        strides = [np.moveaxis(self.index, a, -1)[origin[1:]][:2].max() for a in range(len(origin))]
        stored = sorted(range(len(origin)), key=lambda a: -strides[a])
        cut = stored.index(axis) + 1
        return stored[cut:] + stored[:cut]

    def plus(self, other: Activation) -> Activation:
        if len(self.layer.shape) < len(other.layer.shape):  # More layers can fuse with an image.
            return other.plus(self)
        order = np.empty(self.index.size, np.int32)
        order[self.index] = other.index
        return self.holding(layers.add(self.layer, other.indexed(order).arranged(self.layer.shape)))


def moved(
    move: Callable[..., Activation], move_arrays: Callable[..., Array], *inputs: Activation
) -> Activation:
    """Gives move(*inputs), which only copies elements, as move_arrays does with samples.

    Steps stay steps: their inputs are moved, and their thresholds and levels with them.
    """
    steps = [(x, x.source) for x in inputs if isinstance(x.source, Step)]
    if len(steps) < len(inputs):
        return move(*inputs)
    y = move(*(x.holding(step.x) for x, step in steps))
    threshold, below, at, above = (
        y.table(move_arrays(*(x.spread((step.threshold, *step.levels)[i]) for x, step in steps)))
        for i in range(4)
    )
    return y.holding(Step(y.layer, threshold, (below, at, above)))

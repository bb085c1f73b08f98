"""What is known of a tensor that depends on the input.

Two kinds of node are remembered rather than run. Transposes and reshapes change only an index, so
they cancel, or end in the order of some weights. And whatever a graph computes from one comparison
is a Step, so every way of spelling a sign arrives at the same thing.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from . import layers
from .constants import Array, Shape, compact
from .index import Index
from .layers import Layer


def _transpositions(order: Array) -> list[int] | None:
    """The column counts of at most two matrix transpositions that list elements in this order.

    Transposing n elements in c columns fills position i from position i * c modulo n - 1.
    """
    n = len(order)
    factor = int(order[1])
    if np.array_equal(order[:-1], np.arange(n - 1) * factor % (n - 1)):
        small = [d for d in range(1, math.isqrt(n) + 1) if n % d == 0]
        for first in sorted({*small, *(n // d for d in small)}):
            second = factor * (n // first) % (n - 1)
            if second and n % second == 0:
                return [second] if first == 1 else [first, second]
    return None


def _blocks(x: Layer, order: Array, shape: Shape) -> Layer | None:
    """The depth_to_space or space_to_depth that lists the elements of x in this order."""
    if len(x.shape) != 3 or len(shape) != 3:
        return None
    wide, deep = sorted([x.shape, shape], key=lambda image: image[2])
    block = wide[0] // deep[0], wide[1] // deep[1]
    if block == (1, 1) or wide[:2] != (deep[0] * block[0], deep[1] * block[1]):
        return None
    for kind, pixel, axes in [
        ("channels_first", (-1, *block), (0, 3, 1, 4, 2)),
        ("channels_last", (*block, -1), (0, 2, 1, 3, 4)),
    ]:
        spread = Index.of(deep).reshape(*deep[:2], *pixel).transpose(axes).array().ravel()
        if wide is shape and np.array_equal(order, spread):
            return Layer("depth_to_space", (x,), (block, kind))
        if deep is shape and np.array_equal(order[spread], np.arange(x.size)):
            return Layer("space_to_depth", (x,), (block, kind))
    return None


def _arrange(x: Layer, index: Index, shape: Shape) -> Layer:
    if index.origin is None and len(runs := index.runs()) == 2:
        return layers.view(layers.transpose(x, runs[0][0]), shape)
    order = index.array().ravel()
    if y := _blocks(x, order, shape):
        return y
    channels = order.reshape(-1, shape[-1]) - np.arange(0, x.size, shape[-1])[:, None]
    if (channels == channels[0]).all():  # A channel shuffle.
        return layers.gather(layers.view(x, shape), channels[0])
    if (transpositions := _transpositions(order)) is None:
        x = layers.gather(layers.view(x, (x.size,)), order)
    for columns in transpositions or ():
        x = layers.transpose(x, columns)
    return layers.view(x, shape)


def _values(x: Layer) -> Array | None:
    """Those of a constant, in order."""
    x = x.inputs[0] if layers.is_view(x) else x
    return x.arguments[0].ravel() if x.method == "constant" else None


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

    @property
    def tables(self) -> tuple[Array, ...]:
        return self.threshold, *self.levels

    def of(self, x: Layer) -> Step:
        return Step(x, self.threshold, self.levels)

    def as_floats(self) -> Step:
        below, at, above = (level.astype(np.float32) for level in self.levels)
        return Step(self.x, self.threshold, (below, at, above))

    @cached_property
    def layer(self) -> Layer:
        if self.levels[0].dtype != np.float32:
            raise ValueError(f"it takes {self.levels[0].dtype} values, but only float is supported")
        return per_channel(self.x, _step_layers, self.threshold, *self.levels)


def _step_layers(x: Layer, threshold: Array, below: Array, at: Array, above: Array) -> Layer:
    if (at == above).all():
        at_threshold, levels = 1, [below, above]
    elif (at == below).all() or not layers.may_equal(x, threshold):
        at_threshold, levels = -1, [below, above]
    else:
        at_threshold, levels = 0, [below, at, above]
    plane = layers.sign(x, threshold, at_threshold)
    return layers.choose(plane, np.stack(np.broadcast_arrays(*levels)))


@dataclass(eq=False)
class Activation:
    """One sample of the tensor is source.ravel()[index]. The samples lie along its first axis."""

    source: Layer | Step
    index: Index
    element_type: type[np.generic] = np.float32  # Pixels and indices are held as floats too.
    # Whether the first axis of a sample is merged with the batch, as after x.view(-1, channels).
    is_folded: bool = False
    unexpanded: Activation | None = None  # What it is an Expand of.
    partial_step: Step | None = None  # The same values, with NaN for levels that are not constant.

    @staticmethod
    def of(layer: Layer, shape: Shape) -> Activation:
        return Activation(layer, Index.of(shape))

    @staticmethod
    def constant(values: Array) -> Activation:
        """The same in every sample."""
        return Activation.of(layers.constant(values.ravel()), values.shape)

    @property
    def shape(self) -> Shape:
        return self.index.shape

    @property
    def dtype(self) -> np.dtype[np.generic]:
        if isinstance(self.source, Step):
            return self.source.levels[0].dtype
        return np.dtype(self.element_type)

    @property
    def layer(self) -> Layer:
        """The values as floats, in the order that `index` refers to."""
        return self.source.layer if isinstance(self.source, Step) else self.source

    def holding(self, source: Layer | Step) -> Activation:
        return Activation(source, self.index)

    def indexed(self, index: Index) -> Activation:
        return Activation(self.source, index, self.element_type)

    def reshaped(self, *shape: int) -> Activation:
        return self.indexed(self.index.reshape(*shape))

    def transposed(self, axes: Sequence[int]) -> Activation:
        return self.indexed(self.index.transpose(axes))

    @property
    def stored(self) -> Layer:
        """The layer that holds the values, or those that a step compares."""
        return self.source.x if isinstance(self.source, Step) else self.source

    @property
    def _channels(self) -> int:
        return self.stored.channels

    def _row_shape(self) -> Shape | None:
        """The shape of one number for each stored channel, if the channels are an axis."""
        axes = zip(self.shape, self.index.strides, strict=True)
        shape = tuple(size if stride == 1 else 1 for size, stride in axes)
        return shape if self.index.origin is None and math.prod(shape) == self._channels else None

    def table(self, constant: Array) -> Array:
        """Lays out a constant that broadcasts to one sample, as the smallest table for it."""
        constant, row = compact(constant), self._row_shape()
        if constant.size == 1 or (row and np.broadcast_shapes(constant.shape, row) == row):
            table = constant.reshape(1, -1)
        else:
            table = np.empty((self.index.size // self._channels, self._channels), constant.dtype)
            table.ravel()[self.index.array()] = constant
            table = table[:1] if (table == table[:1]).all() else table
        return table[:, :1] if len(table) == 1 and (table == table[0, 0]).all() else table

    def spread(self, table: Array) -> Array:
        """The inverse of `table`: its entry for each element of a sample."""
        if table.size == 1:
            return np.broadcast_to(table[0, 0], self.shape)
        if len(table) == 1 and (row := self._row_shape()):
            return np.broadcast_to(table.reshape(row), self.shape)
        stored = np.broadcast_to(table, (self.index.size // self._channels, self._channels))
        return np.asarray(stored.ravel()[self.index.array()])

    def map(self, make: Callable[..., Layer], *constants: Array) -> Activation:
        """Applies a layer that takes constants for each channel."""
        x = self.holding(self.layer)
        return self.holding(per_channel(x.layer, make, *map(x.table, constants)))

    def arranged(self, shape: Shape) -> Layer:
        """A layer of that shape, with the elements in the order that they have in the tensor."""
        if isinstance(self.source, Layer) and (values := _values(self.source)) is not None:
            return layers.constant(values[self.index.array()].reshape(shape))
        if self.index.is_in_order:
            return layers.view(self.layer, shape)
        if isinstance(self.source, Step):
            return layers.view(self.stored_as(shape).layer, shape)
        # Many slices of one tensor then share one copy.
        key = (self.index, shape)
        if key not in self.source.arrangements:
            self.source.arrangements[key] = _arrange(self.source, self.index, shape)
        return self.source.arrangements[key]

    def stored_as(self, shape: Shape) -> Activation:
        """The same tensor, in order in a layer of that shape. A step stays a step."""
        return moved(lambda x: Activation.of(x.arranged(shape), self.shape), np.asarray, self)

    def channels_last(self) -> Layer:
        """A layer whose channels are the last axis, and whose pixels are the others in order."""
        x, channels = self.layer, self.shape[-1]
        pixels = self.index.size // channels
        if x.channels == channels:
            return self.arranged(x.shape)
        return self.arranged((channels,) if pixels == 1 else (1, pixels, channels))

    def stored_axes(self) -> list[int]:
        """The axes from the outermost in memory to the innermost, and then those of one element."""
        return sorted(range(len(self.shape)), key=lambda axis: -self.index.first_step(axis))

    def axes_ending_in(self, axis: int) -> list[int]:
        """An order of the axes that at most one transposition reaches: the stored one, rotated."""
        stored = self.stored_axes()
        cut = stored.index(axis) + 1
        return stored[cut:] + stored[:cut]

    def along(self, axis: int, make: Callable[..., Layer], *others: Activation) -> Activation:
        """Applies a layer that works along the channels, to this tensor and any others."""
        order = self.axes_ending_in(axis)
        turned = [x.transposed(order) for x in (self, *others)]
        y = make(*(x.channels_last() for x in turned))
        return Activation.of(y, (*turned[0].shape[:-1], y.channels)).transposed(inverse(order))


def inverse(order: Sequence[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


def moved(
    move: Callable[..., Activation], move_arrays: Callable[..., Array], *inputs: Activation
) -> Activation:
    """Gives move(*inputs), which only copies elements, as move_arrays does with samples.

    Steps stay steps: their inputs are moved, and their thresholds and levels with them. Nothing
    is computed, so this is exact.
    """
    steps = [(x, x.source) for x in inputs if isinstance(x.source, Step)]
    if len(steps) < len(inputs):
        return move(*inputs)
    y = move(*(x.holding(step.x) for x, step in steps))
    threshold, below, at, above = (
        y.table(move_arrays(*(x.spread(step.tables[i]) for x, step in steps))) for i in range(4)
    )
    return y.holding(Step(y.layer, threshold, (below, at, above)))

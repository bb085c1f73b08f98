"""Combines two tensors element by element, with NumPy's broadcasting.

The builder repeats whole axes of an image, so the axes of the tensors are put in at most three
runs, on each of which an operand is either whole or repeated. Elements are only moved.
"""

from __future__ import annotations

import itertools
import math

import numpy as np

from . import layers
from .activations import Activation, inverse
from .constants import Shape
from .index import Index

Runs = list[list[int]]


def combine(method: str, a: Activation, b: Activation) -> Activation:
    """Takes tensors of one rank. The larger keeps its layout, since more can then be fused."""
    main = max(a, b, key=lambda x: (x.index.size, x.index.origin is None, len(x.layer.shape)))
    shape = np.broadcast_shapes(a.shape, b.shape)
    if a.shape == b.shape:
        operands = (_in_order_of(main, x).arranged(main.layer.shape) for x in (a, b))
        return main.holding(layers.combine(method, *operands))

    runs = _runs(main, shape, [(m > 1, n > 1) for m, n in zip(a.shape, b.shape, strict=True)])
    order = [*itertools.chain(*runs), *(axis for axis, size in enumerate(shape) if size == 1)]
    operands = (
        x.transposed(order).arranged(tuple(math.prod(x.shape[i] for i in run) for run in runs))
        for x in (a, b)
    )
    y = Activation.of(layers.combine(method, *operands), tuple(shape[axis] for axis in order))
    return y.transposed(inverse(order))


def _in_order_of(main: Activation, x: Activation) -> Activation:
    """The tensor whose elements come in the order in which `main` stores its own."""
    if main.index == x.index:
        return x.indexed(Index.of(x.shape))
    order = np.empty(x.index.size, np.int32)
    order[main.index.array()] = x.index.array()
    return x.indexed(Index.of(x.shape, order))


def _runs(main: Activation, shape: Shape, kinds: list[tuple[bool, bool]]) -> Runs:
    """The axes that make up C, or H, W and C. Those of one run are of one kind."""
    axes = [axis for axis in main.stored_axes() if shape[axis] > 1]
    stored = _as_stored(main, [axis for axis in axes if main.shape[axis] > 1])
    if new := [axis for axis in axes if main.shape[axis] == 1]:
        stored = [*stored[:-1], new] if stored and not stored[-1] else []
    if stored and all(len({kinds[axis] for axis in run}) <= 1 for run in stored):
        return stored
    runs = [list(run) for _, run in itertools.groupby(axes, kinds.__getitem__)]
    if len(runs) > 3:
        runs = [[axis for axis in axes if kinds[axis] == kind] for kind in sorted(set(kinds))[-3:]]
    return runs if len(runs) == 1 else [[], *runs][-3:]


def _as_stored(x: Activation, axes: list[int]) -> Runs:
    """Splits the axes among those of the layer. The result is empty if they do not divide so."""
    runs: Runs = []
    remaining = iter(axes)
    for extent in x.layer.shape:
        run: list[int] = []
        while (size := math.prod(x.shape[axis] for axis in run)) < extent:
            run.append(next(remaining))
        if size != extent:
            return []
        runs.append(run)
    return runs

"""Operators that reorder, pick or join elements."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from . import layers
from .activations import Activation, inverse, moved
from .constants import compact
from .layers import Layer
from .operators import Call, operator
from .resampling import select, sliced

OPEN_END = 2**31 - 1  # Exporters write this or more for the end of an axis.
MAX_CHAIN = 48  # Of concatenations, each of which may copy all that came before.


@operator("Flatten", "Reshape", "Squeeze", "Unsqueeze")
def reshape(call: Call) -> Activation:
    return call.x.reshaped(*call.shape)


@operator("Transpose")
def transpose(call: Call) -> Activation:
    axes = call.node.get("perm", range(call.rank - 1, -1, -1))
    return call.x.transposed([0] * call.is_folded + [call.axis(axis) for axis in axes[1:]])


def _join(*parts: Layer) -> Layer:
    """From the left, so that the lists of a DenseNet share their beginnings."""
    if len(parts) <= MAX_CHAIN:
        return reduce(layers.concat, parts)
    return layers.concat(_join(*parts[: len(parts) // 2]), _join(*parts[len(parts) // 2 :]))


def _joined(axis: int, x: Activation, *others: Activation) -> Activation:
    order = x.stored_axes()
    if order[0] != axis or x.index.first_step(axis) <= 1:
        return x.along(axis, _join, *others)
    # The axis is the outermost, so the parts lie one after another.
    y = _join(*(part.transposed(order).arranged((part.index.size,)) for part in (x, *others)))
    inner = [x.shape[axis] for axis in order[1:]]
    channels = next(size for size in reversed(inner) if size > 1)
    image = layers.view(y, (1, y.size // channels, channels))
    return Activation.of(image, (y.size // math.prod(inner), *inner)).transposed(inverse(order))


@operator("Concat")
def concat(call: Call) -> Activation:
    first = next(x for x in call.inputs if isinstance(x, Activation))
    axis = replace(call, inputs=[first]).axis(call.node.get("axis"))
    parts = []
    for position, x in enumerate(call.inputs):
        if isinstance(x, Activation):
            parts.append(x)
        elif (constant := call.sample(call.constant(position))).size:
            if (compact(constant) != constant.flat[0]).any():
                parts.append(Activation.constant(constant))
            else:
                nowhere = np.full(constant.shape[axis], -1)
                parts.append(select(first, axis, nowhere, float(constant.flat[0])))
    return moved(partial(_joined, axis), lambda *samples: np.concatenate(samples, axis), *parts)


@operator("Split")
def split(call: Call) -> list[Activation]:
    shapes = [call.shape, *call.more_shapes]
    axis = call.axis(call.node.get("axis", 0))
    ends = list(itertools.accumulate(shape[axis] for shape in shapes))
    if ends[-1] != call.x.shape[axis]:
        raise ValueError(f"its parts do not fit an axis of {call.x.shape[axis]}")
    return [sliced(call.x, axis, range(*part), False) for part in itertools.pairwise([0, *ends])]


@operator("Gather")
def gather(call: Call) -> Activation:
    axis, indices = call.axis(call.node.get("axis", 0)), call.constant(1).ravel()
    extent = call.x.shape[axis]
    if (outside := indices[(indices < -extent) | (indices >= extent)]).size:
        raise ValueError(f"its index {outside[0]} is outside an axis of {extent}")
    y = select(call.x, axis, indices % extent)
    return y.reshaped(*call.shape)


@operator("Slice")
def slice_(call: Call) -> Activation:
    x, starts, ends = call.x, call.constant(1, "starts"), call.constant(2, "ends")
    axes, steps = call.optional(3, "axes"), call.optional(4)
    axes = np.arange(len(starts)) if axes is None else axes
    steps = np.ones_like(starts) if steps is None else steps
    for listed, start, end, step in np.stack([axes, starts, ends, steps], 1).tolist():
        if listed % call.rank == 0 and (start, step) == (0, 1) and end >= OPEN_END:
            continue  # The whole batch.
        axis = call.axis(listed)
        # Going backwards, Python would take nothing from a start before the first element.
        kept = range(x.shape[axis])[max(start, -x.shape[axis]) : end : step]
        x = sliced(x, axis, kept, end >= OPEN_END)
    return x

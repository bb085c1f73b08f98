"""Follows a free batch size through the constants that depend on it, by trying two.

A constant that is the same in both trials is taken to be the same for every batch. That holds as
long as no node hides a difference, as Min(batch, 2) would, so such nodes are refused.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .constants import Array, Budget, compact, fold
from .graph import POINTWISE, Node
from .operators import Call

TRIAL_BATCHES = (2, 3)  # Neither is 1, which broadcasts and can be squeezed.


@dataclass
class ByBatch:
    """A constant that depends on the batch size, such as a shape: its value for each trial."""

    arrays: list[Array]


def fold_trials(
    node: Node, trials: list[list[Array | None]], budget: Budget
) -> list[Array | ByBatch]:
    outputs = list(zip(*(fold(node, trial, budget) for trial in trials), strict=True))
    if hides_a_difference(node, trials, outputs[0]):
        raise ValueError("it computes with the batch size, in a way that cannot be followed")
    return [
        arrays[0] if np.array_equal(arrays[0], arrays[-1]) else ByBatch(list(arrays))
        for arrays in outputs
    ]


def _differences(first: Array | None, second: Array | None) -> Array:
    """Where the values differ. Arrays that grow with the batch are compared by their first rows."""
    if first is None or second is None or first is second or not first.size or not second.size:
        return np.zeros((), bool)
    first, second = compact(first), compact(second)
    common = tuple(map(slice, map(min, first.shape, second.shape)))
    return np.asarray(first[common] != second[common])


def hides_a_difference(
    node: Node, trials: list[list[Array | None]], results: tuple[Array, ...]
) -> bool:
    """Whether the first and last trials give the node different values, and its results do not."""
    if node.op not in POINTWISE - {"Where"} and not node.op.startswith("Reduce"):
        return False  # It only moves or chooses values.
    # Exporters compare a shape with -1, and divide the number of elements by the batch size.
    arrays = [[np.asarray(array) for array in trial] for trial in trials]
    if node.op == "Equal" and all((b < 0).all() for _, b in arrays):
        return False
    if node.op == "Div" and all(not (a % b).any() for a, b in arrays):
        return False
    shown = _differences(results[0], results[-1])
    inputs = map(_differences, trials[0], trials[-1])
    if node.op in POINTWISE:
        return any((differs & ~shown).any() for differs in inputs)
    return any(differs.any() for differs in inputs) and not shown.any()


def same_for_each_sample(call: Call, constant: ByBatch) -> Array:
    first, second = map(call.sample, constant.arrays)
    if first.shape != second.shape or _differences(first, second).any():
        raise ValueError("an input depends on the batch size")
    return first

"""Straight-through estimators: (step - term) + term, where the term is there for its gradient.

Only the step can run on bits, and the term may use operators that sylvite lacks, so we want to
drop it. But floats do not cancel: (1 - 1e9) + 1e9 is 0. With b for the term and g for the gap
between floats near the greatest |b|, the sum gives a level of the step back if that level is a
multiple of g, and is otherwise off by its distance from one. So +-1 and 0 come back, give or take
their own last bit, for every |b| up to 2^24. And (b - b) + a is a for any finite b.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .activations import Activation, Step
from .constants import Array, Budget, compact, fold
from .graph import LINEAR, POINTWISE, Graph, Node

# The share of a level that may be lost where the term is at its bound, far above its usual size.
TOLERANCE = 2**-14
# A surrogate gradient is smooth between a few kinks, so this many points a side find its size.
PROBES = 128
LARGEST_PROBE = 2.0**127
# Up to here the term must be finite. Beyond, a square overflows, and ONNX has no result to keep.
LARGEST_FINITE_PROBE = 2.0**48
MAX_FORMULA = 100  # Nodes in a term. Bi-Real Net's has about 30.


@dataclass(frozen=True)
class Estimator:
    """A sum that is meant to equal `kept`. Its term is `formula`, applied to `source`."""

    kept: str
    source: str
    formula: list[Node]
    constants: list[str]  # Those that the formula reads.
    cancels_itself: bool  # (term - term) + kept
    feeds_linear: bool  # Whether a convolution or dense layer depends on it.

    def is_kept(
        self, kept: Activation, x: Activation, batch: int, constants: list[Array], budget: Budget
    ) -> bool:
        """Whether the sum equals `kept`, given the values of the source `x` and the constants."""
        shape = (batch, *kept.shape)
        shapes = [shape, (batch, *x.shape), *(constant.shape for constant in constants)]
        if np.broadcast_shapes(*shapes) != shape or not x.dtype == kept.dtype == np.float32:
            return False
        # The bound assumes inputs of an ordinary size, so rely on it only where that gains bits.
        reach = np.clip(x.layer.bound, 1, LARGEST_PROBE) if self.feeds_linear else LARGEST_PROBE
        points = np.geomspace(2.0**-16, reach, PROBES, dtype=np.float32)
        probes = np.concatenate([-points, np.zeros(1, np.float32), points])
        term = probes = probes.reshape(-1, *[1] * len(shape))
        values = dict(zip(self.constants, map(compact, constants), strict=True))
        values[self.source] = probes
        for node in self.formula:
            (term,) = fold(node, [values.get(name) for name in node.inputs], budget)
            values[node.output] = term

        is_finite = np.isfinite(term)
        if not (is_finite | (abs(probes) > LARGEST_FINITE_PROBE)).all():
            return False
        if isinstance(kept.source, Step) and _survives(kept.source, abs(term[is_finite]).max()):
            return True
        return self.cancels_itself


def _survives(step: Step, term: float) -> bool:
    levels = abs(np.concatenate([level.ravel() for level in step.levels])).astype(np.float64)
    gap = np.spacing((levels + term).astype(np.float32))
    return bool((abs(levels - (levels / gap).round() * gap) <= TOLERANCE * levels).all())


def find_estimators(graph: Graph) -> tuple[dict[str, Estimator], set[str]]:
    """Gives them by the names of their sums, and the tensors that are needed if all are dropped.

    Those on constants are not listed, since they can be folded as they are written.
    """
    makers = {name: node for node in graph.nodes for name in node.outputs}
    inputs, variables = [x.name for x in graph.inputs], graph.variables()
    sums, needed, feeds_linear = {}, {*inputs, *graph.outputs}, set[str]()
    for node in reversed(graph.nodes):
        if node.op in LINEAR or feeds_linear.intersection(node.outputs):
            feeds_linear.update(node.inputs)
        if needed.intersection(node.outputs):
            if (parts := _kept_and_term(node, makers)) and variables.issuperset(parts[:2]):
                sums[node.output] = parts
            needed.update(parts[:1] if parts and node.output in sums else node.inputs)

    places = {name: place for place, name in enumerate([*inputs, *makers])}
    estimators = {}
    for name, (kept, term, cancels_itself) in sums.items():
        sources, formula = {term}, list[Node]()
        while len(sources) > 1 or not sources <= needed:
            node = makers[max(sources, key=places.__getitem__)]
            if node.op not in {*POINTWISE, "CastLike"} or len(formula) == MAX_FORMULA:
                break
            formula.insert(0, node)
            sources = sources - {node.output} | variables.intersection(node.inputs)
        else:
            constants = [n for node in formula for n in node.inputs if n and n not in variables]
            estimators[name] = Estimator(
                kept, sources.pop(), formula, constants, cancels_itself, name in feeds_linear
            )
    return estimators, needed


def _kept_and_term(node: Node, makers: Mapping[str, Node]) -> tuple[str, str, bool] | None:
    def terms(name: str, sign: int) -> list[tuple[int, str]]:
        maker = makers.get(name)
        if maker and maker.op == "Neg" and len(maker.inputs) == 1:
            maker, sign = makers.get(maker.inputs[0]), -sign
        return _terms(maker, sign) if maker else []

    for (sign, name), (other_sign, other) in itertools.permutations(_terms(node, 1), 2):
        for first, second in itertools.permutations(terms(name, sign), 2):
            if first[0] == 1 and second == (-other_sign, other):
                return first[1], other, False  # (a - b) + b, (a + b) - b, or b - (b - a)
            if other_sign == 1 and second == (-first[0], first[1]):
                return other, first[1], True  # (b - b) + a
    return None


def _terms(node: Node, sign: int) -> list[tuple[int, str]]:
    """Those of a sum or difference, each after its sign."""
    if node.op not in ("Add", "Sub") or len(node.inputs) != 2:
        return []
    return [(sign, node.inputs[0]), (sign if node.op == "Add" else -sign, node.inputs[1])]

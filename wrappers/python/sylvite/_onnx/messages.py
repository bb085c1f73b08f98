"""What an import tells its user: the nodes that it refuses, and those that stay off bits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from .files import quoted
from .graph import Node
from .layers import Layer
from .linear import NOT_SIGNS, NOT_TWO_VALUED
from .plan import Plan

MAX_NAMED_LAYERS = 3  # In a warning, for each reason. The table of layers shows the rest.


@dataclass
class Refusal:
    node: Node
    reason: str
    does_not_fit: bool  # Whether ONNX itself has no result for these shapes.
    stop: str  # A tensor before it that could be the output.


def _nodes(names: Sequence[str], most: int | None = None) -> str:
    listed = ", ".join(f"'{name}'" for name in names[:most])
    more = len(names) - len(names[:most])
    return f"node{'s' * (len(names) > 1)} {listed}{f' and {more} more' * bool(more)}"


def refusal(refusals: Sequence[Refusal]) -> str:
    """A line for each operator and reason."""
    names = defaultdict(list)
    for refused in refusals:
        names[refused.node.op, " ".join(refused.reason.split())].append(refused.node.name)
    lines = [f"{_nodes(nodes)} ({op}): {reason}" for (op, reason), nodes in names.items()]
    stop = refusals[0].stop
    if len(lines) == 1:
        advice = f". To stop before it, name {quoted(stop)} as the output" * bool(stop)
        return f"cannot run {lines[0]}{advice}"
    lines += [f"To stop before the first, name {quoted(stop)} as the output"] * bool(stop)
    return "\n  ".join([f"cannot run {len(refusals)} nodes:", *lines])


def float_warnings(plan: Plan) -> list[str]:
    """Not for a first layer with binary weights, or a last with float ones, which are usual."""
    after_weights, before_weights = set[Layer](), set[Layer]()
    for layer in plan.layers:
        if any(x.is_linear or x in after_weights for x in layer.inputs):
            after_weights.add(layer)
    for layer in reversed(plan.layers):
        if layer.is_linear or layer in before_weights:
            before_weights.update(layer.inputs)
    counted = {NOT_SIGNS: after_weights, NOT_TWO_VALUED: before_weights}
    names = defaultdict(list)
    for layer in plan.layers:
        if layer.why_float and layer in counted.get(layer.why_float, [layer]):
            names[layer.why_float].append(layer.name)
    return [
        f"float arithmetic, not bits, runs {_nodes(nodes, MAX_NAMED_LAYERS)}: {reason}"
        for reason, nodes in names.items()
    ]

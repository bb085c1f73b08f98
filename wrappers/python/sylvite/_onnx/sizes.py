"""Follows free heights and widths, by lowering the graph at several sizes.

The trials must give the same layers, apart from shapes that follow those of earlier layers. A trial
that gives others, or none, is excused only if the network refuses that size too.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .batches import hides_a_difference
from .constants import Array, MisfitError, Shape
from .files import quoted
from .graph import POINTWISE, Graph, Node, spelled
from .layers import Layer
from .lowering import Run
from .movement import OPEN_END
from .plan import Plan
from .planning import lower
from .shapes import SAME_HEIGHT, SAME_WIDTH, THE_REST

# The first two suit deep stacks of strides, and are no usual number of channels when divided. The
# others are odd after each number of halvings, whether those round up or down.
TRIAL_SIZES = [(352, 416), (640, 384), (272, 200), (236, 250), (255, 193), (449, 319)]
USUAL_SIZE = 224, 224  # The network is described for this, if it fits.
LENGTH_FACTOR = 33  # Sequences are longer than images are wide, and are shrunk by more.
# Trials of different sizes would show it if these nodes gave one result by chance.
PLAIN_ARITHMETIC = {"Add", "Mod", "Mul", "Sub"}


class SizesError(ValueError):
    """The model runs only if input_shapes fixes its sizes."""

    def __init__(self, reason: object) -> None:
        super().__init__(
            f"cannot follow the model's free sizes: {reason}. To fix them, give input_shapes, or "
            "--input-shape from a shell"
        )


class _Trial(Run):
    """Keeps the values of the nodes in which a size may have met a bound."""

    seen: dict[Node, tuple[list[Array | None], Array | None]]

    def __init__(self, graph: Graph, layouts: Sequence[str] = ()) -> None:
        super().__init__(graph, layouts)
        self.seen = {}

    def observe(self, node: Node, inputs: list[Array | None], output: Array | None) -> None:
        on_sizes = node.output not in self.variables and node.op in POINTWISE - PLAIN_ARITHMETIC
        if on_sizes or (node.op == "Slice" and node.output in self.variables):
            self.seen[node] = inputs, output


@dataclass
class _Outcome:
    """What may differ between the trials that agree."""

    shapes: list[Shape]  # Of the plan's inputs and then of its layers.
    samples: list[Shape]  # Of its outputs.
    seen: dict[Node, Any]


def _all_layers(plan: Plan) -> list[Layer]:
    return [*(x.layer for x in plan.inputs), *plan.layers]


def _outcome(plan: Plan, run: Run) -> _Outcome:
    assert isinstance(run, _Trial)
    shapes = [layer.shape for layer in _all_layers(plan)]
    return _Outcome(shapes, [y.sample for y in plan.outputs], run.seen)


def _with_constants_folded(graph: Graph) -> Graph:
    """So that the trials share that work."""
    varying = {x.name for x in graph.inputs}
    for node in graph.nodes:
        if varying.intersection(node.inputs):
            varying.update(node.outputs)
    rest = [node for node in graph.nodes if node.output in varying]
    read = (*graph.outputs, *(name for node in rest for name in node.inputs))
    names = [name for name in dict.fromkeys(read) if name and name not in varying]
    constant = [node for node in graph.nodes if node.output not in varying]
    run = Run(replace(graph, inputs=[], nodes=constant, outputs=names))
    values: list[Any] = run.outputs()
    if run.refusals:
        return graph  # They are then listed with the others.
    return replace(graph, constants=dict(zip(names, values, strict=True)), nodes=rest)


def _spatial(sample: Shape, layout: str) -> Shape:
    """[height, width], where a sequence has the height 1."""
    return (1, 1, *(sample[1:] if layout == "NCHW" else sample[:-1]))[-2:]


def _samples(graph: Graph, layouts: Sequence[str], sizes: Sequence[Shape]) -> list[Shape]:
    """Takes a height and a width for each input."""
    samples = []
    for x, layout, (height, width) in zip(graph.inputs, layouts, sizes, strict=True):
        image = (height, width) if len(x.sample) == 3 else (width * LENGTH_FACTOR,)
        filling = (0, *image) if layout == "NCHW" else (*image, 0)
        samples.append(tuple(own or n for own, n in zip(x.sample, filling, strict=False)))
    return samples


def _trial_samples(graph: Graph, layouts: Sequence[str]) -> Iterator[list[Shape]]:
    count = len(graph.inputs)
    for size in TRIAL_SIZES:
        yield _samples(graph, layouts, [size] * count)
    if sum(not all(x.sample) for x in graph.inputs) > 1:  # Their sizes may be independent.
        yield _samples(graph, layouts, [(352 + 64 * i, 416 + 128 * i) for i in range(count)])


def _fixed_parts(layer: Layer, places: dict[Layer, int]) -> list[Any]:
    """All that says what a layer does, but for the shapes that can follow a size."""
    follows = {"size", *(["padding"] if layer.same else [])}
    options = {name: value for name, value in layer.options.items() if name not in follows}
    arguments = () if layer.method in ("input", "reshape", "tile") else layer.arguments
    return [layer.method, [places[x] for x in layer.inputs], options, layer.same, *arguments]


def _first_difference(plan: Plan, other: Plan) -> str | None:
    layers = _all_layers(plan), _all_layers(other)
    places = {layer: place for side in layers for place, layer in enumerate(side)}
    for pair in zip(*layers, strict=False):
        ours, theirs = (_fixed_parts(layer, places) for layer in pair)
        if len(ours) != len(theirs) or not all(
            np.array_equal(a, b) if isinstance(a, np.ndarray) else a == b
            for a, b in zip(ours, theirs, strict=True)
        ):
            return _depends(*pair)
    ends = [[(places[y.layer], y.layout) for y in side.outputs] for side in (plan, other)]
    return None if ends[0] == ends[1] else "the layout of an output depends on them"


def _depends(*layers: Layer) -> str:
    """A layer that only reorders has the name of a later node, so the rarer kinds tell more."""
    named = [layer for layer in layers if layer.name]
    layer = min(named, key=lambda x: x.method not in ("gather", "pad", "resize"), default=None)
    return (
        f"what node '{layer.name}' does depends on them" if layer else "an output depends on them"
    )


def _hides_a_size(node: Node, first: Any, second: Any) -> bool:
    """As min(height, 1000) does, and x[:, :, :1000]."""
    (inputs, output), (other_inputs, other_output) = first, second
    if node.op != "Slice":
        return hides_a_difference(node, [inputs, other_inputs], (output, other_output))
    ends, others, axes = (
        values[position] if position < len(values) else node.get(name)
        for values, position, name in [
            (inputs, 2, "ends"),
            (other_inputs, 2, "ends"),
            (inputs, 3, "axes"),
        ]
    )
    return any(
        end == other
        and inputs[0].shape[axis] <= end < OPEN_END
        and inputs[0].shape[axis] != other_inputs[0].shape[axis]
        for axis, end, other in zip(
            range(len(ends)) if axes is None else axes, ends, others, strict=True
        )
    )


def _pattern(shapes: Sequence[Shape], likes: Sequence[Shape]) -> Shape | None:
    """Takes a shape in each trial, and that of another layer."""
    height, width, _ = zip(*((1, 1, *like)[-3:] for like in likes), strict=True)
    rules = {height: SAME_HEIGHT, width: SAME_WIDTH}
    pattern = tuple(
        extents[0] if len(set(extents)) == 1 else rules.get(extents, THE_REST)
        for extents in zip(*shapes, strict=True)
    )
    return pattern if pattern.count(THE_REST) <= 1 else None


def _follow(layer: Layer, shapes: dict[Layer, list[Shape]], earlier: list[Layer]) -> bool:
    """Rewrites the layer to give its shape in each trial. False if the builder cannot say that."""
    own, given = shapes[layer], shapes[layer.inputs[0]]
    if layer.same:
        layer.options = {**layer.options, "padding": (0, 0, 0, 0), "same": layer.same}
    elif layer.method == "reshape":
        for like in layer.inputs[0], *earlier:
            if pattern := _pattern(own, shapes[like]):
                layer.arguments = (pattern,) if like is layer.inputs[0] else (pattern, like)
                return True
        return False
    elif layer.method == "tile" or "size" in layer.options:
        sizes, ratios = [s[:2] for s in own], np.divide(own, given)[:, :2]
        is_multiple = (ratios == ratios[0].round()).all()
        if is_multiple if layer.method == "tile" else len(set(sizes)) == 1:
            return True
        options = {name: value for name, value in layer.options.items() if name != "size"}
        likes = (x for x in earlier if len(x.shape) == 3 and [s[:2] for s in shapes[x]] == sizes)
        if layer.method == "resize" and is_multiple:
            layer.options = (
                dict(zip(["scale_y", "scale_x"], ratios[0].tolist(), strict=True)) | options
            )
        elif not (like := next(likes, None)):
            return False
        elif layer.method == "resize":
            layer.options = {"like": like, **options}
        elif all(
            n in (1, m) for a, b in zip(given, own, strict=True) for n, m in zip(a, b, strict=True)
        ):
            layer.method, layer.arguments = "expand", (like,)
        else:
            return False
    return True


def _generalise(plan: Plan, outcomes: list[_Outcome]) -> None:
    first, *others = outcomes
    for node, values in first.seen.items():
        hides = [_hides_a_size(node, values, o.seen[node]) for o in others if node in o.seen]
        if hides and all(hides):
            raise SizesError(f"node '{node.name}' ({node.op}) rounds or limits one")
    layers = _all_layers(plan)
    shapes = {layer: [o.shapes[place] for o in outcomes] for place, layer in enumerate(layers)}
    for place, layer in enumerate(layers):
        if layer.inputs and not _follow(layer, shapes, layers[:place]):
            raise SizesError(_depends(layer))
    for place, y in enumerate(plan.outputs):
        if (pattern := _pattern([o.samples[place] for o in outcomes], shapes[y.layer])) is None:
            raise SizesError("the shape of an output does not follow its height and width")
        y.sample = pattern


def _fits(plan: Plan, samples: list[Shape]) -> bool:
    with suppress(ValueError):
        return bool(plan.output_shapes(samples))
    return False


def lower_for_free_sizes(graph: Graph, layouts: Sequence[str]) -> Plan:
    for x, layout in zip(graph.inputs, layouts, strict=True):
        if not x.sample[0 if layout == "NCHW" else -1]:
            raise SizesError(
                f"a sample of input {quoted(x.name)} is {spelled(x.sample)}, but only the height "
                "and width of an image, or the length of a sequence of vectors, may be free"
            )
    graph = _with_constants_folded(graph)
    plan, outcomes, failures = None, list[_Outcome](), list[tuple[list[Shape], str]]()
    for samples in _trial_samples(graph, layouts):
        inputs = [replace(x, sample=s) for x, s in zip(graph.inputs, samples, strict=True)]
        try:
            trial, run = lower(replace(graph, inputs=inputs), layouts, _Trial)
        except ValueError as error:
            if not plan and not isinstance(error, MisfitError):
                raise
            failures.append((samples, f"for {', '.join(map(spelled, samples))}, it {error}"))
            continue
        if difference := plan and _first_difference(plan, trial):
            failures.append((samples, difference))
        else:
            plan = plan or trial
            outcomes.append(_outcome(trial, run))
    if not plan or len(outcomes) < 2:
        raise SizesError(failures[0][1])
    _generalise(plan, outcomes)
    for samples, reason in failures:
        if _fits(plan, samples):
            raise SizesError(reason)

    usual = _samples(graph, layouts, [USUAL_SIZE] * len(layouts))
    is_usual = _fits(plan, usual)
    for start, x, sample in zip(plan.inputs, graph.inputs, usual, strict=True):
        start.free_height, start.free_width = (not n for n in _spatial(x.sample, start.layout))
        start.sample = sample if is_usual else start.sample
    return plan

"""Compares a network with ONNX Runtime, and explains where they part.

Sums round differently in every runtime. A sum next to a threshold may therefore give another sign,
after which nothing need agree. To see past that, ONNX Runtime is made to *follow* sylvite: such a
node reads sylvite's value of its input, while every other node still reads ONNX Runtime's own.
If those values agree within rounding, and the outputs then do too, nothing else is wrong.

Otherwise a search finds a tensor that differs although its inputs agree. Its node may only magnify
rounding, as ArgMax does, so it follows sylvite too. If it still differs, the difference is true.
"""

from __future__ import annotations

import graphlib
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
import onnxruntime

from . import Model, load_network
from .constants import Array, Shape
from .estimators import find_estimators
from .files import ModelFile, printable, quoted
from .graph import read_graph

if TYPE_CHECKING:
    from sylvite import Network

Tensors = dict[str, Array]
Names = tuple[str, ...]

TOLERANCE = 1e-4
RANDOM_SAMPLES = 4

COMPARISONS = "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"
# The operators that jump, each with the threshold nearest to x, given its other operand.
THRESHOLDS: dict[str, Callable[..., float]] = {
    "Sign": lambda x: 0.0,
    "Round": lambda x: np.floor(x) + 0.5,
    "Ceil": np.round,
    "Floor": np.round,
    **{op: lambda x, other: other for op in COMPARISONS},
}


@dataclass(frozen=True)
class Element:
    """One element of a tensor, in both runtimes. Its index starts with the sample."""

    tensor: str
    index: tuple[int, ...]
    ours: float
    theirs: float

    def __str__(self) -> str:
        return (
            f"element {list(self.index)} of {quoted(self.tensor)} is {self.ours:.9g} in sylvite "
            f"and {self.theirs:.9g} in ONNX Runtime"
        )


@dataclass(frozen=True)
class Flip:
    """The two values of a node's input agree within rounding, but a threshold parts them."""

    node: onnx.NodeProto
    value: Element
    threshold: float


@dataclass(frozen=True)
class Difference:
    node: onnx.NodeProto
    detail: str


@dataclass
class Report:
    samples: int
    parted: int = 0  # The samples whose outputs were found to differ.
    flips: int = 0
    first_flip: Flip | None = None
    magnifiers: list[onnx.NodeProto] = field(default_factory=list)
    difference: Difference | None = None

    def __str__(self) -> str:
        if not self.parted:
            return f"The outputs agree within rounding on {_count(self.samples, 'sample')}."
        if self.difference:
            return (
                f"A true difference: {_result_of(self.difference.node)} differs, although its "
                f"inputs agree.\n{self.difference.detail}"
            )
        lines = [f"The outputs differ on {self.parted} of {_count(self.samples, 'sample')}."]
        if flip := self.first_flip:
            lines += [
                f"The first tensor that differs is {_result_of(flip.node)}.",
                f"That is a sign within rounding of its threshold, {flip.threshold:.9g}: "
                f"{flip.value}.",
                f"In all, rounding decides {_count(self.flips, 'sign')} differently.",
            ]
        lines += [f"Rounding is magnified in {_result_of(node)}." for node in self.magnifiers]
        lines.append(
            "When ONNX Runtime takes sylvite's values there, the outputs agree within rounding: "
            "nothing else differs."
        )
        return "\n".join(lines)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _result_of(node: onnx.NodeProto) -> str:
    name = f"node {quoted(node.name)}" if node.name else "a node"
    return f"{quoted(node.output[0])}, from {name} ({printable(node.op_type)})"


def mismatches(ours: Array, theirs: Array, tolerance: float) -> Array:
    """A sum rounds by the size of its terms, for which the tensor's root mean square stands in."""
    if ours.shape != theirs.shape:
        return np.ones(theirs.shape, bool)
    if theirs.dtype.kind != "f":
        return np.asarray(ours != theirs)
    typical = np.sqrt(np.square(np.where(np.isfinite(theirs), theirs, 0), dtype=float).mean())
    return ~np.isclose(ours, theirs, tolerance, tolerance * typical, equal_nan=True)


class Wiring:
    """Which tensors of a model depend on which, as the file has it."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        constants = {tensor.name for tensor in graph.initializer}
        self.inputs = {value.name: value for value in graph.input if value.name not in constants}
        self.makers = {name: node for node in graph.node for name in node.output if name}

    def upstream(self, names: Iterable[str]) -> list[str]:
        """These tensors and all that they need, each after its own inputs."""
        needs: dict[str, list[str]] = {}
        pending = list(names)
        while pending:
            if (name := pending.pop()) not in needs:
                node = self.makers.get(name)
                needs[name] = list(filter(None, node.input)) if node else []
                pending += needs[name]
        return list(graphlib.TopologicalSorter(needs).static_order())

    def inputs_of(self, names: Iterable[str]) -> list[str]:
        needed = set(self.upstream(names))
        return [name for name in self.inputs if name in needed]

    def computed(self, names: Iterable[str]) -> list[str]:
        """The part of upstream() that nodes make from the values of the inputs."""
        found: dict[str, None] = {}
        for name in self.upstream(names):
            node = self.makers.get(name)
            read = node.input if node and node.op_type not in ("Shape", "Size") else ()
            if any(source in found or source in self.inputs for source in read):
                found[name] = None
        return list(found)


class Reference:
    """ONNX Runtime, node by node, since its optimizer changes how results round."""

    def __init__(self, file: ModelFile, wiring: Wiring) -> None:
        self.file, self.wiring = file, wiring
        self._session = lru_cache(maxsize=4)(self._start)
        # No name in the model ends with this.
        self.mark = "'" * (1 + max((name.count("'") for name in self._names()), default=0))

    def _names(self) -> Iterator[str]:
        yield from (*self.wiring.inputs, *self.wiring.makers)
        yield from (tensor.name for tensor in self.file.proto.graph.initializer)

    def run(
        self, names: Iterable[str], x: Tensors, followers: Collection[str], ours: Tensors
    ) -> Tensors:
        """On one sample. The makers of `followers` read `ours` in place of tensors of that name.

        What such a node makes of ONNX Runtime's own values has its name, and then `mark`.
        """
        names = tuple(dict.fromkeys(names))
        given = x | {name + 2 * self.mark: value for name, value in ours.items()}
        types = tuple((name, value.dtype) for name, value in given.items())
        shapes = (self.wiring.inputs[name].type.tensor_type.shape.dim for name in x)
        batch = max(1, *(dimensions[0].dim_value for dimensions in shapes))
        feed = {name: value.repeat(batch, 0) for name, value in given.items()}
        try:
            values = self._session(names, frozenset(followers), types).run(names, feed)
        except Exception as error:  # Its errors have no narrower base.
            reason = " ".join(str(error).split())
            raise ValueError(f"ONNX Runtime cannot run the model: {reason}") from None
        return {n: v[:1] if v.ndim else v for n, v in zip(names, values, strict=True)}

    def _start(
        self, names: Names, followers: frozenset[str], types: tuple[tuple[str, np.dtype[Any]], ...]
    ) -> Any:
        proto, given = self.file.proto, dict(types)
        needed = self.wiring.upstream(name.removesuffix(self.mark) for name in names)
        model = onnx.ModelProto(
            ir_version=proto.ir_version, opset_import=proto.opset_import, functions=proto.functions
        )
        graph, makers = model.graph, self.wiring.makers
        for node in {id(makers[n]): makers[n] for n in needed if n in makers}.values():
            graph.node.append(node)
            if not followers.isdisjoint(node.output):
                graph.node[-1].name = ""
                graph.node[-1].output[:] = [name and name + self.mark for name in node.output]
                graph.node.append(node)
                swaps = ((name + 2 * self.mark, name) for name in node.input)
                graph.node[-1].input[:] = [ours if ours in given else own for ours, own in swaps]
        kept = set(needed)
        graph.initializer.extend(t for t in proto.graph.initializer if t.name in kept)
        for name, dtype in types:
            element = onnx.helper.np_dtype_to_tensor_dtype(dtype)
            graph.input.append(onnx.helper.make_tensor_value_info(name, element, None))
        graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))

        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1  # Otherwise the rounding could depend on the machine.
        options.log_severity_level = 4
        if self.file.folder:
            key = "session.model_external_initializers_file_folder_path"
            options.add_session_config_entry(key, str(self.file.folder))
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )


class Stops:
    """sylvite, stopped at tensors inside the model. Each new set of them costs an import."""

    def __init__(self, model: Model, wiring: Wiring, shapes: Mapping[str, Shape]) -> None:
        self.model, self.wiring, self.shapes = model, wiring, shapes
        self._network = lru_cache(maxsize=64)(self._load)

    def _load(self, names: Names) -> Network | None:
        shapes = [self.shapes[name] for name in self.wiring.inputs_of(names)]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # The whole network has given them.
                return load_network(self.model, output=names, input_shapes=shapes)
        except ValueError:
            return None

    def run(self, names: Names, x: Tensors) -> Tensors:
        """Leaves out the tensors that cannot be outputs, such as those of booleans."""
        if names and (network := self._network(names)):
            return _run(network, [x[name] for name in self.wiring.inputs_of(names)], names)
        if half := len(names) // 2:
            return self.run(names[:half], x) | self.run(names[half:], x)
        return {}


def _run(network: Network, inputs: Iterable[Array], names: Names) -> Tensors:
    y = network.run(*inputs)
    return dict(zip(names, y if isinstance(y, tuple) else [y], strict=True))


@dataclass
class Inquiry:
    """Into one sample, whose `outputs` from sylvite differ from ONNX Runtime's."""

    reference: Reference
    stops: Stops
    tolerance: float
    sample: int
    x: Tensors
    outputs: Tensors
    jumps: list[str]  # The outputs of nodes in THRESHOLDS, in order.

    def __post_init__(self) -> None:
        self.makers = self.reference.wiring.makers
        self.computed = self.reference.wiring.computed(self.outputs)
        self.places = {name: place for place, name in enumerate(self.computed)}
        self.followers = set(self.jumps)
        read = (name for jump in self.jumps for name in self._sources(jump))
        self.ours = self.stops.run(tuple(dict.fromkeys(read)), self.x)
        self.stopped: dict[str, Array | None] = {}

    def add_to(self, report: Report) -> None:
        while wrong := self._first_wrong():
            name, ours = self._origin(*wrong)
            inputs, makers = self._visible_inputs(name)
            if self.followers >= makers or not inputs:
                report.difference = self._difference(name, ours)
                return
            self.followers |= makers
            self.ours |= inputs
            if self.makers[name] not in report.magnifiers:
                report.magnifiers.append(self.makers[name])
        self._add_flips(report)

    def _sources(self, name: str) -> list[str]:
        return [source for source in self.makers[name].input if source in self.places]

    def _theirs(self, names: Iterable[str]) -> Tensors:
        return self.reference.run(names, self.x, self.followers, self.ours)

    def _differs(self, name: str, ours: Array) -> bool:
        return bool(mismatches(ours, self._theirs([name])[name], self.tolerance).any())

    def _stopped_at(self, name: str) -> Array | None:
        """At this tensor alone, so that the layers before it are fused as usual."""
        if name not in self.stopped:
            self.stopped[name] = self.stops.run((name,), self.x).get(name)
        return self.stopped[name]

    def _first_wrong(self) -> tuple[str, Array] | None:
        known = [*self.ours.items(), *self.outputs.items()]
        theirs = self._theirs(name for name, _ in known)
        wrong = (k for k in known if mismatches(k[1], theirs[k[0]], self.tolerance).any())
        return min(wrong, key=lambda item: self.places.get(item[0], -1), default=None)

    def _origin(self, name: str, ours: Array) -> tuple[str, Array]:
        """From a tensor that differs, finds one that does although its inputs agree.

        A difference can vanish again, so a bisection only proposes, and the inputs decide.
        """
        while True:
            suspects = self.reference.wiring.computed([name])[:-1]
            while suspects:
                middle = len(suspects) // 2
                if (value := self._stopped_at(suspects[middle])) is None:
                    del suspects[middle]
                elif self._differs(suspects[middle], value):
                    name, ours, suspects = suspects[middle], value, suspects[:middle]
                else:
                    del suspects[: middle + 1]
            inputs, _ = self._visible_inputs(name)
            if not (wrong := next((i for i in inputs.items() if self._differs(*i)), None)):
                return name, ours
            name, ours = wrong

    def _visible_inputs(self, name: str) -> tuple[Tensors, set[str]]:
        """The nearest tensors before this one at which sylvite can stop, and those after them."""
        inputs, after, pending = {}, {name}, self._sources(name)
        while pending:
            if (value := self._stopped_at(source := pending.pop())) is not None:
                inputs[source] = value
            elif source not in after:
                after.add(source)
                pending += self._sources(source)
        return inputs, after

    def _element(self, name: str, at: tuple[int, ...], ours: Array, theirs: Array) -> Element:
        index = self.sample, *map(int, at[1:])
        return Element(name, index, ours[at].item(), theirs[at].item())

    def _difference(self, name: str, ours: Array) -> Difference:
        theirs = self._theirs([name])[name]
        if ours.shape != theirs.shape:
            shapes = f"{list(ours.shape)} in sylvite and {list(theirs.shape)} in ONNX Runtime"
            return Difference(self.makers[name], f"The shape for one sample is {shapes}.")
        wrong = mismatches(ours, theirs, self.tolerance)
        first = self._element(name, tuple(np.argwhere(wrong)[0]), ours, theirs)
        share = f"{wrong.sum()} of its {_count(wrong.size, 'element')}"
        return Difference(self.makers[name], f"In sample {self.sample}, {share} differ: {first}.")

    def _add_flips(self, report: Report) -> None:
        mark = self.reference.mark
        operands = (name for jump in self.jumps for name in self.makers[jump].input)
        theirs = self._theirs([*operands, *self.jumps, *(jump + mark for jump in self.jumps)])
        counted: dict[str, Array] = {}  # Several comparisons may make one sign.
        for jump in self.jumps:
            node, flipped = self.makers[jump], theirs[jump] != theirs[jump + mark]
            if not flipped.any():
                continue
            name = next(source for source in node.input if source in self.ours)
            others = [theirs[source] for source in node.input if source != name]
            ours, own, *others = np.broadcast_arrays(self.ours[name], theirs[name], *others)
            counted[name] = flipped | counted.get(name, False)
            if not report.first_flip:
                at = tuple(np.argwhere(flipped)[0])
                threshold = THRESHOLDS[node.op_type](own[at], *(other[at] for other in others))
                report.first_flip = Flip(node, self._element(name, at, ours, own), float(threshold))
        report.flips += sum(int(flipped.sum()) for flipped in counted.values())


def _element_type(value: onnx.ValueInfoProto) -> np.dtype[Any]:
    dtype: np.dtype[Any] = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
    return dtype


def _random_inputs(values: list[onnx.ValueInfoProto], shapes: Sequence[Shape]) -> Iterator[Array]:
    random = np.random.default_rng(0)
    for dtype, sample in zip(map(_element_type, values), shapes, strict=True):
        if dtype.kind == "f":
            yield random.standard_normal((RANDOM_SAMPLES, *sample), np.float32)
        else:
            yield random.integers(0, 256, (RANDOM_SAMPLES, *sample)).astype(dtype)


def _as_declared(x: Array, value: onnx.ValueInfoProto) -> Array:
    """ONNX Runtime takes only the model's own type."""
    name, dtype = quoted(value.name), _element_type(value)
    if not len(x):
        raise ValueError(f"input {name} has no samples but must have one to compare")
    if not np.isfinite(x).all():
        raise ValueError(f"input {name} must be finite: sylvite gives NaN for any other sample")
    with np.errstate(invalid="ignore"):
        converted = np.ascontiguousarray(x, dtype)
    if (changed := x[converted != x]).size:
        raise ValueError(f"input {name} holds {changed[0]!s} but the model takes {dtype}")
    return converted


def _jumps(model: Model, wiring: Wiring, outputs: Names, shapes: Sequence[Shape]) -> list[str]:
    """Without the comparisons in a straight-through estimator, whose term cancels."""
    estimators, _ = find_estimators(read_graph(model, outputs, shapes))
    terms = {node.output for estimator in estimators.values() for node in estimator.formula}
    names = (name for name in wiring.computed(outputs) if name not in terms)
    return [name for name in names if wiring.makers[name].op_type in THRESHOLDS]


def verify(
    model: Model,
    inputs: Sequence[Array] = (),
    *,
    output: Sequence[str] | None = None,
    input_shapes: Sequence[Shape] | None = None,
    tolerance: float = TOLERANCE,
) -> Report:
    """Without inputs, it draws seeded ones. It stops at the first true difference."""
    if not 0 <= tolerance < 1:
        raise ValueError(f"the tolerance is {tolerance} but must be at least 0 and below 1")
    network = load_network(model, output=output, input_shapes=input_shapes)
    file = ModelFile(model)
    wiring = Wiring(file.proto.graph)
    outputs = tuple(output or (value.name for value in file.proto.graph.output))
    declared = [wiring.inputs[name] for name in wiring.inputs_of(outputs)]
    inputs = inputs or list(_random_inputs(declared, network.input_shapes))
    y = _run(network, inputs, outputs)
    x = {v.name: _as_declared(array, v) for v, array in zip(declared, inputs, strict=True)}
    shapes = {name: array.shape[1:] for name, array in x.items()}

    reference, stops = Reference(file, wiring), Stops(model, wiring, shapes)
    report, jumps = Report(len(inputs[0])), None
    for sample in range(report.samples):
        its_x, ours = ({n: v[sample : sample + 1] for n, v in side.items()} for side in (x, y))
        theirs = reference.run(outputs, its_x, followers=(), ours={})
        if any(mismatches(ours[name], theirs[name], tolerance).any() for name in outputs):
            if jumps is None:
                jumps = _jumps(model, wiring, outputs, list(shapes.values()))
            report.parted += 1
            Inquiry(reference, stops, tolerance, sample, its_x, ours, jumps).add_to(report)
            if report.difference:
                break
    return report

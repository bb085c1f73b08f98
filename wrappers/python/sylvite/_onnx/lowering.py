"""Runs a graph on what is known of its tensors, which leaves the layers that compute its output."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import onnx

from . import pointwise, spatial
from .activations import Activation
from .batches import TRIAL_BATCHES, ByBatch, fold_trials, same_for_each_sample
from .constants import FOLDABLE, Array, Budget, Shape, check_size, compact, fold, infer, placeholder
from .estimators import Estimator, find_estimators
from .files import MAX_BYTES, quoted
from .graph import LINEAR, POINTWISE, VIEWS, Graph, Node
from .index import Index
from .layers import Layer, Plan
from .operators import OPERATORS, Call

# The operators that mean the same on the input's integers as on floats.
TAKE_INTEGERS = VIEWS | {"Cast", "CastLike", *pointwise.COMPARISONS}
SUPPORTED = {*OPERATORS, *POINTWISE, "Split"}
# What NumPy and ONNX raise for operands that break an operator's rules.
NODE_ERRORS = (
    *(ArithmeticError, LookupError, RuntimeError, TypeError, ValueError),
    *(onnx.checker.ValidationError, onnx.defs.SchemaError, onnx.shape_inference.InferenceError),
)

Value = Activation | Array | ByBatch


def lower(graph: Graph) -> Plan:
    check_size(graph.sample)
    layout = _input_layout(graph)
    start = _input(graph, layout)
    with np.errstate(all="ignore"):
        y = _Run(graph, start).output()
        try:
            if not isinstance(y, Activation):
                raise ValueError("it does not depend on the input's values")
            if y.dtype != np.float32:
                raise ValueError(f"it is {y.dtype}, but only float is supported")
            last, output_layout = _output(y)
        except ValueError as error:
            raise ValueError(f"cannot give the output {quoted(graph.output)}: {error}") from None
    return Plan(start.layer, graph.sample, layout, last, y.shape, output_layout)


class _Run:
    """Evaluates the nodes in order, and forgets each tensor after its last use."""

    def __init__(self, graph: Graph, start: Activation) -> None:
        self.graph = graph
        self.values: dict[str, Value] = {**graph.constants, graph.input: start}
        self.batches = (graph.batch,) if graph.batch else TRIAL_BATCHES
        self.budget = Budget(graph.tensor_bytes)
        self.held_bytes = 0
        self.estimators, self.needed = find_estimators(graph)
        # The nodes that have not run, with their places, by the names of their outputs.
        self.waiting = {name: item for item in enumerate(graph.nodes) for name in item[1].outputs}
        self.uses = Counter([graph.output, *(name for node in graph.nodes for name in node.inputs)])
        for estimator in self.estimators.values():
            self.uses.update([estimator.kept, estimator.source, *estimator.constants])
        readers = (node for node in graph.nodes if node.op not in ("Shape", "Where"))
        self.read_whole = {graph.output, *(name for node in readers for name in node.inputs)}

    def output(self) -> Value:
        for node in self.graph.nodes:
            if self.needed.isdisjoint(node.outputs):
                continue  # Only an estimator's term needs it.
            estimator = self.estimators.get(node.output)
            if estimator and self._may_drop_term(estimator):
                self.values[node.output] = self.values[estimator.kept]
                del self.waiting[node.output]
            else:
                self._compute(node.outputs)
        return self.values[self.graph.output]

    def _may_drop_term(self, estimator: Estimator) -> bool:
        self._compute(estimator.constants)
        kept, x, batch = self.values[estimator.kept], self.values[estimator.source], self.batches[0]
        assert isinstance(kept, Activation) and isinstance(x, Activation)
        constants = [
            np.asarray(_trial(self.values[name], 0, batch)) for name in estimator.constants
        ]
        try:
            return estimator.is_kept(kept, x, batch, constants, self.budget)
        except NODE_ERRORS:
            return False  # Running the nodes as they are written names the one at fault.

    def _compute(self, names: Iterable[str]) -> None:
        """Runs the nodes that make these tensors, after any that they still wait for."""
        nodes, pending = {}, list(names)
        while pending:
            if (item := self.waiting.get(pending.pop())) and item[0] not in nodes:
                nodes[item[0]] = item[1]
                pending += filter(None, item[1].inputs)
        for place in sorted(nodes):
            self._run(nodes[place])

    def _run(self, node: Node) -> None:
        inputs = [self.values.get(name) if name else None for name in node.inputs]
        try:
            for name, value in zip(node.outputs, self._evaluate(node, inputs), strict=True):
                self.waiting.pop(name, None)
                self.values[name] = value
                self.held_bytes += _bytes(value)
                if isinstance(value, Activation) and isinstance(value.source, Layer):
                    self.held_bytes += _adopt(value.source, node.name)
                if node.op == "Where" and name in self.read_whole and isinstance(value, Activation):
                    pointwise.check_replaced(value)
            if self.held_bytes > 2 * MAX_BYTES:
                raise ValueError("the model's tensors would take more than 4 GiB at once")
        except NODE_ERRORS as error:
            raise node.refusal(f"{error}{_advice(self.graph, node, inputs)}") from None
        for name in filter(None, node.inputs):
            self.uses[name] -= 1
            if not self.uses[name]:
                self.held_bytes -= _bytes(self.values.pop(name))

    def _evaluate(self, node: Node, inputs: list[Value | None]) -> Sequence[Value]:
        read = len(node.values_read)
        activations = [value for value in inputs[:read] if isinstance(value, Activation)]
        if node.op not in (SUPPORTED if activations else FOLDABLE):
            raise ValueError(
                f"the operator is not supported{'' if activations else ' on constants'}"
            )
        trials = [[_trial(value, *trial) for value in inputs] for trial in enumerate(self.batches)]
        if not any(isinstance(value, Activation | ByBatch) for value in inputs):
            return fold(node, trials[0], self.budget)
        if not activations:
            return fold_trials(node, trials, self.budget)

        outputs = zip(*(infer(node, trial) for trial in trials), strict=True)
        samples = [self._sample([array.shape for array in output]) for output in outputs]
        call = Call(node, [], samples[0], self.batches[0])
        for position, value in enumerate(inputs):
            if position >= read:
                value = trials[0][position]
            elif isinstance(value, ByBatch):
                value = value.arrays[0] if node.op in VIEWS else same_for_each_sample(call, value)
            if node.op in {*LINEAR, "Gather"} and isinstance(value, np.ndarray):
                self.budget.spend(value.size - compact(value).size)  # It is written out in full.
            call.inputs.append(value)

        if result := pointwise.on_levels(call):
            return [result]
        if node.op not in {*OPERATORS, "Split"}:
            raise ValueError("the operator is supported only on constants and signs")
        for x in activations:
            if x.dtype != np.float32 and node.op not in TAKE_INTEGERS | pointwise.LOGIC:
                raise ValueError(f"it works on {x.dtype} values, but only float is supported")
        return spatial.split(call, samples) if node.op == "Split" else [OPERATORS[node.op](call)]

    def _sample(self, shapes: list[Shape]) -> Shape:
        """That of an output which has these shapes in the trials."""
        sample = shapes[0][1:]
        if not sample or shapes != [(batch, *sample) for batch in self.batches]:
            raise ValueError(
                f"it turns a batch of {self.batches[-1]} into the shape {list(shapes[-1])}, but "
                "the batch must stay the first of two or more axes"
            )
        check_size(sample)
        if min(sample) < 1:
            raise ValueError(f"its output, of shape {list(sample)}, is empty")
        return sample


def _input_layout(graph: Graph) -> str:
    """NCHW if the input meets a convolution or pool as it is. Either gives the same results."""
    unmoved = {graph.input}
    for node in graph.nodes:
        if node.op not in {*VIEWS, "Shape"} and unmoved.intersection(node.inputs):
            if node.op.endswith(("Conv", "Pool", "BatchNormalization")):
                return "NCHW"
            unmoved.update(node.outputs)
    return "NHWC"


def _input(graph: Graph, layout: str) -> Activation:
    sample = graph.sample
    if layout == "NHWC":
        shape, index = sample, Index.of(sample)
    else:
        shape = (*sample[1:], sample[0])
        index = Index.of(shape).transpose([-1, *range(len(shape) - 1)])
    layer = Layer("input", (), (1, *shape) if len(shape) == 2 else shape, name="input")
    return Activation(layer, index, graph.input_type)


def _output(y: Activation) -> tuple[Layer, str]:
    layer = y.layer
    by_channels = Index.of((layer.size // layer.channels, layer.channels)).transpose((1, 0))
    if y.index.reshape(*by_channels.shape) == by_channels:
        return layer, "NCHW"
    return (layer if y.index.is_in_order else y.arranged((layer.size,))), "NHWC"


def _trial(value: Value | None, trial: int, batch: int) -> Array | None:
    if isinstance(value, Activation):
        return placeholder((batch, *value.shape), value.dtype)
    return value.arrays[trial] if isinstance(value, ByBatch) else value


def _bytes(value: Value) -> int:
    if isinstance(value, ByBatch):
        return sum(map(_bytes, value.arrays))
    return value.index.nbytes if isinstance(value, Activation) else compact(value).nbytes


def _advice(graph: Graph, node: Node, inputs: list[Value | None]) -> str:
    if node.op in {*OPERATORS, "Split"} or not inputs or node.inputs[0] == graph.input:
        return ""
    if isinstance(inputs[0], Activation) and inputs[0].dtype == np.float32:
        return f". To stop before it, name {quoted(node.inputs[0])} as the output"
    return ""


def _adopt(layer: Layer, name: str) -> int:
    """Names the layers that a node has added, and gives the bytes of their arrays."""
    total, pending = 0, [layer]
    while pending:
        if not (layer := pending.pop()).name:
            layer.name = name
            total += sum(array.nbytes for array in layer.arguments if isinstance(array, np.ndarray))
            pending += layer.inputs
    return total

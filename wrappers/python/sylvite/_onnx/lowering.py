"""Runs a graph on what is known of its tensors, which leaves the layers that compute its outputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx

from . import movement, pointwise, reductions, resampling, spatial  # noqa: F401 They fill OPERATORS.
from .activations import Activation
from .batches import TRIAL_BATCHES, ByBatch, fold_trials, same_for_each_sample
from .constants import (
    FOLDABLE,
    Array,
    Budget,
    LimitError,
    MisfitError,
    Shape,
    check_size,
    compact,
    fold,
    infer,
    placeholder,
)
from .ends import start_of
from .estimators import Estimator, find_estimators
from .files import MAX_BYTES
from .graph import LINEAR, POINTWISE, VIEWS, Graph, Node
from .layers import Layer
from .messages import Refusal
from .operators import OPERATORS, Call

SUPPORTED = {*OPERATORS, *POINTWISE}
MOVES = VIEWS | {"Concat", "Expand", "Gather", "Slice", "Split", "Tile"}
# The operators that mean the same on integers and booleans as on the floats that hold them.
TAKE_INTEGERS = MOVES | {"Cast", "CastLike", *pointwise.COMPARISONS, *pointwise.LOGIC}
RESHAPES = VIEWS - {"Transpose"}
TAKE_FOLDED = {*OPERATORS, *POINTWISE} - {
    *("AveragePool", "BatchNormalization", "Conv", "ConvTranspose", "DepthToSpace"),
    *("GlobalAveragePool", "GlobalMaxPool", "GroupNormalization", "InstanceNormalization"),
    *("MaxPool", "Resize", "SpaceToDepth", "Tile", "Upsample"),
}
# What NumPy and ONNX raise for operands that break an operator's rules.
NODE_ERRORS = (
    *(ArithmeticError, LookupError, RuntimeError, TypeError, ValueError),
    *(onnx.checker.ValidationError, onnx.defs.SchemaError),
)


@dataclass
class Unknown:
    """What a refused node gives, unless an Activation can stand in for it."""

    arrays: list[Array] | None = None  # A placeholder for each trial, if its shape is known.


Value = Activation | Array | ByBatch | Unknown


class Run:
    """Evaluates the nodes in order, and forgets each tensor after its last use.

    It goes on after a refusal, to find the others. Those are true whatever a refused node gives.
    """

    def __init__(self, graph: Graph, layouts: Sequence[str] = ()) -> None:
        self.graph = graph
        self.starts = list(map(start_of, graph.inputs, layouts))
        self.values: dict[str, Value] = dict(graph.constants)
        self.values.update(zip((x.name for x in graph.inputs), self.starts, strict=True))
        self.batches = (graph.batch,) if graph.batch else TRIAL_BATCHES
        self.budget = Budget(graph.tensor_bytes)
        self.held_bytes = 0
        self.refusals: list[Refusal] = []
        self.variables = graph.variables()
        self.estimators, self.needed = find_estimators(graph)
        # The nodes that have not run, with their places, by the names of their outputs.
        self.waiting = {name: item for item in enumerate(graph.nodes) for name in item[1].outputs}
        self.uses = Counter([*graph.outputs, *(name for n in graph.nodes for name in n.inputs)])
        for estimator in self.estimators.values():
            self.uses.update([estimator.kept, estimator.source, *estimator.constants])

    def outputs(self) -> list[Value]:
        """They mean something only if there are no refusals."""
        with np.errstate(all="ignore"):
            for node in self.graph.nodes:
                if self.needed.isdisjoint(node.outputs):
                    continue  # Only an estimator's term needs it.
                estimator = self.estimators.get(node.output)
                if estimator and self._may_drop_term(estimator):
                    self.values[node.output] = self.values[estimator.kept]
                    del self.waiting[node.output]
                else:
                    self._compute(node.outputs)
        return [self.values[name] for name in self.graph.outputs]

    def observe(self, node: Node, inputs: list[Array | None], output: Array | None) -> None:
        """Sees each node that has run, with its values in the first trial."""

    def _may_drop_term(self, estimator: Estimator) -> bool:
        self._compute(estimator.constants)
        kept, x, batch = self.values[estimator.kept], self.values[estimator.source], self.batches[0]
        values = [self.values[name] for name in estimator.constants]
        if any(isinstance(value, Unknown) for value in (kept, x, *values)):
            return True  # The import has failed, and the term may be no cause of that.
        assert isinstance(kept, Activation) and isinstance(x, Activation)
        constants = [np.asarray(_trial(value, 0, batch)) for value in values]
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
            outputs = self._evaluate(node, inputs)
            if len(outputs) < len(node.outputs):
                raise ValueError("only its first output is supported")
        except LimitError as error:
            raise node.refusal(error) from None
        except NODE_ERRORS as error:
            can_stop = isinstance(next(iter(inputs), None), Activation) and not self.refusals
            is_inside = can_stop and all(node.inputs[0] != x.name for x in self.graph.inputs)
            stop = node.inputs[0] if is_inside and node.op not in OPERATORS else ""
            self.refusals.append(Refusal(node, str(error), isinstance(error, MisfitError), stop))
            outputs = self._stand_ins(node, inputs)

        for name, value in zip(node.outputs, outputs, strict=False):
            self.waiting.pop(name, None)
            self.values[name] = value
            self.held_bytes += _bytes(value)
            if isinstance(value, Activation):
                self.held_bytes += _adopt(value.stored, node.name)
        if self.held_bytes > 2 * MAX_BYTES:
            raise node.refusal("the model's tensors would take more than 4 GiB at once")
        self.observe(node, self._trials(inputs)[0], _trial(outputs[0], 0, self.batches[0]))
        for name in filter(None, node.inputs):
            self.uses[name] -= 1
            if not self.uses[name]:
                self.held_bytes -= _bytes(self.values.pop(name))

    def _trials(self, inputs: list[Value | None]) -> list[list[Array | None]]:
        return [[_trial(value, *trial) for value in inputs] for trial in enumerate(self.batches)]

    def _inferred(self, node: Node, inputs: list[Value | None]) -> list[list[Array]]:
        """For each output, its placeholder in each trial."""
        results = (infer(node, trial) for trial in self._trials(inputs))
        return list(map(list, zip(*results, strict=True)))

    def _stand_ins(self, node: Node, inputs: list[Value | None]) -> Sequence[Value]:
        outputs: list[Value] = [Unknown()] * len(node.outputs)
        if any(isinstance(value, Unknown) and not value.arrays for value in inputs):
            return outputs
        try:
            for position, arrays in enumerate(self._inferred(node, inputs)):
                outputs[position] = Unknown(arrays)
                shapes = [array.shape for array in arrays]
                is_plain = len(shapes[0]) > 1 and tuple(s[0] for s in shapes) == self.batches
                if is_plain and node.output in self.variables and arrays[0].dtype == np.float32:
                    sample = shapes[0][1:]
                    layer = Layer("input", (), ((arrays[0][0].size,),))
                    outputs[position] = Activation.of(layer, sample)
        except NODE_ERRORS as error:
            if isinstance(error, MisfitError):
                self.refusals[-1].does_not_fit = True
        return outputs

    def _evaluate(self, node: Node, inputs: list[Value | None]) -> Sequence[Value]:
        if node.output not in self.variables:
            if node.op not in FOLDABLE:
                where = " on constants" if node.op in SUPPORTED else ""
                raise ValueError(f"the operator is not supported{where}")
        elif node.op not in SUPPORTED:
            raise ValueError("the operator is not supported")
        read = len(node.values_read)
        if any(isinstance(v, Unknown) and (i < read or not v.arrays) for i, v in enumerate(inputs)):
            return self._stand_ins(node, inputs)
        if all(isinstance(value, np.ndarray | None) for value in inputs):
            return fold(node, self._trials(inputs)[0], self.budget)
        if node.output not in self.variables:
            return fold_trials(node, self._trials(inputs), self.budget)

        outputs = self._inferred(node, inputs)
        call = self._call(node, inputs, outputs)
        results = pointwise.on_levels(call) or self._apply(call)
        return [
            replace(y, element_type=arrays[0].dtype.type, is_folded=call.is_folded)
            for y, arrays in zip(
                results if isinstance(results, list) else [results], outputs, strict=False
            )
        ]

    def _call(self, node: Node, inputs: list[Value | None], outputs: list[list[Array]]) -> Call:
        samples = [self._sample([array.shape for array in arrays]) for arrays in outputs]
        is_folded = len(samples[0]) == outputs[0][0].ndim
        call = Call(node, [], samples[0], self.batches[0], is_folded, samples[1:])
        for position, value in enumerate(inputs):
            if position >= len(node.values_read) or isinstance(value, Unknown):
                value = _trial(value, 0, call.batch)
            elif isinstance(value, ByBatch):
                is_shape = node.op in {*VIEWS, "Expand", "Resize"} and value.arrays[0].dtype != "f"
                value = value.arrays[0] if is_shape else same_for_each_sample(call, value)
            if node.op in {*LINEAR, "Gather"} and isinstance(value, np.ndarray):
                self.budget.spend(value.size - compact(value).size)  # It is written out in full.
            call.inputs.append(value)
        _check_folding(call)
        return call

    def _apply(self, call: Call) -> Activation | list[Activation]:
        if (op := call.node.op) not in OPERATORS:
            raise ValueError("the operator is supported only on constants and signs")
        for x in call.inputs:
            if isinstance(x, Activation) and x.dtype != np.float32 and op not in TAKE_INTEGERS:
                raise ValueError(f"it works on {x.dtype} values, but only float is supported")
        return OPERATORS[op](call)

    def _sample(self, shapes: list[Shape]) -> Shape:
        """That of an output which has these shapes in the trials."""
        first, *rest = shapes[0] or (0,)
        rows = first // self.batches[0]
        if shapes != [(batch * rows, *rest) for batch in self.batches]:
            raise ValueError(
                f"it turns a batch of {self.batches[-1]} into the shape {list(shapes[-1])}, but "
                "the batch must stay the first axis"
            )
        sample = tuple(rest) if rows == 1 and rest else (rows, *rest)
        check_size(sample)
        if min(sample) < 1:
            raise MisfitError(f"its output, of shape {list(sample)}, is empty")
        return sample


def _check_folding(call: Call) -> None:
    """Only a reshape may merge the batch with another axis, or part them again."""
    op, kinds = call.node.op, {x.is_folded for x in call.inputs if isinstance(x, Activation)}
    if op in RESHAPES or (call.batch == 1 and op in POINTWISE):
        return
    leaves_one_number = kinds == {False} and call.shape == (1,)  # As ArgMax does.
    if kinds != {call.is_folded} and not leaves_one_number:
        raise ValueError("it changes axis 0, but samples must stay apart on it")
    if True in kinds and op not in TAKE_FOLDED:
        raise ValueError("the first axis of its input is not just the batch")


def _trial(value: Value | None, trial: int, batch: int) -> Array | None:
    if isinstance(value, Activation):
        rows, *rest = value.shape if value.is_folded else (1, *value.shape)
        return placeholder((batch * rows, *rest), value.dtype)
    if isinstance(value, ByBatch | Unknown):
        return value.arrays[trial] if value.arrays else None
    return value


def _bytes(value: Value) -> int:
    if isinstance(value, ByBatch | Unknown):
        return sum(map(_bytes, value.arrays or ()))
    return value.index.nbytes if isinstance(value, Activation) else compact(value).nbytes


def _adopt(layer: Layer, name: str) -> int:
    """Names the layers that a node has added, and gives the bytes of their arrays."""
    total, pending = 0, [layer]
    while pending:
        if not (layer := pending.pop()).name:
            layer.name = name
            total += sum(array.nbytes for array in layer.arguments if isinstance(array, np.ndarray))
            pending += layer.inputs
    return total

"""Runs a graph on what is known of its tensors, which leaves the layers that compute its output."""

from __future__ import annotations

import itertools
from collections import Counter
from dataclasses import dataclass

import numpy as np
import onnx

from . import pointwise, spatial  # noqa: F401
from .activations import Activation, positions
from .constants import FOLDABLE, Array, check_size, fold, output_shape, placeholder
from .files import MAX_BYTES, quoted
from .graph import POINTWISE, Graph, Node
from .layers import Layer, Plan, Shape
from .operators import OPERATORS, Call

# A free batch size is followed by trying two. Neither is 1, which broadcasts and can be squeezed.
TRIAL_BATCHES = (2, 3)
VIEWS = {"Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}
# The operators that mean the same on the input's integers as on floats.
TAKE_INTEGERS = VIEWS | {"Cast", "CastLike", *pointwise.COMPARISONS}
# What NumPy and ONNX raise for operands that break an operator's rules.
NODE_ERRORS = (
    *(ArithmeticError, LookupError, RuntimeError, TypeError, ValueError),
    *(onnx.checker.ValidationError, onnx.defs.SchemaError, onnx.shape_inference.InferenceError),
)


@dataclass
class ByBatch:
    """A constant that depends on the batch size, such as a shape: its value for each trial."""

    arrays: list[Array]


Value = Activation | Array | ByBatch


def lower(graph: Graph) -> Plan:
    check_size(graph.sample)
    layout = _input_layout(graph)
    start = _input(graph, layout)
    values: dict[str, Value] = {**graph.constants, graph.input: start}
    uses = Counter([graph.output, *(name for node in graph.nodes for name in node.inputs)])
    batches = (graph.batch,) if graph.batch else TRIAL_BATCHES
    readers = (node for node in graph.nodes if node.op not in ("Shape", "Where"))
    read_whole = {graph.output, *(name for node in readers for name in node.inputs)}
    shapes = graph.stored_shapes | {graph.input: (batches[0], *graph.sample)}
    held = 0
    for node in graph.nodes:
        inputs = [values.get(name) for name in node.inputs]
        try:
            with np.errstate(all="ignore"):
                values[node.output] = result = _evaluate(node, inputs, batches)
            if node.op == "Where" and node.output in read_whole and isinstance(result, Activation):
                pointwise.check_replaced(result)
            if isinstance(result, Activation) and isinstance(result.source, Layer):
                held += _adopt(result.source, node.name)
            if (held := held + _bytes(result)) > 2 * MAX_BYTES:
                raise ValueError("the model's tensors would take more than 4 GiB at once")
        except NODE_ERRORS as error:
            raise node.refusal(f"{error}{_advice(graph, node, inputs)}") from None
        shapes[node.output] = np.shape(_trial(result, 0, batches[0]))  # type: ignore[arg-type]
        for name in filter(None, node.inputs):
            uses[name] -= 1
            if not uses[name]:
                held -= _bytes(values.pop(name))
    _check_cancellations(graph, shapes)

    try:
        y = values[graph.output]
        if not isinstance(y, Activation):
            raise ValueError("it does not depend on the input's values")
        if y.dtype != np.float32:
            raise ValueError(f"it is {y.dtype}, but only float is supported")
        last, output_layout = _output(y)
    except ValueError as error:
        raise ValueError(f"cannot give the output {quoted(graph.output)}: {error}") from None
    return Plan(start.layer, graph.sample, layout, last, y.shape, output_layout)


def _check_cancellations(graph: Graph, shapes: dict[str, Shape]) -> None:
    """A term that was dropped as having no effect must not have broadcast the one that was kept."""
    for node, kept, sources in graph.cancellations:
        for shape in (shapes[name] for name in sources if name in shapes and kept in shapes):
            pairs = itertools.zip_longest(reversed(shape), reversed(shapes[kept]))
            if any(size not in (None, 1, other) or other is None for size, other in pairs):
                raise node.refusal("a term that cancels must not be larger than the one that stays")


def _input_layout(graph: Graph) -> str:
    """NCHW if the input meets a convolution or pool as it is. Either gives the same results."""
    unmoved = {graph.input}
    for node in graph.nodes:
        if node.op not in {*VIEWS, "Shape"} and unmoved.intersection(node.inputs):
            if node.op.endswith(("Conv", "Pool", "BatchNormalization")):
                return "NCHW"
            unmoved.add(node.output)
    return "NHWC"


def _input(graph: Graph, layout: str) -> Activation:
    sample = graph.sample
    if layout == "NHWC":
        shape, index = sample, positions(sample)
    else:
        shape = (*sample[1:], sample[0])
        index = np.moveaxis(positions(shape), -1, 0)
    layer = Layer("input", (), (1, *shape) if len(shape) == 2 else shape, name="input")
    return Activation(layer, index, graph.input_type)


def _output(y: Activation) -> tuple[Layer, str]:
    layer = y.layer
    if np.array_equal(
        y.index.ravel(), positions((layer.size // layer.channels, layer.channels)).T.ravel()
    ):
        return layer, "NCHW"
    is_in_order = np.array_equal(y.index, positions(y.shape))
    return (layer if is_in_order else y.arranged((layer.size,))), "NHWC"


def _trial(value: Value | None, trial: int, batch: int) -> Array | None:
    if isinstance(value, Activation):
        return placeholder((batch, *value.shape), value.dtype)
    return value.arrays[trial] if isinstance(value, ByBatch) else value


def _evaluate(node: Node, inputs: list[Value | None], batches: tuple[int, ...]) -> Value:
    # Of some inputs, only the shape or the type matters.
    read = {"Shape": 0, "Size": 0, "CastLike": 1}.get(node.op, len(inputs))
    activations = [value for value in inputs[:read] if isinstance(value, Activation)]
    if node.op not in (OPERATORS.keys() | POINTWISE if activations else FOLDABLE):
        raise ValueError(f"the operator is not supported{'' if activations else ' on constants'}")
    trials = [[_trial(value, *trial) for value in inputs] for trial in enumerate(batches)]

    if not activations:
        if not any(isinstance(value, Activation | ByBatch) for value in inputs):
            return fold(node, trials[0])
        arrays = [fold(node, trial) for trial in trials]
        return arrays[0] if np.array_equal(arrays[0], arrays[-1]) else ByBatch(arrays)

    shapes = [output_shape(node, trial) for trial in trials]
    sample = shapes[0][1:]
    if not sample or shapes != [(batch, *sample) for batch in batches]:
        raise ValueError(
            f"it turns a batch of {batches[-1]} into the shape {list(shapes[-1])}, but the batch "
            "must stay the first of two or more axes"
        )
    check_size(sample)
    if min(sample) < 1:
        raise ValueError(f"its output, of shape {list(sample)}, is empty")
    call = Call(node, [], sample)
    for position, value in enumerate(inputs):
        if position >= read:
            value = trials[0][position]
        elif isinstance(value, ByBatch):
            value = value.arrays[0] if node.op in VIEWS else _same_for_each_sample(call, value)
        call.inputs.append(value)

    if result := pointwise.on_levels(call):
        return result
    if node.op not in OPERATORS:
        raise ValueError("the operator is supported only on constants and signs")
    for x in activations:
        if x.dtype != np.float32 and node.op not in TAKE_INTEGERS | pointwise.LOGIC:
            raise ValueError(f"it works on {x.dtype} values, but only float is supported")
    return OPERATORS[node.op](call)


def _same_for_each_sample(call: Call, constant: ByBatch) -> Array:
    first, second = map(call.sample, constant.arrays)
    if not np.array_equal(first, second):
        raise ValueError("an input depends on the batch size")
    return first


def _bytes(value: Value) -> int:
    if isinstance(value, ByBatch):
        return sum(array.nbytes for array in value.arrays)
    return value.index.nbytes if isinstance(value, Activation) else value.nbytes


def _advice(graph: Graph, node: Node, inputs: list[Value | None]) -> str:
    if node.op in OPERATORS or not inputs or node.inputs[0] == graph.input:
        return ""
    if isinstance(inputs[0], Activation) and inputs[0].dtype == np.float32:
        return f". To stop before it, name {quoted(node.inputs[0])} as the output"
    return ""


def _adopt(layer: Layer, name: str) -> int:
    """Names the layers that a node has added, and gives the bytes of their arrays."""
    if layer.name:
        return 0
    layer.name = name
    own = sum(array.nbytes for array in layer.arguments if isinstance(array, np.ndarray))
    return own + sum(_adopt(source, name) for source in layer.inputs)

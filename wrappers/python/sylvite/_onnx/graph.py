"""The nodes that one output needs, in an order in which they can run."""

from __future__ import annotations

import graphlib
import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import onnx

from . import Model
from .files import ModelFile, printable, quoted

OLDEST_OPSET = 7  # Earlier ones broadcast by other rules.
INPUT_TYPES: dict[int, type[np.generic]] = {
    onnx.TensorProto.FLOAT: np.float32,
    onnx.TensorProto.UINT8: np.uint8,
    onnx.TensorProto.INT8: np.int8,
}
QONNX_DOMAINS = {"onnx.brevitas", "qonnx.custom_op.general", "finn.custom_op.general"}
QONNX_OPERATORS = {"BipolarQuant": "BipolarQuant", "Quant": "Quant", "IntQuant": "Quant"}
POINTWISE = {
    *("Abs", "Add", "And", "BipolarQuant", "Cast", "Ceil", "Clip", "Div", "Equal", "Exp", "Floor"),
    *("Greater", "GreaterOrEqual", "HardSigmoid", "LeakyRelu", "Less", "LessOrEqual", "Log", "Max"),
    *("Min", "Mod", "Mul", "Neg", "Not", "Or", "Pow", "Reciprocal", "Relu", "Round", "Sigmoid"),
    *("Quant", "Sign", "Sqrt", "Sub", "Sum", "Tanh", "Where", "Xor"),
}


@dataclass
class Node:
    proto: onnx.NodeProto
    opset: int
    inputs: list[str]  # An absent optional input is "".
    part: int = 0  # A Split becomes one node for each of its outputs.

    @property
    def op(self) -> str:
        """The operator, after its domain unless that is ONNX's own."""
        domain, op = self.proto.domain, self.proto.op_type
        if domain in QONNX_DOMAINS and op in QONNX_OPERATORS:
            return QONNX_OPERATORS[op]
        if domain in ("", "ai.onnx"):
            return printable(op)
        return printable(f"{domain}.{op}")

    @property
    def output(self) -> str:
        return self.proto.output[self.part]  # type: ignore[no-any-return]

    @property
    def outputs(self) -> list[str]:
        return [self.output] if self.proto.op_type == "Split" else list(self.proto.output)

    @property
    def name(self) -> str:
        return printable(self.proto.name or self.output)

    def get(self, attribute: str, default: Any = None) -> Any:
        found = (a for a in self.proto.attribute if a.name == attribute)
        return next(map(onnx.helper.get_attribute_value, found), default)

    def refusal(self, reason: object) -> ValueError:
        return ValueError(f"cannot run node '{self.name}' ({self.op}): {reason}")


class Cancellation(NamedTuple):
    """A bypassed sum, the term that stands for it, and what gave the other term its shape."""

    node: Node
    kept: str
    sources: set[str]


@dataclass
class Graph:
    input: str
    input_type: type[np.generic]
    batch: int | None  # None if the file leaves it free.
    sample: tuple[int, ...]
    constants: dict[str, npt.NDArray[Any]]
    nodes: list[Node]
    output: str
    cancellations: list[Cancellation]
    stored_shapes: dict[str, tuple[int, ...]]  # Of unused constants too.


def read_graph(model: Model, output: str | None) -> Graph:
    if not isinstance(output, str | None):
        raise TypeError(f"output is a {type(output).__name__} but must be a tensor's name")
    file = ModelFile(model)
    graph = file.proto.graph
    opset = max(
        (o.version for o in file.proto.opset_import if o.domain in ("", "ai.onnx")), default=0
    )
    newest = onnx.defs.onnx_opset_version()
    if not OLDEST_OPSET <= opset <= newest:
        raise ValueError(f"the model's opset is {opset} but must be {OLDEST_OPSET} to {newest}")

    tensors = {tensor.name: tensor for tensor in graph.initializer}
    inputs = {value.name: value for value in graph.input if value.name not in tensors}
    nodes = [
        Node(proto, opset, list(proto.input), part)
        for proto in graph.node
        for part in range(len(proto.output))
        if part == 0 or proto.op_type == "Split"
    ]
    output = _choose_output(graph, nodes, output)
    nodes, output, cancellations = _simplify(_needed(nodes, output, {*tensors, *inputs}), output)
    nodes = _needed(nodes, output, {*tensors, *inputs})

    used = {output, *(name for node in nodes for name in node.inputs)}
    constants = {name: file.array(tensor) for name, tensor in tensors.items() if name in used}
    for node in nodes:
        for attribute in node.proto.attribute:
            if attribute.HasField("t"):  # These too may be external, or misstate their size.
                attribute.t.CopyFrom(onnx.numpy_helper.from_array(file.array(attribute.t)))
    names = [name for name in inputs if name in used]
    if len(names) != 1:
        raise ValueError(f"the output depends on {_listing(names)} but must depend on one input")
    shapes = {name: tuple(tensor.dims) for name, tensor in tensors.items()}
    described = _describe_input(inputs[names[0]])
    return Graph(names[0], *described, constants, nodes, output, cancellations, shapes)


def _listing(names: list[str]) -> str:
    return ", ".join(map(quoted, names)) or "no input"


def _choose_output(graph: onnx.GraphProto, nodes: list[Node], output: str | None) -> str:
    if output is None:
        names: list[str] = [value.name for value in graph.output]
        if len(names) > 1:
            raise ValueError(f"the model has the outputs {_listing(names)}: name one as the output")
        return names[0]
    if not any(output in node.outputs for node in nodes) or not output:
        last = _listing([node.output for node in nodes[-5:]])
        raise ValueError(f"output is {quoted(output)} but no node makes it; the last make {last}")
    return output


def _describe_input(
    value: onnx.ValueInfoProto,
) -> tuple[type[np.generic], int | None, tuple[int, ...]]:
    tensor = value.type.tensor_type
    if tensor.elem_type not in INPUT_TYPES:
        kind = {v: k for k, v in onnx.TensorProto.DataType.items()}.get(tensor.elem_type, "unknown")
        raise ValueError(f"input {quoted(value.name)} is {kind} but must be FLOAT, UINT8 or INT8")
    sizes = [dimension.dim_value for dimension in tensor.shape.dim]
    if not 2 <= len(sizes) <= 4 or min(sizes[1:]) < 1:
        shape = ", ".join(
            printable(d.dim_param) or str(d.dim_value or "?") for d in tensor.shape.dim
        )
        raise ValueError(
            f"input {quoted(value.name)} has the shape [{shape}] but must have a batch axis and "
            "then one to three axes of fixed size"
        )
    return INPUT_TYPES[tensor.elem_type], sizes[0] if sizes[0] > 0 else None, tuple(sizes[1:])


def _needed(nodes: list[Node], output: str, given: set[str]) -> list[Node]:
    makers: dict[str, Node] = {}
    for node in nodes:
        for name in filter(None, node.outputs):
            if name in given or makers.setdefault(name, node) is not node:
                raise node.refusal(f"its output {quoted(name)} is defined twice")

    needs: dict[str, list[str]] = {}
    pending = [output]
    while pending:
        name = pending.pop()
        if name in needs or name in given:
            continue
        if name not in makers:
            raise ValueError(f"the model uses tensor {quoted(name)} but does not define it")
        if name != makers[name].output:
            raise makers[name].refusal("only its first output is supported")
        needs[name] = [source for source in makers[name].inputs if source]
        pending += needs[name]
    try:
        order = list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        raise makers[error.args[1][0]].refusal("it depends on its own output") from None
    return [makers[name] for name in order if name in needs]


def _simplify(nodes: list[Node], output: str) -> tuple[list[Node], str, list[Cancellation]]:
    """Bypasses the nodes that repeat an earlier one or change nothing."""
    aliases: dict[str, str] = {}
    makers: dict[str, Node] = {}
    first: dict[tuple[object, ...], str] = {}
    cancellations = []
    for node in nodes:
        node.inputs = [aliases.get(name, name) for name in node.inputs]
        attributes = b"".join(a.SerializeToString() for a in node.proto.attribute)
        part = (node.part, len(node.proto.output))
        same = first.setdefault((node.op, attributes, part, *node.inputs), node.output)
        aliases[node.output] = aliases.get(same, same)
        if node.op == "Identity" and node.inputs and node.inputs[0]:
            aliases[node.output] = node.inputs[0]
        elif (terms := _kept_and_dropped(node, makers)) and terms[0]:
            aliases[node.output] = terms[0]
            cancellations.append(Cancellation(node, terms[0], _broadcast_from(terms[1], makers)))
        makers[node.output] = node
    return nodes, aliases.get(output, output), cancellations


def _broadcast_from(name: str, makers: dict[str, Node]) -> set[str]:
    """A tensor, and the nearest of those that it is a pointwise function of."""
    found = [name]
    for source in itertools.islice(found, 64):  # It grows meanwhile.
        if source in makers and makers[source].op in POINTWISE:
            found += [other for other in makers[source].inputs if other not in found]
    return set(found)


def _kept_and_dropped(node: Node, makers: dict[str, Node]) -> tuple[str, str] | None:
    """Straight-through estimators add and subtract one term, for the sake of its gradient alone."""

    def terms(name: str, sign: int) -> list[tuple[int, str]]:
        maker = makers.get(name)
        if maker and maker.op == "Neg" and len(maker.inputs) == 1:
            maker, sign = makers.get(maker.inputs[0]), -sign
        return _terms(maker, sign) if maker else []

    for (sign, name), (other_sign, other) in itertools.permutations(_terms(node, 1), 2):
        for kept, dropped in itertools.permutations(terms(name, sign), 2):
            if kept[0] == 1 and dropped == (-other_sign, other):
                return kept[1], other  # (a - b) + b, (a + b) - b, or b - (b - a)
            if other_sign == 1 and dropped == (-kept[0], kept[1]):
                return other, kept[1]  # (b - b) + a
    return None


def _terms(node: Node, sign: int) -> list[tuple[int, str]]:
    """Those of a sum or difference, each after its sign."""
    if node.op not in ("Add", "Sub") or len(node.inputs) != 2:
        return []
    return [(sign, node.inputs[0]), (sign if node.op == "Add" else -sign, node.inputs[1])]

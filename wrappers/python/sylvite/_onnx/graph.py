"""The nodes that one output needs, in an order in which they can run."""

from __future__ import annotations

import graphlib
from dataclasses import dataclass
from typing import Any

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


@dataclass
class Node:
    proto: onnx.NodeProto
    opset: int
    inputs: list[str]  # An absent optional input is "".

    @property
    def op(self) -> str:
        """The operator, after its domain unless that is ONNX's own."""
        domain, op = self.proto.domain, self.proto.op_type
        if domain in ("", "ai.onnx") or (op == "BipolarQuant" and domain in QONNX_DOMAINS):
            return printable(op)
        return printable(f"{domain}.{op}")

    @property
    def output(self) -> str:
        return self.proto.output[0]  # type: ignore[no-any-return]

    @property
    def name(self) -> str:
        return printable(self.proto.name or self.output)

    def get(self, attribute: str, default: Any = None) -> Any:
        found = (a for a in self.proto.attribute if a.name == attribute)
        return next(map(onnx.helper.get_attribute_value, found), default)

    def refusal(self, reason: object) -> ValueError:
        return ValueError(f"cannot run node '{self.name}' ({self.op}): {reason}")


@dataclass
class Graph:
    input: str
    input_type: type[np.generic]
    batch: int | None  # None if the file leaves it free.
    sample: tuple[int, ...]
    constants: dict[str, npt.NDArray[Any]]
    nodes: list[Node]
    output: str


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
    nodes = [Node(proto, opset, list(proto.input)) for proto in graph.node if proto.output]
    output = _choose_output(graph, nodes, output)
    nodes, output = _simplify(_needed(nodes, output, {*tensors, *inputs}), output)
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
    return Graph(names[0], *_describe_input(inputs[names[0]]), constants, nodes, output)


def _listing(names: list[str]) -> str:
    return ", ".join(map(quoted, names)) or "no input"


def _choose_output(graph: onnx.GraphProto, nodes: list[Node], output: str | None) -> str:
    if output is None:
        names: list[str] = [value.name for value in graph.output]
        if len(names) > 1:
            raise ValueError(f"the model has the outputs {_listing(names)}: name one as the output")
        return names[0]
    if not any(output in node.proto.output for node in nodes) or not output:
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
        for name in filter(None, node.proto.output):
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


def _simplify(nodes: list[Node], output: str) -> tuple[list[Node], str]:
    """Bypasses the nodes that repeat an earlier one or change nothing."""
    aliases: dict[str, str] = {}
    makers: dict[str, Node] = {}
    first: dict[tuple[object, ...], str] = {}
    for node in nodes:
        node.inputs = [aliases.get(name, name) for name in node.inputs]
        attributes = b"".join(a.SerializeToString() for a in node.proto.attribute)
        same = first.setdefault((node.op, attributes, *node.inputs), node.output)
        aliases[node.output] = _unchanged_input(node, makers) or aliases.get(same, same)
        makers[node.output] = node
    return nodes, aliases.get(output, output)


def _unchanged_input(node: Node, makers: dict[str, Node]) -> str | None:
    """Straight-through estimators add and subtract one term, for the sake of its gradient alone."""

    def operands(name: str, op: str) -> list[str]:
        maker = makers.get(name)
        return maker.inputs if maker and maker.op == op and len(maker.inputs) == 2 else []

    if node.op == "Identity" and node.inputs:
        return node.inputs[0]
    if node.op == "Add" and len(node.inputs) == 2:
        for left, right in (node.inputs, node.inputs[::-1]):
            if (terms := operands(left, "Sub")) and terms[1] in (right, terms[0]):
                return terms[0] if terms[1] == right else right  # (a - b) + b, or (b - b) + a
    if node.op == "Sub" and len(node.inputs) == 2:
        terms = operands(node.inputs[0], "Add")
        if node.inputs[1] in terms:
            return terms[1 - terms.index(node.inputs[1])]  # (a + b) - b
    return None

"""The nodes that one output needs, in an order in which they can run."""

from __future__ import annotations

import graphlib
from dataclasses import dataclass
from functools import cached_property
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
QONNX_OPERATORS = {"BipolarQuant": "BipolarQuant", "Quant": "Quant", "IntQuant": "Quant"}
LINEAR = {"Conv", "Gemm", "MatMul"}
VIEWS = {"Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}
POINTWISE = {
    *("Abs", "Add", "And", "BipolarQuant", "Cast", "Ceil", "Clip", "Div", "Equal", "Exp", "Floor"),
    *("Greater", "GreaterOrEqual", "HardSigmoid", "LeakyRelu", "Less", "LessOrEqual", "Log", "Max"),
    *(
        "Mean",
        "Min",
        "Mod",
        "Mul",
        "Neg",
        "Not",
        "Or",
        "Pow",
        "Reciprocal",
        "Relu",
        "Round",
        "Sigmoid",
    ),
    *("Quant", "Sign", "Sqrt", "Sub", "Sum", "Tanh", "Where", "Xor"),
}


@dataclass(eq=False)
class Node:
    proto: onnx.NodeProto
    opset: int
    inputs: list[str]  # An absent optional input is "".

    @cached_property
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
        return self.proto.output[0]  # type: ignore[no-any-return]

    @property
    def outputs(self) -> list[str]:
        """Those that can be computed."""
        return list(self.proto.output) if self.op == "Split" else [self.output]

    @property
    def values_read(self) -> list[str]:
        """The first inputs. Of the others, only the shape or the type matters."""
        return self.inputs[: {"Shape": 0, "Size": 0, "CastLike": 1}.get(self.op)]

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
    tensor_bytes: int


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
    described = _describe_input(inputs[names[0]])
    return Graph(names[0], *described, constants, nodes, output, file.tensor_bytes)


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

    needs: dict[Node, list[Node]] = {}
    computable = {name for node in nodes for name in node.outputs}

    def makers_of(names: list[str]) -> list[Node]:
        wanted = [name for name in names if name and name not in given]
        for name in wanted:
            if name not in makers:
                raise ValueError(f"the model uses tensor {quoted(name)} but does not define it")
            if name not in computable:
                raise makers[name].refusal("only its first output is supported")
        return [makers[name] for name in wanted]

    pending = makers_of([output])
    while pending:
        if (node := pending.pop()) not in needs:
            needs[node] = makers_of(node.inputs)
            pending += needs[node]
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        raise error.args[1][0].refusal("it depends on its own output") from None


def _simplify(nodes: list[Node], output: str) -> tuple[list[Node], str]:
    """Bypasses Identity, and the nodes that repeat an earlier one.

    Both are exact, since every operator that is accepted later gives one result for its inputs.
    """
    aliases: dict[str, str] = {}
    first: dict[tuple[object, ...], Node] = {}
    for node in nodes:
        node.inputs = [aliases.get(name, name) for name in node.inputs]
        attributes = b"".join(a.SerializeToString() for a in node.proto.attribute)
        named = tuple(map(bool, node.proto.output))
        same = first.setdefault((node.op, attributes, named, *node.inputs), node)
        is_identity = node.op == "Identity" and node.inputs and node.inputs[0]
        aliases.update(
            zip(node.outputs, node.inputs if is_identity else same.outputs, strict=False)
        )
    return nodes, aliases.get(output, output)

"""The nodes that the outputs need, in an order in which they can run."""

from __future__ import annotations

import graphlib
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx

from . import Model, Names, Samples
from .files import ModelFile, printable, quoted

OLDEST_OPSET = 7  # Earlier ones broadcast by other rules.
INPUT_TYPES: dict[int, type[np.generic]] = {
    onnx.TensorProto.FLOAT: np.float32,
    onnx.TensorProto.UINT8: np.uint8,
    onnx.TensorProto.INT8: np.int8,
}
QONNX_DOMAINS = {"onnx.brevitas", "qonnx.custom_op.general", "finn.custom_op.general"}
QONNX_OPERATORS = {"BipolarQuant": "BipolarQuant", "Quant": "Quant", "IntQuant": "Quant"}
LINEAR = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
VIEWS = {"Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}
POINTWISE = {
    *("Abs", "Add", "And", "BipolarQuant", "Cast", "Ceil", "Clip", "Div", "Equal", "Erf", "Exp"),
    *("Floor", "Greater", "GreaterOrEqual", "HardSigmoid", "LeakyRelu", "Less", "LessOrEqual"),
    *("Log", "Max", "Mean", "Min", "Mod", "Mul", "Neg", "Not", "Or", "Pow", "Quant", "Reciprocal"),
    *("Relu", "Round", "Sigmoid", "Sign", "Sqrt", "Sub", "Sum", "Tanh", "Where", "Xor"),
}


@dataclass(eq=False)
class Node:
    proto: onnx.NodeProto
    opset: int
    inputs: list[str]  # An absent optional input is "".
    outputs_read: int = 1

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
        """Without the optional ones that nothing reads."""
        is_whole = self.op in ("Split", "TopK")
        return list(self.proto.output if is_whole else self.proto.output[: self.outputs_read])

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
class Input:
    name: str
    type: type[np.generic]
    batch: int  # This and any extent of the sample is 0 if the file leaves it free.
    sample: tuple[int, ...]


@dataclass
class Graph:
    inputs: list[Input]
    constants: dict[str, npt.NDArray[Any]]
    nodes: list[Node]
    outputs: list[str]
    tensor_bytes: int

    @property
    def batch(self) -> int:
        return max((x.batch for x in self.inputs), default=0)

    def variables(self) -> set[str]:
        """The tensors that depend on the values of the inputs."""
        names = {x.name for x in self.inputs}
        for node in self.nodes:
            if names.intersection(node.values_read):
                names.update(node.outputs)
        return names


def read_graph(model: Model, output: Names = None, input_shapes: Samples = None) -> Graph:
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
    outputs = _choose_outputs(graph, nodes, output)
    nodes, outputs = _simplify(_needed(nodes, outputs, {*tensors, *inputs}), outputs)
    nodes = _needed(nodes, outputs, {*tensors, *inputs})

    used = {*outputs, *(name for node in nodes for name in node.inputs)}
    constants = {name: file.array(tensor) for name, tensor in tensors.items() if name in used}
    for node in nodes:
        for attribute in node.proto.attribute:
            if attribute.HasField("t"):  # These too may be external, or misstate their size.
                attribute.t.CopyFrom(onnx.numpy_helper.from_array(file.array(attribute.t)))
    if not (described := [_describe_input(v) for name, v in inputs.items() if name in used]):
        raise ValueError("the output depends on no input but must depend on one")
    if len(batches := {x.batch for x in described} - {0}) > 1:
        raise ValueError(f"the inputs have the batch sizes {sorted(batches)} but must share one")
    if input_shapes is not None:
        _fix_sizes(described, input_shapes)
    return Graph(described, constants, nodes, outputs, file.tensor_bytes)


def _listing(names: list[str]) -> str:
    return ", ".join(map(quoted, names)) or "nothing"


def _choose_outputs(graph: onnx.GraphProto, nodes: list[Node], output: Names) -> list[str]:
    if output is None:
        return [value.name for value in graph.output]
    names = list(output) if isinstance(output, list | tuple) else [output]
    if not names:
        raise ValueError("output is empty but must name a tensor")
    made = {name for node in nodes for name in node.proto.output if name}
    for name in names:
        if not isinstance(name, str):
            raise TypeError(
                f"output is a {type(name).__name__} but must be a tensor's name, or a list of them"
            )
        if name not in made:
            last = _listing([node.output for node in nodes[-5:]])
            raise ValueError(f"output is {quoted(name)} but no node makes it; the last make {last}")
    return list(map(str, names))


def _describe_input(value: onnx.ValueInfoProto) -> Input:
    tensor = value.type.tensor_type
    if tensor.elem_type not in INPUT_TYPES:
        kind = {v: k for k, v in onnx.TensorProto.DataType.items()}.get(tensor.elem_type, "unknown")
        raise ValueError(f"input {quoted(value.name)} is {kind} but must be FLOAT, UINT8 or INT8")
    sizes = [max(dimension.dim_value, 0) for dimension in tensor.shape.dim]
    if not 2 <= len(sizes) <= 4:
        raise ValueError(
            f"input {quoted(value.name)} has the shape {spelled(sizes)} but must have a batch axis "
            "and then one to three more"
        )
    return Input(value.name, INPUT_TYPES[tensor.elem_type], sizes[0], tuple(sizes[1:]))


def spelled(sizes: Sequence[int]) -> str:
    return f"[{', '.join(str(size or '?') for size in sizes)}]"


def _fix_sizes(inputs: list[Input], input_shapes: Samples) -> None:
    names = [x.name for x in inputs]
    try:
        listed = input_shapes.values() if isinstance(input_shapes, Mapping) else input_shapes
        shapes = [tuple(map(operator.index, shape)) for shape in listed or ()]
    except TypeError:
        raise TypeError(
            f"input_shapes is {printable(repr(input_shapes))} but must hold a shape for each "
            "input, as [(3, 224, 224)] does"
        ) from None
    keys = list(input_shapes) if isinstance(input_shapes, Mapping) else names
    if len(keys) != len(shapes) or not set(keys) <= set(names):
        raise ValueError(
            f"input_shapes is {printable(repr(input_shapes))} but must be for the inputs that the "
            f"outputs need: {_listing(names)}"
        )
    for name, shape in zip(keys, shapes, strict=True):
        x = inputs[names.index(name)]
        pairs = zip(shape, x.sample, strict=False)
        if len(shape) != len(x.sample) or any(n < 1 or own not in (0, n) for n, own in pairs):
            raise ValueError(
                f"input_shapes has {list(shape)} for {quoted(name)} but must fit "
                f"{spelled(x.sample)}, its shape without the batch axis"
            )
        x.sample = shape


def _needed(nodes: list[Node], outputs: list[str], given: set[str]) -> list[Node]:
    makers: dict[str, Node] = {}
    for node in nodes:
        for name in filter(None, node.proto.output):
            if name in given or makers.setdefault(name, node) is not node:
                raise node.refusal(f"its output {quoted(name)} is defined twice")

    needs: dict[Node, list[Node]] = {}

    def makers_of(names: list[str]) -> list[Node]:
        wanted = [name for name in names if name and name not in given]
        for name in wanted:
            if name not in makers:
                raise ValueError(f"the model uses tensor {quoted(name)} but does not define it")
            if (maker := makers[name]).op != "Split" and name not in maker.outputs:
                maker.outputs_read = list(maker.proto.output).index(name) + 1
        return [makers[name] for name in wanted]

    pending = makers_of(outputs)
    while pending:
        if (node := pending.pop()) not in needs:
            needs[node] = makers_of(node.inputs)
            pending += needs[node]
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        raise error.args[1][0].refusal("it depends on its own output") from None


def _simplify(nodes: list[Node], outputs: list[str]) -> tuple[list[Node], list[str]]:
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
    return nodes, [aliases.get(name, name) for name in outputs]

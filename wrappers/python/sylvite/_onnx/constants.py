"""Evaluates nodes on constants, with ONNX's reference implementation."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.shape_inference import InferenceError, infer_node_outputs

from .graph import POINTWISE, VIEWS, Node

Array = npt.NDArray[Any]
Shape = tuple[int, ...]

MAX_ELEMENTS = 2**27  # Of a folded constant, and of one sample of any other tensor.
# Folding may read and write this many elements, and so many more for each byte of stored tensors.
FOLDING_ALLOWANCE = 2**26
FOLDING_PER_BYTE = 32

# Each of these is deterministic, and takes time in proportion to its inputs and output.
FOLDABLE = POINTWISE | {
    *("CastLike", "Concat", "Constant", "ConstantOfShape", "DequantizeLinear", "Expand", "Flatten"),
    *("Gather", "Pad", "Range", "ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin"),
    *("ReduceProd", "ReduceSum", "Reshape", "Shape", "Size", "Slice", "Squeeze", "Tile"),
    *("ReduceSumSquare", "Split", "Transpose", "Unsqueeze"),
}
# These versions only extend the earlier ones, where onnx ignores negative axes or has no reference.
EXTENDED_IN = {"DequantizeLinear": 19} | dict.fromkeys(
    [
        "Concat",
        "Flatten",
        "Split",
        "Squeeze",
        "Unsqueeze",
        *(op for op in FOLDABLE if "Reduce" in op),
    ],
    11,
)
# Runtimes disagree on what other values than 0 and 1 mean.
FLAGS = ("ceil_mode", "keepdims", "largest", "noop_with_empty_axes", "select_last_index")


class MisfitError(ValueError):
    """A node's operands break its rules. With other sizes or another batch, they may not."""


class LimitError(ValueError):
    """The import as a whole would take too long, or too much memory."""


class Placeholder(np.ndarray[Any, Any]):
    """An array that takes no memory, for a tensor whose values are unknown."""


REPEATS = {"ConstantOfShape", "Expand"}
SUMS = {"ReduceL1", "ReduceL2", "ReduceMean", "ReduceSum", "ReduceSumSquare"}


@dataclass
class Budget:
    """Keeps the time that folding takes in proportion to the size of the model."""

    tensor_bytes: int
    spent: int = 0

    def spend(self, elements: int) -> None:
        self.spent += elements
        if self.spent > (limit := FOLDING_ALLOWANCE + FOLDING_PER_BYTE * self.tensor_bytes):
            raise LimitError(
                f"computing the model's constants would touch more than {limit} elements, the "
                f"limit for a model that stores {self.tensor_bytes} bytes of tensors"
            )


def _opset(node: Node) -> int:
    return max(node.opset, EXTENDED_IN.get(node.op, 0))


def check_size(shape: Shape) -> None:
    if math.prod(shape) > MAX_ELEMENTS:
        raise MisfitError(f"a tensor of shape {list(shape)} exceeds {MAX_ELEMENTS} elements")


def placeholder(shape: Shape, dtype: npt.DTypeLike) -> Array:
    return np.broadcast_to(np.zeros((), dtype), shape).view(Placeholder)


def compact(array: Array) -> Array:
    """Cuts each axis that only repeats one element in memory. The result broadcasts to `array`."""
    return array[(..., *(slice(None if stride else 1) for stride in array.strides))]


def _standard_node(node: Node, inputs: list[Array | None]) -> tuple[Any, dict[str, Array]]:
    """A copy with plain names, and its inputs by those names."""
    names = ["" if array is None else f"x{i}" for i, array in enumerate(inputs)]
    proto = onnx.helper.make_node(node.op, names, [f"y{i}" for i in range(len(node.outputs))])
    proto.attribute.extend(node.proto.attribute)
    return proto, {f"x{i}": array for i, array in enumerate(inputs) if array is not None}


def infer(node: Node, inputs: list[Array | None]) -> list[Array]:
    """Placeholders for the outputs. Checks the attributes and the inputs by ONNX's rules."""
    proto, arrays = _standard_node(node, inputs)
    if count := {"BipolarQuant": 2, "Quant": 4}.get(node.op):
        if not len(arrays) == len(inputs) == count:
            raise ValueError(f"it must have {count} inputs")
        return [placeholder(np.broadcast_shapes(*(a.shape for a in arrays.values())), np.float32)]
    for flag in FLAGS:
        if node.get(flag, 0) not in (0, 1):
            raise ValueError(f"{flag} is {node.get(flag)} but must be 0 or 1")
    if (parts := node.get("num_outputs", len(proto.output))) != len(proto.output):
        raise ValueError(f"num_outputs is {parts} but it has {len(proto.output)} outputs")
    types = {
        name: onnx.helper.make_tensor_type_proto(
            onnx.helper.np_dtype_to_tensor_dtype(a.dtype), a.shape
        )
        for name, a in arrays.items()
    }
    longest = max(64, len(proto.output))  # Of the inputs whose values can decide a shape.
    short = {
        name: onnx.numpy_helper.from_array(array)
        for name, array in arrays.items()
        if array.size <= longest and not isinstance(array, Placeholder)
    }
    opsets = [onnx.helper.make_opsetid("", _opset(node))]
    schema = onnx.defs.get_schema(node.op, _opset(node))
    try:
        inferred = infer_node_outputs(schema, proto, types, short, None, opsets)
    except InferenceError as error:
        raise MisfitError(error) from None
    if node.op == "GroupNormalization":  # onnx has no rule for it.
        inferred = {"y0": types["x0"]}
    outputs = []
    for name in proto.output:
        result = inferred.get(name, onnx.TypeProto()).tensor_type
        if node.op in POINTWISE:  # Old opsets do not infer the shape of each of them.
            shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
        elif result.HasField("shape") and all(d.HasField("dim_value") for d in result.shape.dim):
            shape = tuple(d.dim_value for d in result.shape.dim)
        else:
            raise ValueError("the shape of its output is not defined")
        if min(shape, default=0) < 0:
            raise MisfitError(f"its output, of shape {list(shape)}, is empty")
        if node.op in VIEWS and math.prod(shape) != arrays["x0"].size:
            raise MisfitError(f"the shape {list(arrays['x0'].shape)} does not fit {list(shape)}")
        outputs.append(placeholder(shape, onnx.helper.tensor_dtype_to_np_dtype(result.elem_type)))
    return outputs


def quantize(node: Node, x: Array, bits: Array) -> Array:
    """The integers that QONNX's Quant gives. One signed bit is +1 or -1."""
    signed, narrow = node.get("signed", 1), node.get("narrow", 0)
    if signed and (bits == 1).all():
        return np.where(x >= 0, np.float32(1), np.float32(-1))
    if (mode := node.get("rounding_mode", b"ROUND").upper()) not in (b"ROUND", b"HALF_EVEN"):
        raise ValueError(f"its rounding_mode is {mode.decode()!r}, but only 'ROUND' is supported")
    count = 2**bits
    lowest, highest = (narrow - count / 2, count / 2 - 1) if signed else (0, count - 1 - narrow)
    return np.asarray(np.clip(x, lowest, highest).round(), np.float32)


def fold(node: Node, inputs: list[Array | None], budget: Budget | None = None) -> list[Array]:
    """The outputs, in the shapes and types that ONNX infers. Repeats take no memory or time."""
    outputs = infer(node, inputs)
    shapes = [output.shape for output in outputs]
    for shape in shapes:
        check_size(shape)
    read = inputs[: len(node.values_read)]
    if node.op in REPEATS:
        return [np.broadcast_to(_repeated(node, inputs), shapes[0])]
    if node.op in {*POINTWISE, "CastLike"}:
        inputs = [array if array is None else compact(array) for array in inputs]
        read = inputs[: len(read)]
        shapes = [np.broadcast_shapes(*(array.shape for array in read if array is not None))]
    if budget:
        taken = sum(array.size for array in read if array is not None and node.op != "Slice")
        budget.spend(max(taken, sum(map(math.prod, shapes))))

    results = _compute(node, inputs, shapes[0])
    if (found := [result.shape for result in results]) != shapes:
        raise ValueError(f"onnx computes the shapes {found} for it, but infers {shapes}")
    return [
        np.broadcast_to(result.astype(output.dtype, copy=False), output.shape)
        for result, output in zip(results, outputs, strict=True)
    ]


def _repeated(node: Node, inputs: list[Array | None]) -> Array:
    if node.op == "Expand":
        return np.asarray(inputs[0])
    value = node.get("value")
    return (
        np.zeros((), np.float32) if value is None else onnx.numpy_helper.to_array(value).reshape(())
    )


def _compute(node: Node, inputs: list[Array | None], shape: Shape) -> list[Array]:
    proto, arrays = _standard_node(node, inputs)
    if node.op in VIEWS - {"Transpose"}:  # The reference takes their axes one at a time.
        return [arrays["x0"].reshape(shape)]
    if node.op == "BipolarQuant":
        return [np.where(arrays["x0"] >= 0, arrays["x1"], -arrays["x1"])]
    if node.op == "Quant":
        x, scale, zero_point, bits = (array.astype(np.float32) for array in arrays.values())
        return [np.asarray((quantize(node, x / scale + zero_point, bits) - zero_point) * scale)]
    if node.op in SUMS and arrays["x0"].dtype.kind == "f":  # A long sum of floats would drift.
        arrays["x0"] = arrays["x0"].astype(np.float64)
    graph = onnx.GraphProto(
        node=[proto], output=[onnx.ValueInfoProto(name=n) for n in proto.output]
    )
    results = ReferenceEvaluator(graph, opsets={"": _opset(node)}).run(None, arrays)
    return [np.asarray(result) for result in results]

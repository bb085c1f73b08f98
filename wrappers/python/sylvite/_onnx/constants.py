"""Evaluates nodes on constants, with ONNX's reference implementation."""

import math
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx.reference import ReferenceEvaluator

from .graph import POINTWISE, Node

Array = npt.NDArray[Any]

MAX_ELEMENTS = 2**27  # Of a folded constant, and of one sample of any other tensor.

# Each of these is deterministic, and takes time in proportion to its inputs and output.
FOLDABLE = POINTWISE | {
    *("CastLike", "Concat", "Constant", "ConstantOfShape", "DequantizeLinear", "Expand", "Flatten"),
    *("Gather", "Pad", "Range", "ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin"),
    *("ReduceProd", "ReduceSum", "Reshape", "Shape", "Size", "Slice", "Squeeze", "Tile"),
    *("Split", "Transpose", "Unsqueeze"),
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
FLAGS = ("ceil_mode", "keepdims", "noop_with_empty_axes")


def _opset(node: Node) -> int:
    return max(node.opset, EXTENDED_IN.get(node.op, 0))


def check_size(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_ELEMENTS:
        raise ValueError(f"a tensor of shape {list(shape)} exceeds {MAX_ELEMENTS} elements")


def placeholder(shape: tuple[int, ...], dtype: npt.DTypeLike) -> Array:
    """An array that takes no memory, for a tensor whose values are unknown."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def _standard_node(node: Node, inputs: list[Array | None]) -> tuple[Any, dict[str, Array]]:
    """A copy with plain names, and its inputs by those names."""
    names = ["" if array is None else f"x{i}" for i, array in enumerate(inputs)]
    parts = len(node.proto.output) if node.op == "Split" else 1
    outputs = ["y" if i == node.part else f"y{i}" for i in range(parts)]
    proto = onnx.helper.make_node(node.op, names, outputs)
    proto.attribute.extend(node.proto.attribute)
    return proto, {f"x{i}": array for i, array in enumerate(inputs) if array is not None}


def output_shape(node: Node, inputs: list[Array | None]) -> tuple[int, ...]:
    """Also checks the attributes, and the number and types of the inputs, by ONNX's rules."""
    proto, arrays = _standard_node(node, inputs)
    if count := {"BipolarQuant": 2, "Quant": 4}.get(node.op):
        if not len(arrays) == len(inputs) == count:
            raise ValueError(f"it must have {count} inputs")
        return np.broadcast_shapes(*(array.shape for array in arrays.values()))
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
    short = {name: onnx.numpy_helper.from_array(a) for name, a in arrays.items() if a.size <= 64}
    opsets = [onnx.helper.make_opsetid("", _opset(node))]
    schema = onnx.defs.get_schema(node.op, _opset(node))
    inferred = onnx.shape_inference.infer_node_outputs(schema, proto, types, short, None, opsets)
    if node.op in POINTWISE:  # Old opsets do not infer the shape of each of them.
        return np.broadcast_shapes(*(array.shape for array in arrays.values()))
    result = inferred.get("y", onnx.TypeProto()).tensor_type
    if not result.HasField("shape") or not all(d.HasField("dim_value") for d in result.shape.dim):
        raise ValueError("the shape of its output is not defined")
    return tuple(d.dim_value for d in result.shape.dim)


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


def fold(node: Node, inputs: list[Array | None]) -> Array:
    check_size(output_shape(node, inputs))
    proto, arrays = _standard_node(node, inputs)
    if node.op == "BipolarQuant":
        return np.where(arrays["x0"] >= 0, arrays["x1"], -arrays["x1"])
    if node.op == "Quant":
        x, scale, zero_point, bits = (array.astype(np.float32) for array in arrays.values())
        return np.asarray((quantize(node, x / scale + zero_point, bits) - zero_point) * scale)
    graph = onnx.GraphProto(node=[proto], output=[onnx.ValueInfoProto(name="y")])
    return np.asarray(ReferenceEvaluator(graph, opsets={"": _opset(node)}).run(None, arrays)[0])

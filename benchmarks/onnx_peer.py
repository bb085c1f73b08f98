"""ONNX Runtime as a contestant."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
import onnxruntime

from benchmarks.contest import Work

Array = npt.NDArray[Any]


def onnx_graph(
    nodes: Sequence[Any], x: Array, out: Array, opset: int, constants: Mapping[str, Any] = {}
) -> Work:
    """Runs the nodes from "x" to "out" on one thread, with both arrays bound beforehand."""

    def describe(name: str, array: Array) -> Any:
        element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        return onnx.helper.make_tensor_value_info(name, element, array.shape)

    graph = onnx.helper.make_graph(
        nodes,
        "contestant",
        [describe("x", x)],
        [describe("out", out)],
        [onnx.numpy_helper.from_array(np.array(value), name) for name, value in constants.items()],
    )
    opsets = [onnx.helper.make_opsetid("", opset), onnx.helper.make_opsetid("com.microsoft", 1)]
    version = onnx.helper.find_min_ir_version_for(opsets, ignore_unknown=True)
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=version)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("out", "cpu", 0, out.dtype, out.shape, out.ctypes.data)
    # The default arguments keep the arrays alive.
    return lambda arrays=(x, out): session.run_with_iobinding(binding)  # type: ignore[misc]

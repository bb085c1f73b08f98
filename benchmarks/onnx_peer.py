"""ONNX Runtime as a contestant."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
import onnxruntime

import sylvite
from benchmarks.contest import Work

Array = npt.NDArray[Any]


def onnx_work(model: bytes, bind: Callable[[Any], Work]) -> Work:
    """Runs what `bind` makes of a session, which has as many threads as sylvite has just then."""

    @cache
    def on_threads(count: int) -> Work:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = count
        options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.spin_duration_us", "200")
        return bind(onnxruntime.InferenceSession(model, options))

    return lambda: on_threads(sylvite.get_num_threads())()


def onnx_graph(
    nodes: Sequence[Any], x: Array, out: Array, opset: int, constants: Mapping[str, Any] = {}
) -> Work:
    """Runs the nodes from "x" to "out", with both arrays bound beforehand."""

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

    def bind(session: Any) -> Work:
        binding = session.io_binding()
        binding.bind_cpu_input("x", x)
        binding.bind_output("out", "cpu", 0, out.dtype, out.shape, out.ctypes.data)
        return lambda: session.run_with_iobinding(binding)

    return onnx_work(model.SerializeToString(), bind)

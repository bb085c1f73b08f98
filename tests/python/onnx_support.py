"""Builds small ONNX models, and compares sylvite with ONNX Runtime on them."""

import numpy as np
import pytest

import sylvite
from sylvite import _onnx

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def cases(table):
    return pytest.mark.parametrize("case", table.values(), ids=table)


class Graph:
    """`g.Conv(g.x, weights, strides=[2, 2])` adds a node and gives the name of its output."""

    def __init__(self, *sample, opset=17, batch="N", dtype=np.float32):
        self.sample, self.opset, self.batch, self.dtype = sample, opset, batch, np.dtype(dtype)
        self.x = "x"
        self.nodes, self.constants, self.more_inputs = [], [], {}
        self.random = np.random.default_rng(0)

    def __getattr__(self, op):
        def add_node(*inputs, **attributes):
            output = f"t{len(self.nodes)}"
            names = [v if isinstance(v, str) else self.constant(v) for v in inputs]
            self.nodes.append(onnx.helper.make_node(op, names, [output], **attributes))
            return output

        return add_node

    def add_input(self, *sample):
        self.more_inputs[name := f"x{len(self.more_inputs) + 1}"] = sample
        return name

    def with_outputs(self, first, count):
        """The names of all the outputs of the last node, which gave `first`."""
        self.nodes[-1].output.extend(f"{first}_{place}" for place in range(1, count))
        return list(self.nodes[-1].output)

    def constant(self, value):
        """A list of Python integers is int64, for shapes and axes. The rest is float."""
        is_index = isinstance(value, list) and all(isinstance(v, int) for v in value)
        name = f"c{len(self.constants)}"
        array = np.asarray(value, np.int64 if is_index else np.float32)
        self.constants.append(onnx.numpy_helper.from_array(array, name))
        return name

    def signs(self, *shape):
        return self.random.choice([-1.0, 1.0], shape)

    def numbers(self, *shape):
        """Multiples of 1/4, on which float arithmetic is exact in any order, and ties abound."""
        return self.random.integers(-8, 9, shape) / 4

    def scales(self, *shape):
        return self.signs(*shape) * 2.0 ** self.random.integers(-2, 2, shape)

    def binarize(self, x):
        return self.Where(self.GreaterOrEqual(x, 0), 1, -1)

    def batch_norm(self, x, channels):
        gamma, beta, mean = self.scales(channels), self.numbers(channels), self.numbers(channels)
        return self.BatchNormalization(x, gamma, beta, mean, np.full(channels, 3.0), epsilon=1.0)

    def model(self, y):
        """`y` is an output, or a list of them."""
        element = onnx.helper.np_dtype_to_tensor_dtype(self.dtype)
        inputs = [
            onnx.helper.make_tensor_value_info(name, element, [self.batch, *sample])
            for name, sample in {self.x: self.sample, **self.more_inputs}.items()
        ]
        outputs = map(onnx.helper.make_empty_tensor_value_info, [y] if isinstance(y, str) else y)
        graph = onnx.helper.make_graph(self.nodes, "test", inputs, list(outputs), self.constants)
        opsets = [onnx.helper.make_opsetid("", self.opset)]
        return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8)

    def load(self, y, **options):
        return sylvite.Network.from_onnx(self.model(y).SerializeToString(), **options)

    def plan(self, y):
        return _onnx.load_plan(self.model(y).SerializeToString())

    def methods(self, y):
        return [layer.method for layer in self.plan(y).layers]

    def inputs(self):
        batch = self.batch if isinstance(self.batch, int) else 5
        return self.random.integers(-3, 4, (batch, *self.sample)).astype(self.dtype)

    def check(self, y, *, binary=None, tolerance=0):
        """`binary` is how many convolutions and dense layers must run on bits."""
        network, x = self.load(y), self.inputs()
        expected = run_onnxruntime(self.model(y).SerializeToString(), x)
        assert_close(network.run(x), expected, tolerance)
        assert binary in (None, binary_layers(network)), str(network)
        return network


def binary_layers(network):
    return sum(layer.kernel.startswith("binary") for layer in network.layers())


def run_onnxruntime(model, *inputs):
    """Node by node, since its optimizer changes how results round. Several outputs are a tuple."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options)
    names = (value.name for value in session.get_inputs())
    outputs = session.run(None, dict(zip(names, inputs, strict=True)))
    return tuple(outputs) if outputs[1:] else outputs[0]


def assert_close(actual, expected, tolerance=0):
    """Of arrays, or of tuples of them."""
    assert isinstance(actual, tuple) == isinstance(expected, tuple)
    pairs = (
        zip(actual, expected, strict=True) if isinstance(actual, tuple) else [(actual, expected)]
    )
    for ours, theirs in pairs:
        assert np.ptp(theirs) > 0
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, strict=True)

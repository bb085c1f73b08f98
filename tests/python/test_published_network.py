"""BNN-PYNQ's LFC network, run layer by layer on the MNIST test digits."""

import gzip

import numpy as np
import pytest

import sylvite
from support import outside_data

onnx = pytest.importorskip("onnx")


def read_layers():
    """The weights of each MatMul, and the thresholds that its sums are compared with."""
    model = gzip.decompress(outside_data("models/pynq_lfc.onnx.gz").read_bytes())
    graph = onnx.load_from_string(model).graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    consumer = {node.input[0]: node for node in graph.node}
    return [
        (constants[node.input[1]], constants[consumer[node.output[0]].input[1]].ravel())
        for node in graph.node
        if node.op_type == "MatMul"
    ]


def test_lfc_gives_the_reference_scores():
    digits = np.load(outside_data("models/data/mnist_test.npz"))
    margins = digits["x"].reshape(10_000, 784) - np.float32(127.5)
    for weights, thresholds in read_layers():
        depth = len(weights)
        packed = sylvite.PackedWeights(sylvite.pack_bits(weights, axis=0), depth)
        margins = sylvite.binary_gemm(sylvite.pack_bits(margins), packed, depth, bias=-thresholds)

    expected = np.load(outside_data("models/data/expected.npz"))["pynq_lfc"]
    np.testing.assert_array_equal(margins, expected)
    assert (margins.argmax(1) == digits["y"]).sum() == 9834

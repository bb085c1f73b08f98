"""Networks that other people trained and exported load unedited, and give the reference scores."""

import gzip
import itertools
import os

import numpy as np
import pytest

from onnx_support import binary_layers, onnx, run_onnxruntime
from support import assert_same, outside_data
from sylvite import Network

IMAGES = slice(None if "SYLVITE_FULL_TESTS" in os.environ else 200)


def read_model(name):
    data = outside_data(f"models/{name}").read_bytes()
    return gzip.decompress(data) if name.endswith(".gz") else data


def expected_scores(key):
    return np.load(outside_data("models/data/expected.npz"))[key][IMAGES].astype(np.float32)


def pixels(name):
    """[N, H, W, C] of uint8."""
    x = np.load(outside_data(f"models/data/{name}.npz"))["x"][IMAGES]
    return x.reshape(*x.shape[:3], -1)


def planes(name, mean=0.0, std=1.0):
    x = (pixels(name) / np.float32(255) - np.float32(mean)) / np.float32(std)
    return x.transpose(0, 3, 1, 2)


@pytest.mark.parametrize("name", ["TFC_1W1A.onnx", "tfc_where.onnx.gz"])
def test_brevitas(name):
    network = Network.from_onnx(read_model(name))
    assert_same(network.run(planes("mnist_test")), expected_scores("tfc_where"))
    assert binary_layers(network) == 4


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize(("size", "binary"), [(30, 2), (64, 4)])
def test_larq(size, binary, dtype):
    name, x = f"gtsrb_{size}x{size}", pixels(f"gtsrb_{size}").astype(dtype)
    model, expected = read_model(f"{name}.onnx.gz"), expected_scores(name)
    network = Network.from_onnx(model, output=onnx.load_from_string(model).graph.node[-1].input[0])
    assert_same(network.run(x), expected)
    assert binary_layers(network) == binary

    powers = np.exp(expected - expected.max(1, keepdims=True))
    probabilities = powers / powers.sum(1, keepdims=True)
    np.testing.assert_allclose(Network.from_onnx(model).run(x), probabilities, atol=1e-6)


def test_pynq_lfc():
    network = Network.from_onnx(read_model("pynq_lfc.onnx.gz"))
    assert_same(
        network.run(pixels("mnist_test").transpose(0, 3, 1, 2)), expected_scores("pynq_lfc")
    )
    assert binary_layers(network) == 4


CIFAR = pytest.mark.parametrize(
    ("data", "suffix"), [("cifar10_test100", ""), ("cifar10_jpeg1000", "_jpeg")]
)


@CIFAR
def test_pynq_cnv(data, suffix):
    network = Network.from_onnx(read_model("pynq_cnv.onnx.gz"))
    x = np.clip(np.round(128 * (2 * planes(data) - 1)), -128, 127)
    assert_same(network.run(x), expected_scores(f"pynq_cnv{suffix}"))
    assert binary_layers(network) == 8


def margins_of_first_flips(model, x):
    """For each image, how far from 0 the first signs that differ from ONNX Runtime's lie.

    If none differs, it is the reference that rounded otherwise, so this gives the closest sign.
    """
    graph = onnx.load_from_string(model)
    flipped, closest = np.full(len(x), np.nan), np.full(len(x), np.inf)
    for compare, select in itertools.pairwise(graph.graph.node):
        if compare.op_type == "Greater":  # With 0, in these networks.
            graph.graph.output[0].CopyFrom(onnx.ValueInfoProto(name=compare.input[0]))
            values = run_onnxruntime(graph.SerializeToString(), x).reshape(len(x), -1)
            signs = Network.from_onnx(model, output=select.output[0]).run(x).reshape(len(x), -1)
            differs = (signs > 0) != (values > 0)
            first = differs.any(1) & np.isnan(flipped)
            flipped[first] = (abs(values) * differs).max(1)[first]
            closest = np.minimum(closest, abs(values).min(1))
    return np.where(np.isnan(flipped), closest, flipped)


def check_float_network(name, x, expected, binary):
    model = read_model(f"{name}.onnx.gz")
    network = Network.from_onnx(model)
    scores = network.run(x)
    assert binary_layers(network) == binary
    assert (scores.argmax(1) == expected.argmax(1)).mean() >= 0.999
    if (changed := abs(scores - expected).max(1) > 1e-3).any():
        assert margins_of_first_flips(model, x[changed]).max() < 1e-5


def test_xnor_lenet():
    x = planes("mnist_test", 0.1307, 0.3081)
    check_float_network("xnor_lenet", x, expected_scores("xnor_lenet"), binary=2)


@CIFAR
def test_xnor_vgg13(data, suffix):
    x = planes(data, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    check_float_network("xnor_vgg13", x, expected_scores(f"xnor_vgg13{suffix}"), binary=9)

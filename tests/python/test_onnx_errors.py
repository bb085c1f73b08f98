"""What cannot be run is refused with its reason, and a file is trusted in nothing."""

import gzip
import os
import re

import numpy as np
import pytest

from onnx_support import Graph, onnx
from support import ROOT, assert_same
from sylvite import Network

DIGITS = ROOT / "examples/digits/digits.onnx"

REFUSED = {
    "not supported. To stop before it, name 't0'": lambda g: g.Einsum(
        g.Relu(g.x), equation="nchw->nc"
    ),
    "(my.Conv)": lambda g: g.Conv(g.x, g.signs(1, 2, 1, 1), domain="my"),
    "only on constants and signs": lambda g: g.Sin(g.x),
    "not supported on constants": lambda g: g.GlobalMaxPool(np.ones((1, 1, 2))),
    "is not supported": lambda g: g.RandomNormal(shape=[1]),
    "divides by zero": lambda g: g.Div(g.x, 0),
    "no result for inputs of shape [2, 2, 4, 4] and [3]": lambda g: g.Add(g.x, g.numbers(3)),
    "skip the NaNs": lambda g: g.Where(g.Greater(g.x, 0), g.Sqrt(g.x), 1),
    "only casts to float": lambda g: g.Cast(g.x, to=onnx.TensorProto.INT32),
    "two computed matrices": lambda g: g.MatMul(g.x, g.x),
    "input 1 must be a constant": lambda g: g.Pow(g.x, g.x),
    "do not fit 2 channels": lambda g: g.Conv(g.x, g.signs(1, 3, 1, 1)),
    "does not fit 1 filters": lambda g: g.Conv(g.x, g.signs(1, 2, 1, 1), g.signs(2)),
    "infinite or NaN": lambda g: g.Conv(g.x, g.signs(1, 2, 1, 1) * np.nan),
    "is empty": lambda g: g.Conv(g.x, g.signs(1, 2, 5, 5)),
    "dilated pooling": lambda g: g.MaxPool(g.x, kernel_shape=[2, 2], dilations=[2, 2]),
    "both pads and": lambda g: g.MaxPool(g.x, kernel_shape=[2, 2], pads=[1] * 4, auto_pad="VALID"),
    "must be 0 or 1": lambda g: g.MaxPool(g.x, kernel_shape=[2, 2], ceil_mode=2),
    "kernel_shape": lambda g: g.MaxPool(g.x),
    "reflects 4 cells": lambda g: g.Pad(g.x, [0, 0, 4, 4] * 2, mode="reflect"),
    "batch must stay the first": lambda g: g.Reshape(g.x, [2, -1]),
    "samples must stay apart": lambda g: g.Softmax(g.x, axis=0),
    "index 2 is outside": lambda g: g.Gather(g.x, [0, 2], axis=1),
    "it has 8 bits": lambda g: g.Quant(g.x, 1, 0, 8, domain="onnx.brevitas"),
    "exceeds 134217728 elements": lambda g: g.Pad(g.x, [0, 0, 10**6, 10**6] * 2),
    "[100000, 100000] exceeds": lambda g: g.Expand(1, [10**5, 10**5]),
}


@pytest.mark.parametrize(("reason", "make"), REFUSED.items(), ids=REFUSED)
def test_a_refusal_names_the_node_and_the_reason(reason, make):
    g = Graph(2, 4, 4)
    y = make(g)
    g.nodes[-1].name = "culprit"
    with pytest.raises(ValueError, match=f"(?s)node 'culprit'.*{re.escape(reason)}"):
        g.load([y, g.x])


@pytest.mark.parametrize(
    ("graph", "reason"),
    [
        (Graph("channels"), "only the height and width"),
        (Graph(1, 2, 3, 4), "one to three more"),
        (Graph(10**6, 10**6), "exceeds"),
        (Graph(4, dtype=np.float64), "DOUBLE but must be FLOAT"),
        (Graph(4, dtype=np.int8), "works on int8"),
        (Graph(4, opset=6), "opset is 6"),
        (Graph(4, opset=1000), "opset is 1000"),
    ],
)
def test_inputs_and_opsets(graph, reason):
    with pytest.raises(ValueError, match=reason):
        graph.load(graph.Relu(graph.x))


def test_no_advice_to_stop_at_the_input():
    g = Graph(4)
    with pytest.raises(ValueError, match=r"only on constants and signs$"):
        g.load(g.Sin(g.x))


def test_a_split_has_as_many_outputs_as_it_says():
    g = Graph(4, opset=18)
    with pytest.raises(ValueError, match=f"num_outputs is {2**62} but it has 1"):
        g.load(g.Split(g.x, axis=1, num_outputs=2**62))


def test_an_old_batch_norm_that_gives_statistics_is_in_training_mode():
    g = Graph(4, opset=13)
    y = g.batch_norm(g.x, 4)
    g.nodes[-1].output.extend(["mean", "variance", "saved_mean", "saved_variance"])
    with pytest.raises(ValueError, match="training mode"):
        g.load(y)


def test_outputs():
    g = Graph(4)
    y = g.Relu(g.x)
    with pytest.raises(ValueError, match="'scores' but no node makes it; the last make 't0'"):
        g.load(y, output="scores")
    with pytest.raises(ValueError, match="it is bool"):
        g.load(g.Greater(y, 0))
    with pytest.raises(ValueError, match="depends on no input"):
        g.load(g.Relu(1))


def test_broken_wiring():
    g = Graph(4)
    with pytest.raises(ValueError, match="its own output"):
        g.load(g.Add(g.x, "t0"))
    with pytest.raises(ValueError, match="'nowhere' but does not define it"):
        g.load(g.Add(g.x, "nowhere"))
    g.nodes.append(g.nodes[0])
    with pytest.raises(ValueError, match="'t0' is defined twice"):
        g.load("t0")


def test_truncated_files():
    data = DIGITS.read_bytes()
    for size in [0, 1, 100, len(data) // 2, *range(len(data) - 6, len(data))]:
        with pytest.raises(ValueError, match="truncated"):
            Network.from_onnx(data[:size])


def test_foreign_files(tmp_path):
    for data, reason in [
        (gzip.compress(b"model"), "decompress it"),
        (b"PK\3\4", "zip archive"),
        (b"graph { }", "not an ONNX model"),
        (np.random.default_rng(0).bytes(1000), "not an ONNX model"),
    ]:
        with pytest.raises(ValueError, match=reason):
            Network.from_onnx(data)
    with pytest.raises(FileNotFoundError):
        Network.from_onnx(tmp_path / "absent.onnx")
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe"):
        with pytest.raises(ValueError, match="not a regular file"):
            Network.from_onnx(path)
    with pytest.raises(TypeError, match="must be a path or bytes"):
        Network.from_onnx(3)


def test_oversized_files_and_tensors(tmp_path):
    with (tmp_path / "huge.onnx").open("wb") as file:
        file.truncate(2**32)
    with pytest.raises(ValueError, match="under 2 GiB"):
        Network.from_onnx(tmp_path / "huge.onnx")
    g = Graph(4)
    y = g.MatMul(g.x, g.signs(4, 4))
    for size, reason in [(2**40, "under 2 GiB"), (5, "reshape"), (-1, "negative")]:
        g.constants[0].dims[1] = size
        with pytest.raises(ValueError, match=f"tensor 'c0'.*{reason}"):
            g.load(y)


def test_a_damaged_file_loads_or_raises_value_error():
    g = Graph(2, 4, 4)
    x = g.MaxPool(g.Conv(g.x, g.signs(2, 2, 1, 1), pads=[1] * 4), kernel_shape=[2, 2])
    x = g.Reshape(g.binarize(g.batch_norm(x, 2)), [0, -1])
    data, refused = g.model(g.Softmax(x)).SerializeToString(), 0
    for position in range(len(data)):
        damaged = bytearray(data)
        damaged[position] ^= 1 << g.random.integers(8)
        try:
            Network.from_onnx(damaged)
        except ValueError:
            refused += 1
    assert 0 < refused < len(data)


@pytest.fixture
def external(tmp_path):
    """Saves a model whose weights are elsewhere. There is a copy of them outside its folder."""
    (tmp_path / "model/inner").mkdir(parents=True)
    for name in ("outside.bin", "model/inner/weights.bin"):
        (tmp_path / name).write_bytes(np.float32([9, 1, 2]).tobytes())
    (tmp_path / "model/link.bin").symlink_to(tmp_path / "outside.bin")

    def save(location, in_attribute=False, **entries):
        tensor = onnx.TensorProto(name="w", dims=[2], data_type=1, data_location="EXTERNAL")
        for key, value in {"location": location, "offset": 4, **entries}.items():
            tensor.external_data.add(key=key, value=str(value))
        g = Graph(2)
        g.constants.append(tensor)
        y = g.Mul(g.x, g.Constant(value=tensor) if in_attribute else "w")
        path = tmp_path / "model/model.onnx"
        path.write_bytes(g.model(y).SerializeToString())
        return path

    return save


@pytest.mark.parametrize("in_attribute", [False, True])
def test_external_data_is_read_only_from_the_models_folder(external, tmp_path, in_attribute):
    network = Network.from_onnx(external("inner/weights.bin", in_attribute))
    assert_same(network.run(np.float32([[3, 3]])), np.float32([[3, 6]]))
    for location in ("../outside.bin", tmp_path / "outside.bin", "link.bin"):
        with pytest.raises(ValueError, match="outside the model's folder"):
            Network.from_onnx(external(location, in_attribute))


def test_external_data_that_does_not_fit(external):
    with pytest.raises(ValueError, match="given as a path"):
        Network.from_onnx(external("inner/weights.bin").read_bytes())
    with pytest.raises(ValueError, match="missing"):
        Network.from_onnx(external("absent.bin"))
    for entries in ({"offset": 8}, {"offset": -4}, {"length": 4}):
        with pytest.raises(ValueError, match="does not"):
            Network.from_onnx(external("inner/weights.bin", **entries))

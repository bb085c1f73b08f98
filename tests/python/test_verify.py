"""python -m sylvite verify, on models that round differently and on planted faults."""

import re
import sys

import numpy as np
import pytest

from onnx_support import Graph, onnx, run_onnxruntime
from support import ROOT
from sylvite import __main__ as command_line
from sylvite import _onnx
from sylvite._onnx import verify as verifying
from sylvite._onnx.verify import verify

TERMS, SUMS = 64, 16
ONES = np.ones((1, TERMS), np.float32)


def serialized(g, y):
    return g.model(y).SerializeToString()


def noisy_sums(g):
    """Sums of scaled signs, which only sylvite adds exactly, and their values for ONES in both."""
    sums = g.MatMul(g.binarize(g.x), np.ones((TERMS, 1)) * g.random.uniform(1, 2, SUMS))
    theirs = run_onnxruntime(serialized(g, sums), ONES.repeat(g.batch if g.batch != "N" else 1, 0))
    return sums, g.load(sums).run(ONES)[0], theirs[0]


def flipping(g):
    """Signs whose thresholds part the runtimes wherever those round differently."""
    sums, ours, theirs = noisy_sums(g)
    return g.Where(g.GreaterOrEqual(sums, np.maximum(ours, theirs)), 1, -1), ours, theirs


@pytest.fixture
def plant(monkeypatch):
    """Has sylvite alone read another value of a constant. Gives the outputs of each import."""

    def plant(constant, change, when=lambda output: True):
        imports = []

        def load_network(model, *, output=None, **options):
            imports.append(output)
            proto = onnx.load(model) if hasattr(model, "name") else onnx.load_from_string(model)
            (tensor,) = (t for t in proto.graph.initializer if t.name == constant)
            if when(output):
                wrong = np.float32(change(onnx.numpy_helper.to_array(tensor)))
                tensor.CopyFrom(onnx.numpy_helper.from_array(wrong, constant))
            return _onnx.load_network(proto.SerializeToString(), output=output, **options)

        monkeypatch.setattr(verifying, "load_network", load_network)
        return imports

    return plant


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int8])
@pytest.mark.parametrize("batch", ["N", 1, 3])
def test_random_inputs_have_the_models_type_and_any_batch(dtype, batch):
    g = Graph(5, batch=batch, dtype=dtype)
    y = g.MatMul(g.Cast(g.x, to=onnx.TensorProto.FLOAT), g.random.normal(size=(5, 4)))
    assert str(verify(serialized(g, y))) == "The outputs agree within rounding on 4 samples."


@pytest.mark.parametrize("batch", ["N", 2])
def test_signs_within_rounding_are_found_and_counted(batch):
    g = Graph(TERMS, batch=batch)
    signs, ours, theirs = flipping(g)
    y = g.MatMul(g.binarize(g.MatMul(signs, g.signs(SUMS, 32))), g.numbers(32, 3))
    report = verify(serialized(g, y), [np.concatenate([-ONES, ONES, ONES])])
    (flipped,) = np.nonzero(ours != theirs)
    assert (report.difference, report.magnifiers) == (None, [])
    assert (report.parted, report.flips) == (2, 2 * len(flipped))
    flip, at = report.first_flip, flipped[0]
    assert (flip.node.op_type, flip.threshold) == ("GreaterOrEqual", max(ours[at], theirs[at]))
    assert flip.value == verifying.Element(flip.node.input[0], (1, at), ours[at], theirs[at])


def test_a_flip_does_not_hide_a_fault_after_it(plant):
    g = Graph(TERMS)
    faulty = g.MatMul(flipping(g)[0], weights := g.constant(g.numbers(SUMS, 8)))
    y = g.MatMul(g.Relu(faulty), g.numbers(8, 3))
    plant(weights, lambda w: w * 1.01)
    assert verify(serialized(g, y), [ONES]).difference.node.output == [faulty]


def test_a_wrong_threshold_is_no_flip(plant):
    g = Graph(40)
    comparison = g.Greater(g.MatMul(g.x, g.numbers(40, 200)), threshold := g.constant(0))
    y = g.MatMul(signs := g.Where(comparison, 1, -1), g.numbers(200, 3))
    plant(threshold, lambda t: t + 0.5)
    assert verify(serialized(g, y)).difference.node.output[0] in (comparison, signs)


def test_a_node_that_magnifies_rounding_is_no_fault():
    g = Graph(TERMS)
    sums, ours, _ = noisy_sums(g)
    small = g.Sub(sums, ours)
    report = verify(serialized(g, g.Mul(small, 1e6)), [ONES])
    assert (report.difference, report.flips) == (None, 0)
    assert [node.output for node in report.magnifiers] == [[small]]


@pytest.mark.parametrize("place", [0, 17, 39])
def test_the_search_takes_few_imports(plant, place):
    g = Graph(4)
    weights = [g.constant(np.linalg.qr(g.random.normal(size=(4, 4)))[0]) for _ in range(40)]
    layers = [g.x]
    for w in weights:
        layers.append(g.MatMul(layers[-1], w))
    imports = plant(weights[place], lambda w: w + 0.01)
    assert verify(serialized(g, layers[-1])).difference.node.output == [layers[place + 1]]
    assert len(imports) <= 8


def test_a_difference_that_vanishes_on_one_path_is_traced_along_the_other(plant):
    g = Graph(4)
    faulty = g.MatMul(g.x, weights := g.constant(g.numbers(4, 4)))
    clipped = g.Clip(faulty, 100, 200)
    for _ in range(6):
        clipped = g.MatMul(clipped, np.eye(4) / 2)
    plant(weights, lambda w: w + 0.1)
    assert verify(serialized(g, g.Add(clipped, faulty))).difference.node.output == [faulty]


def test_a_fault_that_no_stop_shows_is_still_a_difference(plant):
    g = Graph(TERMS)
    y = g.Relu(g.MatMul(flipping(g)[0], weights := g.constant(g.numbers(SUMS, 8))))
    plant(weights, lambda w: -w, when=lambda output: output is None)
    assert verify(serialized(g, y), [ONES]).difference.node.output == [y]


def test_several_inputs_and_outputs_with_free_sizes(plant):
    g = Graph(2, "H", "W")
    first = g.Relu(g.Conv(g.x, g.numbers(3, 2, 1, 1)))
    faulty = g.Conv("z", weights := g.constant(g.numbers(3, 2, 1, 1)))
    model = g.model(first)
    model.graph.input.add().CopyFrom(model.graph.input[0])
    model.graph.input[1].name = "z"
    model.graph.node.append(onnx.helper.make_node("Add", [first, faulty], ["y"]))
    model.graph.output.append(onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None))
    model, inputs = model.SerializeToString(), list(np.float32(g.numbers(2, 3, 2, 5, 7)))
    assert not verify(model, inputs).parted
    plant(weights, lambda w: w + 1)
    assert verify(model, inputs).difference.node.output == [faulty]
    assert verify(model, input_shapes=[(2, 4, 6)] * 2).difference.node.output == [faulty]
    assert not verify(model, inputs[:1], output=[first]).parted


def test_external_data_and_nodes_after_the_output(tmp_path):
    g = Graph(4)
    scores = g.MatMul(g.x, g.numbers(4, 4))
    model = g.model(g.NoSuchOperator(scores))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    assert not verify(tmp_path / "m.onnx", output=[scores]).parted


@pytest.mark.parametrize(
    ("x", "options", "reason"),
    [
        ([[1, 0.5]], {}, "input 'x' holds 0.5 but the model takes uint8"),
        ([[1, np.nan]], {}, "input 'x' must be finite"),
        (np.ones((0, 2)), {}, "input 'x' has no samples"),
        ([[1, 2]], {"tolerance": np.nan}, "the tolerance is nan"),
    ],
)
def test_what_cannot_be_compared_is_refused(x, options, reason):
    g = Graph(2, dtype=np.uint8)
    model = serialized(g, g.Relu(g.Cast(g.x, to=onnx.TensorProto.FLOAT)))
    with pytest.raises(ValueError, match=reason):
        verify(model, [np.float32(x)], **options)


@pytest.fixture
def command(monkeypatch, capfd):
    """Gives the exit status, or the error, and what was printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["sylvite", "verify", *map(str, arguments)])
        try:
            command_line.main()
        except SystemExit as end:
            return end.code, capfd.readouterr().out
        return 0, capfd.readouterr().out

    return run


def test_only_a_true_difference_fails_the_command(command, plant, tmp_path):
    g = Graph(TERMS)
    y = g.MatMul(flipping(g)[0], weights := g.constant(g.numbers(SUMS, 8)))
    files = tmp_path / "m.onnx", tmp_path / "x.npy"
    onnx.save(g.model(y), files[0])
    np.save(files[1], ONES)
    status, text = command(*files)
    assert status == 0 and re.search(r"within rounding of its threshold, \d+.*element \[0, ", text)
    plant(weights, lambda w: w * 1.01)
    status, text = command(*files)
    assert status == 1 and text.startswith(f"A true difference: '{y}', from a node (MatMul)")
    assert command(*files, "--tolerance", 0.1)[0] == 0


def test_the_example_model_passes(command):
    assert command(ROOT / "examples/digits/digits.onnx")[0] == 0


def test_a_missing_onnxruntime_is_named(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert command("m.onnx") == ("sylvite: verify needs onnxruntime: pip install onnxruntime", "")

"""An import lists all that it refuses, and warns of the layers that miss their bits."""

import warnings

import numpy as np
import pytest

from onnx_support import Graph
from support import ROOT
from sylvite import Network


def refusal(g, y):
    with pytest.raises(ValueError) as caught:
        g.load(y)
    return str(caught.value).splitlines()


def test_a_refusal_lists_every_node_at_fault_and_no_other():
    g = Graph(2, 4, 4)
    x = g.Conv(g.Hardmax(g.Relu(g.x)), g.numbers(3, 2, 1, 1))
    x = g.Resize(g.Sigmoid(x), "", np.float32([1, 1, 1.5, 2]), mode="cubic")
    x = g.MaxPool(g.Hardmax(x), kernel_shape=[2, 2], dilations=[2, 2])
    first, hardmax, resize, pool, advice = refusal(g, g.Reshape(x, g.Shape(x)))
    assert first == "cannot run 4 nodes:"
    assert hardmax == "  nodes 't1', 't5' (Hardmax): the operator is not supported"
    assert resize.startswith("  node 't4' (Resize): cubic resizing must enlarge by whole")
    assert pool == "  node 't6' (MaxPool): dilated pooling is not supported"
    assert advice == "  To stop before the first, name 't0' as the output"


def test_nodes_after_one_of_unknown_shape_are_judged_by_their_operator():
    g = Graph(4)
    x = g.MatMul(g.Mystery(g.x, domain="my"), g.numbers(7, 2))
    assert refusal(g, g.Hardmax(x))[1:] == [
        "  node 't0' (my.Mystery): the operator is not supported",
        "  node 't2' (Hardmax): the operator is not supported",
    ]


def warnings_of(load):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        load()
    assert all(warning.filename == __file__ for warning in caught)
    return [str(warning.message) for warning in caught]


def two_values(g, low, high):
    return np.where(g.signs(8, 8, 3, 3) > 0, high, low)


# The input and the weights of a layer, by the reason why it runs in float.
OFF_BITS = {
    "is not a sign": lambda g, x: (g.Tanh(x), two_values(g, -1, 1)),
    "more than two values": lambda g, x: (g.Sign(x), g.numbers(8, 8, 3, 3)),
    "nearly two values": lambda g, x: (
        g.Sign(x),
        two_values(g, -1, 1) + g.numbers(8, 8, 3, 3) / 1e3,
    ),
    "not evenly spaced": lambda g, x: (g.Exp(g.Sign(x)), two_values(g, -1, 1)),
    "over 64 times as large": lambda g, x: (g.Where(g.Less(x, 0), 1, 99), two_values(g, -1, 1)),
    "over 64 times the other": lambda g, x: (g.Sign(x), two_values(g, 1, 99)),
    "different scales": lambda g, x: (g.Mul(g.Sign(x), g.scales(8, 1, 1)), two_values(g, -1, 1)),
}


@pytest.mark.parametrize(("reason", "make"), OFF_BITS.items(), ids=OFF_BITS)
def test_a_layer_that_looks_binary_says_why_it_runs_in_float(reason, make):
    g = Graph(8, 4, 4)
    layer = g.Conv(*make(g, g.Conv(g.x, g.numbers(8, 8, 1, 1))), pads=[1] * 4)
    model = g.model(g.Conv(layer, g.numbers(2, 8, 1, 1))).SerializeToString()
    (text,) = warnings_of(lambda: Network.from_onnx(model))
    assert f"node '{layer}'" in text and reason in text


def test_an_estimator_that_may_not_cancel_is_named():
    g = Graph(16)
    term = g.Mul(g.x, 1e9)
    signs = g.Add(g.Sub(g.Sign(g.x), term), term)
    model = g.model(g.MatMul(signs, g.signs(16, 4))).SerializeToString()
    (text,) = warnings_of(lambda: Network.from_onnx(model))
    assert f"node '{signs}': the term of its straight-through estimator" in text


def test_the_usual_first_and_last_layers_draw_no_warning():
    g = Graph(16)
    y = g.MatMul(g.Sign(g.MatMul(g.x, g.signs(16, 16))), g.numbers(16, 4))
    for model in g.model(y).SerializeToString(), ROOT / "examples/digits/digits.onnx":
        assert not warnings_of(lambda model=model: Network.from_onnx(model))

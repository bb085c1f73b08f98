"""Each rewrite of the importer keeps ONNX's result, and costs only what the real work does."""

import tracemalloc

import numpy as np
import pytest
from test_onnx_graphs import FLOAT, ones_like, split

from onnx_support import Graph, binary_layers, cases, onnx, run_onnxruntime
from support import assert_same
from sylvite import _onnx


def check(g, y, x):
    x, network = np.float32(x), g.load(y)
    assert_same(network.run(x), run_onnxruntime(g.model(y).SerializeToString(), x))
    return network


def test_a_mask_keeps_small_scores_beside_a_huge_one():
    g = Graph(4)
    y = g.Softmax(g.Where(g.Equal(g.x, 0), -1e9, np.float32([1, 2, 3, 4])))
    np.testing.assert_allclose(
        g.load(y).run(np.float32([[1, 1, 0, 1]])), [[0.042, 0.114, 0, 0.844]], atol=1e-3
    )


@pytest.mark.parametrize(
    ("levels", "binary"), [((1, -1e9), 0), ((1e-9, 1), 0), ((0.7, 0.1), 1), ((1e9, 0), 1)]
)
def test_steps_keep_their_levels(levels, binary):
    g = Graph(4)
    step, x = g.Where(g.Greater(g.x, 0), *levels), np.float32([[1] * 4, [-1] * 4, [1, -1, 1, 1]])
    check(g, step, x)
    y = g.Gemm(step, np.ones((4, 1)), 1)
    network = g.load(y)
    expected = run_onnxruntime(g.model(y).SerializeToString(), x)
    np.testing.assert_allclose(network.run(x), expected, 1e-6)
    assert binary_layers(network) == binary


@pytest.mark.parametrize("opset", [11, 12])
@pytest.mark.parametrize("axes", [[-2, -1], [-1, -2], [2, 0], [2, 1]])
def test_axes_of_constants_count_in_the_output(axes, opset):
    g, x = Graph(2, 2, 2, opset=opset), np.ones((1, 2, 2, 2))
    scale = g.Unsqueeze(np.float32([1, 10]), axes=axes)
    check(g, g.Mul(g.x, scale), x)
    check(g, g.Mul(g.x, g.Squeeze(scale, axes=axes)), x)


def test_a_long_sum_of_constants_does_not_drift():
    g = Graph(2)
    y = g.Mul(g.x, g.ReduceMean(np.full((2**19, 2), 0.1), axes=[0]))
    assert_same(g.load(y).run(np.ones((1, 2), np.float32)), np.float32([[0.1, 0.1]]))


def test_a_cancelling_term_that_broadcasts_is_not_dropped():
    g = Graph(3)
    for a in (g.MatMul(g.x, np.ones((3, 1))), g.Sign(g.MatMul(g.x, np.ones((3, 1))))):
        b = g.MatMul(g.x, np.ones((3, 4)))
        g.check(g.ReduceSum(g.Add(g.Sub(a, b), b), [1]))


@cases(
    {
        "rounding": lambda g: (g.x, 12582912),
        "computed_term": lambda g: (g.x, g.MatMul(g.x, np.eye(4) * 2**30)),
        "sign_and_constant": lambda g: (g.Sign(g.x), 1e9),
        "sign_and_large_term": lambda g: (g.Sign(g.x), g.Mul(g.x, 1e9)),
        "small_sign": lambda g: (g.Mul(g.Sign(g.x), 2**-30), g.x),
        "sign_of_large_sums": lambda g: (g.Sign(x := g.MatMul(g.x, np.eye(4) * 2**30)), x),
    }
)
def test_a_term_that_rounds_is_not_dropped(case):
    g = Graph(4)
    a, b = case(g)
    for y in (g.Sub(g.Add(a, b), b), g.Add(g.Sub(a, b), b)):
        check(g, y, [[0.3, 0.7, 1.6, -2.4]])
        check(g, g.MatMul(y, np.diag([1, -1, 1, -1])), [[0.3, 0.7, 1.6, -2.4]])


def test_estimators_are_dropped_throughout_a_deep_network():
    g = Graph(64)
    x = g.x
    for _ in range(12):
        x = g.MatMul(g.Where(g.Less(x, 0), g.Neg(x), x), g.signs(64, 64) / 8)
        x = g.Div(x, g.Max(g.ReduceMax(x, axes=[1]), 1))
        signs = g.Add(x, g.Sub(g.Sign(x), x))
        x = g.Mul(g.MatMul(signs, g.signs(64, 64) / 8), g.ReduceMean(g.Abs(x), axes=[1]))
    assert binary_layers(g.load(x)) == 12


def test_an_estimator_with_no_layer_after_it_keeps_even_huge_inputs():
    g = Graph(3)
    check(g, g.Add(g.Sub(g.Sign(g.x), g.x), g.x), [[1e9, -0.3, 2**24 + 2]])


@pytest.mark.parametrize("on_signs", [False, True])
def test_magnitudes_are_shared_only_within_the_rounding_of_the_sum(on_signs):
    g = Graph(2)
    x = g.binarize(g.x) if on_signs else g.x
    check(g, g.MatMul(x, np.float32([[2**20], [-(2**20) - 1]])), [[1, 1]])


def test_magnitudes_that_an_estimator_left_apart_still_run_on_bits():
    g = Graph(256)
    latent = g.constant(g.random.laplace(size=(256, 8)) / 20)
    scaled = g.Mul(g.Sign(latent), g.ReduceMean(g.Abs(latent), axes=[0]))
    y = g.MatMul(g.binarize(g.x), g.Add(g.Sub(scaled, latent), latent))
    g.check(y, binary=1, tolerance=1e-5)


def test_rounding_is_exact_at_every_size():
    sizes = [0, 1e-45, 0.49999997, 0.5, 1.5, 2.5, 2**22 + 0.5, 2**23 - 0.5, 2**23 + 1, 3e38]
    g = Graph(len(sizes))
    check(g, g.Round(g.x), [sizes, np.negative(sizes)])


def test_alpha_scales_the_product_and_not_the_weights():
    g = Graph(1)
    check(g, g.Gemm(g.x, np.float32([[2**-100, 3 * 2**-100]]), alpha=2.0**-100), [[2.0**120]])


@pytest.mark.parametrize("bias", [(), (7,), (3, 1), (3, 7), (1, 1, 7)])
def test_gemm_of_rank_three(bias):
    g = Graph(3, 5, opset=29)
    x, w, c = g.inputs(), g.numbers(5, 7), g.numbers(*bias)
    y = g.load(g.Gemm(g.x, w, c, alpha=0.5, beta=2.0)).run(x)
    assert_same(y, np.float32(0.5 * x @ w + 2 * c))


def test_a_sum_too_long_for_the_builder_is_refused_with_its_node():
    g = Graph(2**25)
    with pytest.raises(ValueError, match=r"\(MatMul\): it sums 33554432 terms"):
        _onnx.load_plan(g.model(g.MatMul(g.x, g.Expand(1, [2**25, 1]))).SerializeToString())


@cases(
    {
        "minimum": lambda g, n: g.Min(n, [2]),
        "comparison": lambda g, n: g.Greater(n, [3]),
        "quotient": lambda g, n: g.Div(n, [4]),
    }
)
def test_a_function_of_the_batch_size_is_not_taken_for_a_constant(case):
    g = Graph(4)
    y = g.Add(g.x, g.Cast(case(g, g.Gather(g.Shape(g.x), [0])), to=FLOAT))
    with pytest.raises(ValueError, match="computes with the batch size"):
        g.load(y)


def test_the_size_of_a_sample_is_a_constant():
    g = Graph(2, 3)
    count = g.Div(g.Size(g.x), g.Gather(g.Shape(g.x), [0]))
    g.check(g.Reshape(g.x, g.Concat([-1], count, axis=0)))


def many_parts(g, count):
    return g.Sum(*split(g, g.Transpose(g.x, perm=[0, 2, 1]), parts=count))


def many_constants(g, count):
    return g.Concat(g.x, *(np.full((1, 1, count), k) for k in range(200)), axis=1)


@pytest.mark.parametrize("make", [many_parts, many_constants])
def test_wide_nodes_take_linear_work(make):
    g = Graph(2, 3000, batch=1)
    y = make(g, 3000)
    plan = _onnx.load_plan(g.model(y).SerializeToString())
    assert sum(layer.size for layer in plan.layers) < 30 * max(3000, plan.outputs[0].layer.size)
    g.check(y)


def peak_bytes(g, y):
    model = g.model(y).SerializeToString()
    tracemalloc.start()
    try:
        _onnx.load_plan(model)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_border_that_a_convolution_adds_takes_no_memory():
    g = Graph(1, 4, 4)
    y = g.Conv(g.Pad(g.x, [0, 0, 5000, 5000] * 2), g.numbers(2, 1, 3, 3), strides=[5000] * 2)
    assert peak_bytes(g, y) < 2**23


def test_large_images_take_no_memory_to_import():
    g = Graph(8, 2048, 2048)
    x = g.batch_norm(g.Conv(g.x, g.numbers(8, 8, 3, 3), pads=[1] * 4), 8)
    signs = g.Where(g.Greater(x, g.numbers(8, 1, 1)), ones_like(g, x), g.Neg(ones_like(g, x)))
    assert peak_bytes(g, g.Add(x, g.Conv(signs, g.signs(8, 8, 1, 1)))) < 2**23


@cases(
    {
        "repeated": lambda g: g.ConstantOfShape([2**27]),
        "distinct": lambda g: g.Range(0, 2**20, 1),
    }
)
def test_folding_stops_at_its_limit(case):
    g = Graph(1)
    constant = case(g)
    for _ in range(1000):
        constant = g.Neg(constant)
    with pytest.raises(ValueError, match=r"would touch more than 671\d{5} elements"):
        g.load(g.Add(g.x, g.ReduceMax(constant)))


def test_a_product_of_constants_counts_its_multiplications():
    g = Graph(1)
    square = g.Expand(1, [2**11, 2**11])
    with pytest.raises(ValueError, match="would touch more than"):
        g.load(g.Add(g.x, g.ReduceMax(g.MatMul(square, square))))


def test_repeated_weights_count_as_folding():
    g = Graph(2**13)
    one = onnx.numpy_helper.from_array(np.ones(1, np.float32))
    with pytest.raises(ValueError, match="would touch more than"):
        g.load(g.MatMul(g.x, g.ConstantOfShape([2**13, 2**14], value=one)))

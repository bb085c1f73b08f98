"""Graphs made node by node give what ONNX Runtime gives, and run on bits where they can."""

import os

import numpy as np
import pytest

import sylvite
from onnx_support import Graph, binary_layers, cases, onnx, run_onnxruntime
from support import assert_same

FLOAT = onnx.TensorProto.FLOAT


def ones_like(g, x):
    return g.ConstantOfShape(g.Shape(x), value=onnx.numpy_helper.from_array(np.ones(1, np.float32)))


def zeros_like(g, x):
    return g.ConstantOfShape(g.Shape(x))


def straight_through(g, x):
    smooth = g.Mul(g.Clip(x, -1, 1), g.Abs(x))
    return g.Add(g.Sub(g.binarize(x), smooth), g.Identity(smooth))


TWO_VALUED = {
    "greater": lambda g, x: g.Where(g.Greater(x, 0), 1, -1),
    "greater_or_equal": lambda g, x: g.Where(g.GreaterOrEqual(x, 0), 1, -1),
    "less": lambda g, x: g.Where(g.Less(x, 0), -1, 1),
    "less_or_equal": lambda g, x: g.Where(g.LessOrEqual(x, 0), -1, 1),
    "constant_first": lambda g, x: g.Where(g.Less(0, x), 1, -1),
    "not": lambda g, x: g.Where(g.Not(g.Less(x, 0)), 1, -1),
    "or": lambda g, x: g.Where(g.Or(g.Greater(x, 0), g.Equal(x, 0)), 1, -1),
    "reversed": lambda g, x: g.Where(g.Greater(x, 1), -1, 1),
    "scaled": lambda g, x: g.Where(g.Greater(x, 0), 0.5, -0.5),
    "per_channel": lambda g, x: g.Where(g.Greater(x, g.numbers(6, 1, 1) * 4), 1, -1),
    "sign_add_sign": lambda g, x: g.Sign(g.Add(g.Sign(x), 0.1)),
    "sign_sub_sign": lambda g, x: g.Sign(g.Sub(g.Sign(x), 0.5)),
    "sign_with_zero_replaced": lambda g, x: g.Where(g.Equal(g.Sign(x), 0), 1, g.Sign(x)),
    "sign_plus_is_zero": lambda g, x: g.Add(g.Sign(x), g.Cast(g.Equal(x, 0), to=FLOAT)),
    "cast": lambda g, x: g.Sub(g.Mul(g.Cast(g.Greater(x, 0), to=FLOAT), 2), 1),
    "cast_like": lambda g, x: g.Sub(g.Mul(g.CastLike(g.Greater(x, 0), x), 2), 1),
    "zero_and_one": lambda g, x: g.Cast(g.Greater(x, 0), to=FLOAT),
    "sign_of_relu": lambda g, x: g.Sign(g.Sub(g.Sign(g.Relu(x)), 0.5)),
    "round": lambda g, x: g.Sub(g.Mul(g.Round(g.HardSigmoid(x, alpha=0.5)), 2), 1),
    "ones_like": lambda g, x: g.Where(g.Greater(x, 0), ones_like(g, x), g.Neg(ones_like(g, x))),
    "straight_through": straight_through,
    "straight_through_subtracted": lambda g, x: g.Sub(x, g.Sub(x, g.binarize(x))),
    "straight_through_negated": lambda g, x: g.Add(g.Neg(g.Sub(x, g.binarize(x))), x),
    "straight_through_zero": lambda g, x: g.Add(g.Sub(x, x), g.binarize(x)),
    "in_place": lambda g, x: g.Where(g.Less(x, 0), -1, g.Where(g.GreaterOrEqual(x, 0), 1, x)),
}


@cases(TWO_VALUED)
def test_each_form_of_sign_keeps_its_rule_at_zero(case):
    g = Graph(6, 7, 5)
    sums = g.Conv(case(g, g.x), g.signs(6, 6, 2, 2))  # An even depth, so many are 0.
    g.check(g.Conv(case(g, sums), g.signs(4, 6, 3, 3), pads=[1] * 4), binary=2)


@pytest.mark.parametrize("domain", ["onnx.brevitas", "qonnx.custom_op.general"])
def test_bipolar_quant_takes_zero_as_positive(domain):
    g = Graph(10)
    x, weights = g.inputs(), g.numbers(10, 4)
    signs = [g.BipolarQuant(g.x, 0.5, domain=domain), g.BipolarQuant(weights, 4, domain=domain)]
    expected = np.where(x >= 0, 0.5, -0.5) @ np.where(weights >= 0, 4, -4)
    assert_same(g.load(g.MatMul(*signs)).run(x), expected.astype(np.float32))


@pytest.mark.parametrize(("narrow", "sums_zero_point"), [(0, 0), (1, 0), (0, 1)])
@pytest.mark.parametrize("signed", [0, 1])
def test_quant_on_weights_and_at_one_bit(signed, narrow, sums_zero_point):
    """ONNX Runtime lacks Quant, so it runs the definition."""

    def quant(x, scale, zero_point, bits, narrow):
        options = {"signed": signed, "narrow": narrow, "domain": "qonnx.custom_op.general"}
        return g.Quant(x, scale, zero_point, bits, **options)

    def definition(x, scale, zero_point, bits, narrow):
        x = g.Add(g.Div(x, scale), zero_point)
        bounds = (0, 1) if bits == 1 else (-4 + narrow, 3) if signed else (0, 7 - narrow)
        x = g.binarize(x) if signed and bits == 1 else g.Round(g.Clip(x, *bounds))
        return g.Mul(g.Sub(x, zero_point), scale)

    def model(make):
        sums = g.MatMul(g.x, make(first, 0.5, 1, 3, narrow))
        return g.MatMul(make(sums, 2, sums_zero_point, 1, 0), make(second, 0.5, 0, 1, 0))

    g = Graph(4)
    x, first, second = g.inputs(), g.numbers(4, 200) * 2.5, g.numbers(200, 5)
    expected = run_onnxruntime(g.model(model(definition)).SerializeToString(), x)
    network = g.load(model(quant))
    assert_same(network.run(x), expected)
    assert binary_layers(network) == (1 if signed else 2)


def test_signs_set_in_place_may_leave_the_zeros():
    g = Graph(16)
    x = g.Where(g.Less(g.x, 0), -1, g.Where(g.Greater(g.x, 0), 1, g.x))
    g.check(g.MatMul(x, g.signs(16, 4)), binary=1)


@pytest.mark.parametrize("between", ["nothing", "pool", "pad"])
def test_a_bare_sign_keeps_its_zero(between):
    g = Graph(6, 8, 8)
    x = g.Sign(g.Conv(g.Sign(g.x), g.signs(6, 6, 2, 2)))
    if between == "pool":
        x = g.MaxPool(x, kernel_shape=[2, 2])
    if between == "pad":
        x = g.Pad(x, [0, 0, 1, 1] * 2, -1.0)
    g.check(g.Conv(x, g.signs(4, 6, 3, 3)), binary=2)


@pytest.mark.parametrize(
    ("depth", "bias", "has_zeros"), [(9, 0, 0), (8, 0, 1), (8, 0.5, 0), (9, 9, 1), (9, 11, 0)]
)
def test_a_bare_sign_is_one_bit_only_if_no_sum_gives_zero(depth, bias, has_zeros):
    g = Graph(depth)
    sums = g.Add(g.MatMul(g.binarize(g.x), g.signs(depth, 7)), [0.5] * 6 + [float(bias)])
    g.check(y := g.MatMul(g.Sign(sums), g.signs(7, 3)), binary=2)
    assert g.methods(y).count("ternary_sign") == has_zeros


def test_a_division_is_not_a_multiplication():
    assert np.float32(41) * np.float32(1 / 41) < 1
    g = Graph(2)
    network = g.load(g.binarize(g.Sub(g.Div(g.x, 41), 1)))
    assert network.run(np.float32([[41, 40]])).tolist() == [[1, -1]]


@pytest.mark.parametrize("binary", [True, False])
@cases(
    {
        "stride": {"strides": [2, 3]},
        "dilation": {"dilations": [2, 1], "pads": [2, 1, 2, 1]},
        "groups": {"group": 3, "pads": [1] * 4},
        "depthwise": {"group": 12, "strides": [2, 2]},
        "uneven_pads": {"pads": [0, 1, 2, 3]},
        "same_upper": {"auto_pad": "SAME_UPPER", "strides": [2, 2]},
        "same_lower": {"auto_pad": "SAME_LOWER", "strides": [2, 2]},
        "valid": {"auto_pad": "VALID"},
    }
)
def test_convolution(case, binary):
    g = Graph(12, 8, 9)
    shape = (24, 12 // case.get("group", 1), 3, 2)
    weights = g.signs(*shape) * g.numbers(24, 1, 1, 1) if binary else g.numbers(*shape)
    g.check(g.Conv(g.binarize(g.x), weights, g.numbers(24), **case), binary=int(binary))


@pytest.mark.parametrize(("value", "binary"), [(0, 1), (1, 1), (-1, 1), (0.5, 0)])
@pytest.mark.parametrize("pads", [0, 1])
def test_pad_before_a_convolution(value, binary, pads):
    g = Graph(5, 4, 6)
    x = g.Pad(g.binarize(g.x), [0, 0, 1, 2, 0, 0, 0, 1], float(value))
    y = g.Conv(x, g.signs(3, 5, 3, 3), pads=[pads] * 4)
    g.check(y, binary=None if pads and value else binary)


POOL = {"kernel_shape": [2, 2], "strides": [2, 2]}
BETWEEN_SIGNS = {
    "batch_norm": lambda g, x: g.batch_norm(x, 8),
    "pool_first": lambda g, x: g.batch_norm(g.MaxPool(x, **POOL), 8),
    "pool_last": lambda g, x: g.MaxPool(g.batch_norm(x, 8), **POOL),
    "pool_on_bits": lambda g, x: g.MaxPool(g.binarize(g.batch_norm(x, 8)), **POOL),
    "pool_on_reversed_bits": lambda g, x: g.MaxPool(g.Where(g.Less(x, 0), 1, -1), **POOL),
    "two_norms": lambda g, x: g.batch_norm(g.MaxPool(g.Relu(g.batch_norm(x, 8)), **POOL), 8),
    "zero_scales": lambda g, x: g.Add(g.Mul(x, g.signs(8, 1, 1) + 1), g.numbers(8, 1, 1)),
    "prelu": lambda g, x: g.batch_norm(g.PRelu(x, g.scales(8, 1, 1)), 8),
    "leaky_relu": lambda g, x: g.Add(g.LeakyRelu(x, alpha=0.25), 1),
    "abs": lambda g, x: g.Sub(3, g.Abs(x)),
    "clip": lambda g, x: g.batch_norm(g.Min(g.Max(g.Clip(x, -4, 3), -2), 2), 8),
    "average": lambda g, x: g.AveragePool(x, **POOL),
    "per_element": lambda g, x: g.Sub(x, g.numbers(8, 7, 7) * 4),
    "dropout": lambda g, x: g.Dropout(x),
}


@cases(BETWEEN_SIGNS)
def test_what_lies_between_two_binary_layers(case):
    g = Graph(4, 9, 9)
    x = case(g, g.Conv(g.binarize(g.x), g.signs(8, 4, 3, 3)))
    g.check(g.Conv(g.binarize(x), g.signs(5, 8, 2, 2)), binary=2)


def test_residual_blocks_in_any_order_of_nodes():
    g = Graph(3, 8, 8)
    x = g.batch_norm(g.Conv(g.x, g.numbers(8, 3, 3, 3), pads=[1] * 4), 8)
    x = g.Add(x, g.batch_norm(g.Conv(g.binarize(x), g.signs(8, 8, 3, 3), pads=[1] * 4), 8))
    shortcut = g.Conv(g.AveragePool(x, **POOL), g.numbers(16, 8, 1, 1))
    x = g.Conv(g.binarize(x), g.signs(16, 8, 3, 3), pads=[1] * 4, strides=[2, 2])
    x = g.Flatten(g.GlobalAveragePool(g.Sub(g.batch_norm(x, 16), shortcut)))
    y = g.Gemm(x, g.numbers(5, 16), g.numbers(5), transB=1, alpha=0.5, beta=2.0)
    x, expected = g.inputs(), g.check(y, binary=2)
    g.random.shuffle(g.nodes)
    assert_same(g.load(y).run(x), expected.run(x))


@pytest.mark.parametrize("channels", [1, 3])
def test_channels_last(channels):
    def to_first(x):
        return g.Transpose(x, perm=[0, 3, 1, 2])

    def to_last(x):
        return g.Transpose(x, perm=[0, 2, 3, 1])

    g = Graph(6, 7, channels)
    x = to_first(g.x) if channels > 1 else g.Reshape(g.x, [-1, 1, 6, 7])
    x = to_last(g.Conv(x, g.numbers(5, channels, 3, 3)))
    x = g.Pad(g.binarize(g.Mul(x, g.scales(5))), [0, 1, 1, 0] * 2, 1.0)
    x = to_last(g.Conv(to_first(x), g.signs(4, 5, 3, 3)))
    network = g.check(g.MatMul(g.Flatten(g.binarize(x)), g.signs(80, 3)), binary=2)
    assert len(network.layers()) <= 4, str(network)


def flatten_by_shape(g, x):
    return g.Reshape(x, g.Concat(g.Gather(g.Shape(x), [0]), [-1], axis=0))


def index(g, value):
    return g.Squeeze([value])


ON_IMAGES = {
    "input": lambda g, x: g.Identity(x),
    "flatten": lambda g, x: g.Flatten(x),
    "flatten_by_shape": lambda g, x: g.MatMul(flatten_by_shape(g, x), g.numbers(120, 3)),
    "norm_after_flatten": lambda g, x: g.binarize(g.batch_norm(g.Reshape(x, [0, -1]), 120)),
    "scaled_signs_flattened": lambda g, x: g.MatMul(
        g.Flatten(g.batch_norm(g.binarize(x), 4)), g.signs(120, 3)
    ),
    "transpose": lambda g, x: g.Transpose(x, perm=[0, 2, 3, 1]),
    "other_image": lambda g, x: g.Conv(g.Reshape(x, [-1, 5, 4, 6]), g.numbers(3, 5, 2, 2)),
    "squeeze": lambda g, x: g.Squeeze(g.Unsqueeze(g.GlobalMaxPool(x), [1]), [1, 3, 4]),
    "matmul_on_rows": lambda g, x: g.MatMul(x, g.numbers(6, 2)),
    "matmul_on_channels": lambda g, x: g.MatMul(g.Transpose(x, perm=[0, 2, 3, 1]), g.signs(4, 2)),
    "add_across_layouts": lambda g, x: g.Add(
        g.Flatten(x), g.Flatten(g.Transpose(x, perm=[0, 2, 3, 1]))
    ),
    "sum": lambda g, x: g.Sum(x, g.Relu(x), g.numbers(4, 1, 1)),
    "mean": lambda g, x: g.ReduceMean(x, axes=[2, 3], keepdims=0),
    "mean_of_channels": lambda g, x: g.ReduceMean(x, axes=[1]),
    "sum_of_pixels": lambda g, x: g.ReduceSum(x, [2, 3], keepdims=0),
    "sum_of_channels": lambda g, x: g.ReduceSum(x, [1]),
    "index": lambda g, x: g.Gather(
        g.Gather(g.GlobalMaxPool(x), index(g, 0), axis=2), index(g, -1), axis=2
    ),
    "index_of_a_row": lambda g, x: g.Gather(x, index(g, 3), axis=2),
    "concat_rows": lambda g, x: g.Concat(
        x, g.Transpose(g.Reshape(x, [0, 4, 6, 5]), perm=[0, 1, 3, 2]), axis=2
    ),
    "any_transpose": lambda g, x: g.MaxPool(g.Transpose(x, perm=[0, 3, 2, 1]), **POOL),
    "max": lambda g, x: g.ReduceMax(x, axes=[-1, -2]),
    "softmax": lambda g, x: g.Softmax(x, axis=1),
    "softmax_on_rows": lambda g, x: g.Softmax(x),
    "log_softmax": lambda g, x: g.LogSoftmax(g.Flatten(x)),
    "concat": lambda g, x: g.Concat(x, g.Conv(x, g.signs(3, 4, 1, 1)), g.Relu(x), axis=1),
    "pad": lambda g, x: g.Pad(x, [0, 0, 1, 0, 0, 0, 2, 3], 2.0),
    "pad_channels": lambda g, x: g.Pad(x, [0, 1, 0, 0, 0, 2, 0, 0], 2.0),
    "subsample": lambda g, x: g.Slice(x, [0, 0], [99, 99], [2, 3], [2, 3]),
    "reverse_channels": lambda g, x: g.Slice(x, [-1], [-99], [1], [-1]),
    "reverse_from_before": lambda g, x: g.Slice(x, [-99], [-99], [1], [-1]),
    "roll_by_nothing": lambda g, x: g.Concat(x, g.Slice(x, [0], [0], [2]), axis=2),
    "sum_of_nothing": lambda g, x: g.ReduceSum(x, noop_with_empty_axes=1),
    "dequantized": lambda g, x: g.Mul(
        x, g.DequantizeLinear(g.Cast([3], to=onnx.TensorProto.INT8), 0.5)
    ),
    "max_pool": lambda g, x: g.MaxPool(x, kernel_shape=[3, 2], pads=[1, 0, 1, 1], strides=[2, 1]),
    "ceil_mode": lambda g, x: g.MaxPool(x, **POOL, ceil_mode=1),
    "ceil_mode_in_padding": lambda g, x: g.MaxPool(x, **POOL, ceil_mode=1, pads=[1] * 4),
    "average": lambda g, x: g.AveragePool(x, kernel_shape=[3, 3], pads=[1] * 4),
    "default_leak": lambda g, x: g.LeakyRelu(x),
    "default_hard_sigmoid": lambda g, x: g.HardSigmoid(x),
    "default_epsilon": lambda g, x: g.BatchNormalization(x, *np.full((4, 4), 2.0**-14)),
    "average_with_padding": lambda g, x: g.AveragePool(
        x, kernel_shape=[3, 3], auto_pad="SAME_UPPER", count_include_pad=1
    ),
}


@cases(ON_IMAGES)
def test_on_images(case):
    g = Graph(4, 5, 6)
    g.check(case(g, g.Conv(g.x, g.numbers(4, 4, 1, 1))), tolerance=1e-5)


def shuffle(g, x):
    return g.Reshape(g.Transpose(g.Reshape(x, [0, 2, 4, 5, 6]), perm=[0, 2, 1, 3, 4]), [0, 8, 5, 6])


def split(g, x, *sizes, parts=2, **attributes):
    return g.with_outputs(g.Split(x, *sizes, axis=1, **attributes), parts)


# The channels of the result, and how many binary layers follow from it.
MOVES = {
    "shuffle": (8, 1, shuffle),
    "slice": (5, 1, lambda g, x: g.Slice(x, [2], [7], [1])),
    "crop": (8, 1, lambda g, x: g.Slice(x, [1, 2], [4, 5], [2, 3])),
    "gather": (3, 1, lambda g, x: g.Gather(x, [5, -1, 5], axis=1)),
    "concat": (19, 1, lambda g, x: g.Concat(x, g.Slice(x, [0], [3], [1]), shuffle(g, x), axis=1)),
    "split": (8, 1, lambda g, x: g.Concat(*split(g, shuffle(g, x))[::-1], axis=1)),
    "split_by_sizes": (2, 1, lambda g, x: split(g, x, [1, 2, 5], parts=3)[1]),
    "pad": (11, 2, lambda g, x: g.Pad(x, [0, 1, 0, 0, 0, 2, 0, 0])),
    "zeros_like": (24, 2, lambda g, x: g.Concat(zeros_like(g, x), x, zeros_like(g, x), axis=1)),
}


@pytest.mark.parametrize("sign_first", [False, True])
@cases(MOVES)
def test_moving_channels_keeps_the_next_layer_on_bits(case, sign_first):
    g, (channels, planes, move) = Graph(3, 5, 6), case
    x, thresholds = g.Conv(g.binarize(g.x), g.signs(8, 3, 1, 1)), g.numbers(8, 1, 1)
    if sign_first:
        x = move(g, g.Where(g.Greater(x, thresholds), 1, -1))
    else:
        x, planes = g.binarize(move(g, g.Sub(x, thresholds))), 1
    network = g.check(g.Conv(x, g.signs(4, channels, 3, 3), pads=[1] * 4), binary=1 + planes)
    assert not any("float conv" in layer.kernel for layer in network.layers())


def test_an_uneven_split_of_values_and_of_weights():
    g = Graph(8, opset=18)
    x, weights = (split(g, v, parts=3, num_outputs=3)[2] for v in (g.x, g.numbers(4, 8)))
    g.check(g.Gemm(x, weights, transB=1))


def test_one_spatial_axis():
    g = Graph(3, 20)
    x = g.MaxPool(g.Conv(g.x, g.numbers(6, 3, 4), pads=[2, 1]), kernel_shape=[2], strides=[2])
    x = g.Pad(g.binarize(g.batch_norm(x, 6)), [0, 0, 1] * 2)
    g.check(g.Conv(x, g.signs(4, 6, 3), dilations=[2]), binary=1)


def test_a_flat_input_becomes_an_image():
    g = Graph(48)
    g.check(g.Conv(g.Reshape(g.x, [-1, 3, 4, 4]), g.numbers(2, 3, 2, 2)))


def test_an_old_opset_with_attributes_for_inputs():
    g = Graph(2, 4, 4, opset=9)
    x = g.Clip(g.Pad(g.x, pads=[0, 0, 1, 1] * 2, value=1.0), min=-1.0, max=2.0)
    g.check(g.Softmax(g.Slice(x, starts=[1], ends=[2], axes=[1])), tolerance=1e-6)
    g.check(g.Unsqueeze(g.ReduceMax(x, axes=[-1], keepdims=0), axes=[-2]))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_integer_pixels(dtype):
    g = Graph(3, 5, 5, dtype=dtype)
    g.check(g.Conv(g.Cast(g.x, to=FLOAT), g.signs(4, 3, 3, 3)))


def test_a_model_for_one_sample_takes_any_batch():
    g = Graph(2, 3, 3, batch=1)
    y = g.MatMul(g.Reshape(g.binarize(g.x), [1, 18]), g.signs(18, 4))
    x, model = np.stack([g.inputs() for _ in range(3)]), g.model(y).SerializeToString()
    expected = np.concatenate([run_onnxruntime(model, sample) for sample in x])
    assert_same(g.load(y).run(x[:, 0]), expected)


def test_weights_that_the_graph_binarizes():
    g = Graph(16)
    latent = g.constant(g.random.normal(size=(4, 16)))
    weights = g.Mul(g.Sign(latent), g.ReduceMean(g.Abs(latent), axes=[1]))
    g.check(g.MatMul(g.binarize(g.x), g.Transpose(weights)), binary=1, tolerance=1e-5)


@pytest.mark.parametrize("bare", [False, True])
def test_weights_of_zero_take_a_second_plane(bare):
    g = Graph(6, 5, 5)
    weights = g.random.integers(-1, 2, (4, 6, 3, 3)) * g.numbers(4, 1, 1, 1)
    x = g.Sign(g.x) if bare else g.binarize(g.x)
    g.check(g.Conv(x, weights, g.numbers(4), pads=[1] * 4), binary=2)
    g.check(g.Conv(g.x, weights), binary=0)


def test_only_the_few_filters_with_a_weight_of_zero_are_summed_twice():
    g = Graph(6, 5, 5)
    weights = g.signs(16, 6, 3, 3)
    weights[[3, 9], 2, 1, 0] = 0
    network = g.check(g.Conv(g.Sign(g.x), weights, pads=[1] * 4), binary=2)
    assert sum(layer.multiply_adds for layer in network.layers()) == 25 * (16 + 2) * 54


@pytest.mark.parametrize("sign", ["Sign", "binarize"])
@pytest.mark.parametrize(
    "options", [{}, {"pads": [1, 0, 2, 1], "strides": [2, 1]}, {"group": 2, "pads": [1] * 4}]
)
@pytest.mark.parametrize(("weight_centre", "input_centre"), [(1, 0), (0, 0.25), (1, 0.25)])
def test_values_of_beta_plus_or_minus_alpha_run_on_bits(weight_centre, input_centre, options, sign):
    g = Graph(16, 5, 6)
    shape = 6, 16 // options.get("group", 1), 3, 3
    weights = g.signs(*shape) * g.scales(6, 1, 1, 1) + weight_centre * g.numbers(6, 1, 1, 1)
    x = g.Add(g.Mul(getattr(g, sign)(g.x), 0.5), input_centre)
    g.check(y := g.Conv(x, weights, g.numbers(6), **options))
    floats = [layer for layer in g.plan(y).layers if layer.method == "conv"]
    assert all(layer.arguments[0].shape[-1] <= 2 for layer in floats)
    assert "binary_conv" in g.methods(y)


@pytest.mark.parametrize(("axes", "size", "binary"), [([1, 2, 3], 3, 1), ([1], 1, 1), ([1], 3, 0)])
def test_a_factor_that_a_whole_sum_shares_moves_past_it(axes, size, binary):
    g = Graph(8, 4, 4)
    x = g.Mul(g.Sign(g.x), g.ReduceMean(g.Abs(g.x), axes=axes))
    y = g.Conv(x, g.signs(4, 8, size, size), g.numbers(4), pads=[size // 2] * 4)
    g.check(y, binary=binary)


def test_weights_that_the_graph_rotates_sorts_or_mixes():
    for opset in 12, 17:
        g = Graph(16, opset=opset)
        latent = g.constant(g.random.normal(size=(16, 4)))
        rotated = g.MatMul(g.Sin(latent), g.Reshape(g.Softmax(g.numbers(4, 2, 2)), [4, 4]))
        best, _ = g.with_outputs(g.TopK(rotated, [8], axis=0), 2)
        weights = g.binarize(g.Sub(rotated, g.ReduceMin(best, axes=[0])))
        g.check(g.MatMul(g.binarize(g.x), weights), binary=1)


def test_weights_that_are_not_quite_binary_stay_float():
    g = Graph(16)
    weights = g.signs(16, 4)
    weights[3, 2] = 1.0001
    g.check(g.MatMul(g.binarize(g.x), weights), binary=0, tolerance=1e-6)


def test_output_names_a_tensor_to_stop_at():
    g = Graph(8)
    scores = g.MatMul(g.binarize(g.x), g.signs(8, 3))
    x, network = g.inputs(), g.load(g.Sin(scores), output=scores)
    assert_same(network.run(x), run_onnxruntime(g.model(scores).SerializeToString(), x))
    assert binary_layers(network) == 1


def random_move(g, x, shape, earlier):
    pick, axis = g.random.choice, int(g.random.choice([1, 1, 2, 3]))
    kind, extent = pick(["gather", "pad", "concat", "shuffle", "transpose"]), shape[axis - 1]
    if kind == "gather":
        return g.Gather(x, pick(extent, pick(extent) + 2).tolist(), axis=axis)
    if kind == "pad":
        return g.Pad(x, [0, 1, 0, 0, 0, 2, 0, 0], float(pick([-1, 0, 1])))
    if kind == "concat":
        other = pick([name for name, other in earlier if other == shape])
        return g.Concat(x, pick([g.Sign, g.binarize, g.Neg])(other), axis=axis)
    if kind == "shuffle" and shape[0] % 2 == 0:
        halves = g.Reshape(x, [0, 2, -1, *shape[1:]])
        return g.Reshape(g.Transpose(halves, perm=[0, 2, 1, 3, 4]), [0, *shape])
    return g.Transpose(x, perm=[0, *g.random.permutation([1, 2, 3]).tolist()])


def random_node(g, x, shape, earlier):
    """One node or idiom on a tensor [N, C, H, W], all of whose arithmetic is exact."""
    pick, channels = g.random.choice, shape[0]
    if g.random.random() < 0.25:
        return random_move(g, pick([g.Sign, g.binarize, g.Identity])(x), shape, earlier)
    kind = pick(["conv"] * 3 + ["norm", "relu", "prelu", "pool", "sign", "pad", "add", "last"])
    if kind == "conv":
        groups = int(pick([n for n in (1, 1, 2, 4, channels) if channels % n == 0]))
        filters = groups * int(g.random.integers(1, 2 + 40 // groups))
        size = [int(g.random.integers(1, min(extent, 3) + 1)) for extent in shape[1:]]
        weights = g.signs(filters, channels // groups, *size) * g.scales(filters, 1, 1, 1)
        sign = pick([g.Sign, g.binarize, lambda v: TWO_VALUED["zero_and_one"](g, v)])
        pads, strides = pick(2, 4).tolist(), pick([1, 1, 1, 2], 2).tolist()
        return g.Conv(
            sign(x), weights, g.numbers(filters), group=groups, pads=pads, strides=strides
        )
    if kind == "pool" and min(shape[1:]) > 1:
        return g.MaxPool(x, kernel_shape=[2, 2], strides=[pick([1, 2])] * 2, ceil_mode=pick(2))
    if kind == "add":
        return g.Add(x, pick([name for name, other in earlier if other == shape]))
    if kind == "last":
        moved = g.Sub(g.Transpose(x, perm=[0, 2, 3, 1]), g.numbers(channels))
        return g.Transpose(moved, perm=[0, 3, 1, 2])
    if kind == "pad":
        return g.Pad(x, [0, 0, 1, 0, 0, 0, 1, 1], float(pick([-1, 0, 1])))
    if kind == "prelu":
        return g.PRelu(x, g.scales(channels, 1, 1))
    if kind == "sign":
        return pick([g.Sign, g.binarize])(x)
    return g.Relu(x) if kind == "relu" else g.batch_norm(x, channels)


@pytest.mark.parametrize("seed", range(1000 if "SYLVITE_FULL_TESTS" in os.environ else 30))
def test_random_graphs(seed):
    g = Graph(3, 11, 12)
    g.random = np.random.default_rng(seed)
    x, tensors = g.inputs(), [(g.x, g.sample)]
    for _ in range(9):
        y = random_node(g, *tensors[-1], tensors)
        expected = run_onnxruntime(g.model(y).SerializeToString(), x)
        tensors.append((y, expected.shape[1:]))
    assert_same(g.load(y).run(x), expected)

    y = g.MatMul(g.binarize(g.Flatten(y)), g.signs(expected[0].size, 7))
    assert_same(g.load(y).run(x), run_onnxruntime(g.model(y).SerializeToString(), x))


def test_a_deep_graph_needs_no_deep_stack():
    g = Graph(2)
    x = g.x
    for _ in range(1100):
        x = g.Neg(x)
    assert isinstance(g.check(x), sylvite.Network)

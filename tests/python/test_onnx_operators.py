"""Broadcasting, functions, norms, rankings and resampling give what ONNX Runtime gives."""

import itertools
import math

import numpy as np
import pytest

from onnx_support import Graph, cases, onnx

SAMPLE = 8, 4, 6


def image(opset=17, batch="N"):
    """A graph, and a tensor in it that is stored with its channels last."""
    g = Graph(*SAMPLE, opset=opset, batch=batch)
    return g, g.Conv(g.x, g.numbers(8, 8, 1, 1))


AXES = [list(axes) for count in (1, 2, 3) for axes in itertools.combinations((1, 2, 3), count)]


@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Div", "Max", "Min"])
def test_broadcasting_gives_the_same_bits(op):
    g, x = image()
    positive = g.Add(g.Abs(x), 1)
    parts = [positive, *(g.ReduceMax(positive, axes=axes) for axes in AXES)]
    pairs = itertools.permutations(parts, 2)
    g.check([getattr(g, op)(a, g.Sub(g.Mul(b, 2), 8.125)) for a, b in pairs])


@pytest.mark.parametrize(
    "op",
    [
        "ReduceSum",
        "ReduceMean",
        "ReduceMax",
        "ReduceMin",
        "ReduceL1",
        "ReduceL2",
        "ReduceSumSquare",
    ],
)
def test_reductions_over_any_axes(op):
    g, x = image(18)
    g.check([getattr(g, op)(x, axes, keepdims=k) for axes in AXES for k in (0, 1)], tolerance=1e-6)


@pytest.mark.parametrize(
    "op",
    [
        "Celu",
        "Elu",
        "Erf",
        "Exp",
        "Gelu",
        "HardSwish",
        "Mish",
        "Selu",
        "Sigmoid",
        "Softplus",
        "Softsign",
        "Tanh",
    ],
)
def test_functions(op):
    g, x = image(20)
    g.check(getattr(g, op)(x), tolerance=2e-6)


def test_powers_and_roots():
    g, x = image()
    positive = g.Add(g.Abs(x), 0.5)
    powers = [g.Pow(positive, exponent) for exponent in (-1.5, -0.5, 0.5, 0.75)]
    others = [g.Pow(x, 2), g.Pow(x, 3), g.Sqrt(positive), g.Log(positive), g.Reciprocal(positive)]
    g.check([*powers, *others, g.Div(3, positive)], tolerance=1e-6)


def spelled_gelu_tanh(g, x):
    inner = g.Mul(g.Add(x, g.Mul(g.Pow(x, 3), 0.044715)), math.sqrt(2 / math.pi))
    return g.Mul(g.Mul(x, 0.5), g.Add(g.Tanh(inner), 1))


@cases(
    {
        "silu": lambda g, x: g.Mul(x, g.Sigmoid(x)),
        "gelu": lambda g, x: g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, math.sqrt(2))), 1)), 0.5),
        "gelu_tanh": spelled_gelu_tanh,
    }
)
def test_a_function_that_is_spelled_out_is_one_layer(case):
    g, x = image(11)
    g.check(y := case(g, x), tolerance=2e-6)
    assert g.methods(y) == ["conv", "apply"]


def channels_last(g, x):
    return g.Transpose(x, perm=[0, 2, 3, 1])


def spelled_layer_norm(g, x):
    centred = g.Sub(x, g.ReduceMean(x, [1]))
    return g.Div(centred, g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2), [1]), 1e-5)))


def spelled_group_norm(g, x):
    groups = g.InstanceNormalization(g.Reshape(x, [0, 2, -1]), np.ones(2), np.zeros(2))
    return g.Mul(g.Reshape(groups, g.Shape(x)), g.numbers(8, 1, 1))


@cases(
    {
        "layer": lambda g, x: g.LayerNormalization(channels_last(g, x), *g.numbers(2, 8)),
        "layer_on_rows": lambda g, x: g.LayerNormalization(x, g.numbers(6)),
        "layer_on_planes": lambda g, x: g.LayerNormalization(x, *g.numbers(2, 4, 6), axis=2),
        "layer_on_all": lambda g, x: g.LayerNormalization(x, *g.numbers(2, *SAMPLE), axis=1),
        "spelled_layer": spelled_layer_norm,
        "rms": lambda g, x: g.RMSNormalization(channels_last(g, x), g.numbers(8), epsilon=0.1),
        "group": lambda g, x: g.GroupNormalization(x, *g.numbers(2, 8), num_groups=4),
        "spelled_group": spelled_group_norm,
        "instance": lambda g, x: g.InstanceNormalization(x, *g.numbers(2, 8)),
        "l1": lambda g, x: g.LpNormalization(g.Relu(x), axis=2, p=1),
        "l2": lambda g, x: g.LpNormalization(g.Relu(x), axis=1),
        "spelled_l2": lambda g, x: g.Div(
            x, g.Expand(g.Clip(g.ReduceL2(x, [1]), 1e-12), g.Shape(x))
        ),
    }
)
def test_normalisations(case):
    g, x = image(23)
    g.check(case(g, x), tolerance=1e-5)


@pytest.mark.parametrize("axis", [1, 2, -1])
def test_rankings_break_ties_as_onnx_does(axis):
    g = Graph(*SAMPLE)
    outputs = [
        getattr(g, op)(g.x, axis=axis, keepdims=flag, select_last_index=last)
        for op in ("ArgMax", "ArgMin")
        for flag, last in itertools.product((0, 1), repeat=2)
    ]
    for largest in 0, 1:
        outputs += g.with_outputs(g.TopK(g.x, [3], axis=axis, largest=largest), 2)
    g.check(outputs)


@pytest.mark.parametrize(
    "coordinates", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
@pytest.mark.parametrize(
    "rule", ["linear", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
)
def test_resize(rule, coordinates):
    g, x = image()
    options = {"mode": rule} if rule == "linear" else {"nearest_mode": rule}
    options["coordinate_transformation_mode"] = coordinates
    scales = [np.float32([1, 1, *yx]) for yx in [(2, 2), (0.5, 1), (1.5, 0.7), (3, 4)]]
    batch = g.Slice(g.Shape(x), [0], [2])
    sizes = [g.Concat(batch, yx, axis=0) for yx in ([7, 5], [1, 12], [9, 1])]
    outputs = [g.Resize(x, "", s, **options) for s in scales]
    g.check(outputs + [g.Resize(x, "", "", s, **options) for s in sizes], tolerance=1e-5)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_upsample_at_old_opsets(mode):
    for opset, op in (9, "Upsample"), (10, "Resize"):
        g, x = image(opset)
        g.check(getattr(g, op)(x, np.float32([1, 1, 2, 3]), mode=mode), tolerance=1e-5)


def pixel_shuffle(g, x):
    blocks = g.Transpose(g.Reshape(x, [0, 2, 2, 2, 4, 6]), perm=[0, 1, 4, 2, 5, 3])
    return g.Reshape(blocks, [0, 2, 8, 12])


# The channels of the result, and how to make it.
COPIES = {
    "nearest": (8, lambda g, x: g.Resize(x, "", np.float32([1, 1, 2, 2]))),
    "depth_to_space": (2, lambda g, x: g.DepthToSpace(x, blocksize=2)),
    "pixel_shuffle": (2, lambda g, x: g.DepthToSpace(x, blocksize=2, mode="CRD")),
    "spelled_pixel_shuffle": (2, pixel_shuffle),
    "space_to_depth": (32, lambda g, x: g.SpaceToDepth(x, blocksize=2)),
    "reflect": (8, lambda g, x: g.Pad(x, [0, 0, 1, 2, 0, 0, 3, 0], mode="reflect")),
    "edge": (8, lambda g, x: g.Pad(x, [0, 0, 5, 2, 0, 0, 0, 1], mode="edge")),
    "wrap": (8, lambda g, x: g.Pad(x, [0, 0, 1, 2, 0, 0, 1, 0], mode="wrap")),
    "reflect_channels": (11, lambda g, x: g.Pad(x, [0, 1, 0, 0, 0, 2, 0, 0], mode="reflect")),
    "cut": (8, lambda g, x: g.Pad(x, [0, 0, -1, 0, 0, 0, 0, -2])),
    "tile": (16, lambda g, x: g.Tile(x, [1, 2, 3, 2])),
    "expand": (8, lambda g, x: g.Expand(g.Slice(x, [0], [1], [2]), [1, 1, 3, 1])),
}


@cases(COPIES)
def test_copies_of_floats(case):
    g, x = image(19)
    g.check([case[1](g, x), case[1](g, g.x)])


@cases(COPIES)
@pytest.mark.parametrize("bare", [False, True])
def test_copies_of_signs_stay_on_bits(case, bare):
    (g, x), (channels, copy) = image(19), case
    signs = g.Sign(x) if bare else g.Where(g.Greater(x, g.numbers(8, 1, 1)), 1, -1)
    g.check(g.Conv(copy(g, signs), g.signs(4, channels, 2, 2), pads=[1] * 4), binary=1)


@pytest.mark.parametrize("binary", [False, True])
@cases(
    {
        "plain": {},
        "stride": {"strides": [2, 3], "pads": [1, 0, 0, 1], "output_padding": [1, 2]},
        "groups": {"strides": [2, 2], "group": 2, "dilations": [2, 1]},
        "same": {"strides": [2, 2], "auto_pad": "SAME_UPPER"},
        "shape": {"strides": [2, 2], "output_shape": [8, 11]},
    }
)
def test_transposed_convolution(case, binary):
    g, x = image()
    weights = g.signs(8, 3, 3, 2) / 2 if binary else g.numbers(8, 3, 3, 2)
    y = g.ConvTranspose(
        g.binarize(x) if binary else x, weights, g.numbers(3 * case.get("group", 1)), **case
    )
    g.check(y)
    assert ("binary_conv_transpose" in g.methods(y)) == binary


def test_operators_on_sequences():
    g = Graph(4, 9)
    x = g.ConvTranspose(g.x, g.numbers(4, 3, 3), strides=[2])
    longer = g.Resize(x, "", np.float32([1, 1, 2]), mode="linear")
    g.check([longer, g.Pad(x, [0, 0, 2] * 2, mode="reflect"), g.Tile(x, [1, 1, 2])])


def test_where_chooses_between_computed_tensors():
    g, x = image()
    other = g.ReduceMax(g.x, axes=[1])
    either = g.Or(g.Less(x, -1), g.Greater(g.x, 1))
    g.check([g.Where(g.Greater(x, other), g.Mul(x, 1e9), other), g.Where(either, 0.1, x)])


def test_an_input_scale_and_a_gate_join_the_binary_layer():
    g, x = image()
    sums = g.Conv(g.Sign(x), g.signs(8, 8, 3, 3) * g.scales(8, 1, 1, 1), pads=[1] * 4)
    size = g.AveragePool(g.ReduceMean(g.Abs(x), axes=[1]), kernel_shape=[3, 3], pads=[1] * 4)
    gate = g.Sigmoid(g.Conv(g.GlobalAveragePool(x), g.numbers(8, 8, 1, 1)))
    for factor in size, gate, g.Expand(gate, g.Shape(x)):
        network = g.check(g.Add(g.Mul(sums, factor), x), binary=1, tolerance=1e-5)
        kernels = [layer.kernel for layer in network.layers()]
        assert "binary conv 3x3, scale, multiply, add" in kernels, kernels


def test_a_dense_block_joins_each_part_once():
    g = Graph(32, 3, 3)
    parts = [g.Conv(g.x, g.numbers(32, 32, 1, 1))]
    for count in range(1, 5):
        parts.append(g.Conv(g.binarize(g.Concat(*parts, axis=1)), g.signs(32, 32 * count, 1, 1)))
    network = g.check(g.GlobalMaxPool(g.Concat(*parts, axis=1)), binary=4)
    assert len(network.layers()) == 7, str(network)


def test_integer_outputs_may_be_used_as_floats():
    g, x = image()
    g.check(g.Mul(g.Cast(g.ArgMax(x, axis=1), to=onnx.TensorProto.FLOAT), x))

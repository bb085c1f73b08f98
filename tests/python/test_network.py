"""The builder's binding, against PyTorch. The C++ tests cover the folding and the executor."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sylvite
from support import assert_same, every_layout, run_python

RANDOM = np.random.default_rng(9)
PIXELS = RANDOM.integers(0, 100, (3, 4, 9, 8)).astype(np.float32)


def signs(*shape):
    return RANDOM.choice([-1.0, 1.0], shape).astype(np.float32)


def test_every_layer_with_its_options():
    torch = pytest.importorskip("torch")
    f, t = torch.nn.functional, torch.from_numpy
    first, second, third, last = signs(6, 3, 2, 2), signs(8, 2, 2, 6), signs(5, 128), signs(4, 5)
    scale, slope = 3 * signs(6), signs(8) / 4

    b = sylvite.NetworkBuilder(PIXELS.shape[1:])
    x = b.conv(b.input(), first, stride=(1, 2), padding=(2, 1, 0, 3), dilation=(2, 1), groups=2)
    x = b.sign(b.affine(x, scale, 3), zero_is_positive=True)
    x = b.binary_conv(x, sylvite.pack_bits(second), padding=1, pad_value=-1)
    x = b.max_pool(b.prelu(x, slope), 2, ceil_mode=True)
    x = b.add(b.avg_pool(x, 2, 1, (1, 1, 0, 0), count_include_pad=False), b.clip(x, -1, 4))
    x = b.flatten(b.reshape(b.sign(x, threshold=7), (2, 8, 8)), "NCHW")
    assert b.shape(x) == (128,)
    scores = b.dense(b.relu(b.divide(b.binary_dense(x, sylvite.pack_bits(third)), 8)), last)

    y = f.pad(t(PIXELS), (1, 3, 2, 0))
    y = f.conv2d(y, t(first).permute(0, 3, 1, 2), None, (1, 2), 0, (2, 1), 2)
    y = torch.where(y * t(scale)[:, None, None] + 3 >= 0, 1.0, -1.0)
    y = f.conv2d(f.pad(y, (1, 1, 1, 1), value=-1), t(second).permute(0, 3, 1, 2))
    y = f.max_pool2d(f.prelu(y, t(slope)), 2, ceil_mode=True)
    y = f.avg_pool2d(y, 2, 1, 1, count_include_pad=False)[..., :-1, :-1] + y.clamp(-1, 4)
    y = torch.where(y > 7, 1.0, -1.0).permute(0, 2, 3, 1).reshape(3, 2, 8, 8).permute(0, 3, 1, 2)
    y = (y.flatten(1) @ t(third).T / 8).relu() @ t(last).T

    assert y.unique().numel() > 4
    assert torch.equal(b.build(scores).run(t(PIXELS)), y)
    torch.testing.assert_close(b.build(b.softmax(scores)).run(t(PIXELS)), y.softmax(1))
    torch.testing.assert_close(b.build(b.log_softmax(scores)).run(t(PIXELS)), y.log_softmax(1))


REALS = RANDOM.uniform(0.1, 3, (2, 4, 6, 8)).astype(np.float32)
TAPS = signs(4, 3, 3, 2)  # For PyTorch's conv_transpose2d, in two groups.
FILTERS = TAPS.reshape(2, 2, 3, 3, 2).transpose(0, 2, 3, 4, 1).reshape(6, 3, 2, 2)
SPREAD = {"stride": (2, 3), "padding": 1, "dilation": (2, 1), "groups": 2, "output_padding": (1, 0)}

# The builder's method on a value, and the same on a tensor, where f is torch.nn.functional.
LAYERS = {
    **{
        name: (lambda b, x, name=name: b.apply(x, name), lambda f, x, name=name: getattr(x, name)())
        for name in ("sigmoid", "tanh", "erf", "exp", "log", "sqrt")
    },
    "silu": (lambda b, x: b.apply(x, "silu"), lambda f, x: f.silu(x)),
    "gelu": (lambda b, x: b.apply(x, "gelu"), lambda f, x: f.gelu(x)),
    "gelu_tanh": (lambda b, x: b.apply(x, "gelu_tanh"), lambda f, x: f.gelu(x, approximate="tanh")),
    "hard_swish": (lambda b, x: b.apply(x, "hard_swish"), lambda f, x: f.hardswish(x)),
    "softplus": (lambda b, x: b.apply(x, "softplus"), lambda f, x: f.softplus(x)),
    "power": (lambda b, x: b.power(x, 1.7), lambda f, x: x**1.7),
    "ternary_sign": (
        lambda b, x: b.ternary_sign(b.clip(x, 1, 2), [0, 1, 1.5, 2]),
        lambda f, x: (x.clamp(1, 2) - x.new([0, 1, 1.5, 2])[:, None, None]).sign(),
    ),
    "subtract": (
        lambda b, x: b.subtract(b.reduce(x, "mean"), x),
        lambda f, x: x.mean(1, True) - x,
    ),
    "multiply": (
        lambda b, x: b.multiply(b.avg_pool(x), b.reduce(x, "sum")),
        lambda f, x: x.mean((2, 3), True) * x.sum(1, True),
    ),
    "divide": (lambda b, x: b.divide(x, b.reduce(x, "max")), lambda f, x: x / x.amax(1, True)),
    "bounds": (
        lambda b, x: b.minimum(b.maximum(x, b.avg_pool(x)), b.constant(np.full((1, 8, 1), 2))),
        lambda f, x: x.maximum(x.mean((2, 3), True)).clamp(max=2),
    ),
    "reduce_groups": (
        lambda b, x: b.reduce(x, "min", groups=2),
        lambda f, x: x.unflatten(1, (2, 2)).amin(2),
    ),
    "top_k": (lambda b, x: b.top_k(x, 3, largest=False), lambda f, x: x.topk(3, 1, False)[0]),
    "top_k_indices": (lambda b, x: b.top_k_indices(x, 2), lambda f, x: x.topk(2, 1)[1].float()),
    "layer_norm": (
        lambda b, x: b.layer_norm(x, 0.1),
        lambda f, x: f.layer_norm(x.transpose(1, 3), [4], eps=0.1).transpose(1, 3),
    ),
    "rms_norm": (
        lambda b, x: b.rms_norm(x),
        lambda f, x: f.rms_norm(x.transpose(1, 3), [4], eps=1e-6).transpose(1, 3),
    ),
    "group_norm": (lambda b, x: b.group_norm(x, 2), lambda f, x: f.group_norm(x, 2)),
    "l2_normalize": (lambda b, x: b.l2_normalize(x), lambda f, x: f.normalize(x)),
    "nearest": (
        lambda b, x: b.resize(x, scale_y=1.5, scale_x=2, coordinates="asymmetric", nearest="floor"),
        lambda f, x: f.interpolate(x, scale_factor=(1.5, 2)),
    ),
    "linear": (
        lambda b, x: b.resize(x, size=(5, 19), sampling="linear"),
        lambda f, x: f.interpolate(x, (5, 19), mode="bilinear"),
    ),
    "align_corners": (
        lambda b, x: b.resize(x, size=11, sampling="linear", coordinates="align_corners"),
        lambda f, x: f.interpolate(x, 11, mode="bilinear", align_corners=True),
    ),
    **{
        ours: (
            lambda b, x, mode=ours: b.pad(x, (1, 2, 3, 0), mode),
            lambda f, x, mode=theirs: f.pad(x, (2, 0, 1, 3), mode),
        )
        for ours, theirs in (("reflect", "reflect"), ("edge", "replicate"), ("wrap", "circular"))
    },
    "constant": (
        lambda b, x: b.pad(x, (1, -2, 0, 1), value=7),
        lambda f, x: f.pad(x, (-2, 1, 1, 0), value=7),
    ),
    "tile": (lambda b, x: b.tile(x, (2, 3)), lambda f, x: x.tile(2, 3)),
    "expand": (
        lambda b, x: b.expand(b.max_pool(x), x),
        lambda f, x: x.amax((2, 3), True).expand_as(x),
    ),
    "depth_to_space": (
        lambda b, x: b.depth_to_space(b.concat(x, b.power(x, 2)), 2, "channels_first"),
        lambda f, x: f.pixel_shuffle(x.repeat(1, 2, 1, 1) ** x.new([[[1]]] * 4 + [[[2]]] * 4), 2),
    ),
    "space_to_depth": (
        lambda b, x: b.space_to_depth(x, 2, "channels_first"),
        lambda f, x: f.pixel_unshuffle(x, 2),
    ),
    "conv_transpose": (
        lambda b, x: b.conv_transpose(x, FILTERS, **SPREAD),
        lambda f, x: f.conv_transpose2d(x, x.new(TAPS), **SPREAD),
    ),
    "binary_conv_transpose": (
        lambda b, x: b.binary_conv_transpose(b.sign(x, 1.5), sylvite.pack_bits(FILTERS), **SPREAD),
        lambda f, x: f.conv_transpose2d((x - 1.5).sign(), x.new(TAPS), **SPREAD),
    ),
}


@pytest.mark.parametrize(("ours", "theirs"), LAYERS.values(), ids=LAYERS)
def test_each_further_layer(ours, theirs):
    torch = pytest.importorskip("torch")
    b = sylvite.NetworkBuilder(REALS.shape[1:])
    x = torch.from_numpy(REALS)
    torch.testing.assert_close(b.build(ours(b, b.input())).run(x), theirs(torch.nn.functional, x))


def two_inputs_and_outputs():
    b = sylvite.NetworkBuilder((4, 2, 2), free_height=True, free_width=True)
    gated = b.multiply(b.input(), b.add_input((1, 1, 4), "NHWC"))
    b.add_output(b.name(b.max_pool(gated, 2), "halving"), "NHWC")
    b.add_output(b.top_k_indices(gated, 1), sample=(-2, -3), as_integers=True)
    return b.build()


@every_layout
def test_several_inputs_and_outputs_of_free_sizes(lay_out):
    network = two_inputs_and_outputs()
    assert network.input_shapes == ((4, 2, 2), (1, 1, 4))
    assert network.output_shapes == ((1, 1, 4), (2, 2))
    gate = np.int8([[[[1, 2, 3, 1]]], [[[2, 1, -1, 2]]]])
    for height, width in (6, 8), (2, 4), (6, 8):
        x = REALS[:, :, :height, :width]
        gated = x.transpose(0, 2, 3, 1) * gate
        pooled = gated.reshape(2, height // 2, 2, width // 2, 2, 4).max((2, 4))
        out = lay_out(np.zeros_like(pooled))
        given, indices = network.run(lay_out(x), gate, out=(out, None))
        assert given is out
        assert_same(out.astype(np.float32), pooled)
        assert_same(indices, gated.argmax(3))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda run, x, g: run(x), ValueError, "number of inputs is 1 but must be 2"),
        (lambda run, x, g: run(x, g[:1]), ValueError, r"inputs\[1\] has 1 samples"),
        (lambda run, x, g: run(x, "g"), TypeError, r"more\[0\]"),
        (lambda run, x, g: run(x[:, 1:], g), ValueError, r"\[N, 4, any, any\]"),
        (lambda run, x, g: run(x[..., :1], g), ValueError, "does not suit the layer halving"),
        (lambda run, x, g: run(x, g, out=x), TypeError, "tuple or list of 2 arrays"),
        (lambda run, x, g: run(x, g, out=[None, x[:, 0].copy()]), TypeError, r"out\[1\].*int64"),
    ],
)
def test_refusals_of_several_inputs_and_outputs(call, error, message):
    with pytest.raises(error, match=message):
        call(two_inputs_and_outputs().run, REALS, signs(2, 1, 1, 4))


@every_layout
@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int8])
def test_arrays_of_any_layout(lay_out, dtype):
    b = sylvite.NetworkBuilder(PIXELS.shape[1:], "NCHW")
    network = b.build(b.affine(b.input(), lay_out(np.arange(4.0))), "NHWC")
    expected = PIXELS.transpose(0, 2, 3, 1) * np.arange(4, dtype=np.float32)
    assert_same(network.run(lay_out(PIXELS.astype(dtype))), expected)
    out = lay_out(np.zeros_like(expected))
    assert network.run(PIXELS.astype(dtype), out=out) is out
    assert_same(out.astype(np.float32), expected)
    assert network.run(PIXELS[:0]).shape == (0, 9, 8, 4)


@pytest.mark.parametrize("channels", [[7, -1, 0, 4, 4], [-1] * 5 + [*range(8)] * 2])
def test_concat_and_gather(channels):
    b = sylvite.NetworkBuilder(PIXELS.shape[1:])
    y = b.gather(b.concat(b.sign(b.input(), 50), b.input()), channels, fill=0.5)
    x = PIXELS.astype(np.float32)
    joined = np.concatenate([np.where(x > 50, 1, -1), x, np.full_like(x, 0.5)], 1, dtype=np.float32)
    assert_same(b.build(y).run(x), joined[:, channels])


FIRST_LAYERS = {
    "none": lambda b, x: x,
    "sign": lambda b, x: b.sign(x),
    "clip": lambda b, x: b.clip(x, 0, 1),
    "pixel_conv": lambda b, x: b.sign(b.conv(x, np.ones((2, 3, 3, 4)))),
    "strided_conv": lambda b, x: b.conv(x, np.ones((2, 1, 1, 4)), stride=3),
    "max_pool": lambda b, x: b.max_pool(x),
    "gather": lambda b, x: b.gather(x, [0]),
}


@every_layout
@pytest.mark.parametrize("layer", FIRST_LAYERS.values(), ids=FIRST_LAYERS)
def test_a_nan_or_an_infinity_spoils_just_its_sample(lay_out, layer):
    b = sylvite.NetworkBuilder(PIXELS.shape[1:])
    network = b.build(layer(b, b.input()))
    x = np.tile(PIXELS, (300, 1, 1, 1))  # Several chunks for each thread.
    expected = network.run(x)
    out = lay_out(np.zeros_like(expected))
    x[[0, 500, -1], [1, 2, 3], [1, 4, 8], [1, 4, 7]] = np.nan, np.inf, -np.inf
    expected[[0, 500, -1]] = np.nan
    assert_same(network.run(lay_out(x), out=out).astype(np.float32), expected)


@pytest.mark.parametrize(
    ("shape", "window", "value"),
    [
        ((512, 512, 1), None, 255),
        ((2048, 2048, 1), None, 0.1),
        ((1, 300_000, 3), None, 0.1),
        ((300_000, 1, 2), None, 0.1),
        ((100, 100, 70), None, 0.1),
        ((300, 3000, 1), 300, 0.1),
    ],
)
def test_long_averages_do_not_drift(shape, window, value):
    b = sylvite.NetworkBuilder(shape, "NHWC")
    means = b.build(b.avg_pool(b.input(), window)).run(np.full((1, *shape), value, np.float32))
    assert (means == np.float32(value)).all()


@pytest.mark.parametrize("groups", [1, 2])
def test_long_sums_do_not_drift(groups):
    b = sylvite.NetworkBuilder((2, 300, 300))
    network = b.build(b.conv(b.input(), np.ones((2, 300, 300, 2 // groups)), groups=groups))
    sums = network.run(np.full((3, 2, 300, 300), 0.1, np.float32))
    np.testing.assert_allclose(sums, 18_000 / groups, rtol=1e-6)


def test_long_sums_of_pixels_times_signs_are_correctly_rounded():
    random = np.random.default_rng(1)
    x = random.integers(200, 256, (4, 200_001), np.uint8)
    weights = np.where(random.random((3, x.shape[1])) < 0.9, 1, -1)
    exact = x.astype(np.int64) @ weights.T
    assert exact.min() > 2**24
    b = sylvite.NetworkBuilder(x.shape[1])
    network = b.build(b.binary_dense(b.input(), sylvite.pack_bits(weights)))
    assert_same(network.run(x), exact.astype(np.float32))


@pytest.mark.parametrize("on_bits", [False, True])
@pytest.mark.parametrize("groups", [1, 4])
def test_padding_that_convolutions_skip_costs_nothing(on_bits, groups):
    far = 10**8
    x, weights = signs(2, 4, 3, 3), signs(4, 3, 3, 4 // groups)
    b = sylvite.NetworkBuilder(x.shape[1:])
    source = b.sign(b.input()) if on_bits else b.input()

    def run(**options):
        y = b.binary_conv(source, sylvite.pack_bits(weights), groups=groups, **options)
        return b.build(y).run(x)

    # Windows or taps that are 3 apart already miss the image.
    assert_same(run(padding=far, stride=far), run(padding=3, stride=3))
    assert_same(run(padding=far, dilation=far), run(padding=3, dilation=3))


@pytest.mark.parametrize("on_bits", [False, True])
def test_padding_costs_pools_nothing(on_bits):
    x = signs(500, 4, 2, 2)
    b = sylvite.NetworkBuilder(x.shape[1:])
    source = b.sign(b.input()) if on_bits else b.input()
    window = (30_000, 30_000, 29_998)  # One window, which holds all of the image.
    assert_same(b.build(b.max_pool(source, *window)).run(x), x.max((2, 3), keepdims=True))
    means = b.build(b.avg_pool(source, *window, count_include_pad=False)).run(x)
    assert_same(means, x.mean((2, 3), keepdims=True))


def test_a_network_outlives_its_builder_and_serves_threads():
    weights = signs(7, 300)
    b = sylvite.NetworkBuilder(300)
    network = b.build(b.binary_dense(b.sign(b.input()), sylvite.pack_bits(weights)))
    del b
    batches = [signs(count, 300) for count in range(1, 400, 13)]
    with ThreadPoolExecutor(4) as pool:
        for x, scores in zip(batches, pool.map(network.run, batches), strict=True):
            assert_same(scores, x @ weights.T)


def test_zero_stays_positive_when_subnormals_are_flushed():
    pytest.importorskip("torch")
    code = """
import numpy as np, sylvite, torch
torch.set_flush_denormal(True)
b = sylvite.NetworkBuilder(9)
assert (b.build(b.sign(b.input(), zero_is_positive=True)).run(np.zeros((1, 9), "f")) == 1).all()
"""
    process = run_python("-c", code)
    assert process.returncode == 0, process.stderr


def test_refuses_cuda_arrays():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    b = sylvite.NetworkBuilder(3)
    with pytest.raises(RuntimeError, match=r"^Network\.run: .* must be on the CPU"):
        b.build(b.input()).run(torch.ones(1, 3, device="cuda"))


def test_description():
    b = sylvite.NetworkBuilder((5, 5, 3), "NHWC")
    network = b.build(b.sign(b.name(b.conv(b.input(), signs(4, 2, 2, 3) / 3), "stem é")), "NHWC")
    assert (network.input_shape, network.output_shape) == ((5, 5, 3), (4, 4, 4))
    assert repr(network) == "<sylvite.Network from (5, 5, 3) to (4, 4, 4)>"
    stem = network.profile()[1]
    assert (stem.name, stem.kernel) == ("stem é", "float conv 2x2, threshold")
    assert (stem.shape, stem.gives_bits, stem.multiply_adds) == ((4, 4, 4), True, 64 * 12)
    assert stem.seconds > 0 == network.layers()[1].seconds
    assert "float conv 2x2, threshold  4x4x4 bits" in str(network)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda b, x: b.relu(0), TypeError, "relu: x is 0 but must be a Value"),
        (lambda b, x: b.relu(None), TypeError, "relu: x is None but"),
        (lambda b, x: b.relu(sylvite.NetworkBuilder(3).input()), ValueError, "this builder"),
        (lambda b, x: b.conv(x, signs(2, 3)), ValueError, "weights has shape .* rank 4"),
        (lambda b, x: b.binary_conv(x, signs(2, 1, 1, 3)), TypeError, "weights .* pack_bits"),
        (lambda b, x: b.affine(x, [1, 2]), ValueError, "scale has 2 elements .* 3 channels"),
        (lambda b, x: b.affine(x, "1"), TypeError, "scale is '1' but must be a real number"),
        (lambda b, x: b.affine(x, []), ValueError, "^affine: scale has 0 values but"),
        (lambda b, x: b.reshape(x, [1] * 9), ValueError, "^reshape: shape has 9 axes but"),
        (lambda b, x: b.avg_pool(x, 3), ValueError, r"^avg_pool: kernel size is \[3, 3\] but"),
        (
            lambda b, x: b.dense(b.flatten(x, "NHWC"), np.ones((0, 12))),
            ValueError,
            r"^dense: weights has shape \[0, 12\] but",
        ),
        (lambda b, x: b.gather(x, [0, 3]), ValueError, "channels holds 3 but .* -1 to 2"),
        (lambda b, x: b.gather(x, [-2]), ValueError, "channels holds -2 but"),
        (lambda b, x: b.gather(x, []), ValueError, r"shape is \[2, 2, 0\] but"),
        (lambda b, x: b.gather(x, [-1], np.nan), ValueError, "fill .* finite"),
        (lambda b, x: b.concat(x, b.max_pool(x)), ValueError, "differ only in its channels"),
        (lambda b, x: b.flatten(x, "CHW"), ValueError, "layout is 'CHW' but"),
        (lambda b, x: b.build(x, sample=(5,)), ValueError, r"sample is \[5\] but"),
        (lambda b, x: b.build(x).run(signs(3, 2, 2)), ValueError, r"shape \[N, 3, 2, 2\]"),
        (lambda b, x: b.build(x).run(np.ones((1, 3, 2, 2))), TypeError, "x has type float64"),
        (lambda b, x: sylvite.NetworkBuilder((1, 3, 2, 2)), ValueError, "sample is .* 1 to 3"),
    ],
)
def test_refusals(call, error, message):
    b = sylvite.NetworkBuilder((3, 2, 2))
    with pytest.raises(error, match=message):
        call(b, b.input())

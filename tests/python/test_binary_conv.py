import copy
import pickle

import numpy as np
import pytest

import sylvite
from support import assert_same, every_layout

RANDOM = np.random.default_rng(9)


def signs(*shape):
    return RANDOM.choice(np.float32([-1, 1]), shape)


def pack(values):
    return sylvite.pack_bits(values > 0)


def convolved(x, w, stride=1, padding=0, dilation=1, groups=1, pad_value=0):
    """NHWC images with OHWI filters, by PyTorch."""
    torch = pytest.importorskip("torch")
    top, left, bottom, right = np.resize(padding, 4)
    x = np.pad(x, [(0, 0), (top, bottom), (left, right), (0, 0)], constant_values=pad_value)
    x, w = (torch.from_numpy(array).permute(0, 3, 1, 2) for array in (x, w))
    dots = torch.nn.functional.conv2d(x, w, None, stride, 0, dilation, groups)
    return dots.permute(0, 2, 3, 1).round().int().numpy()


X, W = signs(2, 7, 6, 48), signs(35, 3, 3, 48)
SCALE, BIAS = RANDOM.normal(size=(2, 35)).astype(np.float32)
THRESHOLDS = RANDOM.integers(-10, 30, 35, np.int32)


@pytest.fixture
def filters():
    return sylvite.BinaryFilters(pack(W), 48, padding=1)


@pytest.mark.parametrize(
    ("channels", "outputs", "kernel", "options"),
    [
        (16, 32, (2, 2), {}),
        (20, 50, (5, 5), {"padding": 2, "pad_value": -1}),
        (64, 10, (3, 1), {"stride": (1, 2), "padding": (2, 0, 1, 3), "pad_value": 1}),
        (100, 43, (3, 3), {"dilation": 2, "padding": (2, 1)}),
        (60, 60, (3, 3), {"groups": 3, "stride": 2, "padding": 1}),
        (40, 80, (3, 3), {"groups": 40, "padding": 1}),
        (33, 7, (9, 8), {}),
    ],
)
def test_equals_pytorch_also_after_pickling(channels, outputs, kernel, options):
    x, w = signs(2, 9, 8, channels), signs(outputs, *kernel, channels // options.get("groups", 1))
    filters = sylvite.BinaryFilters(pack(w), channels, **options)
    assert (filters.outputs, filters.channels, filters.kernel_size) == (outputs, channels, kernel)
    for same in filters, pickle.loads(pickle.dumps(filters)), copy.deepcopy(filters):
        assert_same(sylvite.binary_conv2d(pack(x), same), convolved(x, w, **options))


@every_layout
def test_float_output_in_any_layout(lay_out):
    filters = sylvite.BinaryFilters(lay_out(pack(W)), 48, padding=1)
    dots = convolved(X, W, padding=1).astype(np.float32)
    residual = RANDOM.normal(size=dots.shape).astype(np.float32)
    out = lay_out(np.zeros_like(dots))
    options = {"scale": lay_out(SCALE), "bias": lay_out(BIAS), "residual": lay_out(residual)}
    assert sylvite.binary_conv2d(lay_out(pack(X)), filters, **options, out=out) is out
    np.testing.assert_array_equal(out, dots * SCALE + BIAS + residual)


def test_the_residual_may_be_the_output(filters):
    dots = convolved(X, W, padding=1).astype(np.float32)
    out = np.full(dots.shape, 0.5, np.float32)
    assert_same(sylvite.binary_conv2d(pack(X), filters, residual=out, out=out), dots + 0.5)


@every_layout
def test_fused_pooling_equals_pooling_the_bits(filters, lay_out):
    dots, flip = convolved(X, W, padding=1), SCALE < 0
    options = {"thresholds": lay_out(THRESHOLDS), "flip": lay_out(pack(flip))}
    bits = sylvite.binary_conv2d(pack(X), filters, **options)
    assert_same(bits, pack((dots > THRESHOLDS) ^ flip))

    expected = pack((dots[:, :6].reshape(2, 3, 2, 2, 3, 35).max((2, 4)) > THRESHOLDS) ^ flip)
    assert_same(sylvite.binary_conv2d(pack(X), filters, **options, pool=(2, 3)), expected)
    assert_same(sylvite.max_pool_bits(lay_out(bits), (2, 3), flip=options["flip"]), expected)


@pytest.mark.parametrize("zero_is_positive", [False, True])
@pytest.mark.parametrize("outputs", [1, 8])  # For each channel; one makes the layer depthwise.
def test_sign_thresholds_give_the_sign_of_every_dot(zero_is_positive, outputs):
    sizes = np.array([0, 5e-324, 1e-300, 0.1, 0.3, 1, 3, 6, 1e300, 1.7e308])
    gain, offset = (grid.ravel() for grid in np.meshgrid(*[np.append(sizes, -sizes)] * 2))
    channels = len(gain) // outputs
    x = np.tril(np.ones((13, 12)), -1)[:, None, :, None].repeat(channels, 3)  # 0 to 12 ones.
    ones = pack(np.ones((len(gain), 1, 12, 1)))
    filters = sylvite.BinaryFilters(ones, channels, groups=channels)
    thresholds, flip = sylvite.sign_thresholds(gain, offset, zero_is_positive=zero_is_positive)
    with np.errstate(over="ignore"):
        z = gain * np.arange(-12, 13, 2).reshape(13, 1, 1, 1) + offset
    assert_same(
        sylvite.binary_conv2d(pack(x), filters, thresholds=thresholds, flip=flip),
        pack(z >= 0 if zero_is_positive else z > 0),
    )


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64", "int64"])
def test_sign_thresholds_take_tensors_of_any_real_type(dtype):
    torch = pytest.importorskip("torch")
    gain, offset = torch.tensor([[2, -2], [-7, -7]], dtype=getattr(torch, dtype))
    thresholds, flip = sylvite.sign_thresholds(gain, offset)
    assert torch.equal(thresholds, torch.tensor([3, -4], dtype=torch.int32))
    assert torch.equal(flip, torch.tensor([2], dtype=torch.uint32))


@pytest.mark.parametrize(
    ("gain", "offset", "error", "message"),
    [
        ([1, np.nan], [0, 0], ValueError, r"gain\[1\] is nan but must be finite"),
        ([1], [-np.inf], ValueError, r"offset\[0\] is -inf but must be finite"),
        ([1, 2], [0], ValueError, r"offset has shape \[1\] but must have shape \[2\]"),
        ([[1]], [0], ValueError, "gain has shape .* must have rank 1"),
        ([1j], [0], TypeError, "gain has type complex128 but must be real"),
    ],
)
def test_sign_thresholds_refuse_bad_arguments(gain, offset, error, message):
    with pytest.raises(error, match=f"^sign_thresholds: {message}"):
        sylvite.sign_thresholds(gain, offset)


def test_overlapping_pools_equal_pytorch():
    torch = pytest.importorskip("torch")
    x = RANDOM.normal(-1.5, 1, (2, 9, 8, 70))
    expected = torch.max_pool2d(torch.from_numpy(x).permute(0, 3, 1, 2), 3, 2, 1)
    assert_same(sylvite.max_pool_bits(pack(x), 3, 2, 1), pack(expected.permute(0, 2, 3, 1).numpy()))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"filters": None}, TypeError, "filters is None but must be a sylvite.BinaryFilters"),
        ({"x": X}, TypeError, "x has type float32"),
        ({"x": pack(X[..., :32])}, ValueError, "48 channels need 2 words"),
        ({"pool": 2}, ValueError, "pool needs thresholds"),
        ({"flip": pack(SCALE)}, ValueError, "flip needs thresholds"),
        ({"thresholds": THRESHOLDS, "bias": BIAS}, ValueError, "cannot be combined"),
        ({"thresholds": SCALE}, TypeError, "thresholds has type float32"),
        ({"thresholds": THRESHOLDS, "pool": 7}, ValueError, r"pool is \[7, 7\]"),
        ({"scale": SCALE[1:]}, ValueError, r"scale has shape \[34\]"),
    ],
)
def test_errors_name_the_argument(filters, options, error, message):
    with pytest.raises(error, match=message):
        sylvite.binary_conv2d(**{"x": pack(X), "filters": filters, **options})


def test_filters_refuse_what_does_not_fit():
    with pytest.raises(ValueError, match="pad_value is 2"):
        sylvite.BinaryFilters(pack(W), 48, pad_value=2)
    with pytest.raises(ValueError, match="groups is 2"):
        sylvite.BinaryFilters(pack(W), 96, groups=2)
    with pytest.raises(ValueError, match="never finished"):
        sylvite.binary_conv2d(pack(X), sylvite.BinaryFilters.__new__(sylvite.BinaryFilters))

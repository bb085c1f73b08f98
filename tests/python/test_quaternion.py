"""The quaternion functions against NumPy."""

import itertools

import numpy as np
import pytest

import sylvite
from support import assert_same, every_layout

CONJUGATE = np.array([1, -1, -1, -1], np.float32)
STRIDE, PADDING, SIZE = (2, 1), (1, 0, 2, 1), (6, 5)
X, Y, W = (
    np.random.default_rng(0).integers(-8, 9, shape).astype(np.float32)
    for shape in [(2, *SIZE, 3, 4), (2, 4, 5, 2, 4), (3, 2, 2, 3, 4)]
)


def hamilton(a, b):
    real = a[..., :1] * b[..., :1] - (a[..., 1:] * b[..., 1:]).sum(-1, keepdims=True)
    vector = a[..., :1] * b[..., 1:] + b[..., :1] * a[..., 1:] + np.cross(a[..., 1:], b[..., 1:])
    return np.concatenate([real, vector], -1)


def reference(side):
    """Every operator's result, tap by tap. Small integers keep all sums exact."""
    product = hamilton if side == "right" else lambda a, b: hamilton(b, a)
    top, left, bottom, right = PADDING
    padded = np.pad(X, [(0, 0), (top, bottom), (left, right), (0, 0), (0, 0)])
    conv, transposed_grad, weight, transposed_weight = map(np.zeros_like, [Y, Y, W, W])
    conv_grad, transposed = np.zeros_like(padded), np.zeros_like(padded)
    for ky, kx in itertools.product(*map(range, W.shape[:2])):
        tap = np.s_[:, ky : ky + 8 : STRIDE[0], kx : kx + 5 : STRIDE[1]]
        x, y, w = padded[tap][:, :, :, None], Y[:, :, :, :, None], W[ky, kx]
        conv += product(x, w).sum(4)
        transposed_grad += product(x, w * CONJUGATE).sum(4)
        transposed[tap] += product(y, w).sum(3)
        conv_grad[tap] += product(y, w * CONJUGATE).sum(3)
        weight[ky, kx] = product(x * CONJUGATE, y).sum((0, 1, 2))
        transposed_weight[ky, kx] = product(y * CONJUGATE, x).sum((0, 1, 2))
    inside = np.s_[:, top:-bottom, left:-right]
    return [conv, conv_grad[inside], transposed[inside], transposed_grad, weight, transposed_weight]


def calls(x, y, w):
    return [
        (sylvite.quaternion_conv2d, (x, w), {}),
        (sylvite.quaternion_conv2d_input_grad, (y, w, SIZE), {}),
        (sylvite.quaternion_conv_transpose2d, (y, w, SIZE), {}),
        (sylvite.quaternion_conv_transpose2d_input_grad, (x, w), {}),
        (sylvite.quaternion_conv2d_weight_grad, (x, y, (3, 2)), {}),
        (sylvite.quaternion_conv2d_weight_grad, (x, y, (3, 2)), {"transpose": True}),
    ]


@pytest.mark.parametrize("precision", ["double", "single"])
@pytest.mark.parametrize("side", ["right", "left"])
def test_matches_numpy(side, precision):
    for (function, arguments, extra), expected in zip(calls(X, Y, W), reference(side), strict=True):
        options = {"weight_side": side, "precision": precision, **extra}
        assert_same(function(*arguments, STRIDE, PADDING, **options), expected)


@every_layout
def test_any_layout_and_unchanged_inputs(lay_out):
    inputs = [lay_out(values) for values in (X, Y, W)]
    for (function, arguments, extra), expected in zip(
        calls(*inputs), reference("right"), strict=True
    ):
        out = lay_out(np.full_like(expected, np.nan))
        assert function(*arguments, STRIDE, PADDING, out=out, **extra) is out
        np.testing.assert_array_equal(out, expected)
    assert all(map(np.array_equal, inputs, (X, Y, W)))


@pytest.mark.parametrize(
    ("mode", "numpy_mode"),
    [("zeros", "constant"), ("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")],
)
def test_dilation_groups_and_same_padding(mode, numpy_mode):
    x, w = np.concatenate([X, -X[::-1]], 3), W
    options = {"padding": "same", "dilation": (2, 3), "groups": 2, "padding_mode": mode}
    dense = np.zeros((5, 4, 2, 6, 4), np.float32)
    dense[::2, ::3, 0, :3], dense[::2, ::3, 1, 3:] = w[:, :, 0], w[:, :, 1]
    padded = np.pad(x, [(0, 0), (2, 2), (1, 2), (0, 0), (0, 0)], numpy_mode)
    y = sylvite.quaternion_conv2d(x, w, **options)
    assert_same(y, sylvite.quaternion_conv2d(padded, dense))
    # Each gradient is the transpose of a linear map.
    dy = np.sign(y)
    dx = sylvite.quaternion_conv2d_input_grad(dy, w, SIZE, **options)
    dw = sylvite.quaternion_conv2d_weight_grad(x, dy, (3, 2), **options)
    assert (dx * x).sum() == (dw * w).sum() == (dy * y).sum()


def plain_convolution(x, w):
    height, width = (x.shape[axis + 1] - w.shape[axis] + 1 for axis in range(2))
    return sum(
        hamilton(x[:, ky : ky + height, kx : kx + width, None].astype(float), w[ky, kx]).sum(4)
        for ky, kx in np.ndindex(w.shape[:2])
    )


@pytest.mark.parametrize("taps", [3, 5])
def test_wide_layers_keep_integers_zeros_and_small_components(taps):
    """These take Winograd's filtering."""
    rng, shapes = (
        np.random.default_rng(0),
        [(1, 15 + taps, 15 + taps, 16, 4), (taps, taps, 16, 16, 4)],
    )
    x, w = (rng.integers(-2, 3, shape).astype(np.float32) for shape in shapes)
    assert_same(sylvite.quaternion_conv2d(x, w), plain_convolution(x, w).astype(np.float32))

    x, w = (np.float32(rng.uniform(1, 2, shape) * [1, 1e-5, 1e-5, 1e-5]) for shape in shapes)
    x[0, :6, :6] = 0
    np.testing.assert_allclose(sylvite.quaternion_conv2d(x, w), plain_convolution(x, w), rtol=1e-7)


def test_sums_are_double_by_default():
    x = np.zeros((1, 1, 3, 1, 4), np.float32)
    x[0, 0, :, 0, 0] = [1e8, 1, -1e8]
    y = np.broadcast_to(np.float32([1, 0, 0, 0]), x.shape)
    assert sylvite.quaternion_conv2d_weight_grad(x, y, 1).ravel().tolist() == [1, 0, 0, 0]
    assert not sylvite.quaternion_conv2d_weight_grad(x, y, 1, precision="single").any()


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("precision", ["double", "single"])
def test_a_value_that_is_not_finite_reaches_only_its_windows(value, precision):
    x = X.copy()
    x[1, 0, 0, 2, 1] = value
    spoiled = ~np.isfinite(sylvite.quaternion_conv2d(x, W, precision=precision))
    assert spoiled[1, 0, 0].all()
    assert spoiled.sum() == spoiled[1, 0, 0].size


@pytest.mark.parametrize("size", [1, 3])
def test_pixels_under_no_window_are_zero_whatever_the_weights(size):
    w, y = np.full((2, 2, 1, 1, 4), np.nan, np.float32), np.ones((1, size, size, 1, 4), np.float32)
    for function in (sylvite.quaternion_conv2d_input_grad, sylvite.quaternion_conv_transpose2d):
        x = function(y, w, 2 * size + 1, stride=2)[0]
        assert np.isnan(x[:-1, :-1]).all()
        assert not x[-1].any() and not x[:, -1].any()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sylvite.quaternion_conv2d(X[..., :3], W), ValueError, r"x .*\[2, 6, 5, 3, 4\]"),
        (lambda: sylvite.quaternion_conv2d(X[..., 0], W), ValueError, "x .*5"),
        (lambda: sylvite.quaternion_conv2d(X.astype(float), W), TypeError, "x .*float64.*float32"),
        (lambda: sylvite.quaternion_conv2d(X[:, :2], W), ValueError, r"\[3, 2\].*\[2, 5\]"),
        (lambda: sylvite.quaternion_conv2d(Y, W), ValueError, r"w .*\[3, 2, 2, 2, 4\]"),
        (lambda: sylvite.quaternion_conv2d(X, W, precision="half"), ValueError, "'single'"),
        (lambda: sylvite.quaternion_conv2d(X, W, weight_side="up"), ValueError, "'left'"),
        (lambda: sylvite.quaternion_conv2d(X, W, padding="full"), ValueError, "'same'"),
        (lambda: sylvite.quaternion_conv2d(X, W, padding_mode="wrap"), ValueError, "'circular'"),
        (
            lambda: sylvite.quaternion_conv2d_weight_grad(X, Y, 3),
            ValueError,
            r"y .*\[2, 4, 3, 2, 4\]",
        ),
        (lambda: sylvite.quaternion_conv_transpose2d(Y, W, -1), ValueError, "image size"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()

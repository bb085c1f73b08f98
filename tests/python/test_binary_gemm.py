import copy
import pickle

import ml_dtypes
import numpy as np
import pytest

import sylvite
from support import assert_same, every_layout

M, N, DEPTH = 7, 70, 133
RANDOM = np.random.default_rng(2)
X, W = RANDOM.choice([-1, 1], (M, DEPTH)), RANDOM.choice([-1, 1], (DEPTH, N))
DOT = (X @ W).astype(np.int32)
A, B = sylvite.pack_bits(X), sylvite.pack_bits(W, axis=0)
ROW, COLUMN, BIAS = RANDOM.normal(size=M), RANDOM.normal(size=N), RANDOM.normal(size=N)
f32 = np.float32
SCALED = f32(DOT) * f32(ROW)[:, None] * f32(COLUMN) + f32(BIAS)


@every_layout
@pytest.mark.parametrize("words", [np.uint32, np.int32])
def test_every_form_of_the_operands_gives_the_product(lay_out, words):
    a, b, rows = (lay_out(x.view(words)) for x in (A, B, B.T.copy()))
    packed_rows = sylvite.PackedWeights(rows, DEPTH, transpose_b=True)
    assert_same(sylvite.binary_gemm(a, b, DEPTH), DOT)
    assert_same(sylvite.binary_gemm(a, rows, DEPTH, transpose_b=True), DOT)
    assert_same(sylvite.binary_gemm(a, sylvite.PackedWeights(b, DEPTH), DEPTH), DOT)
    assert_same(sylvite.binary_gemm(a, packed_rows, DEPTH), DOT)
    assert_same(sylvite.binary_gemm(a, packed_rows, DEPTH, transpose_b=True), DOT)


@every_layout
def test_accumulates_into_any_layout(lay_out):
    before = f32(np.arange(M * N).reshape(M, N))
    out = lay_out(before)
    vectors = {"row_scale": ROW, "column_scale": COLUMN, "bias": BIAS}
    vectors = {name: lay_out(f32(values)) for name, values in vectors.items()}
    assert sylvite.binary_gemm(A, B, DEPTH, **vectors, accumulate=True, out=out) is out
    assert_same(out.astype(f32), before + SCALED)


@pytest.mark.parametrize("form", [np.float64, np.float32, np.ndarray.tolist, tuple])
def test_scales_are_rounded_to_float32(form):
    vectors = {"row_scale": form(ROW), "column_scale": form(COLUMN), "bias": form(BIAS)}
    assert_same(sylvite.binary_gemm(A, B, DEPTH, **vectors), SCALED)


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, np.float16, ml_dtypes.bfloat16])
def test_a_bias_may_have_any_real_type(dtype):
    bias = np.arange(N)
    assert_same(sylvite.binary_gemm(A, B, DEPTH, bias=bias.astype(dtype)), f32(DOT + bias))


def test_broadcast_operands():
    a, scale = np.broadcast_to(A[0], A.shape), np.broadcast_to(f32(2), N)
    assert_same(sylvite.binary_gemm(a, B, DEPTH, column_scale=scale), f32(2 * DOT[[0] * M]))


@every_layout
def test_q8_8_rounds_the_product_and_saturates(lay_out):
    scale = np.array([1 / 512, -0.3, 1e9, -200, 0, 0.001, 17.25])
    fixed = np.rint(256 * (f32(DOT) * f32(scale)[:, None]))
    expected = np.clip(fixed, -32768, 32767).astype(np.int16)
    assert_same(sylvite.binary_gemm_q8_8(lay_out(A), lay_out(B), DEPTH, lay_out(scale)), expected)


def test_q8_8_with_a_cut_scale_has_the_bits_of_xnor_nets_integer_arithmetic():
    scale = f32([0.003, -0.003, 0.007, -0.007, 0.3, -1.999, 1 / 256])
    codes = np.array([int(256 * s) for s in scale], np.int16)
    products = np.int32(np.int16(256 * DOT)) * codes[:, None]
    cut = np.trunc(256 * scale) / 256
    assert_same(sylvite.binary_gemm_q8_8(A, B, DEPTH, cut), np.int16(products >> 8))


@pytest.mark.parametrize(("m", "n", "depth"), [(0, 3, 40), (3, 0, 40), (2, 3, 0)])
def test_empty_operands(m, n, depth):
    a, b = sylvite.pack_bits(np.ones((m, depth))), sylvite.pack_bits(np.ones((depth, n)), 0)
    for weights in b, copy.copy(sylvite.PackedWeights(b, depth)):
        assert_same(sylvite.binary_gemm(a, weights, depth), np.zeros((m, n), np.int32))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"a": A.view(np.uint8)}, TypeError, "a has type uint8 but must hold uint32 or int32"),
        ({"b": f32(B)}, TypeError, "b has type float32"),
        ({"b": None}, TypeError, "b has type NoneType but must be an array"),
        ({"a": A[0]}, ValueError, r"a has shape \[5\] but must have rank 2"),
        ({"b": B.T}, ValueError, r"b has shape \[70, 5\]"),
        ({"depth": 128}, ValueError, "a depth of 128 needs 4"),
        ({"depth": -1}, ValueError, "depth is -1"),
        ({"b": sylvite.PackedWeights(B, 130)}, ValueError, "packed for a depth of 130"),
        ({"b": sylvite.PackedWeights.__new__(sylvite.PackedWeights)}, ValueError, "__init__"),
        (
            {"row_scale": COLUMN},
            ValueError,
            r"row_scale has shape \[70\] but must have shape \[7\]",
        ),
        ({"row_scale": 2.0}, ValueError, r"row_scale has shape \[\]"),
        ({"bias": BIAS * 1j}, TypeError, "bias has type complex128 but must be real"),
        ({"bias": ["1"] * N}, TypeError, "bias has type <U1"),
        ({"accumulate": True}, ValueError, "out is None but must be a float32 array"),
        ({"out": f32(DOT)}, TypeError, "out has type float32 but must be int32"),
        ({"out": DOT, "bias": BIAS}, TypeError, "out has type int32 but must be float32"),
    ],
)
def test_refuses(change, error, message):
    with pytest.raises(error, match="^binary_gemm: .*" + message):
        sylvite.binary_gemm(**{"a": A, "b": B, "depth": DEPTH, **change})


def test_q8_8_errors_name_their_own_function():
    with pytest.raises(ValueError, match=r"^binary_gemm_q8_8: a has shape"):
        sylvite.binary_gemm_q8_8(A[:, 1:], B, DEPTH, [1] * M)


@every_layout
@pytest.mark.parametrize(("scale", "word"), [(np.nan, "NaN"), (-np.inf, "infinite")])
def test_an_error_leaves_out_unchanged(lay_out, scale, word):
    out = lay_out(np.full((M, N), 5, np.int16))
    with pytest.raises(ValueError, match=rf"row_scale\[6\] is {word}"):
        sylvite.binary_gemm_q8_8(A, B, DEPTH, [1] * 6 + [scale], out=out)
    assert (out == 5).all()


def test_packed_weights_own_their_words():
    b = B.copy()
    weights = sylvite.PackedWeights(b, DEPTH)
    b[...] = 0
    assert (weights.columns, weights.depth) == (N, DEPTH)
    assert_same(sylvite.binary_gemm(A, weights, DEPTH), DOT)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("columns", [1, N])
def test_packed_weights_pickle(protocol, columns):
    stored = pickle.dumps(sylvite.PackedWeights(B[:, :columns], DEPTH), protocol)
    assert_same(sylvite.binary_gemm(A, pickle.loads(stored), DEPTH), DOT[:, :columns])


def test_the_pickle_holds_plain_rows_without_spare_bits():
    b = B.copy()
    b[-1] |= np.uint32(0xFFFFFFFF << DEPTH % 32 & 0xFFFFFFFF)
    state = sylvite.PackedWeights(b, DEPTH).__reduce__()[2]
    assert state == (1, N, DEPTH, B.T.astype("<u4").tobytes())


def test_a_pickle_of_version_1_stays_readable():
    stored = b"\x80\x02csylvite\nPackedWeights\n)\x81(K\x01K\x02K\x03C\x08\x05\0\0\0\0\0\0\0tb."
    product = sylvite.binary_gemm(np.array([[5]], np.uint32), pickle.loads(stored), 3)
    assert product.tolist() == [[3, -1]]


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ((), "version is None"),
        ((3, 1, 32, bytes(4)), "version is 3"),
        ((2, 1, 32, bytes(4), -1), "device is -1"),
        ((1, -1, 32, bytes(4)), "column count is -1"),
        ((1, 1, 2**40, bytes(4)), "depth is 1099511627776"),
        ((1, 2, 32, bytes(4)), "must be 8 bytes"),
        ((1, 1, 32, "four"), "must be 4 bytes"),
    ],
)
def test_a_damaged_pickle_is_refused(state, message):
    with pytest.raises(ValueError, match=message):
        sylvite.PackedWeights.__new__(sylvite.PackedWeights).__setstate__(state)

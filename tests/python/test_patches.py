from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import sylvite
from support import assert_same, every_layout

SUMMABLE_TYPES = [*"bBhHiIlLfdFD"]
ALL_TYPES = [*SUMMABLE_TYPES, "?", "e", ml_dtypes.bfloat16]
WINDOW = {"kernel_size": (2, 3), "dilation": (2, 1), "padding": (1, 0, 2, 3), "stride": (1, 2)}


def windows(x, kernel_size, dilation, padding, stride, fill=0):
    """[N, C, OH, OW, KH, KW]"""
    top, left, bottom, right = padding
    padded = np.pad(x, [(0, 0), (0, 0), (top, bottom), (left, right)], constant_values=fill)
    span = [d * (k - 1) + 1 for k, d in zip(kernel_size, dilation, strict=True)]
    view = sliding_window_view(padded, span, (2, 3))
    return view[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


def forms(x, **window):
    """The patches as unfold gives them for NCHW and NHWC, and as unwrap's columns and rows."""
    view = windows(x, **window)
    n, c, oh, ow, kh, kw = view.shape
    columns = view.reshape(n, c, oh * ow, kh * kw)
    rows = columns.swapaxes(2, 3)
    nhwc = columns.transpose(0, 2, 3, 1).reshape(n, oh * ow, -1)
    return rows.reshape(n, -1, oh * ow), nhwc, columns, rows


def channels_last(x):
    return x.transpose(0, 2, 3, 1)


def values(*shape):
    return np.random.default_rng(1).integers(0, 100, shape)


def random_problem(rng):
    """An image's shape, and a window with the symmetric padding that PyTorch takes."""
    size, dilation, padding, stride = rng.integers([1, 1, 0, 1], [6, 4, 4, 5], (2, 4)).T
    least = np.maximum(dilation * (size - 1) + 1 - 2 * padding, 1)
    shape = (*rng.integers(1, 5, 2), *(least + rng.integers(0, 40, 2)))
    pairs = {"kernel_size": size, "dilation": dilation, "padding": padding, "stride": stride}
    return shape, {name: tuple(pair.tolist()) for name, pair in pairs.items()}


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_cuts_every_type_as_numpy_does(dtype):
    x = (values(2, 3, 7, 9) % 5).astype(dtype)
    nchw, nhwc, columns, rows = forms(x, **WINDOW, fill=1)
    assert_same(sylvite.unfold(x, **WINDOW, fill=1), nchw)
    assert_same(sylvite.unfold(channels_last(x), **WINDOW, fill=1, layout="NHWC"), nhwc)
    assert_same(sylvite.unwrap(x, **WINDOW, fill=1), columns)
    assert_same(sylvite.unwrap(x, **WINDOW, fill=1, is_column=False), rows)


@pytest.mark.parametrize("dtype", SUMMABLE_TYPES)
def test_the_mean_restores_every_type(dtype):
    x = values(2, 3, 7, 9).astype(dtype)
    nchw, nhwc, columns, rows = forms(x, **WINDOW)
    back = {"output_size": (7, 9), "reduce": "mean", **WINDOW}
    assert_same(sylvite.fold(nchw, **back), x)
    assert_same(sylvite.fold(nhwc, **back, layout="NHWC"), channels_last(x))
    assert_same(sylvite.wrap(columns, **back), x)
    assert_same(sylvite.wrap(rows, **back, is_column=False), x)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_has_the_bits_of_pytorch_on_random_windows(dtype):
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(2)
    torch.manual_seed(2)
    for _ in range(60):
        shape, window = random_problem(rng)
        x = torch.randn(shape, dtype=getattr(torch, dtype))
        columns = torch.nn.functional.unfold(x, **window)
        assert torch.equal(sylvite.unfold(x, **window), columns), window

        columns = torch.randn_like(columns)
        image = torch.nn.functional.fold(columns, shape[2:], **window)
        assert torch.equal(sylvite.fold(columns, shape[2:], **window), image), window
        patches = columns.unflatten(1, (shape[1], -1)).mT
        assert torch.equal(sylvite.wrap(patches, shape[2:], **window), image), window
        nhwc = patches.permute(0, 2, 3, 1).flatten(2)
        folded = sylvite.fold(nhwc, shape[2:], **window, layout="NHWC")
        assert torch.equal(folded, image.permute(0, 2, 3, 1)), window


def test_agrees_with_numpy_on_random_windows():
    rng = np.random.default_rng(3)
    for _ in range(60):
        shape, window = random_problem(rng)
        window["padding"] = (*window["padding"], *(window["padding"] + rng.integers(0, 3, 2)))
        x = rng.integers(0, 256, shape, np.uint8)
        columns = sylvite.unwrap(x, **window, fill=128)
        assert_same(columns, forms(x, **window, fill=128)[2])

        # The padding adds to a spare cell at the end.
        cells = forms(np.arange(x.size).reshape(shape), **window, fill=x.size)[2]
        sums = np.zeros(x.size + 1, np.uint32)
        np.add.at(sums, cells, columns)
        assert_same(sylvite.wrap(columns, shape[2:], **window), sums[:-1].reshape(shape))


@pytest.mark.parametrize(
    "types",
    ["b h i", "B H I", "h i l", "H I L", "i l", "I L", "l", "L"],
)
def test_integer_sums_are_wide_unless_out_is_narrow(types):
    types = types.split()
    limits = np.iinfo(types[0])
    x = np.random.default_rng(4).integers(limits.min, limits.max, (1, 2, 7, 9), types[0], True)
    x[0, :, 3] = [[limits.min], [limits.max]]
    cells = forms(np.arange(x.size).reshape(x.shape), **WINDOW, fill=x.size)[0]
    counts = np.bincount(cells.ravel())[: x.size].reshape(x.shape)
    exact = x.astype(types[-1]) * counts.astype(types[-1])

    columns, _, patches, _ = forms(x, **WINDOW)
    for function, argument in (sylvite.fold, columns), (sylvite.wrap, patches):
        assert_same(function(argument, (7, 9), **WINDOW), exact)
        for dtype in types:
            out = np.ones(x.shape, dtype)
            assert function(argument, (7, 9), **WINDOW, out=out) is out
            assert_same(out, exact.astype(dtype))


@every_layout
def test_a_wide_sum_takes_any_layout(lay_out):
    out = lay_out(np.ones((1, 3, 3), np.int32))
    sylvite.fold(lay_out(np.full((4, 4), -100, np.int8)), 3, 2, out=out)
    assert np.array_equal(out[0], -100 * np.outer([1, 2, 1], [1, 2, 1]))


@pytest.mark.parametrize(("dtype", "wide"), [("uint8", "uint32"), ("int16", "int64")])
def test_integer_tensors_sum_as_pytorchs_floats_do(dtype, wide):
    torch = pytest.importorskip("torch")
    columns = torch.full((1, 4, 4), 200, dtype=getattr(torch, dtype))
    expected = torch.nn.functional.fold(columns.double(), 3, 2)
    sums = sylvite.fold(columns, 3, 2)
    assert sums.dtype == getattr(torch, wide)
    assert torch.equal(sums.double(), expected)
    narrow = sylvite.fold(columns, 3, 2, out=torch.empty_like(sums, dtype=columns.dtype))
    assert torch.equal(narrow, expected.long().to(columns.dtype))


def test_the_manuals_recipes_for_pytorch():
    torch = pytest.importorskip("torch")
    unfold, fold = torch.nn.functional.unfold, torch.nn.functional.fold
    rng = np.random.default_rng(5)
    for _ in range(20):
        shape, window = random_problem(rng)
        ones = unfold(torch.ones(shape), **window)
        columns = torch.from_numpy(rng.standard_normal(ones.shape, np.float32))
        counts = fold(ones, shape[2:], **window).clamp(min=1)
        mean = sylvite.fold(columns, shape[2:], **window, reduce="mean")
        assert torch.equal(mean, fold(columns, shape[2:], **window) / counts), window

    for length, k, s in (1, 1, 1), (7, 7, 3), (10, 3, 4), (11, 4, 1):
        x = torch.from_numpy(values(3, length))
        assert torch.equal(sylvite.unwrap(x[:, None, :], (1, k), (1, s)), x.unfold(-1, k, s))


def test_the_manuals_recipe_for_onnx_col2im():
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 18]>
        graph (float[2, 12, 35] c) => (float[2, 2, 6, 9] y)
        <int64[2] image_shape = {6, 9}, int64[2] block_shape = {2, 3}> {
            y = Col2Im<dilations = [2, 1], pads = [1, 0, 2, 3], strides = [1, 2]>(
                c, image_shape, block_shape)
        }""")
    c = values(2, 12, 35).astype(np.float32)
    (expected,) = runtime.InferenceSession(model.SerializeToString()).run(None, {"c": c})
    assert_same(sylvite.fold(c, [6, 9], [2, 3], [2, 1], [1, 0, 2, 3], [1, 2]), expected)


def test_positional_arguments_follow_each_upstream():
    x = values(1, 2, 7, 9)
    nchw, _, columns, _ = forms(
        x, kernel_size=(2, 2), dilation=(1, 1), padding=[2] * 4, stride=(3, 3)
    )
    assert_same(sylvite.unfold(x, 2, 1, 2, 3), nchw)
    assert_same(sylvite.unwrap(x, 2, 3, 2), columns)
    assert_same(sylvite.fold(nchw, (7, 9), 2, 1, 2, 3), sylvite.wrap(columns, (7, 9), 2, 3, 2))


def test_leading_axes_may_be_absent():
    x = values(1, 1, 7, 9)
    nchw, nhwc, columns, _ = forms(x, **WINDOW)
    assert_same(sylvite.unfold(x[0], **WINDOW), nchw[0])
    assert_same(sylvite.unfold(channels_last(x)[0], **WINDOW, layout="NHWC"), nhwc[0])
    assert_same(sylvite.unwrap(x[0, 0], **WINDOW), columns[0, 0])
    assert_same(sylvite.fold(nchw[0], (7, 9), **WINDOW, reduce="mean"), x[0])
    assert_same(sylvite.wrap(columns[0], (7, 9), **WINDOW, reduce="mean"), x[0])


@every_layout
def test_takes_any_layout_in_and_out(lay_out):
    x = values(2, 3, 7, 9).astype(np.float32)
    columns = forms(x, **WINDOW)[0]

    out = lay_out(np.zeros_like(columns))
    assert sylvite.unfold(lay_out(x), **WINDOW, out=out) is out
    assert_same(out.astype(np.float32), columns)

    out = lay_out(np.ones_like(x))
    assert sylvite.fold(lay_out(columns), (7, 9), **WINDOW, reduce="mean", out=out) is out
    assert_same(out.astype(np.float32), x)


def test_takes_broadcast_inputs():
    x = np.broadcast_to(values(9), (2, 3, 7, 9))
    assert_same(sylvite.unfold(x, **WINDOW), forms(x, **WINDOW)[0])
    ones = np.broadcast_to(np.ones(2), (2, 2))
    assert_same(sylvite.wrap(ones, (1, 3), (1, 2)), np.array([[1.0, 2.0, 1.0]]))


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        ("int64", 2**53 + 1),
        ("int64", -(2**63)),
        ("uint64", 2**64 - 1),
        ("uint8", np.int32(255)),
        ("uint8", 3.0),
        ("bool", np.True_),
        ("float16", 0.1),
        ("float32", -np.inf),
        ("float32", np.nan),
        ("float64", 10**30),
        ("complex64", np.complex64(1 - 2j)),
    ],
)
def test_converts_the_fill_value_as_numpy_does(dtype, fill):
    patches = sylvite.unwrap(np.zeros((1, 1), dtype), 1, padding=1, fill=fill)
    assert_same(patches[0], np.array([fill], dtype))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"kernel_size": 4}, ValueError, r"spans \[4, 4\] .* image of \[3, 3\]"),
        ({"kernel_size": 2**63 - 2, "dilation": 10**12}, ValueError, "kernel size is"),
        ({"kernel_size": 2.0}, TypeError, "kernel_size is 2.0"),
        ({"stride": 0}, ValueError, r"stride is \[0, 0\]"),
        ({"padding": (1, 2, 3)}, ValueError, r"padding is \(1, 2, 3\)"),
        ({"layout": "CHWN"}, ValueError, "'NCHW' or 'NHWC'"),
        ({"fill": 256}, ValueError, "fill is 256 .* uint8"),
        ({"fill": 1j}, ValueError, "imaginary"),
        ({"fill": "0"}, TypeError, "fill is '0' but must be a number"),
        ({"fill": None}, TypeError, "fill is None"),
        ({"kernel_size": 3}, ValueError, r"out has shape \[1, 4, 4\]"),
    ],
)
def test_unfold_refuses_bad_arguments_and_writes_nothing(arguments, error, message):
    out = np.full((1, 4, 4), 7, np.uint8)
    with pytest.raises(error, match=message):
        sylvite.unfold(np.ones((1, 1, 3, 3), np.uint8), **{"kernel_size": 2, **arguments}, out=out)
    assert (out == 7).all()


def test_integer_fill_values_never_pass_through_a_float():
    x = np.zeros((1, 1), np.int64)
    assert sylvite.unwrap(x, 1, padding=1, fill=Fraction(2**53 + 1))[0, 0] == 2**53 + 1
    for fill in [-(2**63) - 1, 2**63, 10**400, Fraction(2**54 + 1, 2), np.nan]:
        with pytest.raises(ValueError, match=r"fill is .* int64"):
            sylvite.unwrap(x, 1, padding=1, fill=fill)


def test_input_and_output_may_be_columns_of_one_matrix():
    both = values(16, 32).astype(np.float32)
    expected = sylvite.unfold(both[None, :, :16].copy(), 4, stride=4)
    assert_same(sylvite.unfold(both[None, :, :16], 4, stride=4, out=both[:, 16:]), expected)


def test_fold_refuses_bad_arguments():
    columns = np.ones((1, 4, 4))
    with pytest.raises(TypeError, match="columns has type bool"):
        sylvite.fold(columns.astype(bool), 3, 2)
    with pytest.raises(TypeError, match="columns has type bool"):
        sylvite.fold(columns.astype(bool), 3, 2)
    with pytest.raises(TypeError, match="out has type int32 but must be uint32"):
        sylvite.fold(columns.astype(np.uint8), 3, 2, out=np.zeros((1, 1, 3, 3), np.int32))
    with pytest.raises(ValueError, match="axis 2 must be 9"):
        sylvite.fold(columns, 4, 2)
    with pytest.raises(ValueError, match="'sum' or 'mean'"):
        sylvite.wrap(columns, 3, 2, reduce="max")
    with pytest.raises(ValueError, match="shares memory with columns"):
        sylvite.fold(columns, 3, 2, out=columns.ravel()[:9].reshape(1, 1, 3, 3))


@every_layout
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_volumes_match_numpy(lay_out, layout):
    x = np.random.default_rng(0).integers(-99, 99, (2, 3, 5, 4, 6))
    window = {"kernel_size": (2, 3, 2), "stride": (2, 1, 3), "padding": (1, 0, 2, 0, 1, 0)}
    padded = np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 1), (2, 0)])
    windows = sliding_window_view(padded, (2, 3, 2), (2, 3, 4))[:, :, ::2, :, ::3]
    if layout == "NCHW":
        expected = windows.transpose(0, 1, 5, 6, 7, 2, 3, 4).reshape(2, 36, -1)
    else:
        x, expected = np.moveaxis(x, 1, 4), np.moveaxis(windows, 1, 7).reshape(2, -1, 36)
    assert_same(sylvite.unfold(lay_out(x), **window, layout=layout), expected)
    # fold is the adjoint.
    terms = np.random.default_rng(1).integers(-99, 99, expected.shape)
    folded = sylvite.fold(lay_out(terms), (5, 4, 6), **window, layout=layout)
    assert (folded * x).sum() == (terms * expected).sum()


def test_the_sizes_of_a_volume_have_three_numbers():
    x = np.ones((1, 4, 4, 4))
    with pytest.raises(ValueError, match=r"stride is \(1, 2\) but must be an int or \(z, y, x\)"):
        sylvite.unfold(x, (2, 2, 2), stride=(1, 2))
    with pytest.raises(ValueError, match=r"output_size is \(4, 4\)"):
        sylvite.fold(np.ones((8, 27)), (4, 4), (2, 2, 2))
    with pytest.raises(ValueError, match=r"kernel_size is \(2, 2, 2, 2\).*for a volume"):
        sylvite.unfold(x, (2, 2, 2, 2))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_halves_are_summed_in_float32_and_rounded_once(dtype):
    columns = np.random.default_rng(0).normal(size=(2, 50, 49)).astype(dtype)
    expected = sylvite.fold(columns.astype(np.float32), 7, 5, padding=2).astype(dtype)
    assert_same(sylvite.fold(columns, 7, 5, padding=2), expected)

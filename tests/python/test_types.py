"""Every element type on its way in and out, and sizes. A 1x1 unfold moves values unchanged."""

import ml_dtypes
import numpy as np
import pytest

import sylvite
from support import LAYOUTS, assert_same, every_layout

VALUES = np.arange(24).reshape(2, 3, 4) % 5
TORCH_TYPES = "bool uint8 int16 uint32 int64 float16 bfloat16 float64 complex64 complex128"


@every_layout
@pytest.mark.parametrize("dtype", [*"?bHiQefdFD", ml_dtypes.bfloat16])
def test_numpy_types(lay_out, dtype):
    x = VALUES.astype(dtype)
    assert_same(sylvite.unfold(lay_out(x), 1), x.reshape(2, 12))
    out = lay_out(np.zeros((2, 12), dtype))
    assert_same(sylvite.unfold(x, 1, out=out).astype(dtype), x.reshape(2, 12))


def test_complex_strides_need_not_be_whole_elements():
    x = np.zeros((2, 3, 9), np.float32)[..., 1:].view(np.complex64)
    x[...] = VALUES * (1 + 2j)
    assert_same(sylvite.unfold(x, 1), LAYOUTS["dense"](x).reshape(2, 12))


@pytest.mark.parametrize("name", TORCH_TYPES.split())
@pytest.mark.parametrize("repeats", [0, 1, 1000])
def test_torch_types(name, repeats):
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(np.tile(VALUES, (repeats, 1, 1, 1))).to(getattr(torch, name)).mT
    result = sylvite.unfold(x, 1)
    assert result.dtype == x.dtype
    assert torch.equal(result, x.flatten(2))


def test_a_conjugated_tensor_is_read_as_its_values():
    torch = pytest.importorskip("torch")
    assert sylvite.unfold(torch.tensor([[[1 + 2j]]]).conj(), 1).item() == 1 - 2j


@pytest.mark.parametrize(
    ("padding", "sides"),
    [
        (1, (1, 1, 1, 1)),
        (np.array(1), (1, 1, 1, 1)),
        ((1,), (1, 1, 1, 1)),
        ((1, 2), (1, 2, 1, 2)),
        (np.array([1, 2], np.uint8), (1, 2, 1, 2)),
        ([1, 2, 3, 4], (1, 2, 3, 4)),
    ],
)
def test_forms_of_padding(padding, sides):
    top, left, bottom, right = sides
    padded = np.pad(VALUES, [(0, 0), (top, bottom), (left, right)])
    assert_same(sylvite.unfold(VALUES, 1, padding=padding), padded.reshape(2, -1))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"stride": 1.5}, TypeError, r"stride is 1.5 but must be an int or \(y, x\)"),
        ({"stride": "12"}, TypeError, "stride is '12' but"),
        ({"stride": {1, 2}}, TypeError, "stride is {1, 2} but"),
        ({"stride": (1, None)}, TypeError, "stride is None but must be an int"),
        ({"stride": ()}, ValueError, r"stride is \(\) but"),
        ({"stride": (1, 1, 1, 1)}, ValueError, r"stride is \(1, 1, 1, 1\) but"),
        ({"stride": (1, 2**63)}, ValueError, "stride is 9223372036854775808 but"),
        ({"padding": (1, 2, 3)}, ValueError, r"padding is .* or \(top, left, bottom, right\)"),
        ({"layout": "nchw"}, ValueError, "layout is 'nchw' but must be 'NCHW' or 'NHWC'"),
        ({"layout": 0}, TypeError, "layout is 0 but must be a str"),
    ],
)
def test_refuses_bad_options(options, error, message):
    with pytest.raises(error, match="^unfold: " + message):
        sylvite.unfold(VALUES, 1, **options)

import ml_dtypes
import numpy as np
import pytest

import sylvite
from support import assert_same, every_layout

REAL_TYPES = [*"?bBhHiIlLqQefd", ml_dtypes.bfloat16]


def reference(bits, axis=-1):
    bits = np.moveaxis(bits, axis, -1)
    bits = np.pad(bits, [(0, 0)] * (bits.ndim - 1) + [(0, -bits.shape[-1] % 32)])
    words = np.ascontiguousarray(np.packbits(bits, -1, "little")).view(np.uint32)
    return np.moveaxis(words, -1, axis)


def values(*shape):
    return np.random.default_rng(1).integers(-2, 3, shape)


@pytest.mark.parametrize("dtype", REAL_TYPES)
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_packs_every_real_type(dtype, axis):
    x = values(33, 5, 70).astype(dtype)
    assert_same(sylvite.pack_bits(x, axis), reference(x > 0, axis))
    assert_same(sylvite.pack_bits(x, axis, zero_is_positive=True), reference(x >= 0, axis))


@every_layout
@pytest.mark.parametrize("axis", [0, 2])
def test_takes_any_layout_in_and_out(lay_out, axis):
    x = values(35, 3, 70).astype(np.float32)
    words, signs = reference(x > 0, axis), np.where(x > 0, 1, -1).astype(np.int8)

    out = lay_out(np.zeros_like(words))
    assert sylvite.pack_bits(lay_out(x), axis, out=out) is out
    assert_same(out.astype(np.uint32), words)

    out = lay_out(np.zeros_like(signs))
    assert sylvite.unpack_bits(lay_out(words), x.shape[axis], axis, out=out) is out
    assert_same(out, signs)


def test_words_may_be_int32():
    out = sylvite.pack_bits(np.ones(32), out=np.zeros(1, np.int32))
    assert_same(out, np.array([-1], np.int32))
    assert_same(sylvite.unpack_bits(out, 32), np.ones(32, np.int8))


@pytest.mark.parametrize(("shape", "packed"), [((0, 40), (0, 2)), ((3, 0), (3, 0)), ((0,), (0,))])
def test_empty_arrays_give_empty_results(shape, packed):
    words = sylvite.pack_bits(np.zeros(shape))
    assert words.shape == packed
    assert sylvite.unpack_bits(words, shape[-1]).shape == shape


WORDS = np.zeros((2, 2), np.uint32)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sylvite.pack_bits(np.ones(3, complex)), TypeError, "x has type complex128"),
        (lambda: sylvite.pack_bits(np.ones(3), 1), ValueError, "axis is 1 but must be from -1"),
        (lambda: sylvite.unpack_bits(WORDS.view("B"), 64), TypeError, "bits has type uint8"),
        (lambda: sylvite.unpack_bits(WORDS, 65), ValueError, "a count of 65 needs 3"),
        (lambda: sylvite.unpack_bits(WORDS, -1), ValueError, "count is -1"),
        (
            lambda: sylvite.unpack_bits(WORDS, 64, out=np.zeros((2, 63), np.int8)),
            ValueError,
            r"out has shape \[2, 63\] but must have shape \[2, 64\]",
        ),
    ],
)
def test_refuses(call, error, message):
    with pytest.raises(error, match=message):
        call()

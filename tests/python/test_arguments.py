"""The conversion of arguments, which all operators share."""

import array
import gc
import inspect
import sys
import tracemalloc

import array_api_strict
import numpy as np
import pytest

import sylvite
from support import LAYOUTS, assert_same, every_layout

X = np.random.default_rng(3).normal(size=(6, 70)).astype(np.float32)
WORDS = np.packbits(np.pad(X > 0, [(0, 0), (0, 26)]), -1, "little").view(np.uint32)


class Producer:
    """An array of some other library."""

    def __init__(self, values, device=1):
        self.values, self.device = values, device

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device, 0


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.values.__dlpack__()


def read_only(x):
    return np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape)


def peak_bytes(call):
    """NumPy reports its buffers to tracemalloc."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "form",
    [
        read_only,
        np.ndarray.tolist,
        memoryview,
        lambda x: x.view(type("Subclass", (np.ndarray,), {})),
        Producer,
        OldProducer,
        lambda x: Producer(read_only(x)),
        lambda x: Producer(LAYOUTS["all_reversed"](x)),
        lambda x: Producer(LAYOUTS["misaligned"](x)),
    ],
)
def test_other_forms_give_a_plain_array(form):
    result = sylvite.pack_bits(form(X))
    assert type(result) is np.ndarray
    assert_same(result, WORDS)


def test_objects_with_a_buffer():
    assert sylvite.pack_bits(array.array("h", [1, -1, 1])).tolist() == [5]


def test_memory_mapped_files(tmp_path):
    np.save(tmp_path / "x.npy", X)
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", np.uint32, WORDS.shape)
    assert sylvite.pack_bits(np.load(tmp_path / "x.npy", mmap_mode="r"), out=out) is out
    out.flush()
    assert_same(np.load(tmp_path / "out.npy"), WORDS)


@pytest.mark.parametrize("source", [X[:1], X[:, :1], X[:1, :1]])
def test_broadcast_arrays(source):
    x = np.broadcast_to(source, X.shape)
    assert_same(sylvite.pack_bits(x), sylvite.pack_bits(x.copy()))


def test_a_result_is_of_the_first_arguments_array_api():
    x = array_api_strict.asarray(X)
    words = sylvite.pack_bits(x)
    assert type(words) is type(x)
    assert_same(np.from_dlpack(words), WORDS)
    assert type(sylvite.binary_gemm(WORDS, words, 70, transpose_b=True)) is np.ndarray


def test_out_may_be_any_dlpack_array():
    out = Producer(np.zeros_like(WORDS, order="F"))
    assert sylvite.pack_bits(X, out=out) is out
    assert_same(out.values, WORDS)


@pytest.mark.parametrize(
    ("form", "copied"),
    [
        (read_only, False),
        (Producer, False),
        (LAYOUTS["sliced"], False),
        (LAYOUTS["first_axis_reversed"], False),
        (lambda x: np.broadcast_to(x[0], x.shape), False),
        (LAYOUTS["fortran"], True),
    ],
)
def test_a_dense_last_axis_is_not_copied(form, copied):
    bits, out = form(np.ones((1024, 64), np.uint32)), LAYOUTS["sliced"](np.ones((1024, 2048), "b"))
    assert (peak_bytes(lambda: sylvite.unpack_bits(bits, 2048, out=out)) > 100_000) == copied


def test_large_results_are_dense_writable_and_on_a_cache_line():
    for rows in range(300, 308):
        result = sylvite.unpack_bits(np.zeros((rows, 2), np.uint32), 64)
        assert result.flags.c_contiguous and result.flags.writeable
        assert result.ctypes.data % 64 == 0


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (None, TypeError, "has type NoneType but must be an array"),
        ("signs", TypeError, "has type str but must be an array"),
        ({1: 2}, TypeError, "has type object"),
        ([2**70], TypeError, "has type object"),
        ([[1], [1, 2]], ValueError, "cannot be made into an array"),
        (np.ma.masked_less(X, 0), TypeError, "is a masked array"),
        (np.zeros(3, "datetime64[s]"), TypeError, r"has type datetime64\[s\]"),
        (np.zeros(3, np.longdouble), TypeError, "has type float128"),
        (np.zeros(3, "i2,i2"), TypeError, "has type .*f0"),
        (np.array(1.0), ValueError, "has no axes"),
        (np.float32(1), ValueError, "has no axes"),
        (np.zeros([1] * 9), ValueError, "has 9 axes but must have at most 8"),
        (Producer(np.zeros([1] * 9)), ValueError, "has 9 axes"),
        (Producer(X, device=10), TypeError, "is on a device of DLPack type 10"),
        (Producer(X.astype(">f4")), TypeError, "cannot be shared through DLPack: .*byte order"),
    ],
)
def test_refuses_what_it_cannot_read(x, error, message):
    with pytest.raises(error, match="^pack_bits: x " + message):
        sylvite.pack_bits(x)


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (WORDS.tolist(), TypeError, "has type list but must be an array"),
        (WORDS.astype(np.int64), TypeError, "has type int64 but must be uint32 or int32"),
        (np.ma.array(WORDS), TypeError, "is a masked array"),
        (WORDS.ravel(), ValueError, r"has shape \[18\] but must have shape \[6, 3\]"),
        (read_only(WORDS), ValueError, "is read-only"),
        (Producer(read_only(WORDS)), ValueError, "is read-only"),
        (OldProducer(WORDS), ValueError, "may be read-only"),
        (np.ndarray((6, 3), "I", WORDS, strides=(0, 4)), ValueError, ".*must not overlap"),
        (np.ndarray((6, 3), "I", WORDS, strides=(4, 0)), ValueError, ".*must not overlap"),
        (np.ndarray((6, 3), "I", WORDS, strides=(4, 8)), ValueError, ".*must not overlap"),
    ],
)
def test_refuses_what_it_cannot_write(out, error, message):
    with pytest.raises(error, match="^pack_bits: out " + message):
        sylvite.pack_bits(-X, out=out)


@every_layout
def test_out_may_not_overlap_an_input_even_if_one_is_copied(lay_out):
    x = lay_out(np.full((4, 4), 7, np.uint32))
    for a, out in [(x, x), (x.T, x), (x, x.T)]:
        with pytest.raises(ValueError, match="out shares memory with a"):
            sylvite.binary_gemm(a, x.copy(), 128, out=out.view(x.dtype.str.replace("u", "i")))
    assert (x == 7).all()


def test_out_may_interleave_with_an_input():
    both = np.ones((2, 4), np.int32)
    sylvite.binary_gemm(both[:, ::2], np.ones((2, 2), np.int32), 64, out=both[:, 1::2])
    assert both.tolist() == [[1, 64, 1, 64]] * 2


@pytest.mark.parametrize("axis", [np.int8(1), np.uint64(1), np.array(1)])
@pytest.mark.parametrize("flag", [False, np.False_, 0])
def test_numbers_may_come_from_numpy(axis, flag):
    assert_same(sylvite.pack_bits(X, axis, zero_is_positive=flag), WORDS)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"axis": 1.0}, TypeError, "axis is 1.0 but must be an int"),
        ({"axis": None}, TypeError, "axis is None but must be an int"),
        ({"axis": True}, TypeError, "axis is True but must be an int"),
        ({"axis": 2**32}, ValueError, "axis is 4294967296 but must be from"),
        ({"axis": -(2**64)}, ValueError, "axis is -18446744073709551616 but"),
        ({"axis": 10**5000}, ValueError, "axis is .* but must be from"),
        ({"zero_is_positive": "no"}, TypeError, "zero_is_positive is 'no' but must be True or"),
        ({"zero_is_positive": 2}, ValueError, "zero_is_positive is 2"),
    ],
)
def test_refuses_bad_numbers(options, error, message):
    with pytest.raises(error, match="^pack_bits: " + message):
        sylvite.pack_bits(X, **options)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((), {"axis": 0}, "is missing the argument 'x'"),
        ((X, 0, True), {}, "takes at most 2 positional arguments but got 3"),
        ((X, 0), {"axis": 0}, "got multiple values for 'axis'"),
        ((X,), {"dim": 0}, "got an unexpected keyword argument 'dim'"),
    ],
)
def test_refuses_a_call_that_does_not_fit_the_signature(arguments, options, message):
    with pytest.raises(TypeError, match=r"^pack_bits\(\) " + message):
        sylvite.pack_bits(*arguments, **options)


def test_keywords_may_be_made_at_run_time():
    assert_same(sylvite.pack_bits(**{"AXIS".lower(): 0, "x": X.T}), WORDS.T)


def test_functions_show_their_signatures():
    expected = "(x, axis=-1, *, zero_is_positive=False, out=None)"
    assert str(inspect.signature(sylvite.pack_bits)) == expected


def test_a_result_too_large_for_memory_is_an_error():
    words = np.broadcast_to(np.uint32(0), (2_000_000_000, 1))
    with pytest.raises(ValueError, match="must have at most"):
        sylvite.binary_gemm(words, words, 32, transpose_b=True)


@pytest.mark.parametrize("form", [np.copy, np.asfortranarray, Producer, array_api_strict.asarray])
def test_calls_leak_nothing(form):
    source = WORDS.copy()
    words, out = form(source), np.zeros((6, 6), np.float32, order="F")

    def calls():
        for _ in range(1000):
            weights = sylvite.PackedWeights(words, 70, transpose_b=True)
            sylvite.binary_gemm(words, weights, 70)
            sylvite.binary_gemm(words, weights, 70, bias=[1] * 6, out=out)
            with pytest.raises(ValueError):
                sylvite.binary_gemm(words, weights, 70, bias=[1] * 5, out=out)
        gc.collect()
        return [
            sys.getrefcount(x) for x in (source, words, out, out.dtype)
        ], sys.getallocatedblocks()

    (references, blocks), (references_later, blocks_later) = calls(), calls()
    assert references_later == references
    assert blocks_later - blocks < 500  # Caches come and go; a leak is 1000 or more.

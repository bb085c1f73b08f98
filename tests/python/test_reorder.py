import itertools
import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import sylvite
from support import LAYOUTS, assert_same, every_layout

TYPES = [*"?bBhHiIlLefdFD", ml_dtypes.bfloat16]


def patterns(shape, dtype, seed=0):
    """Random bits, so that floats include NaNs of every kind."""
    count = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.random.default_rng(seed).integers(0, 2 if dtype == "?" else 256, count, np.uint8)
    return raw.view(dtype).reshape(shape)


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.flags.c_contiguous
    assert actual.tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", TYPES)
def test_every_order_of_every_type(dtype):
    x = patterns((3, 35, 4, 18), dtype)
    for axes in itertools.permutations(range(4)):
        assert_same_bits(sylvite.permute(x, axes), x.transpose(axes))


def test_random_views_match_numpy():
    random = np.random.default_rng(1)
    for seed in range(400):
        rank = random.integers(1, 9)
        shape = random.integers(1, 3 + int(20_000 ** (1 / rank)), rank)
        x = patterns(shape, TYPES[seed % len(TYPES)], seed)
        steps = random.choice([1, 1, 1, 1, -1, 2, -3], rank)
        x = x[tuple(slice(None, None, step) for step in steps)].transpose(random.permutation(rank))
        axes = random.permutation(rank) - rank * random.integers(0, 2, rank)
        assert_same_bits(sylvite.permute(x, axes), x.transpose(axes))


def test_random_tensors_match_pytorch():
    torch = pytest.importorskip("torch")
    random = np.random.default_rng(2)
    types = [torch.bool, torch.uint8, torch.bfloat16, torch.float32, torch.int64, torch.complex128]
    for dtype in types * 10:
        x = torch.from_numpy(random.integers(0, 100, random.integers(1, 20, 4))).to(dtype)
        axes = random.permutation(4).tolist()
        for source in (x, x.contiguous(memory_format=torch.channels_last)):
            result = sylvite.permute(source, axes)
            assert result.is_contiguous()
            torch.testing.assert_close(result, x.permute(axes), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("source", "target", "axes"),
    [
        ("NCHW", "NHWC", (0, 2, 3, 1)),
        ("OIHW", "HWIO", (2, 3, 1, 0)),
        ("HWC", "CHW", (2, 0, 1)),
        ("NCDHW", "NDHWC", (0, 2, 3, 4, 1)),
    ],
)
def test_layouts_round_trip(source, target, axes):
    x = patterns((9, 17, 3, 5, 2)[: len(source)], "f")
    there = sylvite.reorder(x, source, target)
    assert_same_bits(there, x.transpose(axes))
    assert_same_bits(sylvite.reorder(there, target, source), x)


@every_layout
def test_takes_any_layout_in_and_out(lay_out):
    x = np.arange(5 * 9 * 20, dtype=np.int32).reshape(5, 9, 20)
    out = lay_out(np.zeros((20, 5, 9), np.int32))
    assert sylvite.reorder(lay_out(x), "HWC", "CHW", out=out) is out
    assert_same(out.astype(np.int32), x.transpose(2, 0, 1))


@pytest.mark.parametrize("layout", ["fortran", "stepped", "all_reversed"])
def test_a_strided_input_is_not_copied(layout):
    x = LAYOUTS[layout](np.ones((500, 500), np.float32))
    out = np.empty_like(x, order="C")
    tracemalloc.start()
    sylvite.permute(x, (1, 0), out=out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 10


def test_gaps_in_out_are_not_written():
    padded = np.full((6, 40, 5), 255, np.uint8)
    x = patterns((3, 6, 33), "B")
    expected = padded.copy()
    expected[:, :33, :3] = x.transpose(1, 2, 0)
    sylvite.reorder(x, "CHW", "HWC", out=padded[:, :33, :3])
    assert_same(padded, expected)


def test_scalars_broadcasts_and_empty_arrays():
    assert_same(sylvite.permute(np.array(7), ()), np.array(7))
    assert_same(sylvite.permute(np.zeros((0, 3)), (1, 0)), np.zeros((3, 0)))
    for shape in [(40, 1), (1, 50)]:
        x = np.broadcast_to(patterns(shape, "i"), (40, 50))
        for axes in [(0, 1), (1, 0)]:
            assert_same(sylvite.permute(x, axes), x.transpose(axes))


@pytest.mark.parametrize(
    ("axes", "error", "message"),
    [
        ((0, 0), ValueError, r"permute: axes is \[0, 0\] but must name each of the 2 axes"),
        ((0, 2), ValueError, r"axes is \[0, 2\]"),
        ((0,), ValueError, r"axes is \[0\]"),
        (range(9), ValueError, "axes has 9 items"),
        ((0.0, 1.0), TypeError, "axes is 0.0"),
        (None, TypeError, "axes is None"),
    ],
)
def test_refuses_bad_axes(axes, error, message):
    with pytest.raises(error, match=message):
        sylvite.permute(np.zeros((2, 3)), axes)


def test_refuses_bad_layouts_and_outputs():
    x = np.arange(9.0).reshape(3, 3)
    with pytest.raises(ValueError, match=r'target is "HC" but must be a permutation of .*"HW"'):
        sylvite.reorder(x, "HW", "HC")
    with pytest.raises(ValueError, match='source is "CHW" but must have a letter for each axis'):
        sylvite.reorder(x, "CHW", "HWC")
    with pytest.raises(TypeError, match="source is"):
        sylvite.reorder(x, (0, 1), "HW")
    with pytest.raises(TypeError, match="out has type float32"):
        sylvite.permute(x, (1, 0), out=np.zeros((3, 3), np.float32))
    for source, out in [(x, x), (x.T, x), (x, x.T)]:
        with pytest.raises(ValueError, match="shares memory with x"):
            sylvite.permute(source, (1, 0), out=out)
    assert_same(x, np.arange(9.0).reshape(3, 3))

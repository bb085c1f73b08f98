"""CUDA arrays as arguments and results. These need a GPU, PyTorch and CuPy."""

import copy
import gc
import os
import pickle
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import sylvite
from support import assert_same, run_python

if os.environ.get("SYLVITE_REQUIRE_GPU"):
    import cupy
    import torch
else:
    cupy = pytest.importorskip("cupy", reason="the CUDA tests need CuPy and a GPU")
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU", allow_module_level=True)

RANDOM = np.random.default_rng(8)


def floats(*shape):
    """Sums of their products are exact, so the order of a sum does not matter."""
    return RANDOM.integers(-8, 9, shape).astype(np.float32) / 4


def integers(dtype, *shape):
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


DEPTH = 300
A, B = integers(np.uint32, 37, 10), integers(np.uint32, 10, 45)
ROWS, COLUMNS = RANDOM.normal(size=37).astype("f"), RANDOM.normal(size=45).astype("f")
IMAGES = integers(np.uint8, 2, 11, 13, 3)
X, W, Y = floats(2, 7, 6, 3, 4), floats(3, 3, 5, 3, 4), floats(2, 5, 4, 5, 4)

# A name, then after a colon the case; arguments; and options.
CALLS = {
    "pack_bits:rows": ([floats(9, 70)], {}),
    "pack_bits:columns": ([floats(70, 9).astype(np.float16), 0], {"zero_is_positive": True}),
    "unpack_bits": ([A, DEPTH], {}),
    "binary_gemm": ([A, B, DEPTH], {}),
    "binary_gemm:transposed": ([A.view(np.int32), A, DEPTH], {"transpose_b": True}),
    "binary_gemm:float": (
        [A, B, DEPTH],
        {"row_scale": ROWS, "column_scale": COLUMNS, "bias": RANDOM.normal(size=45)},
    ),
    "binary_gemm_q8_8": ([A, B, DEPTH, ROWS], {}),
    "unfold": ([floats(2, 3, 9, 8), 3], {"padding": 1, "fill": 7}),
    "unfold:nhwc": ([IMAGES, (2, 3)], {"stride": 2, "layout": "NHWC"}),
    "fold": ([floats(2, 27, 42), (9, 8), 3], {}),
    "fold:integers": ([sylvite.unfold(IMAGES.view(np.int8), 2), (13, 3), 2], {}),
    "unwrap": ([floats(2, 3, 9, 8), 3], {"stride": 2}),
    "wrap": ([floats(2, 3, 42, 9), (9, 8), 3], {"reduce": "mean"}),
    "reorder": ([IMAGES, "NHWC", "NCHW"], {}),
    "permute": ([floats(5, 6, 7).astype(np.complex128), (2, 0, 1)], {}),
    "image_to_tensor": ([IMAGES], {"mean": [0.4, 0.5, 0.6], "std": 0.3, "swap_rb": True}),
    "avg_pool2d": ([IMAGES, 3, 2, 1], {"layout": "NHWC", "out_scale": 0.7}),
    "max_pool2d": ([IMAGES.view(np.int8), 2], {"layout": "NCHW"}),
    "quaternion_conv2d": ([X, W], {}),
    "quaternion_conv2d_input_grad": ([Y, W, (7, 6)], {}),
    "quaternion_conv_transpose2d": ([Y, W, (7, 6)], {}),
    "quaternion_conv_transpose2d_input_grad": ([X, W], {}),
    "quaternion_conv2d_weight_grad": ([X, Y, 3], {}),
}


def to_torch(values):
    return torch.from_numpy(np.ascontiguousarray(values)).cuda()


def to_numpy(array):
    return array.cpu().numpy() if isinstance(array, torch.Tensor) else array.get()


class Call:
    def __init__(self, case):
        name = case.partition(":")[0]
        if not hasattr(sylvite, name):
            pytest.skip(f"this build leaves out {name}")
        self.function, (self.arguments, self.options) = getattr(sylvite, name), CALLS[case]
        self.expected = self.function(*self.arguments, **self.options)

    def place(self, move):
        """Returns the first array, and the call with every array moved."""

        def moved(value):
            return move(value) if isinstance(value, np.ndarray) else value

        arguments = [moved(value) for value in self.arguments]
        options = {name: moved(value) for name, value in self.options.items()}
        return arguments[0], lambda **more: self.function(*arguments, **options, **more)


@pytest.fixture(params=CALLS)
def call(request):
    return Call(request.param)


@pytest.fixture
def product():
    return Call("binary_gemm").expected


@contextmanager
def side_stream():
    """Both libraries use a stream that the legacy default stream does not wait for."""
    torch.cuda.synchronize()
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream), as_cupy(stream):
        yield stream
    torch.cuda.synchronize()


def as_cupy(stream):
    if hasattr(cupy.cuda.Stream, "from_external"):
        return cupy.cuda.Stream.from_external(stream)
    return cupy.cuda.ExternalStream(stream.cuda_stream)


def delay(stream, milliseconds=20):
    with torch.cuda.stream(stream):
        torch.cuda._sleep(milliseconds * 2_000_000)


every_library = pytest.mark.parametrize("move", [to_torch, cupy.asarray], ids=["torch", "cupy"])


@every_library
def test_equals_the_cpu(call, move):
    first, run = call.place(move)
    result = run()
    assert type(result) is type(first) and result.device == first.device
    assert_same(to_numpy(result), call.expected)


@every_library
@pytest.mark.parametrize("step", [1, 2])
def test_out_is_written_and_its_gaps_are_not(call, move, step):
    *outer, last = call.expected.shape
    wide = np.ones([*outer, step * last + 3], call.expected.dtype)
    part = np.s_[..., 1 : step * last + 1 : step]
    storage = move(wide)
    out = storage[part]
    assert call.place(move)[1](out=out) is out
    wide[part] = call.expected
    assert_same(to_numpy(storage), wide)


@pytest.mark.parametrize(
    "move",
    [
        lambda x: to_torch(np.repeat(x, 2, -1))[..., ::2],
        lambda x: to_torch(np.concatenate([x[..., :1], x], -1))[..., 1:],
        lambda x: cupy.asarray(np.asfortranarray(x), order="F"),
        lambda x: cupy.asarray(x[::-1].copy())[::-1],
        lambda x: cupy.flip(cupy.asarray(np.flip(x).copy())),
    ],
    ids=["stepped", "sliced", "fortran", "first_axis_reversed", "all_reversed"],
)
def test_any_strides(call, move):
    assert_same(to_numpy(call.place(move)[1]()), call.expected)


@every_library
def test_follows_the_current_stream_and_does_not_wait(call, move):
    first, run = call.place(move)
    values = move(call.arguments[0])
    with side_stream() as stream:
        first[...] = values
        run()  # Loading a kernel, or more memory, may wait.
        first[...] = move(np.zeros_like(call.arguments[0]))
        delay(stream, 50)
        first[...] = values
        result = run()
        assert not stream.query()
    assert_same(to_numpy(result), call.expected)


@pytest.mark.parametrize("step", [1, 2])
def test_a_graph_replays_the_call(call, step):
    first, run = call.place(lambda x: to_torch(np.repeat(x, step, -1))[..., ::step])
    first.copy_(to_torch(np.zeros_like(call.arguments[0])))
    graph = torch.cuda.CUDAGraph()
    with side_stream():
        graph.capture_begin()
        try:
            result = run()
        finally:
            graph.capture_end()
    first.copy_(to_torch(call.arguments[0]))
    for _ in range(2):
        graph.replay()
    assert_same(to_numpy(result), call.expected)


def test_cupy_captures_the_call(product):
    a, b, out = cupy.zeros_like(cupy.asarray(A)), cupy.asarray(B), cupy.asarray(0 * product)
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        sylvite.binary_gemm(a, b, DEPTH, out=out)
        graph = stream.end_capture()
        a.set(A)
        graph.launch()
        assert_same(out.get(), product)


def test_the_per_thread_default_stream(product):
    with cupy.cuda.Stream.ptds:
        a, b = cupy.asarray(A), to_torch(B)
        assert_same(sylvite.binary_gemm(a, b, DEPTH).get(), product)


def test_libraries_on_different_streams_are_ordered_both_ways(product):
    a, values, b = to_torch(A), cupy.asarray(B), cupy.asarray(0 * B)
    out = cupy.asarray(0 * product)
    theirs = torch.cuda.Stream()
    for _ in range(2):  # The first round loads the kernels, which waits.
        b.fill(0)
        out.fill(0)
        with side_stream() as ours, as_cupy(theirs):
            delay(theirs)
            b[...] = values
            delay(ours, 10)
            sylvite.binary_gemm(a, b, DEPTH, out=out)
            b.fill(0)
            seen = out.copy()
        assert_same(seen.get(), product)


@every_library
def test_threads_with_streams_of_their_own(product, move):
    weights = sylvite.PackedWeights(move(B), DEPTH)
    torch.cuda.synchronize()

    def work(shift):
        stream = torch.cuda.Stream()
        with torch.cuda.stream(stream), as_cupy(stream):
            a = move(np.roll(A, shift, 0))
            return [to_numpy(sylvite.binary_gemm(a, weights, DEPTH)) for _ in range(50)]

    with ThreadPoolExecutor(8) as pool:
        for shift, results in enumerate(pool.map(work, range(8))):
            assert (np.array(results) == np.roll(product, shift, 0)).all()


def test_a_thread_that_has_never_used_cuda(product):
    a, b, out = to_torch(A), to_torch(B), to_torch(0 * product)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(sylvite.binary_gemm, a, b, DEPTH, out=out).result()
    assert_same(to_numpy(out), product)


def test_only_the_result_is_allocated_and_by_its_own_library(product):
    a, b = to_torch(np.tile(A, (64, 1))), to_torch(B)
    size = -(-64 * product.nbytes // 512) * 512
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    result = sylvite.binary_gemm(a, b, DEPTH)
    assert torch.cuda.max_memory_allocated() - before == size
    assert result.resize_(2 * result.numel()).is_cuda

    pool = cupy.get_default_memory_pool()
    a = cupy.asarray(np.tile(A, (64, 1)))
    before = pool.used_bytes()
    result = sylvite.binary_gemm(a, b, DEPTH)
    assert pool.used_bytes() - before == size
    del result
    assert pool.used_bytes() == before


def test_a_result_that_no_gpu_holds(product):
    row = to_torch(A[:1])
    with pytest.raises(torch.OutOfMemoryError):
        sylvite.binary_gemm(*[row.expand(500_000, 10)] * 2, DEPTH, transpose_b=True)
    assert_same(to_numpy(sylvite.binary_gemm(row, to_torch(B), DEPTH)), product[:1])


@every_library
def test_empty_arrays(product, move):
    assert sylvite.binary_gemm(move(A[:0]), move(B), DEPTH).shape == (0, 45)
    assert_same(to_numpy(sylvite.binary_gemm(move(A[:, :0]), move(B[:0]), 0)), 0 * product)


@every_library
def test_accumulate_into_a_transposed_out(product, move):
    out = move(np.ones((45, 37), np.float32)).T
    sylvite.binary_gemm(move(A), move(B), DEPTH, accumulate=True, out=out)
    assert_same(to_numpy(out), product.astype(np.float32) + 1)


def test_managed_memory(product):
    with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
        a = cupy.asarray(A)
    assert_same(sylvite.binary_gemm(a, cupy.asarray(B), DEPTH).get(), product)


def test_gradients_are_not_silently_dropped(product):
    a, b = to_torch(A), to_torch(B)
    bias = torch.nn.Parameter(torch.ones(45, dtype=torch.bfloat16, device="cuda"))
    with pytest.raises(ValueError, match="bias requires grad"):
        sylvite.binary_gemm(a, b, DEPTH, bias=bias)
    with torch.no_grad():
        result = sylvite.binary_gemm(a, b, DEPTH, bias=bias)
    assert_same(to_numpy(result), product.astype(np.float32) + 1)


def test_a_subclass_follows_the_current_stream(product):
    class Words(torch.Tensor):
        pass

    a, values, b = to_torch(0 * A).as_subclass(Words), to_torch(A), to_torch(B)
    with side_stream() as stream:
        delay(stream)
        a.copy_(values)
        result = sylvite.binary_gemm(a, b, DEPTH)
    assert_same(to_numpy(result), product)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda: {"b": B}, TypeError, "b is on cpu but must be on cuda:0, as a is"),
        (lambda: {"a": A}, TypeError, "b is on cuda:0 but must be on cpu, as a is"),
        (lambda: {"bias": [0] * 45}, TypeError, "bias is on cpu but must be on cuda:0"),
        (lambda: {"out": torch.zeros(37, 45).int()}, TypeError, "out is on cpu but"),
        (lambda: {"b": sylvite.PackedWeights(B, DEPTH)}, TypeError, "b is on cpu but"),
        (
            lambda: {"a": A, "b": sylvite.PackedWeights(to_torch(B), DEPTH)},
            TypeError,
            "b is on cuda:0 but must be on cpu",
        ),
        (lambda: {"a": to_torch(A).float()}, TypeError, "a has type float32"),
        (lambda: {"depth": 3}, ValueError, ".*a depth of 3"),
        (
            lambda: {"out": torch.zeros(37, 1).int().cuda().expand(37, 45)},
            ValueError,
            "out .* must not overlap",
        ),
    ],
)
def test_refuses(product, change, error, message):
    with pytest.raises(error, match="^binary_gemm: " + message):
        sylvite.binary_gemm(**{"a": to_torch(A), "b": to_torch(B), "depth": DEPTH, **change()})


@pytest.mark.skipif(not hasattr(sylvite, "hamming_topk"), reason="this build leaves out the search")
def test_the_search_says_that_it_has_no_gpu_kernels():
    with pytest.raises(RuntimeError, match=r"^hamming_topk: queries .* must be on the CPU"):
        sylvite.hamming_topk(to_torch(A), to_torch(A), 3)


def test_an_overlap_is_found_through_a_copy(product):
    storage = torch.zeros(37, 45, dtype=torch.int32, device="cuda")
    with pytest.raises(ValueError, match="out shares memory with a"):
        sylvite.binary_gemm(storage[:, :20:2], to_torch(B), DEPTH, out=storage)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there is only one GPU")
def test_a_second_gpu(product):
    a, b = to_torch(A).to("cuda:1"), to_torch(B)
    with pytest.raises(TypeError, match="b is on cuda:0 but must be on cuda:1"):
        sylvite.binary_gemm(a, b, DEPTH)
    assert_same(to_numpy(sylvite.binary_gemm(a, b.to("cuda:1"), DEPTH)), product)
    assert torch.cuda.current_device() == 0


@every_library
@pytest.mark.parametrize("columns", [0, 1, 45])
def test_packed_weights_and_their_copies(product, move, columns):
    weights = sylvite.PackedWeights(move(B)[:, :columns], DEPTH)
    assert repr(weights) == f"<sylvite.PackedWeights of {columns} columns, depth 300, on cuda:0>"
    on_cpu = sylvite.PackedWeights(B[:, :columns], DEPTH)
    assert weights.__reduce__()[2] == (2, *on_cpu.__reduce__()[2][1:], 0)
    for same in [
        weights,
        pickle.loads(pickle.dumps(weights)),
        copy.deepcopy(weights),
        sylvite.PackedWeights(weights, DEPTH),
    ]:
        assert same.device == "cuda:0"
        assert_same(to_numpy(sylvite.binary_gemm(move(A), same, DEPTH)), product[:, :columns])


def test_weights_may_be_dropped_while_their_call_waits(product):
    a, b, other = to_torch(A), to_torch(B), to_torch(~B)
    weights = sylvite.PackedWeights(b, DEPTH)
    with side_stream() as stream:
        delay(stream)
        result = sylvite.binary_gemm(a, weights, DEPTH)
        del weights
        with torch.cuda.stream(torch.cuda.default_stream()):
            _successors = [sylvite.PackedWeights(other, DEPTH) for _ in range(4)]
    assert_same(to_numpy(result), product)


def test_weights_may_be_dropped_during_a_capture(product):
    a, b = to_torch(A), to_torch(B)
    weights, graph = sylvite.PackedWeights(b, DEPTH), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = sylvite.binary_gemm(a, b, DEPTH)
        del weights
    graph.replay()
    assert_same(to_numpy(result), product)


@pytest.mark.parametrize(("visible", "device"), [("0", "cuda:0"), ("", "cpu")])
def test_a_pickle_loads_in_a_process_without_pytorch(product, visible, device):
    stored = pickle.dumps(sylvite.PackedWeights(to_torch(B), DEPTH))
    script = f"import pickle; print(pickle.loads({stored!r}).device)"
    loaded = run_python("-c", script, **({} if visible else {"CUDA_VISIBLE_DEVICES": ""}))
    assert loaded.stdout == device + "\n", loaded.stderr


class Foreign:
    """An array of some other library, which has only DLPack."""

    def __init__(self, values):
        self.values = values

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.values.__dlpack_device__()


def test_a_foreign_input_is_ordered_and_outlives_the_work(product):
    a, values, b = to_torch(A), to_torch(B), to_torch(0 * B)
    sylvite.binary_gemm(a, b, DEPTH)
    memory = cupy.cuda.UnownedMemory(b.data_ptr(), b.nbytes, owner := Foreign(b))
    view = cupy.ndarray(B.shape, B.dtype, cupy.cuda.MemoryPointer(memory, 0))
    alive, theirs = weakref.ref(owner), torch.cuda.Stream()
    with side_stream(), as_cupy(theirs):
        delay(theirs, 200)
        with torch.cuda.stream(theirs):
            b.copy_(values)
        result = sylvite.binary_gemm(a, Foreign(view), DEPTH)
        del view, memory, owner
        assert alive() is not None
    assert_same(to_numpy(result), product)
    deadline = time.monotonic() + 10
    while alive() is not None and time.monotonic() < deadline:
        time.sleep(0.01)
    assert alive() is None


def test_a_foreign_first_argument_without_a_namespace_needs_out(product):
    a, b = Foreign(to_torch(A)), to_torch(B)
    with pytest.raises(TypeError, match=r"^binary_gemm: out must be given"):
        sylvite.binary_gemm(a, b, DEPTH)
    out = Foreign(to_torch(0 * product))
    assert sylvite.binary_gemm(a, b, DEPTH, out=out) is out
    assert_same(to_numpy(out.values), product)


def test_jax(product, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    a, b = jax.numpy.asarray(A), jax.numpy.asarray(B)
    if a.device.platform != "gpu":
        pytest.skip("this JAX has no CUDA")
    for _ in range(2):  # The first round compiles, which takes longer than the delay.
        delay(torch.cuda.default_stream())
        result = sylvite.binary_gemm(a, b, DEPTH)
        assert isinstance(result, jax.Array) and result.device == a.device
        assert_same(np.asarray(result + 1), product + 1)
    scaled = sylvite.binary_gemm(a, b, DEPTH, bias=jax.numpy.ones(45, "int8"))
    assert_same(np.asarray(scaled), product.astype(np.float32) + 1)


def test_binary_conv2d_and_max_pool_bits():
    if not hasattr(sylvite, "binary_conv2d"):
        pytest.skip("this build leaves out binary_conv2d")
    x, w = integers(np.int32, 2, 9, 8, 2), integers(np.int32, 37, 3, 3, 2)
    on_cpu, on_gpu = (sylvite.BinaryFilters(words, 50, padding=1) for words in (w, to_torch(w)))
    for options in [
        {},
        {"scale": ROWS, "residual": floats(2, 9, 8, 37)},
        {"thresholds": integers(np.int32, 37) % 20, "flip": integers(np.int32, 2)},
    ]:
        moved = {name: to_torch(value) for name, value in options.items()}
        result = sylvite.binary_conv2d(to_torch(x), on_gpu, **moved)
        expected = sylvite.binary_conv2d(x, on_cpu, **options)
        assert_same(to_numpy(result).view(expected.dtype), expected)
    pooled = to_numpy(sylvite.max_pool_bits(to_torch(x), 2))
    assert_same(pooled.view(np.uint32), sylvite.max_pool_bits(x, 2))
    with pytest.raises(TypeError, match="filters is on cpu but must be on cuda"):
        sylvite.binary_conv2d(to_torch(x), on_cpu)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(on_gpu)

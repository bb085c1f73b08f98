"""Signals, such as that of Ctrl-C, during calls that would take seconds or hours."""

import signal
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest

import sylvite
from support import assert_same, run_python

U8, U32, F32 = np.uint8, np.uint32, np.float32


def ones(dtype, *shape):
    """It takes the memory of one row."""
    return np.broadcast_to(np.ones(shape[-1], dtype), shape)


def hashes(count):
    return np.random.default_rng(0).integers(0, 2**64, count, np.uint64)


def quaternions(*shape):
    return np.broadcast_to(np.ones((shape[-1], 4), F32), (*shape, 4))


def network(sample, layers):
    builder = sylvite.NetworkBuilder(sample, "NHWC")
    return builder.build(layers(builder, builder.input()), "NHWC")


def wide_convolution():
    return network((400, 400, 16), lambda b, x: b.conv(x, ones(F32, 16, 101, 101, 16), padding=50))


@contextmanager
def handling_signals(handler):
    """A signal comes every millisecond, but Python runs `handler` only when it gets the chance."""
    previous = signal.signal(signal.SIGALRM, lambda *_: handler())
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.001)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def interrupt(call):
    """A call that ignores signals leaves one chance, as it ends. So this raises at the second."""
    chances = []

    def handler():
        chances.append(None)
        if len(chances) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), handling_signals(handler):
        call()


@pytest.fixture(params=[1, 3])
def threads(request):
    sylvite.set_num_threads(request.param)
    yield
    sylvite.set_num_threads(0)


# Each gives a function and its arguments.
LONG_CALLS = {
    "product": lambda: (sylvite.binary_gemm, ones(U32, 4000, 2**15), ones(U32, 2**15, 4000), 2**20),
    "encoding": lambda: (sylvite.pack_bits, ones(F32, 10**5, 2**16)),
    "search": lambda: (sylvite.hamming_topk, ones(U8, 100, 128), ones(U8, 10**9, 128), 5),
    "radius": lambda: (sylvite.hamming_range, np.zeros((100, 128), U8), ones(U8, 10**9, 128), 5),
    "own_masks": lambda: (
        partial(sylvite.hamming_topk, mask=ones(bool, 10**4, 10**7)),
        ones(U8, 10**4, 128),
        ones(U8, 10**7, 128),
        5,
    ),
    "pairs": lambda: (sylvite.hamming_pairs, hashes(10**6), 10),
    "pairs_by_parts": lambda: (sylvite.hamming_pairs, hashes(4 * 10**6), 5),
    "rescoring": lambda: (
        sylvite.rescore,
        ones(F32, 10**4, 10**4),
        ones(F32, 2, 10**4),
        ones(np.int64, 10**4, 10**3),
        1,
    ),
    "checking_candidates": lambda: (
        sylvite.rescore,
        ones(F32, 10**6, 2),
        ones(F32, 2, 2),
        ones(np.int64, 10**6, 10**5),
        0,
    ),
    "convolution": lambda: (
        sylvite.binary_conv2d,
        ones(U32, 1, 400, 400, 64),
        sylvite.BinaryFilters(ones(U32, 256, 15, 15, 64), 2048),
    ),
    "pool": lambda: (
        partial(sylvite.avg_pool2d, layout="NHWC"),
        ones(U8, 10**4, 700, 700, 64),
        700,
    ),
    "fold": lambda: (sylvite.fold, ones(F32, 1, 300**2, 1701**2), 2000, 300),
    "quaternions": lambda: (
        sylvite.quaternion_conv2d,
        quaternions(1, 300, 300, 128),
        quaternions(15, 15, 128, 128),
    ),
    "quaternion_gradient": lambda: (
        sylvite.quaternion_conv2d_weight_grad,
        *[quaternions(1000, 3000, 3000, 2)] * 2,
        1,
    ),
    "small_samples": lambda: (
        network((784,), lambda b, x: b.binary_dense(b.sign(x), ones(U32, 1, 25))).run,
        ones(U8, 10**8, 784),
    ),
    "one_sample": lambda: (wide_convolution().run, ones(F32, 1, 400, 400, 16)),
    "a_sample_for_each_thread": lambda: (wide_convolution().run, ones(F32, 3, 400, 400, 16)),
    "one_pooled_row": lambda: (
        network((1, 10**6, 8), lambda b, x: b.max_pool(x, (1, 10**5), 1)).run,
        ones(F32, 1, 1, 10**6, 8),
    ),
    "profile": lambda: (str, wide_convolution()),
}


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize("name", LONG_CALLS)
def test_a_long_call_stops(name):
    interrupt(partial(*LONG_CALLS[name]()))


@pytest.mark.parametrize(
    ("call", "shape"),
    [
        (partial(sylvite.permute, ones(U8, 50_000, 40_000), (1, 0)), (40_000, 50_000)),
        (partial(sylvite.unfold, ones(U8, 1, 1, 2031, 2031), 22), (1, 22**2, 2010**2)),
    ],
)
def test_a_copy_that_stops_leaves_out_partly_written(call, shape):
    def stop():
        if out.flat[0] and not stopped:
            stopped.append(None)
            raise KeyboardInterrupt

    out, stopped = np.zeros(shape, U8), []  # Only the pages that are written take memory.
    sylvite.set_num_threads(1)
    try:
        with pytest.raises(KeyboardInterrupt), handling_signals(stop):
            call(out=out)
    finally:
        sylvite.set_num_threads(0)
    assert (out.flat[0], out.flat[-1]) == (1, 0)


def test_a_large_copy_is_made_in_parts_and_whole():
    x = np.random.default_rng(0).integers(-1, 2, (3, 3001, 1001), np.int8)
    assert_same(sylvite.pack_bits(np.asfortranarray(x)), sylvite.pack_bits(x))


@pytest.mark.usefixtures("threads")
def test_a_handler_that_returns_may_call_sylvite_and_changes_nothing():
    a, depth, inner = ones(U32, 2000, 2**12), 2**17, []

    def handler():
        signal.setitimer(signal.ITIMER_REAL, 0)
        inner.append(sylvite.binary_gemm(a[:50], a[:50], depth, transpose_b=True))

    with handling_signals(handler):
        outer = sylvite.binary_gemm(a, a, depth, transpose_b=True)
    assert [np.unique(product).tolist() for product in (outer, *inner)] == [[depth]] * 2


def test_a_stopped_call_counts_as_a_write():
    torch = pytest.importorskip("torch")
    out = torch.zeros(100, 5, dtype=torch.int32), torch.zeros(100, 5, dtype=torch.int64)
    interrupt(partial(*LONG_CALLS["search"](), out=out))
    assert [tensor._version for tensor in out] == [1, 1]


def test_another_thread_may_fork_during_a_long_call_and_then_send_ctrl_c():
    # The fork holds the GIL, which the call needs in order to look for signals.
    code = """
import os, signal, threading, time, numpy as np, sylvite
signal.signal(signal.SIGINT, signal.default_int_handler)
sylvite.set_num_threads(2)
a = np.broadcast_to(np.ones(2**14, np.uint32), (10_000, 2**14))
multiply = lambda rows: sylvite.binary_gemm(a[:rows], a[:rows], 2**19, transpose_b=True)
def fork():
    if os.fork() == 0:
        os._exit(int(multiply(100).min() != 2**19))
    print(os.wait()[1], end=" ")
    os.kill(os.getpid(), signal.SIGINT)
try:
    threading.Timer(0.1, fork).start()
    multiply(None)
except KeyboardInterrupt:
    print("stopped")"""
    done = run_python("-c", code)
    assert done.stdout == "0 stopped\n", done.stderr

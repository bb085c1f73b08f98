"""Networks of ImageNet's scale on one image, beside ONNX Runtime, OpenVINO and the limit."""

import ctypes
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
from numpy.linalg import norm

import sylvite
from benchmarks import architectures
from benchmarks.binary_gemm_benchmark import random_words
from benchmarks.contest import (
    Contestants,
    Entry,
    Refusal,
    Sweeper,
    Work,
    aligned,
    check,
    on_two_threads,
)
from benchmarks.exports import exported, noise, quantized
from benchmarks.machine import ROOT
from benchmarks.onnx_peer import onnx_work

Array = npt.NDArray[Any]

PEAK_LIBRARY = ROOT / "build/default/benchmarks/libsylvite_peak.so"
# Deep enough to hide the output step, with weights that stay in the second-level cache.
GEMM_COLUMNS, GEMM_DEPTH = 256, 4608
# Errors, as shares of an output's norm, that rounding to float32 and to int8 stay within.
FLOAT_ERROR, INT8_ERROR = 1e-4, 0.1
MOST_INPUTS = 40


class Runner(NamedTuple):
    work: Work
    outputs: Sequence[Array]  # Each call writes them.

    def is_near(self, other: "Runner", error: float) -> bool:
        self.work()
        other.work()
        pairs = zip(self.outputs, other.outputs, strict=True)
        return all(norm(y - right) <= error * norm(right) for y, right in pairs)


def network_limit(name: str) -> Work:
    """The binary multiply-adds as one XNOR GEMM, and then the float ones in registers alone."""
    counts = architectures.multiply_adds(architectures.ARCHITECTURES[name]())
    rows = round(counts["binary"] / (GEMM_COLUMNS * GEMM_DEPTH))
    a = random_words(rows, GEMM_DEPTH, seed=1)
    b = random_words(GEMM_COLUMNS, GEMM_DEPTH, seed=2)
    weights = sylvite.PackedWeights(b, GEMM_DEPTH, transpose_b=True)
    gemm = partial(sylvite.binary_gemm, a, weights, GEMM_DEPTH)
    gemm = partial(gemm, out=gemm())
    multiply_add = ctypes.CDLL(str(PEAK_LIBRARY)).multiply_add
    multiply_add.argtypes, multiply_add.restype = [ctypes.c_double, ctypes.c_bool], None
    floats = partial(multiply_add, counts["float"], sylvite.isa() == "avx512")
    return lambda: (gemm(), floats())


def with_onnxruntime(model: Path, x: Array) -> Runner:
    outputs: list[Array] = []

    def bind(session: Any) -> Work:
        binding = session.io_binding()
        binding.bind_cpu_input("x", x)
        outputs[:] = map(np.zeros_like, session.run(None, {"x": x}))
        for output, y in zip(session.get_outputs(), outputs, strict=True):
            binding.bind_output(output.name, "cpu", 0, y.dtype, y.shape, y.ctypes.data)
        return lambda: session.run_with_iobinding(binding)

    return Runner(onnx_work(model.read_bytes(), bind), outputs)


def with_openvino(model: Path, x: Array) -> Runner:
    """In float32, where some CPUs would have it round to bfloat16."""
    import openvino

    options = {
        "INFERENCE_NUM_THREADS": 1,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_CPU_PINNING": False,
    }
    request = openvino.Core().compile_model(model, "CPU", options).create_infer_request()
    request.set_input_tensor(openvino.Tensor(x, shared_memory=True))
    outputs = [tensor.data for tensor in request.output_tensors]
    return Runner(partial(request.infer, share_outputs=True), outputs)


def peers(model: Path, x: Array, expected: Runner, error: float) -> Contestants:
    """Checks each on new values in x, until it agrees.

    On many inputs some sign is within rounding of its threshold, and with random weights one
    flip changes the outputs almost as much as another image does.
    """
    contestants = {}
    for name, prepare in ("onnxruntime", with_onnxruntime), ("openvino", with_openvino):
        peer = prepare(model, x)
        for values in noise(MOST_INPUTS, *x.shape):
            x[...] = values
            if peer.is_near(expected, error):
                break
        else:
            raise AssertionError(f"{name} disagrees on all {MOST_INPUTS} inputs of {model}")
        contestants[name] = peer.work
    return contestants


def imported(name: str) -> tuple[Runner, Array]:
    """Gives sylvite's side, and the input that it reads."""
    model = exported(name)
    try:
        network = sylvite.Network.from_onnx(model)
    except ValueError as error:
        raise Refusal(error) from None
    x = aligned(noise(1, *network.input_shape))
    out = network.run(x)
    return Runner(partial(network.run, x, out=out), out if isinstance(out, tuple) else [out]), x


def alone(name: str) -> Contestants:
    return {"sylvite": imported(name)[0].work}


def verified(name: str) -> tuple[Runner, Array]:
    from sylvite._onnx.verify import verify  # The commits that `alone` serves may lack it.

    ours, x = imported(name)
    if (report := verify(exported(name), [x])).difference:
        raise AssertionError(f"{name}: {report}")
    return ours, x


def beside_peers(name: str) -> Contestants:
    ours, x = verified(name)
    rivals = peers(exported(name), x, ours, FLOAT_ERROR)
    return {"sylvite": ours.work, **rivals, "network_limit": network_limit(name)}


def beside_int8(name: str, float_name: str) -> Contestants:
    """The peers run the float network of the same shape, quantized."""
    ours, x = verified(name)
    in_float = with_onnxruntime(exported(float_name), x)
    rivals = peers(quantized(float_name, x.shape[1:]), x, in_float, INT8_ERROR)
    return {"sylvite": ours.work} | {f"{peer}_int8": work for peer, work in rivals.items()}


def beside_two_threads(name: str) -> Contestants:
    (work, outputs), _ = imported(name)
    expected = [y.copy() for y in outputs]
    for y in outputs:
        y.fill(np.nan)
    (both := on_two_threads(work))()
    for y, right in zip(outputs, expected, strict=True):
        check(y, right)
    return {"sylvite": work, "two_threads": both}


def contests() -> Iterator[Entry]:
    suites = {"imagenet": architectures.CLASSIFIERS, "pixelwise": architectures.PIXELWISE}
    for suite, names in suites.items():
        for name in names:
            yield Entry(suite, name, partial(beside_peers, name), partial(alone, name))
    int8 = partial(beside_int8, "bireal18", "float_resnet18")
    yield Entry("imagenet_int8", "bireal18", int8, partial(alone, "bireal18"))
    for name in architectures.CLASSIFIERS:
        yield Entry("imagenet_threads", name, partial(beside_two_threads, name))


SWEPT: dict[str, Sweeper] = {}

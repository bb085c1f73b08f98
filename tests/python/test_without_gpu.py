"""What CUDA arrays, pickles and the GPU bundle do where there is no GPU."""

import ctypes
import shutil
from pathlib import Path

import numpy as np
import pytest

import sylvite
from support import ROOT, assert_same, run_python

WORDS = np.arange(6, dtype=np.uint32).reshape(3, 2)
STAND_IN = Path(sylvite.__file__).parents[2] / "tests/cuda/stand_in"


def has_gpu():
    try:
        sylvite._core._CudaEvent(0, 0)
    except RuntimeError:
        return False
    return True


needs_no_gpu = pytest.mark.skipif(has_gpu(), reason="this machine has a GPU")


class OnDevice:
    """Claims that its values are on a CUDA device. Their address is one that nobody can read."""

    def __init__(self, values, device=0, address=0x1000):
        self.values, self.device, self.address = values, device, address

    def __dlpack_device__(self):
        return 2, self.device

    def __dlpack__(self, stream):
        self.stream = stream
        capsule = self.values.__dlpack__()
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_uint64.from_address(tensor).value = self.address
        (ctypes.c_int32 * 2).from_address(tensor + 8)[:] = self.__dlpack_device__()
        return capsule


@needs_no_gpu
@pytest.mark.parametrize(
    "function", [sylvite.pack_bits, lambda x: sylvite.PackedWeights(x, 64, transpose_b=True)]
)
@pytest.mark.parametrize("values", [WORDS, WORDS[:, ::-1]])
def test_a_cuda_array_needs_a_driver(function, values):
    with pytest.raises(RuntimeError, match="CUDA"):
        function(OnDevice(values))


@pytest.mark.parametrize("name", ["b", "bias"])
def test_host_and_device_arrays_do_not_mix(name):
    arguments = {"a": WORDS, "b": WORDS, "depth": 64, "transpose_b": True}
    message = f"^binary_gemm: {name} is on cuda:1 but must be on cpu, as a is$"
    with pytest.raises(TypeError, match=message):
        sylvite.binary_gemm(**arguments | {name: OnDevice(WORDS, device=1)})


def test_a_foreign_array_is_asked_for_on_the_legacy_stream():
    b = OnDevice(WORDS)
    with pytest.raises(TypeError):
        sylvite.binary_gemm(WORDS, b, 64)
    assert b.stream == 1


def test_a_misaligned_cuda_array_is_refused():
    with pytest.raises(ValueError, match=r"^pack_bits: x is misaligned"):
        sylvite.pack_bits(OnDevice(WORDS, address=0x1002))


@needs_no_gpu
def test_weights_from_a_gpu_load_on_the_cpu():
    weights = sylvite.PackedWeights.__new__(sylvite.PackedWeights)
    weights.__setstate__((2, 3, 64, WORDS.tobytes(), 1))
    assert weights.device == "cpu"
    expected = sylvite.binary_gemm(WORDS, WORDS, 64, transpose_b=True)
    assert_same(sylvite.binary_gemm(WORDS, weights, 64), expected)


ON_THE_STAND_IN = """
import ctypes, pickle, threading, weakref
import sylvite
from test_without_gpu import WORDS, OnDevice

driver, context, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 1)
driver.cuCtxPushCurrent_v2(context)
driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(WORDS.nbytes))

values, released = WORDS.copy(), threading.Event()
weakref.finalize(values, released.set)
weights = sylvite.PackedWeights(OnDevice(values, 1, address.value), 64, transpose_b=True)
del values
released.wait()
print(pickle.loads(pickle.dumps(weights)))
"""


@pytest.mark.skipif(not STAND_IN.exists(), reason="this build has no stand-in for the driver")
def test_a_foreign_array_is_released_and_a_pickle_returns_to_its_device():
    script = f"import sys; sys.path.append({str(Path(__file__).parent)!r})" + ON_THE_STAND_IN
    outcome = run_python("-c", script, LD_LIBRARY_PATH=str(STAND_IN))
    assert "3 columns, depth 64, on cuda:1" in outcome.stdout, outcome.stderr


def test_the_bundle_says_that_it_ran_nothing(tmp_path):
    script = shutil.copy(ROOT / "tests/gpu_bundle/run", tmp_path)
    (tmp_path / "benchmarks").symlink_to(ROOT / "benchmarks")
    outcome = run_python(script, "--results", tmp_path / "results", CUDA_VISIBLE_DEVICES="")
    assert outcome.returncode == 1
    assert "no NVIDIA GPU" in outcome.stderr
    assert not (tmp_path / "results").exists()


def test_a_bundle_does_not_replace_other_files(tmp_path):
    (tmp_path / "notes").write_text("mine")
    outcome = run_python(ROOT / "tests/gpu_bundle/assemble.py", ROOT / "build/default", tmp_path)
    assert outcome.returncode == 1
    assert "neither an empty folder nor an earlier bundle" in outcome.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]

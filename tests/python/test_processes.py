"""The module among threads, processes and other libraries."""

import importlib.util
import multiprocessing
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import sylvite
from support import assert_same, run_python

# Large enough to use the thread pool.
DEPTH = 2048
A = np.random.default_rng(5).integers(0, 2**32, (512, DEPTH // 32), np.uint32)
SIGNS = np.unpackbits(A.view(np.uint8), 1) * np.float32(2) - 1
PRODUCT = (SIGNS @ SIGNS.T).astype(np.int32)
WEIGHTS = sylvite.PackedWeights(A, DEPTH, transpose_b=True)
multiply = partial(sylvite.binary_gemm, b=WEIGHTS, depth=DEPTH)


@pytest.fixture
def two_threads():
    sylvite.set_num_threads(2)
    yield
    sylvite.set_num_threads(0)


def assert_prints(code, expected, **environment):
    # In development mode nanobind reports leaked objects at exit.
    done = run_python("-X", "dev", "-c", code, **environment)
    assert (done.returncode, done.stdout.strip()) == (0, expected), done.stderr
    assert "nanobind" not in done.stderr


@pytest.mark.parametrize(
    "call",
    [
        multiply,
        partial(sylvite.PackedWeights, depth=512 * 32),
        sylvite.pack_bits,
        partial(sylvite.unpack_bits, count=DEPTH),
        partial(sylvite.permute, axes=(1, 0)),
        lambda a: sylvite.unfold(a[None], 3),
        lambda a: sylvite.image_to_tensor(a.view(np.uint8).reshape(512, -1, 4)),
    ],
)
def test_calls_release_the_gil(call):
    # With so long an interval, the main thread runs only when the worker lets go of the GIL.
    stopped = threading.Event()

    def work():
        for _ in range(20_000):
            if stopped.is_set():
                return
            call(A)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        worker = threading.Thread(target=work)
        worker.start()
        ran_meanwhile = worker.is_alive()
        stopped.set()
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert ran_meanwhile


@pytest.mark.usefixtures("two_threads")
def test_threads_share_packed_weights():
    with ThreadPoolExecutor(4) as pool:
        for product in pool.map(multiply, [A] * 16):
            assert_same(product, PRODUCT)


@pytest.mark.usefixtures("two_threads")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_worker_processes(method):
    assert_same(multiply(A), PRODUCT)  # The pool's threads now exist.
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        for product in pool.map(multiply, [A] * 4, timeout=120):
            assert_same(product, PRODUCT)


def test_a_pickle_moves_between_instruction_sets(tmp_path):
    code = f"""
import pickle, sys, numpy as np, sylvite
multiply, a, product = pickle.load(open({str(tmp_path / "job")!r}, "rb"))
print(sylvite.isa() in ("baseline", "neon"), np.array_equal(multiply(a), product))"""
    (tmp_path / "job").write_bytes(pickle.dumps((multiply, A, PRODUCT)))
    assert_prints(code, "True True", SYLVITE_MAX_ISA="Baseline")


DAEMONS = {
    "operators": """
x = np.ones((50, 50))
calls = [partial(sylvite.pack_bits, form) for form in (x, x.T, x.tolist())]""",
    "hours_of_work": """
sylvite.set_num_threads(2)
a = np.broadcast_to(np.ones(128, np.uint8), (10**9, 128))
image = np.broadcast_to(a[0], (10**4, 700, 700, 128))
calls = [
    lambda: sylvite.hamming_topk(a[:1000], a, 1),
    lambda: sylvite.avg_pool2d(image, 700, layout="NHWC"),
]""",
    "objects": """
import pickle
def build():
    b = sylvite.NetworkBuilder((8,))
    return b.build(b.dense(b.affine(b.input(), [2] * 8), np.ones((8, 8))))
network, words = build(), np.ones((50, 50), np.uint32)
calls = [build, network.profile, partial(str, network), partial(network.run, np.ones((9, 8), "f"))]
calls += [lambda: pickle.loads(pickle.dumps(sylvite.PackedWeights(words, 1600)))]""",
    "callbacks": """
class Slow:
    def __index__(self, *_, **__):
        time.sleep(0.001)
        return 1
    __len__ = __del__ = __index__
    __float__ = lambda self: float(self.__index__())
    __getitem__ = lambda self, index: [Slow()][index]
    __array__ = lambda self, *_, **__: np.ones(self.__index__())
b = sylvite.NetworkBuilder((8,))
calls = [
    lambda: sylvite.pack_bits(Slow()),
    lambda: sylvite.pack_bits([[1]], Slow()),
    lambda: sylvite.NetworkBuilder(Slow()),
    lambda: b.clip(b.input(), Slow()),
]""",
    "onnx": """
import onnx.parser
text = "<ir_version: 8, opset_import: ['' : 17]> g (float[N, 4] x) => (float[N, 4] y) {y = Relu(x)}"
model = onnx.parser.parse_model(text.replace("'", '"')).SerializeToString()
calls = [partial(sylvite.Network.from_onnx, model)] * 2""",
    "torch": """
import torch
x, out = torch.ones(50, 50), torch.ones(50, 2, dtype=torch.int32)
calls = [partial(sylvite.pack_bits, x), partial(sylvite.pack_bits, x, out=out)] * 2""",
}


@pytest.mark.parametrize("kind", DAEMONS)
def test_python_exits_while_daemon_threads_are_in_calls(kind):
    if kind in ("onnx", "torch") and importlib.util.find_spec(kind) is None:
        pytest.skip(f"{kind} is not installed")
    code = f"""
import threading, time, numpy as np, sylvite
from functools import partial
{DAEMONS[kind]}
def work(call):
    while True:
        call()
for call in calls:
    threading.Thread(target=work, args=[call], daemon=True).start()
time.sleep(0.3)"""
    done = run_python("-c", code)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_quaternion_layer_works_in_a_forked_child():
    if importlib.util.find_spec("torch") is None:
        pytest.skip("torch is not installed")
    code = """
import os, signal, torch, sylvite.torch
torch.set_num_threads(2)
sylvite.set_num_threads(2)
layer, x = sylvite.torch.QuaternionConv2d(32, 32, 3), torch.randn(4, 32, 40, 40)
expected = layer(x)
if os.fork() == 0:
    signal.alarm(60)
    os._exit(int(not torch.equal(layer(x), expected)))
print(os.wait()[1], torch.equal(layer(x), expected))"""
    assert_prints(code, "0 True")


def test_a_memory_cap_gives_memory_errors_and_leaves_everything_usable():
    code = """
import resource, numpy as np, sylvite
rows, depth = 100_000, 2**15
a = np.broadcast_to(np.ones(depth // 32, np.uint32), (rows, depth // 32))
calls = [
    lambda: sylvite.unpack_bits(a, depth),
    lambda: sylvite.PackedWeights(a, depth, transpose_b=True),
    lambda: sylvite.BinaryFilters(a[:, None, None], depth),
    lambda: sylvite.pack_bits(a.T),
    lambda: sylvite.hamming_topk(a, a, rows),
]
sylvite.set_num_threads(8)
with open("/proc/self/statm") as pages:
    used = int(pages.read().split()[0]) * resource.getpagesize()
limits = resource.getrlimit(resource.RLIMIT_AS)
resource.setrlimit(resource.RLIMIT_AS, (used + 2**22, limits[1]))
for call in calls:
    try:
        call()
    except MemoryError:
        print("refused", end=" ")
# Whether the product fits under the cap would depend on how the heap happens to lie.
resource.setrlimit(resource.RLIMIT_AS, limits)
print(sylvite.binary_gemm(a[:200], a[:200], depth, transpose_b=True).min())"""
    assert_prints(code, "refused " * 5 + str(2**15), OPENBLAS_NUM_THREADS="1")


def test_the_environment_caps_the_threads():
    code = "import sylvite; sylvite.set_num_threads(7); print(sylvite.get_num_threads())"
    assert_prints(code, "3", SYLVITE_NUM_THREADS="3")


def test_a_bad_environment_variable_is_a_value_error():
    done = run_python("-c", "import sylvite; sylvite.pack_bits([1])", SYLVITE_MAX_ISA="avx\udcff")
    assert "ValueError: SYLVITE_MAX_ISA" in done.stderr


def test_a_bad_number_of_threads_is_refused():
    with pytest.raises(ValueError, match="-1"):
        sylvite.set_num_threads(-1)


def test_the_module_exports_one_symbol():
    listing = subprocess.check_output(["nm", "-D", "--defined-only", sylvite._core.__file__])
    assert listing.split()[2::3] == [b"PyInit__core"]


def test_numpy_is_the_only_import():
    code = """
import sys, numpy
before = set(sys.modules)
import sylvite
sylvite.pack_bits([1])
added = {name.split(".")[0] for name in set(sys.modules) - before}
print(*added - sys.stdlib_module_names - {"numpy"})"""
    assert_prints(code, "sylvite")


USES = {
    "halide": "x = halide.Var(); f = halide.Func(); f[x] = x; print(f.parallel(x).realize([9])[8])",
    "torch": "print(int(sylvite.pack_bits(torch.tensor([0, 0, 0, 1]))))",
}


@pytest.mark.parametrize("order", ["sylvite, {}", "{}, sylvite"])
@pytest.mark.parametrize("library", USES)
def test_works_beside_another_library(library, order):
    if importlib.util.find_spec(library) is None:
        pytest.skip(f"{library} is not installed")
    code = f"""
import numpy, {order.format(library)}
{USES[library]}
print(sylvite.unpack_bits(sylvite.pack_bits(numpy.ones((2000, 2000))), 2000).sum())"""
    assert_prints(code, "8\n4000000")

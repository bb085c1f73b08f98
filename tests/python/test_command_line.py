"""python -m sylvite."""

import io
import os
import re
import signal
import subprocess
import sys
import warnings

import numpy as np
import pytest

import sylvite
from onnx_support import Graph
from support import ROOT, assert_same, python_environment, run_python
from sylvite import __main__ as command_line
from sylvite._onnx.shell import as_command

DIGITS = ROOT / "examples/digits/digits.onnx"
LIBRARY = ROOT / "build/default/libsylvite.a"

PROGRAM = """
#include <iostream>
#include "my-model.h"

int main() {
  const sylvite::Network network = make_my_model();
  float x[3 * 8 * 8], y[5];
  for (float& value : x) std::cin >> value;
  network.run(sylvite::View<const float, 4>(x, {1, 3, 8, 8}), sylvite::View<float, 2>(y, {1, 5}));
  for (float value : y) std::cout << std::hexfloat << value << ' ';
  for (const sylvite::LayerInfo& layer : network.layers()) std::cout << '\\n' << layer.name;
}
"""


def command(*arguments):
    done = run_python("-m", "sylvite", *map(str, arguments))
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_run(tmp_path):
    x = np.random.default_rng(0).integers(0, 256, (3, 1, 28, 28), np.uint8)
    np.save(tmp_path / "x.npy", x)
    expected = sylvite.Network.from_onnx(DIGITS).run(x)
    printed = command("run", DIGITS, tmp_path / "x.npy")
    assert_same(np.loadtxt(io.StringIO(printed), np.float32), expected)
    command("run", DIGITS, tmp_path / "x.npy", "-o", tmp_path / "y.npy")
    assert_same(np.load(tmp_path / "y.npy"), expected)


def start(*arguments, **streams):
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | streams
    program = [sys.executable, "-m", "sylvite", *arguments]
    return subprocess.Popen(program, env=python_environment(), **streams)


@pytest.fixture
def run_here(tmp_path, monkeypatch):
    """Runs a command in this process, in a folder whose m.onnx gives x.npy back."""
    g = Graph(2)
    (tmp_path / "m.onnx").write_bytes(g.model(g.Relu(g.x)).SerializeToString())
    np.save(tmp_path / "x.npy", np.float32([[1, 2]]))
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["sylvite", *arguments])
        command_line.main()

    return run


@pytest.mark.parametrize("dtype", [*"?bBhHiIqQefdg", ">f4", ">f8", ">i8"])
@pytest.mark.parametrize("samples", [0, 3])
def test_run_takes_every_real_type(run_here, dtype, samples):
    x = np.asfortranarray([[0, 1], [100, 2.1], [3, 127]][:samples]).reshape(-1, 2).astype(dtype)
    np.save("x.npy", x)
    run_here("run", "m.onnx", "x.npy", "-o", "y.npy")
    assert_same(np.load("y.npy"), x.astype(np.float32))


@pytest.mark.parametrize(
    ("x", "reason"),
    [
        (np.int32([[2**24, 2**24 + 1]]), "holds 16777217, which"),
        (np.int64([[-(2**63), 2**60 + 1]]), f"holds {2**60 + 1}, which"),
        (np.uint64([[2**63, 2**64 - 1]]), f"holds {2**64 - 1}, which"),
        (np.float64([[np.inf, 1e39]]), r"holds 1e\+39, which"),
        (np.complex64([[1, 2]]), "has type complex64 but must hold real numbers"),
        (np.array([["1", "2"]]), "has type <U1 but must hold real numbers"),
        (np.array([[1, None]]), "is not a .npy file of numbers"),
        (np.array(2**30), "has shape"),
    ],
)
def test_run_changes_no_value_in_silence(run_here, x, reason):
    np.save("x.npy", x)
    with pytest.raises(SystemExit, match=f"^sylvite: .*{reason}"):
        run_here("run", "m.onnx", "x.npy")


def test_run_names_an_npz_archive(run_here):
    np.savez("x.npz", np.ones((1, 2)))
    with pytest.raises(SystemExit, match=r"is a \.npz .* must be a \.npy"):
        run_here("run", "m.onnx", "x.npz")


def two_inputs_and_outputs(path):
    """Gives x + z, and the place of its greatest element."""
    g = Graph(3)
    total = g.Add(g.x, "z")
    place = g.ArgMax(total, axis=1)
    model = g.model(total)
    model.graph.input.add().CopyFrom(model.graph.input[0])
    model.graph.input[1].name = "z"
    model.graph.output.add(name=place)
    path.write_bytes(model.SerializeToString())
    np.save("x.npy", [[1, 2, 3], [4, 5, 6]])
    np.save("z.npy", [[0.5, 0, 0], [0, 9, 0]])
    return total, place


def test_run_takes_several_inputs_and_outputs(run_here, tmp_path):
    total, place = two_inputs_and_outputs(tmp_path / "m.onnx")
    assert command("run", *(tmp_path / f for f in ("m.onnx", "x.npy", "z.npy"))) == (
        "1.5 2 3\n4 14 6\n\n2\n1\n"
    )
    swapped = "--output", place, "--output", total
    run_here("run", "m.onnx", "x.npy", "z.npy", *swapped, "-o", "a.npy", "-o", "b.npy")
    assert_same(np.load("a.npy"), np.int64([[2], [1]]))
    assert_same(np.load("b.npy"), np.float32([[1.5, 2, 3], [4, 14, 6]]))


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (["a.npy"], "-o files is 1 but must be that of the outputs, 2"),
        (["a.npy", "a.npy"], "names a.npy twice"),
        (["a.npy", "z.npy"], "would replace the input z.npy"),
    ],
)
def test_each_output_needs_its_own_file(run_here, tmp_path, files, reason):
    two_inputs_and_outputs(tmp_path / "m.onnx")
    before = contents(tmp_path)
    with pytest.raises(SystemExit, match=reason):
        run_here("run", "m.onnx", "x.npy", "z.npy", *(f"-o{file}" for file in files))
    assert contents(tmp_path) == before


def test_input_shape_sets_free_sizes(run_here, tmp_path, capfd):
    g = Graph(2, "H", "W")
    (tmp_path / "m.onnx").write_bytes(
        g.model(g.Conv(g.x, g.numbers(3, 2, 1, 1))).SerializeToString()
    )
    run_here("inspect", "m.onnx", "--input-shape", "2x11x13")
    assert re.search(r"11\D+13\D+3", capfd.readouterr().out)
    with pytest.raises(SystemExit):
        run_here("inspect", "m.onnx", "--input-shape", "2,11,13")
    assert "'2,11,13' must be positive sizes, such as 3x224x224" in capfd.readouterr().err


def test_a_warning_is_one_line(capsys):
    with as_command():
        warnings.warn("runs in float,\nsince it must", stacklevel=1)
    assert capsys.readouterr().err == "sylvite: warning: runs in float, since it must\n"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize("name", ["m.onnx", "x.npy", "used", "unused"])
def test_no_output_replaces_an_input(run_here, tmp_path, link, name):
    onnx = pytest.importorskip("onnx")
    g = Graph(2)
    model = g.model(g.MatMul(g.x, g.numbers(2, 2)))
    model.graph.initializer[0].name = model.graph.node[0].input[1] = "used"
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(2), "unused"))
    apart = {"all_tensors_to_one_file": False, "size_threshold": 0}
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, **apart)
    commands = [["run", "m.onnx", "x.npy", "-o", "out.h" if link else f"../{tmp_path.name}/{name}"]]
    if link:
        link(name, "out.h")
        commands += [["compile", "m.onnx", "-o", "out.cpp"]] * (name != "x.npy")
    before = contents(tmp_path)
    for arguments in commands:
        with pytest.raises(SystemExit, match=f"would replace the input {name}"):
            run_here(*arguments)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "arguments",
    [
        ["sylvite", "run", "m.onnx", "x.npy", "-o", "y.npy"],
        ["sylvite", "compile", "m.onnx", "-o", "net.cpp"],
        ["sylvite._onnx", "m.onnx", "net.cpp"],  # As from CMake.
    ],
)
def test_a_full_disk_leaves_the_old_files(run_here, tmp_path, arguments):
    run_here("run", "m.onnx", "x.npy", "-o", "y.npy")
    run_here("compile", "m.onnx", "-o", "net.cpp")
    before = contents(tmp_path)
    limited = (
        "import resource, runpy, sys; resource.setrlimit(resource.RLIMIT_FSIZE, (130, 130));"
        "runpy.run_module(sys.argv.pop(1), run_name='__main__')"
    )
    done = run_python("-B", "-c", limited, *arguments)
    assert re.fullmatch(f"sylvite: .*File too large: '{arguments[-1]}'\n", done.stderr)
    assert contents(tmp_path) == before


def test_run_works_between_pipes(run_here):
    x = np.arange(100_000).reshape(-1, 2)  # More than a pipe holds.
    np.save(saved := io.BytesIO(), x)
    with start("run", "m.onnx", "/dev/stdin", "-o", "/dev/stdout") as process:
        printed, errors = process.communicate(saved.getvalue())
    assert (process.returncode, errors) == (0, b"")
    assert_same(np.load(io.BytesIO(printed)), x.astype(np.float32))


def test_a_reader_that_stops_early_ends_it_in_silence(run_here):
    np.save("x.npy", np.ones((100_000, 2)))
    with start("run", "m.onnx", "x.npy") as process:
        assert process.stdout.readline() == b"1 1\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", -signal.SIGPIPE)


def test_a_failed_print_is_an_error(run_here):
    with open("/dev/full", "wb") as full, start("run", "m.onnx", "x.npy", stdout=full) as process:
        assert re.fullmatch(b"sylvite: .*No space left.*\n", process.stderr.read())
    assert process.returncode == 1


def test_ctrl_c_ends_it_in_silence(run_here):
    os.mkfifo("pipe")
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # It may be ignored here.
    process = start("run", "m.onnx", "pipe")
    signal.signal(signal.SIGINT, handler)
    with process:
        with open("pipe", "wb"):  # It opens once the command reads its input.
            process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"", -signal.SIGINT)


def test_inspect():
    table = command("inspect", DIGITS)
    for layer in sylvite.Network.from_onnx(DIGITS).layers():
        assert re.search(f"{re.escape(layer.kernel)}.*%", table)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["inspect", "absent.onnx"], "absent.onnx"),
        (["inspect", DIGITS, "--output", "logits"], "'logits' but no node makes it"),
        (["run", DIGITS, DIGITS], "not a .npy file"),
        (["compile", DIGITS, "-o", "digits.h"], "must be NAME.cpp"),
    ],
)
def test_an_error_is_one_line(arguments, reason):
    done = run_python("-m", "sylvite", *map(str, arguments))
    assert done.returncode == 1
    assert re.fullmatch(f"sylvite: .*{reason}.*\n", done.stderr)


@pytest.mark.parametrize("name", ["app.h", "app.cpp"])
def test_compile_replaces_only_files_that_it_wrote(tmp_path, name):
    (tmp_path / name).write_text("int mine;")
    done = run_python("-m", "sylvite", "compile", DIGITS, "-o", tmp_path / "app.cpp")
    assert f"{name} would be replaced" in done.stderr
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, "int mine;")]
    (tmp_path / name).unlink()
    for _ in range(2):
        command("compile", DIGITS, "-o", tmp_path / "app.cpp")


def every_kind_of_layer(g):
    x = g.Conv(g.Div(g.x, 3), g.random.normal(size=(8, 3, 3, 3)), pads=[1, 0, 1, 2])
    y = g.Conv(g.Sign(x), g.signs(8, 4, 3, 3), group=2, dilations=[2, 1], pads=[2, 1, 2, 1])
    x = g.PRelu(g.Add(g.batch_norm(y, 8), x), g.numbers(8, 1, 1))
    x = g.Gather(g.Pad(g.Concat(y, x, axis=1), [0, 1, 0, 0] * 2), [*range(0, 16, 2)], axis=1)
    x = g.MaxPool(g.Pad(x, [0, 0, 1, 0] * 2, 0.5), kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1)
    x = g.AveragePool(g.Relu(g.Reshape(x, [0, 10, 4, 4])), kernel_shape=[2, 2], pads=[1] * 4)
    x = g.MatMul(g.binarize(g.Sub(g.Flatten(x), g.numbers(250))), g.signs(250, 9))
    return g.LogSoftmax(g.Gemm(g.Softmax(g.Mul(x, 0.1)), g.numbers(9, 5)))


@pytest.mark.skipif(not LIBRARY.exists(), reason="the C++ library has not been built")
def test_compiled_source_gives_the_same_results_and_keeps_names_as_text(tmp_path):
    g = Graph(3, 8, 8)
    y = every_kind_of_layer(g)
    for number, node in enumerate(g.nodes):
        node.name = f'"); */ ??/ %s {{0}} \u00e9{number}\n#error\0\\'
    (tmp_path / "model.onnx").write_bytes(g.model(y).SerializeToString())
    command("compile", tmp_path / "model.onnx", "-o", tmp_path / "my-model.cpp")
    (tmp_path / "main.cpp").write_text(PROGRAM)
    flags = [
        "-std=c++20",
        "-Wall",
        "-Wextra",
        "-Wpedantic",
        "-Werror",
        f"-I{ROOT}/wrappers/include",
    ]
    sources = ["main.cpp", "my-model.cpp", LIBRARY, "-pthread", "-ldl"]
    subprocess.run(["c++", *flags, *sources], cwd=tmp_path, check=True)

    x, network = g.inputs()[:1], g.load(y)
    text = " ".join(map(str, x.ravel()))
    printed = subprocess.check_output(tmp_path / "a.out", input=text, encoding="utf-8")
    scores, *names = printed.split("\n")
    assert [float.fromhex(score) for score in scores.split()] == network.run(x)[0].tolist()
    assert names == [layer.name for layer in network.layers()]
    assert any(name.startswith('"); */ ??/ %s {0} \u00e9') for name in names)

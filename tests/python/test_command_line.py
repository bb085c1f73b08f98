"""python -m sylvite."""

import io
import re
import subprocess

import numpy as np
import pytest

import sylvite
from onnx_support import Graph
from support import ROOT, assert_same, run_python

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

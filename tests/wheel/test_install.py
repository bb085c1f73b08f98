"""Installs the package as users do, each time into a clean environment outside the checkout.

Generating the kernels again takes minutes, so the tests that do run only with ./dev test --full.
"""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# Without the checkout's tools, the build must find all that it needs in pyproject.toml.
PATH = [folder for folder in os.get_exec_path() if Path(folder).parent != Path(sys.prefix)]
ENVIRONMENT = {**os.environ, "PATH": os.pathsep.join(PATH), "PYTHONPATH": ""}

# The kernels of the finished build, whose stamps must match the sdist, and unoptimised wrappers.
QUICKLY = [
    f"-Ccmake.define.SYLVITE_GENERATED_FOLDER={ROOT}/build/default/generated",
    "-Ccmake.build-type=None",
]

FIRST_USE = """
import importlib.metadata, sys, sylvite, unittest
assert sylvite.__file__.startswith(sys.prefix)
assert sylvite.__version__ == importlib.metadata.version("sylvite")
a = sylvite.pack_bits([[1, -1, 1], [1, 1, 1]])
assert sylvite.binary_gemm(a, a, 3, transpose_b=True).tolist() == [[3, 1], [1, 3]]
with unittest.TestCase().assertRaisesRegex(ImportError, "pip install onnx"):
    sylvite.Network.from_onnx("model.onnx")
"""


def run(*command):
    done = subprocess.run(command, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A copy of the files that git would keep, and the working folder beside it."""
    monkeypatch.chdir(tmp_path)
    listing = run("git", "-C", ROOT, "ls-files", "--cached", "--others", "--exclude-standard")
    for name in listing.splitlines():
        if (ROOT / name).is_file():
            (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / "source" / name)
    return tmp_path / "source"


def install(requirement):
    """Returns the new environment's Python."""
    run(sys.executable, "-m", "venv", "clean")
    python = Path("clean/bin/python").absolute()
    run(python, "-m", "pip", "install", "--quiet", requirement)
    frozen = run(python, "-m", "pip", "list", "--format=freeze").split()
    assert {line.split("==")[0] for line in frozen} - {"pip", "setuptools"} == {"numpy", "sylvite"}
    run(python, "-c", FIRST_USE)
    return python


@pytest.mark.parametrize("settings", [QUICKLY, pytest.param([], marks=pytest.mark.full)])
def test_wheel_from_sdist(source, settings):
    run(sys.executable, "-m", "build", *settings, "--outdir", "dist", source)
    (wheel,) = Path("dist").glob("*.whl")
    assert ("-cp312-abi3-" in wheel.name) == (sys.version_info >= (3, 12))
    # It names a manylinux tag only if the module needs no library that a system may lack.
    audit = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).split())
    assert 'platform tag: "manylinux_' in audit

    with zipfile.ZipFile(wheel) as archive:
        files = {Path(name).name: archive.read(name) for name in archive.namelist()}
        folders = {Path(name).parts[0].split("-")[0] for name in archive.namelist()}
    assert folders == {"sylvite"}
    assert b"def pack_bits(" in files["_core.pyi"] and "py.typed" in files
    for notice in [
        "LICENSE",
        "Halide-LICENSE.txt",
        "nanobind-LICENSE.txt",
        "robin-map-LICENSE.txt",
    ]:
        assert b"Copyright" in files[notice]

    # Every function's examples, on the installed package.
    python = install(wheel)
    run(python, "-m", "pip", "install", "--quiet", f"pytest=={pytest.__version__}")
    run(python, "-m", "pytest", "-o", "pythonpath=", source / "tests/python/test_docs.py")


@pytest.mark.full
def test_pip_install_from_folder(source):
    install(source)


@pytest.mark.full
def test_pip_install_from_git(source):
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for step in ["init --quiet", "add .", "commit --quiet --no-gpg-sign --message=Test"]:
        run(*git, *step.split())
    install(f"git+{source.as_uri()}")

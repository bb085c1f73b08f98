"""The commands write their files whole or not at all."""

import os
import resource
import shutil
import stat
import subprocess
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks import page
from benchmarks.results import write_report
from support import ROOT, run_python
from sylvite._onnx.outputs import write_whole


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old").write_bytes(b"old")
    return tmp_path / "old"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextmanager
def unchanged(folder):
    before = contents(folder)
    yield
    assert contents(folder) == before


@contextmanager
def full_disk():
    """No file can grow past 10 bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_neither_of_a_pair_is_written_unless_both_can_be(tmp_path, old):
    with unchanged(tmp_path), full_disk():
        write_whole({old: b"new", tmp_path / "second": bytes(11)})
    with unchanged(tmp_path), pytest.raises(IsADirectoryError):
        write_whole({old: b"new", tmp_path: b"new"})
    (tmp_path / "link").symlink_to(old)
    with unchanged(tmp_path), pytest.raises(ValueError, match="a link to another output"):
        write_whole({old: b"new", tmp_path / "link": b"other"})


def test_an_interrupt_leaves_the_old_file_and_no_draft(tmp_path, old, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with unchanged(tmp_path), pytest.raises(KeyboardInterrupt):
        write_whole({old: b"new"})


def test_permissions_and_links_are_as_after_a_plain_write(tmp_path, old):
    old.chmod(0o604)
    link, dangling, new = tmp_path / "link", tmp_path / "dangling", tmp_path / ("n" * 255)
    link.symlink_to(old.name)
    dangling.symlink_to(new.name)
    mask = os.umask(0o027)
    try:
        write_whole({link: b"one", dangling: b"two"})
    finally:
        os.umask(mask)
    assert contents(tmp_path) == {old: b"one", link: b"one", new: b"two", dangling: b"two"}
    assert [stat.S_IMODE(path.stat().st_mode) for path in (old, new)] == [0o604, 0o640]


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write any file")
def test_a_read_only_file_is_refused(tmp_path, old):
    old.chmod(0o444)
    with unchanged(tmp_path), pytest.raises(PermissionError, match="old"):
        write_whole({old: b"new"})


def test_a_fifo_and_an_open_file_are_written_where_they_are(tmp_path, old):
    os.mkfifo(fifo := tmp_path / "fifo")
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader, old.open("ab") as log:
        write_whole({fifo: b"piped", Path(f"/dev/fd/{log.fileno()}"): b" and new"})
        assert (reader.read(), old.read_bytes()) == (b"piped", b"old and new")


def test_the_benchmarks_keep_their_report_and_their_page(tmp_path, old):
    copy = Path(shutil.copy(page.PAGE, tmp_path))
    with unchanged(tmp_path), full_disk():
        write_report(old, {}, [])
    with unchanged(tmp_path), full_disk():
        page.replace(copy, "sweep", [])


def test_the_benchmarks_report_cannot_replace_their_page(tmp_path):
    (tmp_path / "link").symlink_to(page.PAGE)
    path = os.pathsep.join([str(ROOT), str(ROOT / "build/default/python")])
    done = run_python("-m", "benchmarks", "^$", "--json", tmp_path / "link", PYTHONPATH=path)
    assert "would replace the input" in done.stderr


def test_a_gpu_bundle_keeps_its_results_and_outlasts_a_failure(tmp_path):
    assemble = import_module("tests.gpu_bundle.assemble").assemble
    build, bundle = tmp_path / "build", tmp_path / "bundle"
    for program in ("tests/sylvite_gpu_tests", "python_stable/_core.abi3.so"):
        (build / program).parent.mkdir(parents=True)
        shutil.copyfile(shutil.which("strip"), build / program)  # Any program will do.
    (build / "python_stable/operators.txt").write_text("pool")
    assemble(build, bundle)
    (bundle / "results").mkdir()
    (bundle / "results/summary.json").write_text("{}")
    with unchanged(bundle):
        (bundle / "tests/stale.py").touch()
        assemble(build, bundle)
    (build / program).unlink()
    with unchanged(bundle), pytest.raises(subprocess.CalledProcessError):
        assemble(build, bundle)
    with unchanged(build), pytest.raises(SystemExit, match="nor an earlier bundle"):
        assemble(build, build)


def test_training_keeps_its_digits_and_an_earlier_model(tmp_path, old):
    pytest.importorskip("torch")
    train = import_module("examples.digits.train")
    program = SimpleNamespace(save=lambda path, **_: path.write_bytes(bytes(11)))
    with unchanged(tmp_path), full_disk():
        train.save(program, old)
    with unchanged(tmp_path), pytest.raises(SystemExit, match="holds the digits"):
        train.main(old, old)
    train.save(program, old)
    assert contents(tmp_path) == {old: bytes(11)}

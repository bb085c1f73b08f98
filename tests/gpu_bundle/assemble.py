"""Fills a folder with all that `run` needs. `./dev gpu-bundle` builds the programs first."""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[2]
MOST_BYTES = 60 * 2**20
MARK = ".sylvite_gpu_bundle"


def fill(build, bundle):
    caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "wrappers/python/sylvite", bundle / "sylvite", ignore=caches)
    operators = (build / "python_stable/operators.txt").read_text().split(";")
    for folder, patterns in {
        ".": ["LICENSE", "tests/gpu_bundle/run"],
        "tests": ["tests/python/support.py", "tests/python/test_cuda*.py"],
        "benchmarks": ["benchmarks/*.py"],
        "benchmarks/gpu": ["benchmarks/gpu/*.py"],
    }.items():
        (bundle / folder).mkdir(exist_ok=True)
        for source in (path for pattern in patterns for path in ROOT.glob(pattern)):
            operator, is_benchmark, _ = source.name.partition("_benchmark.py")
            if not is_benchmark or (folder == "benchmarks/gpu" and operator in operators):
                shutil.copy(source, bundle / folder)
    (bundle / "pytest.ini").write_text("[pytest]\npythonpath = .\naddopts = -p no:cacheprovider\n")
    for program, place in {
        "tests/sylvite_gpu_tests": "tests/sylvite_gpu_tests",
        "python_stable/_core.abi3.so": "sylvite/_core.abi3.so",
    }.items():
        subprocess.run(["strip", "-o", bundle / place, build / program], check=True)


def assemble(build, bundle):
    """An earlier bundle stays until the new one is complete, and its results stay for good."""
    is_free = not bundle.exists() or (bundle.is_dir() and not any(bundle.iterdir()))
    if not is_free and not (bundle / MARK).exists():
        sys.exit(f"{bundle} exists but is neither an empty folder nor an earlier bundle.")
    bundle.mkdir(parents=True, exist_ok=True)
    (bundle / MARK).touch()
    with TemporaryDirectory(".part", ".", bundle) as work:
        new, old = Path(work, "new"), Path(work, "old")
        new.mkdir()
        old.mkdir()
        fill(build, new)
        size = sum(path.stat().st_size for path in new.rglob("*"))
        if size > MOST_BYTES:
            sys.exit(f"The bundle has {size >> 20} MiB but must have at most {MOST_BYTES >> 20}.")
        for part in sorted(new.iterdir()):
            if (bundle / part.name).exists():
                (bundle / part.name).rename(old / part.name)
            part.rename(bundle / part.name)
    print(f"Wrote {size / 2**20:.0f} MiB. On a machine with a GPU, start {bundle / 'run'}.")


if __name__ == "__main__":
    assemble(*map(Path, sys.argv[1:]))

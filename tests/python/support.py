"""What the Python tests share."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sylvite

ROOT = Path(__file__).resolve().parents[2]


def outside_data(name):
    """A file of other people's data. Without it a test is skipped, except in CI."""
    path = Path(os.environ.get("SYLVITE_TEST_DATA", ROOT.parent / "shared")) / name
    if not path.exists():
        (pytest.fail if "CI" in os.environ else pytest.skip)(f"{path} is absent")
    return path


def assert_same(actual, expected):
    """Equal in type, shape and every value."""
    np.testing.assert_array_equal(actual, expected, strict=True)


def python_environment(**variables):
    """That of an interpreter that imports the same sylvite as this one."""
    return {**os.environ, "PYTHONPATH": str(Path(sylvite.__file__).parents[1]), **variables}


def run_python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments],
        env=python_environment(**environment),
        capture_output=True,
        text=True,
        timeout=300,
    )


def _filled(view, values):
    view[...] = values
    return view


def _sliced(x):
    return _filled(np.ones([n + 3 for n in x.shape], x.dtype)[(slice(1, -2),) * x.ndim], x)


def _stepped(x):
    return _filled(np.ones([2 * n for n in x.shape], x.dtype)[(slice(None, None, 2),) * x.ndim], x)


def _misaligned(x):
    return _filled(np.ones(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape), x)


def _odd_row_stride(x):
    rows = np.ones(x.shape[:-1], [("row", x.dtype, x.shape[-1:]), ("spare", np.uint8)])
    return _filled(rows["row"], x)


# Each gives a writable array of the same values, laid out in another way.
LAYOUTS = {
    "dense": np.copy,
    "sliced": _sliced,
    "stepped": _stepped,
    "fortran": lambda x: np.array(x, order="F"),
    "first_axis_reversed": lambda x: x[::-1].copy()[::-1],
    "all_reversed": lambda x: np.flip(np.flip(x).copy()),
    "misaligned": _misaligned,
    "odd_row_stride": _odd_row_stride,
    "byte_swapped": lambda x: x.astype(x.dtype.newbyteorder()),
}
every_layout = pytest.mark.parametrize("lay_out", LAYOUTS.values(), ids=LAYOUTS)

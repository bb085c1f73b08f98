import math

import numpy as np
import pytest

import sylvite
from support import assert_same, every_layout


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def candidates_for(queries, rows, count):
    return np.random.default_rng(2).integers(-1, len(rows), (len(queries), count))


def by_exact_sums(queries, values, candidates, k, scale=None, bias=None):
    scores = np.full((len(queries), k), -np.inf, np.float32)
    indices = np.full(scores.shape, -1)
    for q, listed in enumerate(candidates):
        rows = np.unique(listed[listed >= 0])
        exact = np.array([math.fsum(queries[q].astype(float) * values[row]) for row in rows])
        exact = exact if scale is None else exact * scale[rows] + bias[rows]
        order = np.argsort(-exact.astype(np.float32), kind="stable")[:k]
        scores[q, : len(order)], indices[q, : len(order)] = exact[order], rows[order]
    return scores, indices


def assert_same_results(actual, expected):
    for mine, theirs in zip(actual, expected, strict=True):
        assert_same(mine, theirs)


# Each turns floats into rows, and says whether those hold only their signs.
FORMS = {
    "float64": (lambda x: x.astype(float) / 3, False),
    "float32": (np.copy, False),
    "float16": (lambda x: x.astype(np.float16), False),
    "int8": (lambda x: (30 * x).astype(np.int8), False),
    "bytes": (sylvite.pack_bytes, True),
    "signed_bytes": (lambda x: sylvite.pack_bytes(x, signed=True), True),
    "words": (sylvite.pack_bits, True),
}


@every_layout
@pytest.mark.parametrize("form", FORMS)
def test_scores_are_exact_sums_rounded_once(lay_out, form):
    encode, holds_signs = FORMS[form]
    queries, x = normal(3, 77, seed=1), normal(20, 77)[np.arange(60) % 20]
    rows, candidates = encode(x), candidates_for(queries, x, 50)
    values = np.where(x > 0, 1.0, -1.0) if holds_signs else rows
    found = sylvite.rescore(lay_out(queries), lay_out(rows), lay_out(candidates), 45)
    assert_same_results(found, by_exact_sums(queries, values, candidates, 45))

    scale, bias = normal(2, 60, seed=3)
    out = lay_out(np.zeros((3, 5), np.float32)), lay_out(np.zeros((3, 5), np.int64))
    found = sylvite.rescore(
        queries, rows, candidates, 5, row_scale=lay_out(scale), row_bias=lay_out(bias), out=out
    )
    assert found[0] is out[0] and found[1] is out[1]
    np.testing.assert_array_equal(out, by_exact_sums(queries, values, candidates, 5, scale, bias))


def test_every_float16_keeps_its_value():
    rows = np.arange(2**16, dtype=np.uint16).view(np.float16)[:, None]
    scores, indices = sylvite.rescore([1], rows, np.arange(2**16), 2**16)
    values = rows[:, 0].astype(np.float32)
    assert_same(indices, np.argsort(-values, kind="stable"))  # NaN comes last.
    assert_same(scores, values[indices])


def test_threads_change_nothing():
    queries, rows = normal(300, 200, seed=1), normal(1000, 200)
    found = []
    for threads in 1, 3, 0:
        sylvite.set_num_threads(threads)
        found.append(sylvite.rescore(queries, rows, candidates_for(queries, rows, 100), 10))
    assert_same_results(*found[:2])


def test_takes_tensors_of_bfloat16():
    torch = pytest.importorskip("torch")
    queries, rows = (torch.from_numpy(normal(n, 40, seed=n)).bfloat16() for n in (2, 30))
    candidates = candidates_for(queries, rows, 20)
    found = sylvite.rescore(queries, rows, torch.from_numpy(candidates).int(), 4)
    expected = by_exact_sums(queries.float().numpy(), rows.float().numpy(), candidates, 4)
    assert_same_results([a.numpy() for a in found], expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
def test_reads_only_the_candidates_of_a_memory_map(tmp_path, dtype):
    shape = (5_000_000, 1024)  # The file is sparse.
    np.memmap(tmp_path / "rows", dtype, "w+", shape=shape)[-2] = 3
    rows = np.memmap(tmp_path / "rows", dtype, "r", shape=shape)
    scores, indices = sylvite.rescore(np.ones(1024), rows, [7, len(rows) - 2], 2)
    assert (scores.tolist(), indices.tolist()) == ([3072, 0], [len(rows) - 2, 7])
    with open("/proc/self/smaps") as maps:
        resident_kib = int(maps.read().split(str(tmp_path))[1].split("Rss:")[1].split()[0])
    assert resident_kib < 50_000


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"candidates": [[0, 5]]}, ValueError, "candidates holds 5 for query 0 .* the 5 rows"),
        ({"candidates": [[-2]]}, ValueError, "candidates holds -2"),
        ({"candidates": [[0.0]]}, TypeError, "candidates has type float64"),
        ({"candidates": [0]}, ValueError, r"candidates has shape \[1\]"),
        ({"rows": normal(5, 8)}, ValueError, r"rows has shape \[5, 8\] .* 9 values"),
        ({"rows": np.ones((5, 9), np.uint8)}, ValueError, ".* 2 elements of packed signs"),
        ({"rows": np.ones((5, 9), bool)}, TypeError, "rows has type bool"),
        ({"queries": np.ones((1, 9), complex)}, TypeError, "queries has type complex128"),
        (
            {"queries": np.ones((1, 9), np.int8), "rows": np.ones((5, 9), np.int8)},
            TypeError,
            "queries has type int8, as packed codes do",
        ),
        ({"row_scale": np.ones(4)}, ValueError, r"row_scale has shape \[4\]"),
        ({"k": -1}, ValueError, "k is -1"),
    ],
)
def test_refuses_bad_arguments(change, error, message):
    arguments = {"queries": normal(1, 9), "rows": normal(5, 9), "candidates": [[0]], "k": 1}
    with pytest.raises(error, match="^rescore: " + message):
        sylvite.rescore(**arguments | change)

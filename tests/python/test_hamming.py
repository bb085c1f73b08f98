import json
import re
import tracemalloc

import numpy as np
import pytest

import sylvite
from support import ROOT, assert_same, every_layout, outside_data, run_python

NO_DISTANCE = 2**31 - 1


def codes(rows, length, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (rows, length), np.uint8)


def by_stable_sort(queries, database, k):
    distances = np.array([np.bitwise_count(q ^ database).sum(1, np.int32) for q in queries])
    order = np.argsort(distances, kind="stable")[:, :k]
    return np.take_along_axis(distances, order, 1), order


def assert_same_results(actual, expected):
    for mine, theirs in zip(actual, expected, strict=True):
        assert_same(mine, theirs)


def by_faiss(queries, database, k):
    faiss = pytest.importorskip("faiss")
    index = faiss.IndexBinaryFlat(8 * database.shape[1])
    index.add(database)
    return index.search(queries, k)


@pytest.fixture(params=[1, 3], ids=["one_thread", "three_threads"])
def threads(request):
    sylvite.set_num_threads(request.param)
    yield
    sylvite.set_num_threads(0)


@pytest.mark.parametrize("order", ["random", "duplicated", "equal", "worst_first", "best_first"])
@pytest.mark.parametrize(("count", "length", "k"), [(1, 48, 10), (3, 13, 1000), (20, 32, 1)])
def test_matches_faiss_and_a_stable_sort(threads, order, count, length, k):
    queries, database = codes(count, length, 1), codes(30_001, length)
    ranked = database[by_stable_sort(queries[:1], database, len(database))[1][0]]
    database = {
        "random": database,
        "duplicated": database[np.arange(len(database)) % 50],
        "equal": np.zeros_like(database),
        "worst_first": ranked[::-1].copy(),
        "best_first": ranked,
    }[order]
    found = sylvite.hamming_topk(queries, database, k)
    assert_same_results(found, by_stable_sort(queries, database, k))
    assert_same(found[0], by_faiss(queries, database, k)[0])


@pytest.mark.parametrize("rows", [0, 1])
def test_marks_missing_rows_as_faiss_does(rows):
    queries, database = codes(2, 8, 1), codes(rows, 8)
    found = sylvite.hamming_topk(queries, database, 3)
    assert found[0][:, rows:].tolist() == [[NO_DISTANCE] * (3 - rows)] * 2
    assert_same_results(found, by_faiss(queries, database, 3))


def test_matches_the_recorded_bits_and_distances():
    vectors = json.loads(outside_data("vectors/sign_bits.json").read_text())[0]
    x, packed, distances = (
        np.array(vectors[name]["data"], vectors[name]["dtype"]).reshape(vectors[name]["shape"])
        for name in ["x_bits", "packbits_big", "faiss_hamming"]
    )
    assert_same(sylvite.pack_bytes(x.view(np.float32)), packed)
    assert (sylvite.hamming_topk(packed, packed, len(packed))[0] == np.sort(distances)).all()


@pytest.mark.parametrize(
    "encode",
    [
        sylvite.pack_bytes,
        lambda x: sylvite.pack_bytes(x, signed=True),
        sylvite.pack_bits,
        lambda x: sylvite.pack_bits(x).view(np.int32),
    ],
)
def test_every_encoding_ranks_alike(encode):
    x = np.random.default_rng(0).normal(size=(500, 300))
    bits = np.packbits(x > 0, axis=-1)
    assert_same_results(
        sylvite.hamming_topk(encode(x[:12]), encode(x), 9), by_stable_sort(bits[:12], bits, 9)
    )


@every_layout
@pytest.mark.parametrize("dtype", [np.uint8, np.uint32])
@pytest.mark.parametrize("count", [2, 11])
def test_any_layout(lay_out, dtype, count):
    queries, database = codes(count, 36, 1).view(dtype), codes(300, 36).view(dtype)
    mask = np.arange(300) % 9 > 0
    out = lay_out(np.zeros((count, 5), np.int32)), lay_out(np.zeros((count, 5), np.int64))
    found = sylvite.hamming_topk(
        lay_out(queries), lay_out(database), 5, mask=lay_out(mask), out=out
    )
    assert found[0] is out[0] and found[1] is out[1]
    distances, order = by_stable_sort(queries, database[mask], 5)
    np.testing.assert_array_equal(out, [distances, np.flatnonzero(mask)[order]])


def test_strided_indices_must_not_overlap_anything():
    memory = np.arange(16, dtype=np.int64)
    database, query = memory.view(np.uint8).reshape(16, 8), np.zeros(8, np.uint8)
    with pytest.raises(ValueError, match="shares memory with database"):
        sylvite.hamming_topk(query, database, 2, out=(np.zeros(2, np.int32), memory[:4:2]))
    with pytest.raises(ValueError, match="shares memory with the first result"):
        sylvite.hamming_topk(query, codes(9, 8), 2, out=(memory.view(np.int32)[:2], memory[:4:2]))
    np.testing.assert_array_equal(memory, np.arange(16))


def test_shapes_of_results():
    database = codes(9, 4)
    for queries, k, shape in [
        (database[0], 3, (3,)),
        (database[:0], 3, (0, 3)),
        (database, 0, (9, 0)),
    ]:
        assert [a.shape for a in sylvite.hamming_topk(queries, database, k)] == [shape] * 2


def test_results_are_tensors_for_tensors():
    torch = pytest.importorskip("torch")
    database = codes(50, 8)
    found = sylvite.hamming_topk(torch.from_numpy(database[:2]), database, 3)
    assert_same_results([a.numpy() for a in found], by_stable_sort(database[:2], database, 3))


def test_searches_a_read_only_map_above_4_gib_in_place(tmp_path):
    shape = (2**25 + 1000, 128)
    query = codes(1, 128)
    # The file is sparse, and the mask keeps the search from reading most of it.
    np.memmap(tmp_path / "rows", np.uint8, "w+", shape=shape)[-2] = query
    database = np.memmap(tmp_path / "rows", np.uint8, "r", shape=shape)
    mask = np.zeros(len(database), bool)
    mask[5] = mask[-10_000:] = True
    tracemalloc.start()
    _, indices = sylvite.hamming_topk(query, database, 2, mask=mask)
    copied = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert indices.tolist() == [[len(database) - 2, 5]]
    assert copied < database.nbytes // 100


def test_stores_no_distance_matrix():
    script = """
import pathlib, re, numpy as np, sylvite
def peak_kib():
    return int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
database = np.ones((200_000, 8), np.uint8)
before = peak_kib()
sylvite.hamming_topk(database[:1000], database, 10)
print(peak_kib() - before)
"""
    assert int(run_python("-c", script, SYLVITE_NUM_THREADS="2").stdout) < 20_000


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"k": -1}, ValueError, "k is -1 but must be from 0"),
        ({"k": 2.0}, TypeError, "k is 2.0 but must be an int"),
        ({"queries": np.ones((2, 8))}, TypeError, "queries has type float64 but .* pack_bytes"),
        ({"database": np.ones((5, 8), np.int8)}, TypeError, "queries has type uint8 but .* int8"),
        ({"database": codes(5, 9)}, ValueError, ".* must have the same length"),
        ({"mask": np.arange(5)}, TypeError, "mask has type int64 but must be bool"),
        ({"mask": np.ones(4, bool)}, ValueError, r"mask has shape \[4\] but must have shape \[5\]"),
        ({"out": np.ones((2, 1), np.int32)}, TypeError, "out is .* a tuple of two arrays"),
        ({"out": (np.ones((2, 1), np.int32),) * 2}, TypeError, r"out\[1\] has type int32"),
    ],
)
def test_refuses_bad_arguments(change, error, message):
    with pytest.raises(error, match="(?s)^hamming_topk: " + message):
        sylvite.hamming_topk(**{"queries": codes(2, 8), "database": codes(5, 8), "k": 1, **change})


@every_layout
@pytest.mark.parametrize("dtype", "?bqefd")
def test_pack_bytes_is_numpy_packbits(lay_out, dtype):
    x = np.random.default_rng(0).integers(-2, 3, (2, 3, 77)).astype(dtype)
    expected = np.packbits(x > 0, axis=-1)
    assert_same(sylvite.pack_bytes(lay_out(x)), expected)
    assert_same(sylvite.pack_bytes(x, signed=True), (expected - 128).view(np.int8))
    out = lay_out(np.zeros_like(expected))
    assert_same(sylvite.pack_bytes(x, zero_is_positive=True, out=out), np.packbits(x >= 0, axis=-1))


def test_the_manuals_dask_snippet(tmp_path):
    pytest.importorskip("distributed")
    # Duplicates tie across shards, and two shards hold fewer than k rows.
    database, queries = codes(40, 12)[np.arange(600) % 40], codes(7, 12, 1)
    for index, shard in enumerate(np.split(database, [3, 3, 250])):
        np.save(tmp_path / f"shard{index}.npy", shard)
    np.save(tmp_path / "queries.npy", queries)
    (snippet,) = re.findall(
        r"(?s)```python\n(import .*?)```", (ROOT / "docs/search.md").read_text()
    )
    script = tmp_path / "script.py"
    script.write_text(f"""{snippet}
if __name__ == "__main__":
    import os
    from dask.distributed import Client

    os.chdir({str(tmp_path)!r})
    with Client(n_workers=2, host="127.0.0.1", dashboard_address=None) as client:
        paths = [f"shard{{index}}.npy" for index in range(4)]
        for k in 20, 610:
            np.savez(f"found{{k}}", *search_shards(client, np.load("queries.npy"), paths, k))
""")
    result = run_python(script)
    assert result.returncode == 0, result.stderr
    for k in 20, 610:
        with np.load(tmp_path / f"found{k}.npz") as found:
            assert_same_results(found.values(), sylvite.hamming_topk(queries, database, k))

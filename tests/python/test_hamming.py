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


def distances_of(queries, database):
    return np.array([np.bitwise_count(q ^ database).sum(1, np.int32) for q in queries])


def range_by_numpy(queries, database, radius, mask=True):
    distances = distances_of(queries, database)
    query, row = np.nonzero((distances <= radius) & mask)
    order = np.lexsort([row, distances[query, row], query])
    offsets = np.searchsorted(query, np.arange(len(queries) + 1))
    return offsets, distances[query, row][order], row[order]


def pairs_by_numpy(database, radius):
    distances = distances_of(database, database)
    first, second = np.nonzero(np.triu(distances <= radius, 1))
    return first, second, distances[first, second]


def clustered(rows, length, cluster):
    """Random codes, among which are this many with up to two bits set."""
    random, database = np.random.default_rng(3), codes(rows, length)
    ones = random.integers(0, 8 * length, (2, cluster, 1)) == np.arange(8 * length)
    database[random.permutation(rows)[:cluster]] = np.packbits(ones.any(0), axis=-1)
    return database


@pytest.mark.parametrize("share", [0, 0.001, 0.1, 0.9])
@pytest.mark.parametrize("count", [1, 3, 50])
def test_each_query_has_its_own_mask(threads, share, count):
    queries, database = codes(count, 32, 1), codes(9001, 32)
    masks = np.random.default_rng(2).random((count, len(database))) < share
    alone = [
        sylvite.hamming_topk(query, database, 12, mask=mask)
        for query, mask in zip(queries, masks, strict=True)
    ]
    # As in NumPy, any byte but 0 is true.
    for form in masks, (masks * np.uint8(128)).view(bool):
        found = sylvite.hamming_topk(queries, database, 12, mask=form)
        assert_same_results(found, map(np.array, zip(*alone, strict=True)))
        assert_same_results(
            sylvite.hamming_range(queries, database, 115, mask=form),
            range_by_numpy(queries, database, 115, masks),
        )


def test_hashes_as_they_are():
    hashes, query = np.uint64([0, 2**63, 2**64 - 1]), np.uint64([2**63 + 1])
    assert np.array_equal(sylvite.hamming_topk(query, hashes, 3), [[[1, 2, 62]], [[1, 0, 2]]])
    assert np.array_equal(sylvite.hamming_topk(query[0], hashes, 3), [[1, 2, 62], [1, 0, 2]])


def test_python_ints_take_the_type_of_the_database():
    hashes = np.uint64([0, 2**63, 2**64 - 1])
    assert np.array_equal(sylvite.hamming_topk(3, hashes, 1), [[2], [0]])
    assert sylvite.hamming_range([1, 2**63 + 1], hashes, 1)[2].tolist() == [0, 1]
    for query in -1, [0, 2**64]:
        with pytest.raises(ValueError, match=r"^hamming_topk: queries is .* range of uint64"):
            sylvite.hamming_topk(query, hashes, 1)
    with pytest.raises(TypeError, match="queries has type float64"):
        sylvite.hamming_topk([1, 1.5], hashes, 1)


@every_layout
@pytest.mark.parametrize("dtype", "HhIiQq")
def test_wide_codes_are_their_bytes(lay_out, dtype):
    size = np.dtype(dtype).itemsize
    for rows, shape in (clustered(200, size, 20), (200,)), (clustered(200, 3 * size, 20), (200, 3)):
        wide = lay_out(rows.view(dtype).reshape(shape))
        mask = codes(9, 200) > 50
        assert_same_results(
            sylvite.hamming_topk(wide[:9], wide, 7), by_stable_sort(rows[:9], rows, 7)
        )
        assert_same_results(
            sylvite.hamming_range(wide[:9], wide, 4, mask=lay_out(mask)),
            range_by_numpy(rows[:9], rows, 4, mask),
        )
        assert_same_results(sylvite.hamming_pairs(wide, 4), pairs_by_numpy(rows, 4))


@pytest.mark.parametrize(
    ("rows", "length", "radius"),
    [(1000, 2, 0), (3000, 8, 2), (500, 8, 24), (1500, 24, 1), (99, 5, 99)],
)
def test_finds_all_within_a_distance_beside_a_large_cluster(threads, rows, length, radius):
    database = clustered(rows, length, rows // 10)
    assert_same_results(sylvite.hamming_pairs(database, radius), pairs_by_numpy(database, radius))
    for queries in database[:1], database[:40], database[::-1]:
        assert_same_results(
            sylvite.hamming_range(queries, database, radius),
            range_by_numpy(queries, database, radius),
        )


def test_finds_the_rows_that_faiss_does():
    faiss = pytest.importorskip("faiss")
    queries, database = codes(30, 8, 1), codes(20_000, 8)
    index = faiss.IndexBinaryFlat(64)
    index.add(database)
    limits, distances, rows = index.range_search(queries, 21)  # Its bound is excluded.
    order = np.lexsort([rows, distances, np.repeat(np.arange(30), np.diff(limits).astype(int))])
    found = sylvite.hamming_range(queries, database, 20)
    assert len(rows) > 100
    for mine, theirs in zip(found, (limits, distances[order], rows[order]), strict=True):
        np.testing.assert_array_equal(mine, theirs)


def test_results_within_a_distance_may_be_empty():
    database = np.uint8([[0], [255], [3], [7]])
    assert [a.tolist() for a in sylvite.hamming_range(database[0], database, 2)] == [
        [0, 2],
        [0, 2],
        [0, 2],
    ]
    assert [a.tolist() for a in sylvite.hamming_range(database[:0], database, 2)] == [[0], [], []]
    assert [a.tolist() for a in sylvite.hamming_range(database[0], database[:0], 2)] == [
        [0, 0],
        [],
        [],
    ]
    assert_same_results(sylvite.hamming_pairs(database, 0), pairs_by_numpy(database, 0))


def test_too_many_results_are_an_error(threads):
    equal = np.broadcast_to(np.zeros(8, np.uint8), (10**7, 8))
    assert len(sylvite.hamming_pairs(equal[:100], 0, max_results=4950)[0]) == 4950
    for rows in 100, 10**7:
        with pytest.raises(ValueError, match=r"^hamming_pairs: max_results is 4949 .* raise"):
            sylvite.hamming_pairs(equal[:rows], 0, max_results=4949)
        with pytest.raises(ValueError, match=r"^hamming_range: max_results is 9999 .* raise"):
            sylvite.hamming_range(equal[:rows], equal[:rows], 0, max_results=9999)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"max_distance": -1}, ValueError, "max_distance is -1 but must be at least 0"),
        ({"max_distance": 0.5}, TypeError, "max_distance is 0.5 but must be an int"),
        ({"max_results": -1}, ValueError, "max_results is -1 but must be at least 0"),
        ({"database": np.ones((5, 8))}, TypeError, "database has type float64"),
        (
            {"database": codes(5, 8)[0]},
            ValueError,
            r"database has shape \[8\] but must have rank 2",
        ),
    ],
)
def test_searches_within_a_distance_refuse_bad_arguments(change, error, message):
    arguments = {"database": codes(5, 8), "max_distance": 1, **change}
    with pytest.raises(error, match="^hamming_pairs: " + message):
        sylvite.hamming_pairs(**arguments)
    with pytest.raises(error, match="^hamming_range: " + message):
        sylvite.hamming_range(codes(2, 8), **arguments)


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
    for radius in 0, 25:
        found = sylvite.hamming_range(torch.from_numpy(database[:2]), database, radius)
        assert_same_results(
            [a.numpy() for a in found], range_by_numpy(database[:2], database, radius)
        )
        found = sylvite.hamming_pairs(torch.from_numpy(database), radius)
        assert_same_results([a.numpy() for a in found], pairs_by_numpy(database, radius))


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
import pathlib, re, numpy as np, numpy.random, sylvite
def peak_kib():
    return int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
database = np.ones((200_000, 8), np.uint8)
before = peak_kib()
sylvite.hamming_topk(database[:1000], database, 10)
sylvite.hamming_range(~database[:1000], database, 10)
sylvite.hamming_pairs(np.random.default_rng(0).integers(0, 2**64, 50_000, np.uint64), 12)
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
        ({"mask": np.ones((3, 5), bool)}, ValueError, r"mask has shape \[3, 5\] .* \[2, 5\]"),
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
        np.savez("within", *range_shards(client, np.load("queries.npy"), paths, 45))
""")
    result = run_python(script)
    assert result.returncode == 0, result.stderr
    for k in 20, 610:
        with np.load(tmp_path / f"found{k}.npz") as found:
            assert_same_results(found.values(), sylvite.hamming_topk(queries, database, k))
    with np.load(tmp_path / "within.npz") as found:
        assert_same_results(found.values(), sylvite.hamming_range(queries, database, 45))


def test_codes_that_change_during_a_search_do_no_harm():
    script = """
import threading, numpy as np, sylvite
first = np.random.default_rng(0).integers(0, 2**64, 50_000, np.uint64)
codes, second, done = first.copy(), first[::-1] * np.uint64(3), threading.Event()
def change():
    while not done.is_set():
        codes[:] = second
        codes[:] = first
writer = threading.Thread(target=change, daemon=True)
writer.start()
for _ in range(40):
    assert (sylvite.hamming_pairs(codes, 2)[1] < len(codes)).all()
done.set()
writer.join()
"""
    result = run_python("-c", script)
    assert result.returncode == 0, result.stderr


def test_many_queries_under_a_sparse_mask_leave_the_other_rows_unread():
    script = """
import ctypes, mmap, numpy as np, sylvite
random, rows = np.random.default_rng(0), 2**18
database = np.frombuffer(mmap.mmap(-1, 8 * rows), np.uint64)
database[:] = random.integers(0, 2**64, rows, np.uint64)
second_half = ctypes.c_void_p(database.ctypes.data + 4 * rows)
assert ctypes.CDLL(None).mprotect(second_half, 4 * rows, 0) == 0
found = sylvite.hamming_range(database[:5000], database, 2, mask=np.arange(rows) < 10)
assert found[2].tolist() == list(range(10))
"""
    result = run_python("-c", script)
    assert result.returncode == 0, result.stderr

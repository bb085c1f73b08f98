"""The radius search and pairs, beside faiss's flat index and its multi-index hashing."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import faiss
import numpy as np
import numpy.typing as npt

import sylvite
from benchmarks.contest import Contestants, Entry, Sweeper, check, read_limit, shape_name
from benchmarks.hamming_benchmark import codes, require

Bytes = npt.NDArray[np.uint8]

# Queries, rows, bits and the distance. With no queries, the rows are paired.
FLAT = [
    (1, 10_000, 256, 90),
    (1, 1_000_000, 64, 12),
    (1, 1_000_000, 1024, 450),
    (16, 1_000_000, 256, 31),
    (100, 100_000, 384, 160),
    (1000, 100_000, 64, 10),
    (1000, 10_000, 1024, 470),
    (100_000, 10, 64, 10),
    (100_000, 100, 64, 10),
    (10_000, 1000, 256, 31),
]
FLAT_PAIRS = [(0, 1000, 64, 10), (0, 20_000, 64, 14), (0, 20_000, 256, 80)]
MULTI_HASH = [(0, 1_000_000, 64, 4), (100_000, 1_000_000, 64, 4), (0, 100_000, 64, 4)]
# Tables, bits for each, and flips. They miss nothing, and are faster than five tables with no flip.
MULTI_HASH_SETTINGS = 3, 21, 1


def hashes(rows: int, bits: int) -> Bytes:
    """A tenth of them are copies of others, with up to six bits flipped."""
    random, database = np.random.default_rng(3), codes(rows, bits, 0)
    copies = random.permutation(rows)[: rows // 10]
    database[copies] = database[random.integers(0, rows, len(copies))]
    for flips in range(6):
        at = random.integers(0, bits, len(copies[flips * len(copies) // 7 :]))
        database[copies[-len(at) :], at // 8] ^= (1 << at % 8).astype(np.uint8)
    return database


def own_search(count: int, rows: int, bits: int, distance: int) -> tuple[Bytes, Bytes, Contestants]:
    require("hamming_range")
    database = hashes(rows, bits)
    if count == 0:
        return database, database, {"sylvite": partial(sylvite.hamming_pairs, database, distance)}
    queries = database[np.arange(count) * 7919 % rows] ^ np.eye(1, bits // 8, dtype=np.uint8)
    return (
        queries,
        database,
        {"sylvite": partial(sylvite.hamming_range, queries, database, distance)},
    )


def alone(*shape: int) -> Contestants:
    return own_search(*shape)[2]


def check_faiss(theirs: Any, ours: Any, is_pairs: bool) -> None:
    limits, distances, rows = theirs
    query = np.repeat(np.arange(len(limits) - 1), np.diff(limits).astype(int))
    if is_pairs:
        order = np.lexsort([rows, query])
        order = order[query[order] < rows[order]]
        expected = query[order], rows[order], distances[order]
    else:
        order = np.lexsort([rows, distances, query])
        expected = limits, distances[order], rows[order]
    for mine, other in zip(ours, expected, strict=True):
        check(mine, other)


def beside_faiss(is_hashed: bool, count: int, rows: int, bits: int, distance: int) -> Contestants:
    """faiss builds its index beforehand, and leaves its results unsorted."""
    queries, database, contestants = own_search(count, rows, bits, distance)
    if is_hashed:
        tables, key_bits, flips = MULTI_HASH_SETTINGS
        index = faiss.IndexBinaryMultiHash(bits, tables, key_bits)
        index.nflip = flips
    else:
        index = faiss.IndexBinaryFlat(bits)
    index.add(database)
    by_faiss = partial(index.range_search, queries, distance + 1)  # Its bound is excluded.
    check_faiss(by_faiss(), contestants["sylvite"](), count == 0)
    contestants["faiss_multi_hash" if is_hashed else "faiss"] = by_faiss
    if count == 1:
        contestants["read_limit"] = read_limit(database.nbytes)
    return contestants


def contests() -> Iterator[Entry]:
    random = np.random.default_rng(2027)
    unseen = []
    for _ in range(6):
        count, rows, size = map(
            int, np.exp(random.uniform(np.log([1, 1e3, 8]), np.log([300, 3e5, 192])))
        )
        unseen.append(
            (count, rows, 8 * size, int(4 * size - random.uniform(2, 5) * (2 * size) ** 0.5))
        )
    for suite, shapes in {
        "hamming_range": FLAT,
        "hamming_range_unseen": unseen,
        "hamming_pairs": FLAT_PAIRS,
        "hamming_multi_hash": MULTI_HASH,
    }.items():
        for shape in shapes:
            name = f"{shape_name(*filter(None, shape[:3]))}_within{shape[3]}"
            prepare = partial(beside_faiss, shapes is MULTI_HASH, *shape)
            yield Entry(suite, name, prepare, partial(alone, *shape))


SWEPT: dict[str, Sweeper] = {}

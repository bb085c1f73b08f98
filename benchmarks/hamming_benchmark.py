"""Hamming search beside faiss and USearch, and byte encoding beside NumPy."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import faiss
import numpy as np
import numpy.typing as npt
from usearch.index import MetricKind, search

import sylvite
from benchmarks.contest import (
    Contestants,
    Entry,
    Refusal,
    Sweeper,
    check,
    is_strided,
    placed,
    read_limit,
    shape_name,
)

# Queries, rows, bits and k.
ONE_QUERY = [
    (1, 10_000, 256, 10),
    (1, 10_000, 1024, 1000),
    (1, 100_000, 384, 100),
    (1, 1_000_000, 768, 1),
    (1, 1_000_000, 1536, 1000),
    (1, 10_000_000, 256, 10),
]
# Bits in a row, for databases of this many bytes.
BEYOND_CACHE, BEYOND_CACHE_BYTES = [64, 96, 128, 192, 256, 384, 512, 768, 1024, 2048], 200_000_000
BATCH = [
    (4, 100_000, 1024, 10),
    (16, 1_000_000, 256, 10),
    (100, 100_000, 384, 100),
    (100, 10_000, 768, 1000),
    (1000, 10_000, 1536, 10),
    (10_000, 10_000, 256, 1),
]
OWN_MASKS = [(100, 100_000, 384, 10), (32, 1_000_000, 256, 100)]
# USearch stores every distance, so it runs only up to this many.
USEARCH_PAIRS = 10_000_000


def codes(rows: int, bits: int, seed: int) -> npt.NDArray[np.uint8]:
    words = np.random.default_rng(seed).integers(0, 2**64, -(-rows * bits // 64), np.uint64)
    return words.view(np.uint8)[: rows * bits // 8].reshape(rows, -1)


def searches(
    count: int, rows: int, bits: int, k: int, order: str = "random", strided: bool = False
) -> Contestants:
    queries, database = codes(count, bits, 1), codes(rows, bits, 0)
    mask, parameters = None, None
    if order == "equal":
        database[:] = database[0]
    elif order == "worst_first":
        queries[:] = 0
        ones = np.linspace(bits, 0, rows, dtype=np.int16)
        database = np.packbits(np.arange(bits, dtype=np.int16) < ones[:, None], axis=-1)
    elif order.startswith("mask"):
        mask = np.random.default_rng(2).random(rows) < float(order[4:]) / 100
        selector = faiss.IDSelectorBitmap(np.packbits(mask, bitorder="little"))
        parameters = faiss.SearchParameters(sel=selector)

    ours = placed(database, strided) if strided else database
    out = sylvite.hamming_topk(queries, ours, k, mask=mask)
    index = faiss.IndexBinaryFlat(bits)
    index.add(database)

    def by_faiss(use_heap: bool) -> npt.NDArray[np.int32]:
        index.use_heap = use_heap
        distances: npt.NDArray[np.int32] = index.search(queries, k, params=parameters)[0]
        return distances

    contestants: Contestants = {
        "sylvite": lambda: sylvite.hamming_topk(queries, ours, k, mask=mask, out=out),
        "faiss": partial(by_faiss, True),
        "faiss_counting": partial(by_faiss, False),
    }
    found = min(k, rows)
    check(by_faiss(True)[:, :found], out[0][:, :found])
    check(by_faiss(False)[:, :found], out[0][:, :found])

    def by_usearch() -> Any:
        threads = sylvite.get_num_threads()
        return search(database, queries, found, MetricKind.Hamming, exact=True, threads=threads)

    if mask is None and count * rows <= USEARCH_PAIRS:
        check(by_usearch().distances.reshape(count, found), out[0][:, :found])
        contestants["usearch"] = by_usearch
    if count == 1 and mask is None:
        contestants["read_limit"] = read_limit(database.nbytes)
    return contestants


def own_masks(count: int, rows: int, bits: int, k: int, percent: float) -> Contestants:
    """A mask for each query, beside the batch with no mask. faiss needs a call for each."""
    require("hamming_range")  # The two came together.
    queries, database = codes(count, bits, 1), codes(rows, bits, 0)
    masks = np.random.default_rng(2).random((count, rows), np.float32) < percent / 100
    index = faiss.IndexBinaryFlat(bits)
    index.add(database)
    bitmaps = np.packbits(masks, axis=-1, bitorder="little")
    parameters = [faiss.SearchParameters(sel=faiss.IDSelectorBitmap(row)) for row in bitmaps]

    def by_faiss() -> Any:
        pairs = zip(queries[:, None], parameters, strict=True)
        return [index.search(query, k, params=own)[0][0] for query, own in pairs]

    out = sylvite.hamming_topk(queries, database, k, mask=masks)
    check(by_faiss(), out[0])
    return {
        "sylvite": lambda: sylvite.hamming_topk(queries, database, k, mask=masks, out=out),
        "unmasked": lambda: sylvite.hamming_topk(queries, database, k, out=out),
        "faiss": by_faiss,
    }


def require(name: str) -> None:
    if not hasattr(sylvite, name):
        raise Refusal(f"it has no {name}")


def encoding(rows: int, length: int, strided: bool = False) -> Contestants:
    x = np.random.default_rng(0).integers(-100, 100, (rows, length), np.int8).astype(np.float32)
    x = placed(x, strided)
    out, positive = sylvite.pack_bytes(x), x > 0
    check(out, np.packbits(positive, axis=-1))
    return {
        "sylvite": lambda: sylvite.pack_bytes(x, out=out),
        "numpy": lambda: np.packbits(np.greater(x, 0, out=positive), axis=-1),
        "read_limit": read_limit(x.nbytes),
    }


def entry(suite: str, shape: tuple[int, int, int, int], order: str = "random") -> Entry:
    name = f"{shape_name(*shape[:3])}_k{shape[3]}" + ("" if order == "random" else f"_{order}")
    return Entry(suite, name, partial(searches, *shape, order))


def contests() -> Iterator[Entry]:
    yield from (entry("hamming_one_query", shape) for shape in ONE_QUERY)
    yield from (entry("hamming_batch", shape) for shape in BATCH)
    for bits in BEYOND_CACHE:
        yield entry("hamming_beyond_cache", (1, 8 * BEYOND_CACHE_BYTES // bits, bits, 10))
    for shape, percent in product(OWN_MASKS, [0.1, 1, 10, 50]):
        name = f"{shape_name(*shape[:3])}_k{shape[3]}_mask{percent}"
        yield Entry("hamming_own_masks", name, partial(own_masks, *shape, percent))
    for order in "equal", "worst_first", "mask1", "mask50":
        yield entry("hamming_other_rows", (1, 100_000, 512, 100), order)
        yield entry("hamming_other_rows", (32, 50_000, 512, 100), order)
    random = np.random.default_rng(2027)
    for _ in range(6):
        count, rows, k = map(
            int, np.exp(random.uniform(np.log([1, 1e4, 1]), np.log([50, 1e5, 1e3])))
        )
        yield entry("hamming_unseen", (count, rows, 8 * int(random.integers(32, 193)), k))
    for rows, length in (100, 384), (30_000, 1024), (300_000, 100):
        yield Entry(
            "pack_bytes", f"float32_{shape_name(rows, length)}", partial(encoding, rows, length)
        )


SWEPT: dict[str, Sweeper] = {
    "hamming_topk": lambda s: searches(s.queries, s.rows, 8 * s.bytes, s.k, strided=is_strided(s)),
    "pack_bytes": lambda s: encoding(s.rows, s.columns, is_strided(s)),
}

"""A search with rescoring beside faiss's flat indexes of the same size, and rescoring alone."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

import sylvite
from benchmarks.contest import Contestants, Entry, Sweeper, check, shape_name
from benchmarks.hamming_benchmark import require
from examples import search_sentences as example
from examples.search_sentences import Floats, Search

LENGTH, QUERIES = 384, 200
# Recall over that many queries has a standard error of about 0.01.
RECALL_MARGIN = 0.03
# Queries, candidates and the length of a row.
ALONE = [(1, 100, 384), (100, 100, 384), (100, 40, 1024), (10, 2000, 100)]


def embeddings(rows: int) -> Floats:
    """Like those of sentences: of length 1, off centre, in clusters, and wider along some axes."""
    random = np.random.default_rng(0)
    axes = np.linalg.qr(random.standard_normal((LENGTH, LENGTH), np.float32))[0]
    mixing = axes * np.arange(10, 10 + LENGTH, dtype=np.float32)[:, None] ** -0.7
    centres = random.standard_normal((rows // 30, LENGTH), np.float32) + 0.5
    vectors = np.empty((rows, LENGTH), np.float32)
    for piece in np.array_split(vectors, 1 + rows // example.PIECE_ROWS):
        spread = random.standard_normal(piece.shape, np.float32)
        piece[:] = (centres[random.integers(0, len(centres), len(piece))] + spread) @ mixing
        piece /= np.linalg.norm(piece, axis=1, keepdims=True)
    return vectors


@cache
def searches(rows: int) -> tuple[Floats, dict[int, dict[str, Search]]]:
    """Queries, and the contestants for each size of a row, whose recall is checked."""
    require("rescore")
    queries, vectors = np.split(embeddings(QUERIES + rows), [QUERIES])
    index, size = example.SignIndex(vectors), LENGTH // 8
    quantized = example.faiss_search(f"PQ{2 * size}x4fs", vectors)
    rabitq = example.faiss_search("RR,RaBitQfs", vectors)
    by_size: dict[int, dict[str, Search]] = {
        size: {"sylvite": index.search, "faiss_pq": quantized},
        size + 8: {"sylvite": index.search_scaled, "faiss_rabitq": rabitq},
    }
    exact = example.exact_search(vectors, queries)
    for contestants in by_size.values():
        recalls = {name: example.recall(f(queries), exact) for name, f in contestants.items()}
        if recalls["sylvite"] < max(recalls.values()) - RECALL_MARGIN:
            raise AssertionError(f"the recalls are not equal: {recalls}")
    return queries.copy(), by_size  # A view would keep all the vectors.


def search_and_rescore(count: int, rows: int, size: int) -> Contestants:
    queries, by_size = searches(rows)
    return {name: partial(search, queries[:count]) for name, search in by_size[size].items()}


def rescoring(count: int, candidates: int, length: int, form: str) -> Contestants:
    """Beside what a user would write in NumPy, which sums in single precision and keeps repeats."""
    require("rescore")
    random = np.random.default_rng(0)
    queries = random.integers(-9, 9, (count, length)).astype(np.float32)
    values = random.integers(-9, 9, (50_000, length), np.int8)
    rows = sylvite.pack_bytes(values) if form == "signs" else values.astype(form)
    listed = np.array([random.choice(len(rows), candidates, replace=False) for _ in queries])

    def by_numpy() -> Floats:
        chosen = rows[listed]
        if form == "signs":
            chosen = 2 * np.unpackbits(chosen, axis=-1, count=length).view(np.int8) - 1
        scores = np.matvec(chosen.astype(np.float32, copy=False), queries)
        best: Floats = np.take_along_axis(scores, np.argsort(-scores)[:, : example.K], 1)
        return best

    out = sylvite.rescore(queries, rows, listed, example.K)
    check(by_numpy(), out[0])
    return {
        "sylvite": lambda: sylvite.rescore(queries, rows, listed, example.K, out=out),
        "numpy": by_numpy,
    }


def contests() -> Iterator[Entry]:
    for rows in 100_000, 1_000_000:
        for size in LENGTH // 8, LENGTH // 8 + 8:
            for suite, count in ("rescored_one_query", 1), ("rescored_batch", QUERIES):
                name = f"{shape_name(count, rows, LENGTH)}_in{size}bytes"
                yield Entry(suite, name, partial(search_and_rescore, count, rows, size))
    for form in "signs", "int8", "float16", "float32":
        for shape in ALONE:
            yield Entry("rescore", f"{form}_{shape_name(*shape)}", partial(rescoring, *shape, form))


SWEPT: dict[str, Sweeper] = {}

"""Searches sentences by the signs of their embeddings, beside an exact search and faiss.

Some of the sentences are held out as queries. Recall is the share of the float search's results
that another method also finds.
"""

import argparse
import re
import sys
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import faiss
import numpy as np
import numpy.typing as npt

import sylvite

Floats = npt.NDArray[np.float32]
Indices = npt.NDArray[np.int64]
Search = Callable[[Floats], Indices]

MODEL = "Xenova/all-MiniLM-L6-v2"  # sentence-transformers/all-MiniLM-L6-v2, exported to ONNX.
MAX_TOKENS = 256
BATCH = 32
K = 10
CANDIDATES = 10 * K
LEAST_SENTENCES = 200
TRAINING_ROWS = 20_000
PIECE_ROWS = 20_000  # Rows are encoded this many at a time, to save memory.


def sentences_of(text: str) -> list[str]:
    """The distinct sentences of five words or more. A blank line also ends one."""
    pieces = (piece.split() for piece in re.split(r"(?<=[.!?])\s+|\n\s*\n", text))
    return list(dict.fromkeys(" ".join(words) for words in pieces if len(words) >= 5))


class Embedder:
    def __init__(self) -> None:
        # The benchmarks use the rest of this file, and have no need of these.
        import onnxruntime
        from huggingface_hub import hf_hub_download
        from tokenizers import Padding, Tokenizer, Truncation

        tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
        self.tokenize = partial(
            tokenizer.encode_batch, padding=Padding(), truncation=Truncation(MAX_TOKENS)
        )
        self.session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))

    def __call__(self, sentences: list[str]) -> Floats:
        """The mean of each sentence's token vectors, scaled to length 1."""
        order = np.argsort([len(sentence) for sentence in sentences])  # Spares padding.
        sums = []
        for first in range(0, len(order), BATCH):
            batch = self.tokenize([sentences[i] for i in order[first : first + BATCH]])
            ids = np.array([tokens.ids for tokens in batch], np.int64)
            mask = np.array([tokens.attention_mask for tokens in batch], np.int64)
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
            sums.append(self.session.run(None, inputs)[0].sum(1, where=mask[..., None] > 0))
        vectors: Floats = np.concatenate(sums)[np.argsort(order)]
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors


@dataclass(frozen=True)
class Encoder:
    """Centres and rotates vectors, so that their signs keep more of them."""

    centre: Floats
    rotation: Floats

    @classmethod
    def train(cls, vectors: Floats) -> "Encoder":
        """Iterative quantization: each round rotates the vectors as near their signs as it can."""
        centre = vectors.mean(0)
        centred = vectors - centre
        start = np.random.default_rng(0).standard_normal((len(centre),) * 2, np.float32)
        rotation = np.linalg.qr(start)[0]
        for _ in range(20):
            left, _, right = np.linalg.svd(centred.T @ np.sign(centred @ rotation))
            rotation = left @ right
        return cls(centre, rotation)

    def __call__(self, vectors: Floats) -> Floats:
        return (vectors - self.centre) @ self.rotation


class SignIndex:
    """Keeps one bit for each element of a vector, and two floats that only search_scaled reads."""

    def __init__(self, vectors: Floats) -> None:
        self.encode = Encoder.train(vectors[:TRAINING_ROWS])
        self.half_centre = self.encode.centre @ self.encode.rotation / 2
        pieces = []
        for piece in np.split(vectors, range(PIECE_ROWS, len(vectors), PIECE_ROWS)):
            rows = self.encode(piece)
            # With this scale, the signs have the same product with a row as the row itself has.
            scale = (rows * rows).sum(1) / np.maximum(abs(rows).sum(1), 1e-30)
            # Centring takes this from each of the row's scores, and the same from all of a query's.
            pieces.append((sylvite.pack_bytes(rows), scale, piece @ self.encode.centre))
        self.codes, self.scale, self.bias = map(np.concatenate, zip(*pieces, strict=True))

    def nearest(self, encoded: Floats, count: int = CANDIDATES) -> Indices:
        """As in all the searches, -1 marks a place that no row fills."""
        indices: Indices = sylvite.hamming_topk(sylvite.pack_bytes(encoded), self.codes, count)[1]
        return indices

    def search(self, queries: Floats) -> Indices:
        """Ranks the nearest codes by the float query's product with their signs."""
        encoded = self.encode(queries)
        # Without the bias, a query that is centred only halfway ranks best.
        turned = encoded + self.half_centre
        indices: Indices = sylvite.rescore(turned, self.codes, self.nearest(encoded), K)[1]
        return indices

    def search_scaled(self, queries: Floats) -> Indices:
        encoded = self.encode(queries)
        indices: Indices = sylvite.rescore(
            encoded, self.codes, self.nearest(encoded), K, row_scale=self.scale, row_bias=self.bias
        )[1]
        return indices

    def search_with(self, vectors: Floats, queries: Floats) -> Indices:
        """Ranks by the vectors themselves, which could stay on disk in a memory map."""
        candidates = self.nearest(self.encode(queries))
        indices: Indices = sylvite.rescore(queries, vectors, candidates, K)[1]
        return indices


def faiss_search(description: str, vectors: Floats) -> Search:
    """For vectors of length 1, distance ranks as the product does, and faiss has more recall."""
    index = faiss.index_factory(vectors.shape[1], description, faiss.METRIC_L2)
    index.train(vectors[:TRAINING_ROWS])
    index.add(vectors)
    return lambda queries: index.search(queries, K)[1]


def exact_search(vectors: Floats, queries: Floats) -> Indices:
    """The K rows with the highest scores for each query, highest first."""
    found = []
    for some in np.split(queries, range(BATCH, len(queries), BATCH)):
        scores = some @ vectors.T
        best = np.argpartition(scores, -K)[:, -K:]
        found.append(np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1))
    return np.concatenate(found)


def recall(found: Indices, exact: Indices) -> float:
    return float((found[:, :, None] == exact[:, None, :]).sum() / exact.size)


def with_random_rows(vectors: Floats, rows: int) -> Floats:
    """Fills up to that many rows with normal ones of the same mean and covariance, of length 1."""
    random = np.random.default_rng(0)
    centre = vectors.mean(0)
    _, sizes, axes = np.linalg.svd(vectors - centre, full_matrices=False)
    mixing = sizes[:, None] * axes / len(vectors) ** 0.5
    filled = np.empty((max(rows, len(vectors)), len(centre)), np.float32)
    filled[: len(vectors)] = vectors
    for first in range(len(vectors), rows, PIECE_ROWS):
        piece = filled[first : first + PIECE_ROWS]
        piece[:] = centre + random.standard_normal((len(piece), len(sizes)), np.float32) @ mixing
        piece /= np.linalg.norm(piece, axis=1, keepdims=True)
    return filled


def methods(index: SignIndex, vectors: Floats) -> Iterator[tuple[str, int, Search]]:
    """Each one's name, its bytes for a row, and its search."""
    size, plain = index.codes.shape[1], sylvite.pack_bytes(vectors)
    yield "exact floats", vectors[0].nbytes, partial(exact_search, vectors)
    yield "signs", size, lambda q: sylvite.hamming_topk(sylvite.pack_bytes(q), plain, K)[1]
    yield "centred and rotated", size, lambda q: index.nearest(index.encode(q), K)
    yield "  rescored by signs", size, index.search
    yield "  with scale and bias", size + 8, index.search_scaled
    yield "  rescored by floats", size + vectors[0].nbytes, partial(index.search_with, vectors)
    yield "faiss PQFastScan", size, faiss_search(f"PQ{2 * size}x4fs", vectors)
    yield "faiss RaBitQFastScan", size + 8, faiss_search("RR,RaBitQfs", vectors)


def compare(queries: Floats, index: SignIndex, vectors: Floats) -> None:
    exact = exact_search(vectors, queries)
    print(f"\n{len(vectors):,} rows; times are for each query.")
    print(f"{'':22}{'bytes':>6}{f'recall@{K}':>11}{'alone':>13}{f'among {len(queries)}':>13}")
    for name, size, search in methods(index, vectors):
        one, each = (
            1e3 * min(timeit.repeat(partial(search, part), number=1, repeat=count)) / len(part)
            for part, count in [(queries[:1], 20), (queries, 3)]
        )
        print(
            f"{name:22}{size:6}{recall(search(queries), exact):11.3f}{one:10.3f} ms{each:10.4f} ms"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, help="a UTF-8 file; by default, Python's reference")
    parser.add_argument("--limit", type=int, default=20_000, help="the most sentences to embed")
    parser.add_argument("--rows", type=int, default=0, help="add random rows up to this many")
    parser.add_argument("--query", default="How do I clean up after an error?")
    arguments = parser.parse_args()
    try:
        text = arguments.text.read_text("utf-8") if arguments.text else "\n\n".join(topics.values())
    except (OSError, UnicodeError) as error:
        parser.error(f"cannot read {arguments.text}: {error}")
    sentences = sentences_of(text)
    np.random.default_rng(0).shuffle(sentences)
    del sentences[max(arguments.limit, 0) :]
    if len(sentences) < LEAST_SENTENCES:
        parser.error(f"there are {len(sentences)} sentences, but it takes {LEAST_SENTENCES}")

    print(f"Embedding {len(sentences)} sentences with {MODEL}.", file=sys.stderr)
    embed = Embedder()
    held_out = min(len(sentences) // 10, 200)
    queries, vectors = np.split(embed(sentences), [held_out])
    vectors = with_random_rows(vectors, arguments.rows)
    index = SignIndex(vectors)
    compare(queries, index, vectors)

    print(f"\n{arguments.query}")
    for row in held_out + index.search_with(vectors, embed([arguments.query]))[0, :3]:
        print(f"  - {sentences[row] if row < len(sentences) else '(a random row)'}")


if __name__ == "__main__":
    main()

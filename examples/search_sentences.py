"""Searches sentences by the signs of their embeddings, beside an exact float search.

Some of the sentences are held out as queries. Recall is the share of the float search's results
that another method also finds.
"""

import argparse
import re
import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import numpy.typing as npt
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer, Truncation

import sylvite

Floats = npt.NDArray[np.float32]
Bytes = npt.NDArray[np.uint8]
Indices = npt.NDArray[np.int64]

MODEL = "Xenova/all-MiniLM-L6-v2"  # sentence-transformers/all-MiniLM-L6-v2, exported to ONNX.
MAX_TOKENS = 256
BATCH = 32
K = 10
CANDIDATES = [4 * K, 10 * K]
LEAST_SENTENCES = 2 * max(CANDIDATES)


def sentences_of(text: str) -> list[str]:
    """The distinct sentences of five words or more. A blank line also ends one."""
    pieces = (piece.split() for piece in re.split(r"(?<=[.!?])\s+|\n\s*\n", text))
    return list(dict.fromkeys(" ".join(words) for words in pieces if len(words) >= 5))


class Embedder:
    def __init__(self) -> None:
        self.tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
        self.session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))

    def __call__(self, sentences: list[str]) -> Floats:
        """The mean of each sentence's token vectors, scaled to length 1."""
        order = np.argsort([len(sentence) for sentence in sentences])  # Spares padding.
        sums = []
        for first in range(0, len(order), BATCH):
            batch = self.tokenizer.encode_batch(
                [sentences[i] for i in order[first : first + BATCH]],
                padding=Padding(),
                truncation=Truncation(MAX_TOKENS),
            )
            ids = np.array([tokens.ids for tokens in batch], np.int64)
            mask = np.array([tokens.attention_mask for tokens in batch], np.int64)
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
            sums.append(self.session.run(None, inputs)[0].sum(1, where=mask[..., None] > 0))
        vectors: Floats = np.concatenate(sums)[np.argsort(order)]
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors


def search_floats(queries: Floats, vectors: Floats) -> Indices:
    """The K rows with the highest scores for each query, highest first."""
    scores = queries @ vectors.T
    best = np.argpartition(scores, -K)[:, -K:]
    return np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1)


def search_bits(queries: Floats, codes: Bytes, k: int = K) -> Indices:
    """It gives fewer than k columns if there are fewer rows."""
    indices: Indices = sylvite.hamming_topk(sylvite.pack_bytes(queries), codes, k)[1]
    return indices[:, (indices >= 0).all(0)]  # -1 marks a place that no row fills.


def search_and_rescore(queries: Floats, codes: Bytes, vectors: Floats, count: int) -> Indices:
    candidates = search_bits(queries, codes, count)
    scores = np.array([vectors[rows] @ q for q, rows in zip(queries, candidates, strict=True)])
    return np.take_along_axis(candidates, np.argsort(-scores)[:, :K], 1)


def compare(queries: Floats, codes: Bytes, vectors: Floats) -> None:
    methods: dict[str, Callable[[Floats], Indices]] = {
        "exact floats": partial(search_floats, vectors=vectors),
        "bits": partial(search_bits, codes=codes),
    }
    for count in CANDIDATES:
        rescore = partial(search_and_rescore, codes=codes, vectors=vectors, count=count)
        methods[f"bits, rescoring {count}"] = rescore

    exact = search_floats(queries, vectors)
    print(f"\n{'':22}{f'recall@{K}':>10}{'one query':>14}{f'{len(queries)} queries':>14}")
    for name, search in methods.items():
        recall = (search(queries)[:, :, None] == exact[:, None, :]).sum() / exact.size
        one, every = (
            1e3 * min(timeit.repeat(partial(search, part), number=1, repeat=20))
            for part in (queries[:1], queries)
        )
        print(f"{name:22}{recall:10.3f}{one:11.3f} ms{every:11.3f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, help="a UTF-8 file; by default, Python's reference")
    parser.add_argument("--limit", type=int, default=20_000, help="the most sentences to embed")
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
    codes = sylvite.pack_bytes(vectors)
    print(f"{len(codes)} rows: {vectors.nbytes:,} bytes as floats, {codes.nbytes:,} as bits.")
    compare(queries, codes, vectors)

    print(f"\n{arguments.query}")
    for row in search_and_rescore(embed([arguments.query]), codes, vectors, max(CANDIDATES))[0, :3]:
        print(f"  - {sentences[held_out + row]}")


if __name__ == "__main__":
    main()

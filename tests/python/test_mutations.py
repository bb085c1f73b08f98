"""Layout strings and pickles with seeded damage give the right result, or a clear error."""

import os
import pickle
import random

import numpy as np
import pytest

import sylvite
from support import assert_same

ROUNDS = 20_000 if "SYLVITE_FULL_TESTS" in os.environ else 1000
WORDS = np.random.default_rng(0).integers(0, 2**32, (4, 3, 3, 2), np.uint32)
ODD_VALUES = [
    *(0, 1, 2, 3, -1, 33, 64, 2**31 - 1, 2**31, 2**63 - 1, 2**64, 1.0, float("nan"), True, None),
    *("", "1", b"", bytes(8), bytearray(96), (), (1, 1), (0, 2**62), (2**62,) * 4, [], {}),
    *(WORDS[:0], WORDS[0], WORDS[::-1, 1:], WORDS.astype(float), np.int64(2), np.ones(2)),
]


def mutate(items, pieces, chance):
    items = list(items)
    for _ in range(chance.choice([0, 1, 1, 2])):
        start = chance.randint(0, len(items))
        removed, added = chance.choice([(1, 1)] * 4 + [(0, 1), (1, 0)])
        items[start : start + removed] = chance.choices(pieces, k=added)
    return items


def test_layout_strings():
    chance, accepted = random.Random(0), 0
    pieces = [*"NCHWDnc 4,-%\0\né\udc80", "NCHW", "%s"]
    for _ in range(ROUNDS):
        letters = chance.sample("NCHWDnc", chance.randint(1, 5))
        x = np.arange(2 ** len(letters)).reshape([2] * len(letters))
        source, target = (
            "".join(mutate(chance.sample(letters, x.ndim), pieces, chance)) for _ in range(2)
        )
        is_legal = (
            source.isascii()
            and source.isalpha()
            and len(source) == len(set(source)) == x.ndim
            and sorted(source) == sorted(target)
        )
        if is_legal:
            assert_same(sylvite.reorder(x, source, target), np.einsum(f"{source}->{target}", x))
            accepted += 1
        else:
            with pytest.raises(ValueError, match=r"^reorder: .*(source|target|layout)"):
                sylvite.reorder(x, source, target)
    assert accepted > ROUNDS // 100


def test_the_state_of_packed_weights():
    chance, accepted = random.Random(0), 0
    rows = WORDS.reshape(-1, 2)[:12]
    state = sylvite.PackedWeights(rows, 50, transpose_b=True).__reduce__()[2]
    for _ in range(ROUNDS):
        damaged = tuple(mutate(state, ODD_VALUES, chance))
        weights = sylvite.PackedWeights.__new__(sylvite.PackedWeights)
        try:
            weights.__setstate__(damaged)
        except (TypeError, ValueError) as error:
            assert str(error).startswith("PackedWeights: "), damaged
            continue
        _, columns, depth, data = damaged[:4]
        assert (weights.columns, weights.depth) == (columns, depth)
        if data and weights.device == "cpu":
            b = np.frombuffer(data, np.uint32).reshape(weights.columns, -1)
            expected = sylvite.binary_gemm(b, b, depth, transpose_b=True)
            assert_same(sylvite.binary_gemm(b, weights, depth), expected)
            accepted += 1
    assert accepted > ROUNDS // 100


def test_the_state_of_binary_filters():
    chance, accepted = random.Random(0), 0
    make, state = sylvite.BinaryFilters(WORDS, 50, padding=1).__reduce__()
    for _ in range(ROUNDS):
        try:
            filters = make(*mutate(state, ODD_VALUES, chance))
        except (TypeError, ValueError) as error:
            assert "BinaryFilters" in str(error)
            continue
        np.testing.assert_equal(
            pickle.loads(pickle.dumps(filters)).__reduce__()[1], filters.__reduce__()[1]
        )
        accepted += 1
    assert accepted > ROUNDS // 100

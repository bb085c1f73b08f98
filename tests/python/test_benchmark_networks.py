"""How ./dev bench counts, and judges, the networks of ImageNet's scale."""

import json

import pytest

from benchmarks import python
from benchmarks.contest import Entry, Refusal
from benchmarks.results import Contest, describe, summarise


def test_the_limit_counts_each_layer_once():
    torch = pytest.importorskip("torch")
    from benchmarks import architectures

    with torch.device("meta"):  # Only the shapes matter.
        counts = architectures.multiply_adds(architectures.bireal18())
    layer = 56 * 56 * 64 * 64 * 9  # The same in each stage, and half as many at a stride of 2.
    stem, shortcuts, head = 112 * 112 * 64 * 3 * 49, 3 * 28 * 28 * 64 * 128, 512 * 1000
    assert counts == {"binary": 13 * layer + 3 * layer // 2, "float": stem + shortcuts + head}


def test_bireal_net_is_judged_by_the_faster_int8_peer():
    seconds = {"sylvite": 2, "onnxruntime_int8": 6, "openvino_int8": 3}
    (row,) = summarise([Contest("Python", "avx2", "imagenet_int8", "bireal18", seconds)])
    assert (row.reached, row.worst_rival) == (0.75, "openvino_int8")


def test_a_refusal_is_reported_and_the_others_are_still_timed(monkeypatch, capsys):
    def refuse():
        raise Refusal("no such operator")

    entries = [Entry("imagenet", "a", refuse), Entry("imagenet", "b", lambda: {"sylvite": int})]
    monkeypatch.setattr(python, "entries", lambda package: entries)
    monkeypatch.setattr(python, "set_threads", lambda count: None)
    python.main("imagenet")
    refused, timed = (Contest(**fields) for fields in json.loads(capsys.readouterr().out))
    assert describe(refused).endswith("REFUSED: no such operator")
    assert not timed.refusal and timed.seconds["sylvite"] > 0

"""The arithmetic and the reports of ./dev bench --against."""

from contextlib import nullcontext
from functools import partial
from itertools import count

import pytest

from benchmarks.against import bits, speed
from benchmarks.against.speed import Timing

JOBS = [("pool", "same"), ("pool", "disturbed"), ("pool", "slow")]


def compare(old, new, pattern=""):
    timers = [{job: partial(timer, job) for job in JOBS} for timer in (old, new)]
    return speed.compare("cpp avx2", lambda: nullcontext(timers), pattern)


def test_a_disturbance_is_timed_away_and_a_loss_is_not():
    calls = {shape: count() for _, shape in JOBS}

    def new(job):
        call = next(calls[job[1]])
        seconds = {"same": 1, "disturbed": 3 if call < 4 else 1, "slow": 2}[job[1]]
        return {"sylvite": seconds}

    timings = compare(lambda job: {"sylvite": 1}, new)
    assert {t.shape: t.ratio for t in timings} == {"same": 1, "disturbed": 1, "slow": 0.5}
    assert next(calls["same"]) < next(calls["disturbed"]) < next(calls["slow"])


def test_only_the_old_program_may_refuse_a_shape():
    def runs_all(job):
        return {"sylvite": 1}

    def refuses_one(job):
        return {} if job[1] == "slow" else {"sylvite": 1}

    assert [t.shape for t in compare(refuses_one, runs_all)] == ["same", "disturbed"]
    with pytest.raises(SystemExit, match="The new program refuses pool/slow"):
        compare(runs_all, refuses_one)


def test_a_steady_drift_cancels_and_two_threads_count_apart():
    clock = count(100)

    def timer(gain):
        return lambda job: {"sylvite": (now := next(clock)), "two_threads": now / gain}

    one, two = compare(timer(2), timer(1), "pool/same")
    assert (one.shape, two.shape) == ("same", "same, two_threads")
    assert (one.ratio, two.ratio) == pytest.approx((1, 0.5), rel=0.02)


@pytest.mark.parametrize(
    ("ratios", "mean", "marks"),
    [((1.0, 0.96), "0.980", 0), ((0.96, 0.96), "0.960 SLOWER", 1), ((4, 0.25), "1.000", 1)],
)
def test_slow_shapes_and_suites_are_marked(ratios, mean, marks):
    timings = [Timing("cpp avx2", "pool", f"s{i}", ratio, 1) for i, ratio in enumerate(ratios)]
    text, passed = speed.report(timings)
    shapes, suites, _ = text.split("\n\n")
    assert f"{min(ratios):.3f}" in shapes.splitlines()[2]
    assert suites.splitlines()[2].split("|")[1].strip() == mean
    assert (text.count("SLOWER"), passed) == (marks, marks == 0)


def test_outputs_that_differ_or_are_missing_are_listed():
    old = bits.parse("hash 1 pool/a\nhash 2 pool/b\nhash 3 fold/c d\n0 failures\n")
    assert bits.report(old, old | {"pool/added": "4"})[1]
    text, passed = bits.report(old, {"pool/a": "1", "pool/b": "5"})
    assert text.splitlines()[:2] == ["DIFFERS pool/b", "MISSING fold/c d"]
    assert not passed

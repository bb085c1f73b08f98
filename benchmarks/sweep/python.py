"""Runs the sweep's shapes through Python."""

import json
import sys
from collections.abc import Sequence
from dataclasses import astuple, replace

import numpy as np

import sylvite
from benchmarks.contest import Contestants, Work, check, modules
from benchmarks.machine import UNCAPPED_PEERS, available_isas
from benchmarks.python import in_child, race, report, set_threads
from benchmarks.results import PEERS, Contest, Pace
from benchmarks.sweep.ratios import on_two_threads
from benchmarks.sweep.shapes import Job, from_text


def run(jobs: Sequence[Job], isa: str, pace: Pace) -> list[Contest]:
    left_out = UNCAPPED_PEERS if isa != available_isas()[0] else []
    return in_child("benchmarks.sweep.python", isa, [jobs, astuple(pace), left_out])


def check_two_threads(work: Work) -> None:
    """Goes from one thread to two, which must write the same into the same outputs."""
    result = work()
    results = result if isinstance(result, tuple) else [result]
    outputs = [np.asarray(output) for output in results if hasattr(output, "shape")]
    expected = [output.copy() for output in outputs]
    for output in outputs:
        output.fill(0)
    set_threads(2)
    work()
    for output, values in zip(outputs, expected, strict=True):
        check(output, values)


def time_job(contest: Contest, contestants: Contestants, pace: Pace) -> None:
    check_two_threads(contestants["sylvite"])
    again = {on_two_threads(name): work for name, work in contestants.items()}
    for _ in range(pace.turns):
        for threads, field in (1, contestants), (2, again):
            set_threads(threads)
            race(contest, field, replace(pace, turns=1))


def main(jobs: Sequence[Job], pace: tuple[int, float], left_out: Sequence[str]) -> None:
    sweepers = {name: f for module in modules("benchmarks") for name, f in module.SWEPT.items()}
    contests = []
    for name, shape in jobs:
        if name not in sweepers:
            continue
        set_threads(1)
        contests.append(Contest("Python", sylvite.isa(), name, shape))
        try:
            contestants = {
                rival: work
                for rival, work in sweepers[name](from_text(shape)).items()
                if rival == "sylvite" or (PEERS.match(rival) and rival not in left_out)
            }
            time_job(contests[-1], contestants, Pace(*pace))
        except Exception as error:
            raise RuntimeError(f"{name} failed on {shape}") from error
    report(contests)


if __name__ == "__main__":
    main(*json.load(sys.stdin))

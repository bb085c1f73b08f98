"""Runs the Python contests, in a process of their own whose environment caps the peers."""

import json
import re
import subprocess
import sys
import timeit
from collections.abc import Iterable
from dataclasses import asdict

import sylvite
from benchmarks.contest import Contestants, Refusal, entries
from benchmarks.machine import environment
from benchmarks.results import THOROUGH, Contest, Pace

# A contestant drops out once it has had two turns, and the time of this many.
MOST_TURNS_OF_TIME = 30


def set_threads(count: int) -> None:
    """For sylvite and every peer. ONNX Runtime and USearch follow sylvite."""
    import cv2
    import faiss
    import torch

    sylvite.set_num_threads(count)
    torch.set_num_threads(count)
    faiss.omp_set_num_threads(count)
    cv2.setNumThreads(count)


def race(contest: Contest, contestants: Contestants, pace: Pace) -> None:
    spent = dict.fromkeys(contestants, 0.0)
    length = pace.seconds_per_turn
    for turn in range(pace.turns):
        for name, work in contestants.items():
            if turn >= 2 and spent[name] > MOST_TURNS_OF_TIME * length:
                continue
            # The first calls also bring the operands back into the caches.
            timer, calls = timeit.Timer(work), 1
            while (seconds := timer.timeit(calls)) < length:
                calls = max(calls + 1, int(calls * min(100, 1.2 * length / seconds)))
            contest.record(name, seconds / calls)
            spent[name] += seconds


def in_child(module: str, isa: str, request: object) -> list[Contest]:
    """Runs a module that reads the request as JSON, and ends by calling report()."""
    command, text = [sys.executable, "-m", module], json.dumps(request)
    output = subprocess.check_output(command, env=environment(isa), input=text, text=True)
    return [Contest(**fields) for fields in json.loads(output.splitlines()[-1])]


def report(contests: Iterable[Contest]) -> None:
    print(json.dumps(list(map(asdict, contests))))


def run(pattern: str, isa: str) -> list[Contest]:
    """Times every contestant of the contests whose suite/shape matches the pattern."""
    return in_child("benchmarks.python", isa, pattern)


def main(pattern: str) -> None:
    set_threads(1)
    contests = []
    for entry in entries("benchmarks"):
        if re.search(pattern, f"{entry.suite}/{entry.shape}"):
            contests.append(Contest("Python", sylvite.isa(), entry.suite, entry.shape))
            try:
                race(contests[-1], entry.prepare(), THOROUGH)
            except Refusal as refusal:
                contests[-1].refusal = str(refusal)
    report(contests)


if __name__ == "__main__":
    main(json.load(sys.stdin))

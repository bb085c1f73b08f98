"""Runs the Python contests, in a process of their own whose environment caps the peers."""

import json
import re
import subprocess
import sys
import timeit
from dataclasses import asdict

import sylvite
from benchmarks.contest import Contestants, entries
from benchmarks.machine import environment
from benchmarks.results import Contest

# Each contestant is timed this many times, in turn with the others; the report takes its best.
ROUNDS = 5
SECONDS_PER_TURN = 0.01
# A contestant drops out once it has had two turns and this long.
SECONDS_PER_CONTESTANT = 0.3


def race(contest: Contest, contestants: Contestants) -> None:
    spent = dict.fromkeys(contestants, 0.0)
    for turn in range(ROUNDS):
        for name, work in contestants.items():
            if turn >= 2 and spent[name] > SECONDS_PER_CONTESTANT:
                continue
            # The first calls also bring the operands back into the caches.
            timer, calls = timeit.Timer(work), 1
            while (seconds := timer.timeit(calls)) < SECONDS_PER_TURN:
                calls = max(calls + 1, int(calls * min(100, 1.2 * SECONDS_PER_TURN / seconds)))
            contest.record(name, seconds / calls)
            spent[name] += seconds


def run(pattern: str, isa: str) -> list[Contest]:
    """Times every contestant of the contests whose suite/shape matches the pattern."""
    command = [sys.executable, "-m", "benchmarks.python", pattern, isa]
    output = subprocess.check_output(command, env=environment(isa), text=True)
    return [Contest(**fields) for fields in json.loads(output.splitlines()[-1])]


def main(pattern: str, isa: str) -> None:
    sylvite.set_num_threads(1)
    contests = []
    for entry in entries("benchmarks"):
        if re.search(pattern, f"{entry.suite}/{entry.shape}"):
            contests.append(Contest("Python", isa, entry.suite, entry.shape))
            race(contests[-1], entry.prepare())
    print(json.dumps(list(map(asdict, contests))))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Runs the C++ contests."""

import json
import subprocess
from pathlib import Path

from benchmarks.machine import environment
from benchmarks.results import Contest

PROGRAM = Path(__file__).resolve().parent.parent / "build/default/benchmarks/sylvite_benchmarks"


def run(pattern: str, isa: str) -> list[Contest]:
    """Times every contestant of the contests whose suite/shape matches the pattern."""
    command = [str(PROGRAM), "--benchmark_format=json", f"--contests={pattern}"]
    output = subprocess.check_output(command, env=environment(isa), text=True)
    contests: dict[tuple[str, str], Contest] = {}
    for timing in json.loads(output)["benchmarks"] if output else []:
        suite, shape, contestant = timing["name"].split("/")[:3]
        contest = contests.setdefault((suite, shape), Contest("C++", isa, suite, shape))
        contest.record(contestant, timing["real_time"] * 1e-9)
    return list(contests.values())

"""Runs the C++ contests."""

import json
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.machine import environment
from benchmarks.results import Contest

PROGRAM = Path(__file__).resolve().parent.parent / "build/default/benchmarks/sylvite_benchmarks"


def output_of(isa: str, arguments: Sequence[str], lines: Iterable[str] = ()) -> str:
    command, text = [str(PROGRAM), *arguments], "\n".join(lines)
    return subprocess.check_output(command, env=environment(isa), input=text, text=True)


def timings(isa: str, arguments: Sequence[str], lines: Iterable[str] = ()) -> list[Contest]:
    output = output_of(isa, ["--benchmark_format=json", *arguments], lines)
    contests: dict[tuple[str, str], Contest] = {}
    for timing in json.loads(output)["benchmarks"] if output else []:
        suite, shape, contestant = timing["name"].split("/")[:3]
        contest = contests.setdefault((suite, shape), Contest("C++", isa, suite, shape))
        contest.record(contestant, timing["real_time"] * 1e-9)
    return list(contests.values())


def run(pattern: str, isa: str) -> list[Contest]:
    """Times every contestant of the contests whose suite/shape matches the pattern."""
    return timings(isa, [f"--contests={pattern}"])

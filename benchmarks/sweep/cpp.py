"""Runs the sweep's shapes through C++."""

from collections.abc import Sequence

from benchmarks.cpp import output_of, timings
from benchmarks.results import Contest, Pace
from benchmarks.sweep.shapes import Job


def run(jobs: Sequence[Job], isa: str, pace: Pace) -> list[Contest]:
    arguments = ["--sweep", f"--turns={pace.turns}", f"--seconds_per_turn={pace.seconds_per_turn}"]
    return timings(isa, arguments, map(" ".join, jobs))


def working_memory(jobs: Sequence[Job], isa: str) -> dict[Job, int]:
    """The bytes that one call needs beyond its inputs and outputs."""
    lines = output_of(isa, ["--memory"], map(" ".join, jobs)).splitlines()
    return {(name, shape): int(size) for size, name, shape in (s.split(" ", 2) for s in lines)}

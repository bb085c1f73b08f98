"""Times a program through C++.

Every turn is a new process, so that no side keeps a lucky or unlucky place in memory.
"""

import json
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from benchmarks.against.program import OWN_CONTESTANTS, Program, Timers
from benchmarks.machine import environment
from benchmarks.sweep.shapes import Job

PACE = ["--turns=4", "--seconds_per_turn=0.002"]
ONLY_SYLVITE = f"--benchmark_filter=/({'|'.join(OWN_CONTESTANTS)})/"


def output_of(program: Program, isa: str, sweep: Sequence[Job] | None, *arguments: str) -> str:
    """Runs on the shapes of `sweep`, or without one on the usual contests."""
    mode = [] if sweep is None else ["--sweep"]
    return subprocess.check_output(
        program.command("benchmarks/sylvite_benchmarks", *mode, *arguments),
        env=environment(isa) | {"SYLVITE_SKIP_REFERENCE": "1"},
        input="\n".join(map(" ".join, sweep or [])),
        text=True,
    )


@contextmanager
def start(program: Program, isa: str, sweep: Sequence[Job] | None) -> Iterator[Timers]:

    def time(job: Job) -> dict[str, float]:
        contest = f"--contests=^{re.escape('/'.join(job))}$"
        arguments = [contest, ONLY_SYLVITE, *PACE, "--benchmark_format=json"]
        output = output_of(program, isa, sweep and [job], *arguments)
        best_last = sorted(json.loads(output)["benchmarks"], key=lambda t: -t["real_time"])
        return {t["name"].split("/")[2]: t["real_time"] * 1e-9 for t in best_last}

    names = output_of(program, isa, sweep, "--turns=1", "--benchmark_list_tests=true")
    jobs = re.findall(r"(?m)^([^/\n]+)/([^/\n]+)/sylvite/", names)
    yield {job: partial(time, job) for job in jobs}

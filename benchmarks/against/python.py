"""Times a program through Python, with the contests of this tree.

A child answers each line of JSON with another. It serves many turns, as its imports take seconds.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import sylvite
from benchmarks.against.program import OWN_CONTESTANTS, Program, Timers
from benchmarks.contest import Contestants, Refusal, entries, modules
from benchmarks.machine import ROOT, environment
from benchmarks.python import race, set_threads
from benchmarks.results import Contest, Pace
from benchmarks.sweep.shapes import Job, from_text

PACE = Pace(4, 0.002)


@contextmanager
def start(program: Program, isa: str, sweep: Sequence[Job] | None) -> Iterator[Timers]:
    command = [sys.executable, "-m", __name__, *program.arguments]
    path = {"PYTHONPATH": os.pathsep.join(map(str, [program.build / "python", ROOT]))}
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, env=environment(isa) | path, stdin=pipe, stdout=pipe, text=True
    ) as child:

        def ask(request: object) -> Any:
            assert child.stdin and child.stdout
            print(json.dumps(request), file=child.stdin, flush=True)
            if not (answer := child.stdout.readline()):
                raise subprocess.CalledProcessError(child.wait(), command)
            return json.loads(answer)

        yield {job: partial(ask, job) for job in map(tuple, ask(sweep))}


def serve(sweep: Sequence[Job] | None) -> None:
    set_threads(1)
    if sweep is None:
        makers = {(e.suite, e.shape): e.prepare_own or e.prepare for e in entries("benchmarks")}
    else:
        swept = {name: f for module in modules("benchmarks") for name, f in module.SWEPT.items()}
        makers = {
            (name, shape): partial(swept[name], from_text(shape))
            for name, shape in sweep
            if name in swept
        }
    print(json.dumps(list(makers)), flush=True)

    @lru_cache(maxsize=1)
    def prepared(job: Job) -> Contestants:
        try:
            return {name: work for name, work in makers[job]().items() if name in OWN_CONTESTANTS}
        except Refusal as refusal:
            print(f"{sylvite.__path__[0]} refuses {'/'.join(job)}: {refusal}", file=sys.stderr)
            return {}

    for suite, shape in map(json.loads, sys.stdin):
        contest, contestants = (
            Contest("Python", sylvite.isa(), suite, shape),
            prepared((suite, shape)),
        )
        race(contest, contestants, PACE)
        if sweep is not None:
            sylvite.set_num_threads(2)
            race(contest, {"two_threads": contestants["sylvite"]}, PACE)
            sylvite.set_num_threads(1)
        print(json.dumps(contest.seconds), flush=True)


if __name__ == "__main__":
    serve(json.loads(sys.stdin.readline()))

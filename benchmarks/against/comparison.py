"""Runs a whole comparison of two programs, and prints it."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from benchmarks.against import bits, cpp, python, speed
from benchmarks.against.program import Program, Timers
from benchmarks.sweep.shapes import Job

INTERFACES = {"cpp": cpp.start, "python": python.start}


@dataclass(frozen=True)
class Comparison:
    old: Program
    new: Program
    pattern: str  # To find in suite/shape.
    sweep: Sequence[Job] | None = None  # In place of the usual contests.

    def timings(self, interface: str, isa: str) -> list[speed.Timing]:
        start = partial(INTERFACES[interface], isa=isa, sweep=self.sweep)

        @contextmanager
        def start_both() -> Iterator[tuple[Timers, Timers]]:
            with start(self.old) as old, start(self.new) as new:
                yield old, new

        return speed.compare(f"{interface} {isa}", start_both, self.pattern)

    def keeps_speed(self, interfaces: Iterable[str], isas: Sequence[str]) -> bool:
        timings = [t for name in interfaces for isa in isas for t in self.timings(name, isa)]
        if not timings:
            sys.exit(f"No suite/shape that both programs run matches {self.pattern!r}.")
        text, passed = speed.report(timings)
        print(text, flush=True)
        return passed

    def keeps_bits(self, isas: Sequence[str]) -> bool:
        with ThreadPoolExecutor() as pool:
            old, new = pool.map(
                lambda program: bits.hashes_of(program, self.pattern, isas, self.sweep),
                [self.old, self.new],
            )
        text, passed = bits.report(old, new)
        print(text)
        return passed

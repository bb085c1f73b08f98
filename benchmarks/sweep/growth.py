"""Checks that time and working memory grow no faster than the work, along each axis in turn."""

import re
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace

from benchmarks.results import BRIEF, markdown
from benchmarks.sweep import cpp, shapes
from benchmarks.sweep.ratios import limit_seconds

# Quadratic growth would show as 16. Another route through the wrapper can cost this much.
MOST_EXCESS = 3
# Working memory up to this is tiles, stacks and newly touched code, whatever the work.
FIXED_BYTES = 2 << 20


@dataclass(frozen=True)
class Series:
    operator: str
    axis: str
    jobs: list[shapes.Job]
    work: list[float]


def series_of(name: str, seed: int) -> Iterator[Series]:
    """The work grows about 4 and 16 times, so the side of a window may only double."""
    operator = shapes.OPERATORS[name]
    base = replace(operator, usual=operator.usual / 2).draw("ragged", shapes.generator(seed, name))
    for axis in operator.axes:
        for factors in (1, 4, 16), (1, 2, 4):
            grown = [copy(base) for _ in factors]
            for shape, factor in zip(grown, factors, strict=True):
                vars(shape)[axis] *= factor
            work = list(map(operator.work, grown))
            if work[-1] <= 32 * work[0]:
                break
        yield Series(name, axis, [(name, shapes.as_text(shape)) for shape in grown], work)


@dataclass(frozen=True)
class Growth:
    series: Series
    seconds: list[float]
    limits: list[float]
    memory: list[int]

    @property
    def time_excess(self) -> float:
        """The limit also counts as a measure of the work, since it too outgrows the caches."""
        return max(
            self.seconds[i]
            / self.seconds[0]
            / max(self.series.work[i] / self.series.work[0], self.limits[i] / self.limits[0])
            for i in (1, 2)
        )

    @property
    def memory_excess(self) -> float:
        work, first = self.series.work, max(self.memory[0], FIXED_BYTES)
        return max(self.memory[i] / first / (work[i] / work[0]) for i in (1, 2))

    @property
    def too_fast(self) -> bool:
        return self.time_excess > MOST_EXCESS or self.memory_excess > 1


def run(pattern: str, seed: int, isa: str) -> list[Growth]:
    """Through C++, where all the work is done. The fastest growth comes first."""
    names = [name for name in shapes.OPERATORS if re.search(pattern, name)]
    series = [s for name in names for s in series_of(name, seed)]
    jobs = list(dict.fromkeys(job for s in series for job in s.jobs))
    contests = {(c.suite, c.shape): c for c in cpp.run(jobs, isa, BRIEF)}
    memory = cpp.working_memory(jobs, isa)
    growths = [
        Growth(
            s,
            [contests[job].seconds["sylvite"] for job in s.jobs],
            [limit_seconds(contests[job]) for job in s.jobs],
            [memory[job] for job in s.jobs],
        )
        for s in series
        if s.jobs[0] in contests
    ]
    return sorted(growths, key=lambda g: (g.too_fast, g.time_excess), reverse=True)


def table(growths: list[Growth]) -> str:
    lines = [["Operator", "Axis", "Work", "Time", "Excess", "Memory, KiB", "From"]]
    for g in growths:
        s = g.series
        work, time = (", ".join(f"{v / x[0]:.1f}x" for v in x[1:]) for x in (s.work, g.seconds))
        memory = ", ".join(str(size >> 10) for size in g.memory)
        start = s.jobs[0][1].removeprefix("kind=ragged ")
        lines.append([s.operator, s.axis, work, time, f"{g.time_excess:.1f}x", memory, start])
    return markdown(lines)

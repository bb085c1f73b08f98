"""Times two programs in turns, and reports where the second is slower."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import product
from math import inf
from statistics import geometric_mean

from benchmarks.against.program import Timers
from benchmarks.results import markdown
from benchmarks.sweep.shapes import Job

LEAST_FOR_SUITE, LEAST_FOR_SHAPE = 0.97, 0.9

# The turns that each pass adds, and the ratios that need no further pass. Gains are doubted too,
# or their noise would lift the means.
PASSES = [(2, 0.96, 1 / 0.96), (3, 0.95, 1 / 0.95), (4, LEAST_FOR_SHAPE, inf), (6, 0, inf)]


@dataclass
class Timing:
    """The best seconds of one contestant on one shape."""

    setting: str  # The interface and the instruction set.
    suite: str
    shape: str
    old: float = inf
    new: float = inf

    @property
    def ratio(self) -> float:
        """Above 1, the new program is faster."""
        return self.old / self.new


def compare(
    setting: str, start: Callable[[], AbstractContextManager[tuple[Timers, Timers]]], pattern: str
) -> list[Timing]:
    """Times the matching shapes that both programs run. `start` gives the old and the new one.

    Doubtful shapes come round again in new processes, when a disturbance may have passed.
    """
    timings: dict[Job, dict[str, Timing]] = {}

    def take_turn(job: Job, old: Timers, new: Timers, old_first: bool) -> None:
        before, after = (old[job](), new[job]()) if old_first else (new[job](), old[job]())[::-1]
        if not after:
            sys.exit(f"The new program refuses {'/'.join(job)}.")
        for name in (name for name in after if name in before):
            shape = job[1] if name == "sylvite" else f"{job[1]}, {name}"
            timing = timings.setdefault(job, {}).setdefault(name, Timing(setting, job[0], shape))
            timing.old, timing.new = min(timing.old, before[name]), min(timing.new, after[name])

    jobs: list[Job] = []
    for turns, least, most in PASSES:
        with start() as (old, new):
            jobs = jobs or [j for j in new if j in old and re.search(pattern, "/".join(j))]
            for job, turn in product(jobs, range(turns)):
                take_turn(job, old, new, old_first=turn % 2 == 0)  # Cancels a steady drift.
        jobs = [j for j in jobs if j in timings]
        jobs = [j for j in jobs if any(not least <= t.ratio <= most for t in timings[j].values())]
        if not jobs:
            break
    return [timing for contestants in timings.values() for timing in contestants.values()]


def suite_means(timings: Iterable[Timing]) -> dict[tuple[str, str], float]:
    """By setting and suite, the worst first."""
    ratios: dict[tuple[str, str], list[float]] = {}
    for timing in timings:
        ratios.setdefault((timing.setting, timing.suite), []).append(timing.ratio)
    means = {key: geometric_mean(values) for key, values in ratios.items()}
    return dict(sorted(means.items(), key=lambda item: item[1]))


def report(timings: Sequence[Timing]) -> tuple[str, bool]:
    """The text, and whether every shape and suite is fast enough."""

    def marked(ratio: float, least: float) -> str:
        return f"{ratio:.3f}" + (" SLOWER" if ratio < least else "")

    shapes = [["Speed", "Through", "Shape", "Old, us", "New, us"]]
    for t in sorted(timings, key=lambda timing: timing.ratio):
        times = [f"{seconds * 1e6:.3f}" for seconds in (t.old, t.new)]
        shapes.append([marked(t.ratio, LEAST_FOR_SHAPE), t.setting, f"{t.suite}/{t.shape}", *times])
    means = suite_means(timings)
    suites = [["Mean speed", "Through", "Suite"]]
    suites += [[marked(mean, LEAST_FOR_SUITE), *key] for key, mean in means.items()]
    slow_suites = sum(mean < LEAST_FOR_SUITE for mean in means.values())
    slow_shapes = sum(timing.ratio < LEAST_FOR_SHAPE for timing in timings)
    verdict = (
        f"{slow_suites} of {len(means)} suites are below {LEAST_FOR_SUITE},"
        f" and {slow_shapes} of {len(timings)} shapes below {LEAST_FOR_SHAPE}."
    )
    text = "\n\n".join([markdown(shapes), markdown(suites), verdict])
    return text, slow_suites == slow_shapes == 0

"""Reports what each route gains over the one that its plan would take without it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import geometric_mean

from benchmarks.against import cpp
from benchmarks.against.program import Program
from benchmarks.results import markdown
from benchmarks.sweep.shapes import Job


@dataclass(frozen=True, order=True)
class Gain:
    route: str
    isa: str
    ratio: float
    shape: str


def run(pattern: str, isas: Sequence[str], sweep: Sequence[Job] | None) -> list[Gain]:
    arguments = ["--routes", f"--contests={pattern}", *cpp.PACE]
    return [
        Gain(route, isa, float(without) / float(seconds), shape)
        for isa in isas
        for route, seconds, without, shape in re.findall(
            r"(?m)^route (\S+) (\S+) (\S+) (.*)", cpp.output_of(Program(), isa, sweep, *arguments)
        )
    ]


def table(gains: Sequence[Gain]) -> str:
    rows = [["Route", "With", "Shapes", "Mean gain", "Most", "At", "Least", "At"]]
    for (route, isa), group in groupby(sorted(gains), key=lambda gain: (gain.route, gain.isa)):
        ranked = list(group)
        mean = geometric_mean(gain.ratio for gain in ranked)
        rows.append([route, isa, str(len(ranked)), f"{mean:.2f}"])
        for gain in (ranked[-1], ranked[0]):
            rows[-1] += [f"{gain.ratio:.2f}", gain.shape]
    return markdown(rows)

"""Rewrites the GPU figures of docs/performance.md from a run's JSON. It needs no GPU."""

import argparse
import json
from pathlib import Path

from benchmarks.page import PAGE, machine_list, replace
from benchmarks.results import Contest, summarise, table


def write(report: Path, page: Path) -> None:
    fields = json.loads(report.read_text())
    contests = [Contest(**contest) for contest in fields["contests"]]
    if {contest.isa for contest in contests} != {"cuda"}:
        raise ValueError(f"{report} does not hold the timings of a GPU")
    replace(page, "gpu", [machine_list(fields["machine"]), table(summarise(contests))])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python3 -m benchmarks.gpu.page", description=__doc__)
    parser.add_argument("report", type=Path, help="benchmarks.json, from the bundle's results")
    write(parser.parse_args().report, PAGE)

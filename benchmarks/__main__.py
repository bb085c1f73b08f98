"""Prints sylvite's speed against its targets, worst first."""

import argparse
import re
import sys
from pathlib import Path

from benchmarks import cpp, page, python
from benchmarks.machine import available_isas, describe_machine
from benchmarks.results import describe, summarise, table, write_report

INTERFACES = {"cpp": cpp.run, "python": python.run}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a pattern to find in suite/shape")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every timing here")
    parser.add_argument("--through", choices=INTERFACES, help="time only this interface")
    parser.add_argument(
        "--docs", action="store_true", help="also rewrite the figures of docs/performance.md"
    )
    arguments = parser.parse_args()
    if arguments.docs and (arguments.filter or arguments.through):
        parser.error("--docs needs the whole benchmark, without a filter or --through")
    try:
        re.compile(arguments.filter)
    except re.error as error:
        parser.error(f"the filter {arguments.filter!r} is no regular expression: {error}")

    isas = available_isas()
    if not isas:
        sys.exit("The benchmarks need AVX2, which this CPU or SYLVITE_MAX_ISA does not allow.")
    contests = [
        contest
        for name, run in INTERFACES.items()
        if arguments.through in (None, name)
        for isa in isas
        for contest in run(arguments.filter, isa)
    ]
    if not contests:
        sys.exit(f"No suite/shape matches {arguments.filter!r}.")

    rows = summarise(contests)
    print(*map(describe, contests), "", table(rows), sep="\n")
    if arguments.json:
        write_report(arguments.json, describe_machine(), contests)
    if arguments.docs:
        page.write(describe_machine(), rows, contests, page.PAGE)


main()

"""Prints sylvite's speed against its targets, worst first."""

import argparse
import re
import secrets
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

from benchmarks import cpp, page, python, routes
from benchmarks.against.comparison import Comparison
from benchmarks.against.program import Program, built_from
from benchmarks.machine import ISAS, available_isas, describe_machine
from benchmarks.outputs import check_outputs
from benchmarks.results import Contest, describe, summarise, table, write_report
from benchmarks.sweep import growth, shapes, speed
from benchmarks.sweep.ratios import ratio_table, thread_gains, worst

INTERFACES = {"cpp": cpp.run, "python": python.run}


def parse_arguments() -> Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__, allow_abbrev=False)
    parser.add_argument("filter", nargs="?", default="", help="a pattern to find in suite/shape")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every timing here")
    parser.add_argument("--through", choices=INTERFACES, help="time only this interface")
    parser.add_argument("--isa", choices=ISAS, help="use only this instruction set")
    parser.add_argument(
        "--against", metavar="COMMIT", help="compare speed and output bits with those of a commit"
    )
    parser.add_argument("--bits", action="store_true", help="with --against, time nothing")
    parser.add_argument(
        "--routes", action="store_true", help="time each shape with and without each of its routes"
    )
    parser.add_argument(
        "--docs", action="store_true", help="also rewrite the figures of docs/performance.md"
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--sweep", action="store_true", help="time every operator on random shapes")
    mode.add_argument(
        "--growth",
        action="store_true",
        help="check that time and memory grow no faster than the work",
    )
    parser.add_argument("--seed", type=int, help="of the random shapes; a fresh one by default")
    arguments = parser.parse_args()
    if arguments.docs and (arguments.filter or arguments.through or arguments.isa):
        parser.error("--docs needs the whole benchmark, without a filter, --through or --isa")
    if arguments.against and (arguments.docs or arguments.json or arguments.growth):
        parser.error("--against does not go with --docs, --json or --growth")
    if arguments.bits and (not arguments.against or arguments.through == "python"):
        parser.error("--bits needs --against, and works through C++")
    if arguments.routes and (arguments.against or arguments.growth or arguments.json):
        parser.error("--routes does not go with --against, --growth or --json")
    if arguments.routes and (arguments.through == "python" or arguments.docs):
        parser.error("--routes works through C++, and does not go with --docs")
    if arguments.growth and (arguments.docs or arguments.json or arguments.through):
        parser.error("--growth takes only a filter, --isa and --seed")
    if arguments.seed is None:
        arguments.seed = secrets.randbelow(1_000_000)
    elif not (arguments.sweep or arguments.growth):
        parser.error("--seed needs --sweep or --growth")
    try:
        re.compile(arguments.filter)
    except re.error as error:
        parser.error(f"the filter {arguments.filter!r} is no regular expression: {error}")
    try:
        check_outputs([arguments.json] if arguments.json else [], [page.PAGE])
    except ValueError as error:
        parser.error(str(error))
    return arguments


def keep(contests: list[Contest], arguments: Namespace) -> None:
    if not contests:
        sys.exit(f"No suite/shape matches {arguments.filter!r}.")
    if arguments.json:
        write_report(arguments.json, describe_machine(), contests)


def timed_isas(arguments: Namespace, isas: list[str]) -> list[str]:
    """The baseline has no targets, so the usual contests leave it out unless it is asked for."""
    return [isa for isa in isas if isa != "baseline" or arguments.sweep or arguments.isa]


def run_contests(arguments: Namespace, isas: list[str]) -> None:
    contests = [
        contest
        for name, run in INTERFACES.items()
        if arguments.through in (None, name)
        for isa in timed_isas(arguments, isas)
        for contest in run(arguments.filter, isa)
    ]
    keep(contests, arguments)
    rows = summarise(contests)
    print(*map(describe, contests), "", table(rows), sep="\n")
    if refused := dict.fromkeys(f"{c.suite}/{c.shape}" for c in contests if c.refusal):
        sys.exit(f"The table leaves out what sylvite refuses: {', '.join(refused)}.")
    if arguments.docs:
        page.write(describe_machine(), rows, contests, page.PAGE)


def run_sweep(arguments: Namespace, isas: list[str]) -> None:
    runners = {k: run for k, run in speed.INTERFACES.items() if arguments.through in (None, k)}
    contests = speed.run(arguments.filter, arguments.seed, isas, runners)
    keep(contests, arguments)
    gains = ["The least gains of a second thread:", ratio_table(worst(thread_gains(contests), 10))]
    print(*speed.sections(contests, arguments.seed, 30), *gains, sep="\n\n")
    if arguments.docs:
        page.replace(page.PAGE, "sweep", speed.sections(contests, arguments.seed, 10))


def run_growth(arguments: Namespace, isas: list[str]) -> None:
    growths = growth.run(arguments.filter, arguments.seed, isas[0])
    if not growths:
        sys.exit(f"No operator of the C++ interface matches {arguments.filter!r}.")
    print(growth.table(growths))
    if faults := [f"{g.series.operator} in {g.series.axis}" for g in growths if g.too_fast]:
        sys.exit(f"Seed {arguments.seed}: growing faster than the work: {', '.join(faults)}.")
    print(f"Seed {arguments.seed}: nothing grows faster than the work.")


def run_comparison(arguments: Namespace, isas: list[str]) -> None:
    sweep = list(shapes.jobs(arguments.seed)) if arguments.sweep else None
    comparison = Comparison(built_from(arguments.against), Program(), arguments.filter, sweep)
    if arguments.sweep:
        print(f"Seed {arguments.seed}.\n")
    interfaces = [arguments.through] if arguments.through else list(INTERFACES)
    keeps_speed = arguments.bits or comparison.keeps_speed(interfaces, timed_isas(arguments, isas))
    keeps_bits = "cpp" not in interfaces or comparison.keeps_bits(isas)
    sys.exit(0 if keeps_speed and keeps_bits else 1)


def run_routes(arguments: Namespace, isas: list[str]) -> None:
    sweep = list(shapes.jobs(arguments.seed)) if arguments.sweep else None
    gains = routes.run(arguments.filter, timed_isas(arguments, isas), sweep)
    if not gains:
        sys.exit(f"No suite/shape that matches {arguments.filter!r} takes a special route.")
    print(routes.table(gains))


def main() -> None:
    arguments, isas = parse_arguments(), available_isas()
    if not isas:
        sys.exit("The benchmarks need AVX2, which this CPU or SYLVITE_MAX_ISA does not allow.")
    if arguments.isa not in (None, *isas):
        sys.exit(f"This CPU or SYLVITE_MAX_ISA does not allow --isa {arguments.isa}.")
    run = run_sweep if arguments.sweep else run_growth if arguments.growth else run_contests
    if arguments.against:
        run = run_comparison
    elif arguments.routes:
        run = run_routes
    try:
        run(arguments, [arguments.isa] if arguments.isa else isas)
    except subprocess.CalledProcessError as error:
        sys.exit(str(error))


main()

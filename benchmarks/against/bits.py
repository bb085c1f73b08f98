"""Compares the hashes of two programs' outputs."""

import re
import subprocess
from collections import Counter
from collections.abc import Sequence

from benchmarks.against import cpp
from benchmarks.against.program import Program
from benchmarks.sweep.shapes import Job

STRESS_SEEDS = 5000
MOST_LISTED = 10  # Of each suite.

# By suite/shape.
Hashes = dict[str, str]


def parse(output: str) -> Hashes:
    return {name: value for value, name in re.findall(r"(?m)^hash (\d+) (.*)", output)}


def hashes_of(
    program: Program, pattern: str, isas: Sequence[str], sweep: Sequence[Job] | None
) -> Hashes:
    """Of the shapes at each instruction set. Beside the usual contests come the stress seeds."""
    hashes: Hashes = {}
    for isa in isas:
        output = cpp.output_of(program, isa, sweep, "--hashes", f"--contests={pattern}")
        hashes |= {f"{name}, {isa}": value for name, value in parse(output).items()}
    if sweep is None:
        # A call that fails or crashes shows as a hash that differs or is missing.
        command = program.command("tests/stress/sylvite_stress", "hash", str(STRESS_SEEDS), "0")
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout
        hashes |= {name: value for name, value in parse(output).items() if re.search(pattern, name)}
    return hashes


def report(old: Hashes, new: Hashes) -> tuple[str, bool]:
    """The text, and whether the new program gave every output of the old one."""
    lines = []
    counts: Counter[str] = Counter()
    for name, value in old.items():
        if new.get(name) != value:
            suite = name.split("/")[0]
            counts[suite] += 1
            if counts[suite] <= MOST_LISTED:
                lines.append(f"{'DIFFERS' if name in new else 'MISSING'} {name}")
    suites = "".join(f"\n  {count} in {suite}" for suite, count in counts.items())
    lines.append(f"{counts.total()} of {len(old)} outputs differ or are missing.{suites}")
    return "\n".join(lines), not counts

"""One side of a comparison."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.machine import ROOT
from benchmarks.sweep.shapes import Job

# For each shape of a suite, what times one turn and gives the seconds of sylvite's own contestants.
# It gives none if the program refuses the shape.
Timers = dict[Job, Callable[[], dict[str, float]]]
OWN_CONTESTANTS = ("sylvite", "two_threads")


@dataclass(frozen=True)
class Program:
    """A finished build, and arguments for every process that is started from it."""

    build: Path = ROOT / "build/default"
    arguments: tuple[str, ...] = ()

    def command(self, file: str, *arguments: str) -> list[str]:
        return [str(self.build / file), *arguments, *self.arguments]


def built_from(commit: str) -> Program:
    """./dev builds it."""
    command = ["git", "-C", str(ROOT), "rev-parse", "--verify", f"{commit}^{{commit}}"]
    tree = ROOT / "build/against" / subprocess.check_output(command, text=True).strip()
    if not tree.is_dir():
        sys.exit(f"{tree} is missing; ./dev bench --against {commit} builds it.")
    return Program(tree / "build/default")

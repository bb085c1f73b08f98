"""Timings, and the ratios that judge them."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import geometric_mean

from benchmarks.outputs import write_whole
from benchmarks.targets import Target, targets_of

# How the names of other people's libraries begin. The other rivals are limits and yardsticks.
PEERS = re.compile(
    r"faiss|litert|numkong|numpy|onednn|onnxruntime|opencv|openvino|(py)?torch|usearch"
)


@dataclass(frozen=True)
class Pace:
    """Each contestant is timed in this many turns, between the others'; its best turn counts."""

    turns: int
    seconds_per_turn: float


THOROUGH, BRIEF = Pace(5, 0.01), Pace(2, 0.001)


@dataclass
class Contest:
    """The best time of each contestant on one shape, in seconds."""

    interface: str
    isa: str
    suite: str
    shape: str
    seconds: dict[str, float] = field(default_factory=dict)
    refusal: str = ""  # Why sylvite cannot take part, in which case nothing is timed.

    def record(self, contestant: str, seconds: float) -> None:
        self.seconds[contestant] = min(seconds, self.seconds.get(contestant, seconds))

    def ratio(self, rival: str) -> float:
        """Above 1, sylvite is faster. For two_threads, it is the gain over one thread."""
        ratio = self.seconds[rival] / self.seconds["sylvite"]
        return 1 / ratio if rival == "two_threads" else ratio

    def score(self, target: Target) -> tuple[float, str] | None:
        """The share of the target that is reached, and the rival that decides it."""
        peers = [
            (self.ratio(r) / goal, r) for r, goal in target.rivals.items() if r in self.seconds
        ]
        if not peers:
            return None
        limits = [
            (self.ratio(r) / goal, r) for r, goal in target.limit.items() if r in self.seconds
        ]
        return max([min(peers), *limits])


@dataclass
class Row:
    """One suite against one target."""

    interface: str
    isa: str
    suite: str
    target: str
    reached: float  # The geometric mean of the shapes' shares of the target, or the least.
    ratios: dict[str, float]  # The geometric mean against each rival.
    worst_shape: str
    worst_rival: str
    worst_ratio: float


def summarise(contests: Iterable[Contest]) -> list[Row]:
    """One row for each suite and target, the furthest from its target first."""
    suites: dict[tuple[str, str, str], list[Contest]] = {}
    for contest in contests:
        suites.setdefault((contest.interface, contest.isa, contest.suite), []).append(contest)

    rows = []
    for (interface, isa, suite), members in suites.items():
        for target in targets_of(suite, isa):
            scores = [(score, c) for c in members if (score := c.score(target))]
            if not scores:
                continue
            (_, rival), worst = min(scores, key=lambda entry: entry[0])
            ratios = {
                name: geometric_mean(values)
                for name in [*target.rivals, *target.limit]
                if (values := [c.ratio(name) for c in members if name in c.seconds])
            }
            shares = [share for (share, _), _ in scores]
            reached = min(shares) if target.every_shape else geometric_mean(shares)
            description = target.describe(ratios)
            worst_case = (worst.shape, rival, worst.ratio(rival))
            rows.append(Row(interface, isa, suite, description, reached, ratios, *worst_case))
    return sorted(rows, key=lambda row: row.reached)


def describe(contest: Contest) -> str:
    rivals = (f"{contest.ratio(r):.2f}x {r}" for r in contest.seconds if r != "sylvite")
    name = f"{contest.interface} {contest.isa} {contest.suite}/{contest.shape}"
    if contest.refusal:
        return f"{name:<64}REFUSED: {contest.refusal}"
    return f"{name:<64}{contest.seconds['sylvite'] * 1e6:12.2f} us  {', '.join(rivals)}"


def table(rows: Iterable[Row]) -> str:
    lines = [["Reached", "Suite", "Through", "ISA", "Target", "Measured", "Worst shape"]]
    for row in rows:
        measured = ", ".join(f"{ratio:.2f}x {name}" for name, ratio in row.ratios.items())
        worst = f"{row.worst_shape}: {row.worst_ratio:.2f}x"
        worst += f" {row.worst_rival}" if len(row.ratios) > 1 else ""
        lines.append(
            [f"{row.reached:.0%}", row.suite, row.interface, row.isa, row.target, measured, worst]
        )
    return markdown(lines)


def markdown(lines: list[list[str]]) -> str:
    """A table that also reads well in a terminal. The first line is its head."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def write_report(file: Path, machine: dict[str, str], contests: list[Contest]) -> None:
    report = {
        "machine": machine,
        "rows": list(map(asdict, summarise(contests))),
        "contests": list(map(asdict, contests)),
    }
    write_whole({file: f"{json.dumps(report, indent=1)}\n".encode()})

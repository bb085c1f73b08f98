"""What the sweep makes of its timings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from benchmarks.results import PEERS, Contest, markdown

TWO_THREADS = "two_threads"


def on_two_threads(contestant: str) -> str:
    return TWO_THREADS if contestant == "sylvite" else f"{contestant}_{TWO_THREADS}"


@dataclass(frozen=True)
class Ratio:
    """A rival's time over sylvite's."""

    value: float
    contest: Contest
    threads: int
    rival: str


def against_peers(contests: Iterable[Contest]) -> Iterator[Ratio]:
    """Against the fastest peer. With two threads to spend, a peer may still choose one."""
    for c in contests:
        peers = [name for name in c.seconds if PEERS.match(name)]
        serial = [name for name in peers if not name.endswith(TWO_THREADS)]
        for threads, ours, rivals in (1, "sylvite", serial), (2, TWO_THREADS, peers):
            if rivals:
                best = min(rivals, key=c.seconds.__getitem__)
                name = best.removesuffix(f"_{TWO_THREADS}")
                yield Ratio(c.seconds[best] / c.seconds[ours], c, threads, name)


def thread_gains(contests: Iterable[Contest]) -> Iterator[Ratio]:
    return (Ratio(c.ratio(TWO_THREADS), c, 2, "one thread") for c in contests)


def limit_seconds(contest: Contest) -> float:
    """The slowest limit binds. It is 0 if there is none."""
    return max((t for name, t in contest.seconds.items() if name.endswith("_limit")), default=0)


def worst(ratios: Iterable[Ratio], count: int) -> list[Ratio]:
    """Each shape appears once, with its worst ratio."""
    shapes: dict[tuple[str, str], Ratio] = {}
    for ratio in sorted(ratios, key=lambda ratio: ratio.value):
        shapes.setdefault((ratio.contest.suite, ratio.contest.shape), ratio)
    return list(shapes.values())[:count]


def ratio_table(ratios: Iterable[Ratio]) -> str:
    lines = [["Ratio", "Against", "Operator", "Through", "ISA", "Threads", "Time", "Shape"]]
    for r in ratios:
        c = r.contest
        seconds = c.seconds["sylvite" if r.threads == 1 else TWO_THREADS]
        setting = [c.interface, c.isa, str(r.threads), f"{seconds * 1e6:.1f} us"]
        lines.append([f"{r.value:.2f}x", r.rival, c.suite, *setting, c.shape.removeprefix("kind=")])
    return markdown(lines)


def mean(values: Iterable[float], form: str) -> str:
    numbers = list(values)
    return form.format(geometric_mean(numbers)) if numbers else ""


def operator_table(contests: Sequence[Contest], isas: Sequence[str]) -> str:
    """Python's shapes are those of C++, so they share its limits."""
    limits = {(c.isa, c.suite, c.shape): t for c in contests if (t := limit_seconds(c))}
    head = [f"{isa} {column}" for isa in isas for column in ["C++", "Python"]]
    lines = [["Operator", "Shapes", *head, "Of the limit", "Two threads"]]
    for operator in dict.fromkeys(c.suite for c in contests):
        members = [c for c in contests if c.suite == operator]
        line = [operator, str(len({c.shape for c in members}))]
        for isa in isas:
            for interface in "C++", "Python":
                group = [c for c in members if (c.isa, c.interface) == (isa, interface)]
                values = [ratio.value for ratio in against_peers(group)]
                line.append(f"{geometric_mean(values):.1f}x, {min(values):.2f}x" if values else "")
        best = [c for c in members if c.isa == isas[0] and "kind=tiny" not in c.shape]
        shares = (
            limit / c.seconds["sylvite"]
            for c in best
            if (limit := limits.get((c.isa, c.suite, c.shape)))
        )
        gains = (r.value for r in thread_gains(c for c in best if "kind=large" in c.shape))
        lines.append([*line, mean(shares, "{:.0%}"), mean(gains, "{:.2f}x")])
    return markdown(lines)

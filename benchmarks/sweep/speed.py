"""Times every shape briefly, and the worst again with care."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from benchmarks.results import BRIEF, THOROUGH, Contest, Pace
from benchmarks.sweep import cpp, python, shapes
from benchmarks.sweep.ratios import against_peers, operator_table, ratio_table, thread_gains, worst

Runner = Callable[[Sequence[shapes.Job], str, Pace], list[Contest]]
INTERFACES: dict[str, Runner] = {"cpp": cpp.run, "python": python.run}

# Of each interface and instruction set, this many are timed again: by peer, and by threads.
RETIMED, RETIMED_GAINS = 12, 6
SECOND_LOOK = replace(THOROUGH, seconds_per_turn=0.003)


def time_with(runner: Runner, jobs: Sequence[shapes.Job], isa: str) -> list[Contest]:
    contests = {(c.suite, c.shape): c for c in runner(jobs, isa, BRIEF)}
    doubtful = worst(against_peers(contests.values()), RETIMED)
    doubtful += worst(thread_gains(contests.values()), RETIMED_GAINS)
    again = dict.fromkeys((ratio.contest.suite, ratio.contest.shape) for ratio in doubtful)
    for contest in runner(list(again), isa, SECOND_LOOK) if again else []:
        contests[contest.suite, contest.shape] = contest
    return list(contests.values())


def run(
    pattern: str, seed: int, isas: Sequence[str], runners: Mapping[str, Runner]
) -> list[Contest]:
    jobs = [job for job in shapes.jobs(seed) if re.search(pattern, "/".join(job))]
    contests = [
        c for runner in runners.values() for isa in isas for c in time_with(runner, jobs, isa)
    ]
    return sorted(contests, key=lambda contest: list(shapes.OPERATORS).index(contest.suite))


def sections(contests: Sequence[Contest], seed: int, listed: int) -> list[str]:
    """The report, as Markdown. Each lower instruction set lists half as many shapes."""
    isas = list(dict.fromkeys(c.isa for c in contests))
    ratios = list(against_peers(contests))
    count = len({(c.suite, c.shape) for c in contests})
    losses = sum(ratio.value < 1 for ratio in ratios)
    parts = [
        f"Seed {seed}: {count} shapes. sylvite is behind in {losses} of {len(ratios)} comparisons.",
        operator_table(contests, isas),
    ]
    for isa in isas:
        its_worst = worst((ratio for ratio in ratios if ratio.contest.isa == isa), listed)
        parts += [f"The worst ratios with {isa}:", ratio_table(its_worst)]
        listed //= 2
    return parts

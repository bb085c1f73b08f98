"""Two clocks: the GPU's time for work whose operands are not in its cache, and a call's cost."""

import time
from functools import cache
from statistics import median
from typing import Any

import torch

from benchmarks.contest import Contestants, Work

ROUNDS = 5
# A graph repeats its work this often, or as often as fits in this time.
MOST_CALLS, SECONDS_PER_GRAPH = 16, 0.002
EAGER_CALLS = 300


def device_seconds(work: Work) -> float:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    # The GPU is busy with this while the host enqueues the rest.
    flush_cache()
    start.record()
    work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1000


@cache
def ballast() -> Any:
    size = torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size
    return torch.ones(3 * size // 4, device="cuda")


def flush_cache() -> None:
    """Reads three times the L2 cache. Writing would leave dirty lines for the next to pay for."""
    ballast().sum()


def capture(work: Work, calls: int) -> Any:
    # torch.cuda.graph would also empty the allocator's cache, which takes longer than the timing.
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    try:
        for _ in range(calls):
            work()
            flush_cache()
    finally:
        graph.capture_end()
    graph.replay()
    return graph


@cache
def flushes_alone(calls: int) -> Any:
    return capture(lambda: None, calls)


def in_graphs(contestants: Contestants) -> dict[str, float]:
    """What each adds to a graph of cache flushes, which includes writing its results to memory."""
    graphs = {}
    for name, work in contestants.items():
        work()
        calls = min(max(int(SECONDS_PER_GRAPH / device_seconds(work)), 1), MOST_CALLS)
        graphs[name] = capture(work, calls), flushes_alone(calls), calls
    turns: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(ROUNDS):
        for name, (graph, baseline, calls) in graphs.items():
            added = device_seconds(graph.replay) - device_seconds(baseline.replay)
            turns[name].append(added / calls)
    seconds = {name: median(values) for name, values in turns.items()}
    if min(seconds.values()) <= 0:
        raise RuntimeError(f"the times {seconds} are lost in noise; is the GPU shared?")
    return seconds


def eagerly(contestants: Contestants) -> dict[str, float]:
    """The time per call of a Python loop, until the GPU has finished."""
    turns: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(ROUNDS):
        for name, work in contestants.items():
            work()
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(EAGER_CALLS):
                work()
            torch.cuda.synchronize()
            turns[name].append((time.perf_counter() - start) / EAGER_CALLS)
    return {name: median(values) for name, values in turns.items()}

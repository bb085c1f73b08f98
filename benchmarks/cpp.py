"""Runs the C++ contests."""

import json
import os
import subprocess
from pathlib import Path

from benchmarks.results import Contest

PROGRAM = Path(__file__).resolve().parent.parent / "build/default/benchmarks/sylvite_benchmarks"


def environment(isa: str) -> dict[str, str]:
    """Holds sylvite and its peers to an instruction set, and the peers to one thread."""
    caps = {"SYLVITE_MAX_ISA": isa, "OMP_NUM_THREADS": "1"}
    if isa == "avx2":
        caps |= {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
    return {**os.environ, **caps}


def available_isas() -> list[str]:
    best = subprocess.check_output([PROGRAM, "--print_isa"], text=True).strip()
    return {"avx512": ["avx512", "avx2"], "avx2": ["avx2"]}.get(best, [])


def run(pattern: str, isa: str) -> list[Contest]:
    """Times every contestant of the contests whose suite/shape matches the pattern."""
    command = [str(PROGRAM), "--benchmark_format=json", f"--contests={pattern}"]
    output = subprocess.check_output(command, env=environment(isa), text=True)
    contests: dict[tuple[str, str], Contest] = {}
    for timing in json.loads(output)["benchmarks"] if output else []:
        suite, shape, contestant = timing["name"].split("/")[:3]
        contest = contests.setdefault((suite, shape), Contest("C++", isa, suite, shape))
        contest.record(contestant, timing["real_time"] * 1e-9)
    return list(contests.values())

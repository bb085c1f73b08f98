"""Prints the speed of sylvite's CUDA kernels against their targets, worst first."""

import argparse
import platform
import re
import sys
import traceback
from datetime import date
from pathlib import Path

import torch

import sylvite
from benchmarks.contest import Entry, entries
from benchmarks.gpu import timing
from benchmarks.results import Contest, describe, summarise, table, write_report


def describe_machine() -> dict[str, str]:
    return {
        "GPU": torch.cuda.get_device_name(),
        "Date": date.today().isoformat(),
        "Versions": f"sylvite {sylvite.__version__}, Python {platform.python_version()}, "
        f"torch {torch.__version__}, CUDA {torch.version.cuda}",
    }


def race(entry: Entry) -> Contest:
    eager = entry.suite == "tiny_call"
    # The default stream cannot be captured.
    with torch.cuda.stream(torch.cuda.Stream()), torch.no_grad():
        seconds = (timing.eagerly if eager else timing.in_graphs)(entry.prepare())
    torch.cuda.empty_cache()
    return Contest("Python" if eager else "graph", "cuda", entry.suite, entry.shape, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m benchmarks.gpu", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a pattern to find in suite/shape")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every timing here")
    arguments = parser.parse_args()
    try:
        pattern = re.compile(arguments.filter)
    except re.error as error:
        parser.error(f"the filter {arguments.filter!r} is no regular expression: {error}")
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA GPU on this machine.")
    selected = [e for e in entries("benchmarks.gpu") if pattern.search(f"{e.suite}/{e.shape}")]
    if not selected:
        sys.exit(f"No suite/shape matches {arguments.filter!r}.")

    contests, failures = [], []
    for entry in selected:
        try:
            contests.append(race(entry))
            print(describe(contests[-1]), flush=True)
        except Exception:  # Time on a GPU is too scarce to lose the other contests.
            failures.append(f"{entry.suite}/{entry.shape}")
            print(f"{failures[-1]} failed:\n{traceback.format_exc(limit=-3)}", flush=True)
    print("", table(summarise(contests)), sep="\n")
    if arguments.json:
        write_report(arguments.json, describe_machine(), contests)
    if failures:
        sys.exit(f"Failed: {', '.join(failures)}")


main()

"""`compile` without the compiled module, for sylvite_add_network: MODEL NAME.cpp [OUTPUT]."""

import sys
from pathlib import Path

from . import load_plan
from .shell import as_command


def main(model: str, source: str, output: str = "") -> None:
    plan = load_plan(model, output or None)
    from .cpp import write_cpp  # After load_plan has checked that onnx is installed.

    write_cpp(plan, Path(source), Path(model))


if __name__ == "__main__":
    with as_command():
        main(*sys.argv[1:])

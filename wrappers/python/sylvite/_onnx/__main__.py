"""`compile` without the compiled module, for sylvite_add_network: MODEL NAME.cpp [OUTPUT]."""

import sys
from pathlib import Path

from . import load_plan


def main(model: str, source: str, output: str = "") -> None:
    plan = load_plan(model, output or None)
    from .cpp import write_cpp

    write_cpp(plan, Path(source))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (ImportError, OSError, ValueError) as error:
        sys.exit(f"sylvite: {error}")

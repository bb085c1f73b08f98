"""`compile` without the compiled module, for sylvite_add_network: MODEL NAME.cpp [OUTPUT]."""

import sys
from pathlib import Path

from . import load_plan


def main(model: str, source: str, output: str = "") -> None:
    try:
        plan = load_plan(model, output or None)
        from .cpp import write_cpp  # After load_plan has checked that onnx is installed.

        write_cpp(plan, Path(source))
    except (ImportError, OSError, ValueError) as error:
        sys.exit(f"sylvite: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])

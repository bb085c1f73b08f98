"""Runs, verifies, describes or compiles an ONNX model."""

import argparse
import io
import math
import re
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from tokenize import TokenError
from types import SimpleNamespace
from typing import Any, TextIO

import numpy as np
import numpy.typing as npt

from sylvite import _onnx
from sylvite._onnx.outputs import check_outputs, write_whole
from sylvite._onnx.shell import as_command


def read_array(path: Path) -> npt.NDArray[Any]:
    with path.open("rb") as file:
        if file.peek(2).startswith(b"PK"):
            raise ValueError(
                f"{path} is a .npz or other zip archive but must be a .npy file: "
                "write one array with numpy.save"
            )
        try:
            if path.is_file():
                return np.lib.format.open_memmap(path, mode="r")
            # NumPy would seek in anything that it knows for a file, and a pipe cannot.
            stream: Any = SimpleNamespace(read=file.read)
            return np.lib.format.read_array(stream)
        except (OverflowError, SyntaxError, TokenError, ValueError) as error:
            raise ValueError(f"{path} is not a .npy file of numbers: {error}") from None


def as_samples(x: npt.NDArray[Any], path: Path) -> npt.NDArray[Any]:
    """In a type that networks take. Floats are rounded, but no integer may change."""
    if x.dtype.kind not in "biuf":
        raise ValueError(f"{path} has type {x.dtype} but must hold real numbers")
    if x.dtype.name in ("float32", "uint8", "int8"):
        return x
    with np.errstate(all="ignore"):
        samples = np.array(x, np.float32, order="C")
    if x.dtype.kind == "f":
        changed = x[np.isinf(samples) & np.isfinite(x)]
    else:
        large = abs(samples) >= 2**24
        changed = x[large][x[large].astype(np.longdouble) != samples[large]]
    if changed.size:
        raise ValueError(f"{path} holds {changed[0]!s}, which a network's float32 cannot hold")
    return samples


def open_stdout() -> TextIO:
    """Closing it reports a failed write, which sys.stdout would leave until Python exits."""
    return open(sys.stdout.fileno(), "w", encoding=sys.stdout.encoding, closefd=False)


def parse_shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[1-9][0-9]*(x[1-9][0-9]*)*", text):
        raise argparse.ArgumentTypeError(f"{text!r} must be positive sizes, such as 3x224x224")
    return tuple(map(int, text.split("x")))


def import_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {"output": arguments.output, "input_shapes": arguments.input_shapes}


def read_inputs(arguments: argparse.Namespace) -> list[npt.NDArray[Any]]:
    return [as_samples(read_array(path), path) for path in arguments.inputs]


def print_outputs(outputs: Sequence[npt.NDArray[Any]]) -> None:
    with open_stdout() as text:
        for position, y in enumerate(outputs):
            text.write("\n" if position else "")
            rows = y.reshape(len(y), math.prod(y.shape[1:]))
            np.savetxt(text, rows, "%.9g" if y.dtype.kind == "f" else "%d")


def save_outputs(outputs: Sequence[npt.NDArray[Any]], files: Sequence[Path]) -> None:
    if len(files) != len(outputs):
        raise ValueError(
            f"the number of -o files is {len(files)} but must be that of the outputs, "
            f"{len(outputs)}: repeat -o, or choose outputs with --output"
        )
    contents = {}
    for file, y in zip(files, outputs, strict=True):
        if file in contents:
            raise ValueError(f"-o names {file} twice but each output needs its own file")
        np.save(saved := io.BytesIO(), y)
        contents[file] = saved.getbuffer()
    write_whole(contents)


def run(arguments: argparse.Namespace) -> None:
    network = _onnx.load_network(arguments.model, **import_options(arguments))
    from sylvite._onnx.files import files_of  # After load_network has checked for onnx.

    check_outputs(arguments.files, chain(arguments.inputs, files_of(arguments.model)))
    y = network.run(*read_inputs(arguments))
    outputs = y if isinstance(y, tuple) else [y]
    if arguments.files:
        save_outputs(outputs, arguments.files)
    else:
        print_outputs(outputs)


def verify(arguments: argparse.Namespace) -> None:
    if missing := [name for name in ("onnx", "onnxruntime") if find_spec(name) is None]:
        raise ModuleNotFoundError(
            f"verify needs {' and '.join(missing)}: pip install {' '.join(missing)}"
        )
    from sylvite._onnx.verify import TOLERANCE, verify

    tolerance = TOLERANCE if arguments.tolerance is None else arguments.tolerance
    inputs, options = read_inputs(arguments), import_options(arguments)
    report = verify(arguments.model, inputs, tolerance=tolerance, **options)
    with open_stdout() as text:
        print(report, file=text)
    if report.difference:
        sys.exit(1)


def inspect(arguments: argparse.Namespace) -> None:
    network = _onnx.load_network(arguments.model, **import_options(arguments))
    with open_stdout() as text:
        print(network, file=text)


def compile_(arguments: argparse.Namespace) -> None:
    plan = _onnx.load_plan(arguments.model, **import_options(arguments))
    _onnx.build_network(plan)  # So that an error shows now, and not in the deployed program.
    from sylvite._onnx.cpp import write_cpp

    write_cpp(plan, arguments.file, arguments.model)


def main() -> None:
    parser = argparse.ArgumentParser("python -m sylvite", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("model", metavar="MODEL.onnx", type=Path)
    common.add_argument(
        "--output",
        action="append",
        metavar="TENSOR",
        help="stop at this tensor, such as the scores before Softmax; repeat it for several",
    )
    common.add_argument(
        "--input-shape",
        action="append",
        dest="input_shapes",
        metavar="SHAPE",
        type=parse_shape,
        help="of one sample, such as 3x224x224, where the model leaves sizes free; one an input",
    )
    inputs: dict[str, Any] = {"metavar": "INPUT.npy", "type": Path}

    command = commands.add_parser("run", parents=[common], help="print the outputs for a batch")
    command.add_argument(
        "inputs", nargs="+", help="samples of any real type, a file for each input", **inputs
    )
    command.add_argument(
        "-o",
        action="append",
        default=[],
        dest="files",
        metavar="OUT.npy",
        type=Path,
        help="save them instead; repeat it for each output",
    )
    command.set_defaults(function=run)

    command = commands.add_parser(
        "verify", parents=[common], help="compare with ONNX Runtime, and explain any difference"
    )
    command.add_argument(
        "inputs", nargs="*", help="a file for each input; seeded random ones by default", **inputs
    )
    command.add_argument(
        "--tolerance",
        type=float,
        help="the relative error that counts as rounding; 1e-4 by default",
    )
    command.set_defaults(function=verify)

    command = commands.add_parser(
        "inspect", parents=[common], help="show each layer's kernel, size and share of the time"
    )
    command.set_defaults(function=inspect)

    command = commands.add_parser("compile", parents=[common], help="write the model as C++")
    command.add_argument(
        "-o",
        dest="file",
        metavar="NAME.cpp",
        type=Path,
        required=True,
        help="it defines make_NAME(), which NAME.h beside it declares",
    )
    command.set_defaults(function=compile_)

    arguments = parser.parse_args()
    with as_command():
        arguments.function(arguments)


if __name__ == "__main__":
    main()

"""Runs, describes or compiles an ONNX model."""

import argparse
import io
import sys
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


def run(arguments: argparse.Namespace) -> None:
    network = _onnx.load_network(arguments.model, output=arguments.output)
    from sylvite._onnx.files import files_of  # After load_network has checked for onnx.

    if arguments.file is not None:
        check_outputs([arguments.file], chain([arguments.input], files_of(arguments.model)))
    y = network.run(as_samples(read_array(arguments.input), arguments.input))
    if arguments.file is None:
        with open_stdout() as text:
            np.savetxt(text, y.reshape(len(y), np.prod(y.shape[1:])), "%.9g")
    else:
        np.save(saved := io.BytesIO(), y)
        write_whole({arguments.file: saved.getbuffer()})


def inspect(arguments: argparse.Namespace) -> None:
    network = _onnx.load_network(arguments.model, output=arguments.output)
    with open_stdout() as text:
        print(network, file=text)


def compile_(arguments: argparse.Namespace) -> None:
    plan = _onnx.load_plan(arguments.model, arguments.output)
    _onnx.build_network(plan)  # So that an error shows now, and not in the deployed program.
    from sylvite._onnx.cpp import write_cpp

    write_cpp(plan, arguments.file, arguments.model)


def main() -> None:
    parser = argparse.ArgumentParser("python -m sylvite", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("model", metavar="MODEL.onnx", type=Path)
    common.add_argument(
        "--output", metavar="TENSOR", help="stop at this tensor, such as the scores before Softmax"
    )

    command = commands.add_parser("run", parents=[common], help="print the outputs for a batch")
    command.add_argument("input", metavar="INPUT.npy", type=Path, help="samples of any real type")
    command.add_argument("-o", dest="file", metavar="OUT.npy", type=Path, help="save them instead")
    command.set_defaults(function=run)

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

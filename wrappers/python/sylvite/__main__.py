"""Runs, describes or compiles an ONNX model."""

import argparse
import sys
from pathlib import Path

import numpy as np

from sylvite import _onnx


def run(arguments: argparse.Namespace) -> None:
    network = _onnx.load_network(arguments.model, output=arguments.output)
    try:
        x = np.lib.format.open_memmap(arguments.input, mode="r")
    except ValueError as error:
        raise ValueError(f"{arguments.input} is not a .npy file of numbers: {error}") from None
    y = network.run(x)
    if arguments.file is None:
        np.savetxt(sys.stdout, y.reshape(len(y), np.prod(y.shape[1:])), "%.9g")
    else:
        with arguments.file.open("wb") as file:
            np.save(file, y)


def inspect(arguments: argparse.Namespace) -> None:
    print(_onnx.load_network(arguments.model, output=arguments.output))


def compile_(arguments: argparse.Namespace) -> None:
    plan = _onnx.load_plan(arguments.model, arguments.output)
    _onnx.build_network(plan)  # So that an error shows now, and not in the deployed program.
    from sylvite._onnx.cpp import write_cpp

    write_cpp(plan, arguments.file)


def main() -> None:
    parser = argparse.ArgumentParser("python -m sylvite", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("model", metavar="MODEL.onnx")
    common.add_argument(
        "--output", metavar="TENSOR", help="stop at this tensor, such as the scores before Softmax"
    )

    command = commands.add_parser("run", parents=[common], help="print the outputs for a batch")
    command.add_argument("input", metavar="INPUT.npy", help="float32, uint8 or int8 samples")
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
    try:
        arguments.function(arguments)
    except (ImportError, OSError, TypeError, ValueError) as error:
        sys.exit(f"sylvite: {error}")


if __name__ == "__main__":
    main()

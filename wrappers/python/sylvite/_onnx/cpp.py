"""Writes a plan as C++ that needs only sylvite. Names from the model appear only as strings."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .constants import Array
from .files import files_of
from .layers import Plan
from .outputs import check_outputs, write_whole

MARK = "// Generated from an ONNX model by sylvite's `compile` command."
HEADER = """\
{mark}
#pragma once

#include <sylvite/network.h>

/// Takes [N, {input}] and gives [N, {output}]. Each call prepares the weights: keep the result.
sylvite::Network make_{name}();
"""
SOURCE = """\
{mark}

#include <sylvite/network.h>

#include <cstdint>
#include <limits>

namespace {{

[[maybe_unused]] constexpr float infinity = std::numeric_limits<float>::infinity();

{arrays}
}}  // namespace

sylvite::Network make_{name}();

sylvite::Network make_{name}() {{
{statements}
}}
"""


def _string(text: str) -> str:
    """Octal escapes end after three digits, and without `?` there are no trigraphs."""
    plain = re.compile(rb"[\w ./:-]")
    pieces = (chr(b) if plain.match(bytes([b])) else f"\\{b:03o}" for b in text.encode())
    return f'"{"".join(pieces)}"'


def _float(value: float) -> str:
    if math.isinf(value):
        return "infinity" if value > 0 else "-infinity"
    return f"{value:.8e}F"  # Nine digits identify a float.


_ELEMENTS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "float32": ("float", _float),
    "int64": ("int64_t", str),
    "uint32": ("uint32_t", "{:#010x}".format),
}


class _Writer:
    def __init__(self) -> None:
        self.arrays: list[str] = []
        self.names: dict[int, str] = {}

    def array(self, values: Array) -> str:
        element, spell = _ELEMENTS[values.dtype.name]
        if id(values) not in self.names:  # Layers may share an array.
            name = self.names[id(values)] = f"data_{len(self.arrays)}"
            items = [f"{spell(v)}," for v in values.ravel().tolist()]
            lines = (f"    {' '.join(items[i : i + 5])}\n" for i in range(0, len(items), 5))
            self.arrays.append(f"constexpr {element} {name}[] = {{\n{''.join(lines)}}};\n")
        name = self.names[id(values)]
        if values.ndim == 1:
            return name
        return (
            f"sylvite::View<const {element}, {values.ndim}>({name}, {self.literal(values.shape)})"
        )

    def literal(self, value: Any) -> str:
        match value:
            case np.ndarray():
                return self.array(value)
            case bool():
                return str(value).lower()
            case float():
                return _float(value)
            case "NCHW" | "NHWC":
                return f"sylvite::ImageLayout::{value.lower()}"
            case tuple():
                return f"{{{', '.join(map(self.literal, value))}}}"
            case dict():
                fields = (f".{key} = {self.option(item)}" for key, item in value.items())
                return f"{{{', '.join(fields)}}}"
        return str(int(value))

    def option(self, value: Any) -> str:
        is_pair = isinstance(value, tuple) and len(value) == 2
        return ("sylvite::Size2d" if is_pair else "") + self.literal(value)


def _check_path(path: Path, model: Path) -> None:
    if path.suffix not in (".cc", ".cpp", ".cxx") or not re.fullmatch(r"[\w.-]+", path.stem, re.A):
        raise ValueError(
            f"the source is {path.name!r} but must be NAME.cpp, of letters, digits and _"
        )
    files = path, path.with_suffix(".h")
    check_outputs(files, files_of(model))
    for file in files:
        if file.is_file() and (text := file.read_bytes()) and not text.startswith(MARK.encode()):
            raise ValueError(
                f"{file} would be replaced, but was not generated: choose another name"
            )


def write_cpp(plan: Plan, path: Path, model: Path) -> None:
    """Writes NAME.cpp, which defines make_NAME(), and NAME.h beside it. `plan` is of `model`."""
    _check_path(path, model)
    name = re.sub(r"\W", "_", path.stem)
    writer = _Writer()
    literal = writer.literal
    values = {plan.input: "x0"}
    sample, layout = literal(plan.input_shape), literal(plan.input_layout)
    statements = [
        f"sylvite::NetworkBuilder builder({sample}, {layout});",
        "const sylvite::Value x0 = builder.input();",
    ]
    for layer in plan.layers:
        value = values[layer] = f"x{len(values)}"
        arguments = [values[source] for source in layer.inputs]
        arguments += map(literal, [*layer.arguments, *([layer.options] if layer.options else [])])
        statements += [
            f"const sylvite::Value {value} = builder.{layer.method}({', '.join(arguments)});",
            f"builder.name({value}, {_string(layer.name)});",
        ]
    statements.append(
        f"return builder.build({values[plan.output]}, {literal(plan.output_layout)}, "
        f"sylvite::Shape{literal(plan.output_shape)});"
    )

    body = "\n".join(f"  {statement}" for statement in statements)
    source = SOURCE.format(mark=MARK, name=name, arrays="\n".join(writer.arrays), statements=body)
    sizes = [", ".join(map(str, shape)) for shape in (plan.input_shape, plan.output_shape)]
    header = HEADER.format(mark=MARK, name=name, input=sizes[0], output=sizes[1])
    write_whole({path: source.encode(), path.with_suffix(".h"): header.encode()})

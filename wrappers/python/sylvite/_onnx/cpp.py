"""Writes a plan as C++ that needs only sylvite. Names from the model appear only as strings."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .constants import Array, Shape
from .files import files_of
from .layers import Layer
from .outputs import check_outputs, write_whole
from .plan import Input, Plan

MARK = "// Generated from an ONNX model by sylvite's `compile` command."
HEADER = """\
{mark}
#pragma once

#include <sylvite/network.h>

/// Takes {inputs} and gives {outputs}.{free}
/// Each call prepares the weights: keep the result.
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
_ENUMS = {
    word: f"sylvite::{enum}::{word.lower()}"
    for enum, words in {
        "BlockOrder": "channels_first channels_last",
        "Coordinates": "align_corners asymmetric half_pixel pytorch_half_pixel",
        "Function": "erf exp gelu gelu_tanh hard_swish log sigmoid silu softplus sqrt tanh",
        "ImageLayout": "NCHW NHWC",
        "Nearest": "ceil floor round_prefer_ceil round_prefer_floor",
        "PadMode": "constant edge reflect wrap",
        "Reduction": "max mean min sum",
        "SamePadding": "lower upper",
        "Sampling": "linear nearest",
    }.items()
    for word in words.split()
}


class _Writer:
    def __init__(self) -> None:
        self.arrays: list[str] = []
        self.names: dict[int, str] = {}
        self.values: dict[Layer, str] = {}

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
            case str():
                return _ENUMS[value]
            case Layer():
                return self.values[value]
            case tuple():
                return f"{{{', '.join(map(self.literal, value))}}}"
            case dict():
                fields = (f".{key} = {self.option(item)}" for key, item in value.items())
                return f"{{{', '.join(fields)}}}"
        return str(int(value))

    def option(self, value: Any) -> str:
        is_pair = isinstance(value, tuple) and len(value) == 2
        return ("sylvite::Size2d" if is_pair else "") + self.literal(value)

    def arguments(self, *values: Any) -> str:
        return ", ".join(map(self.literal, values))

    def definition(self, layer: Layer, call: str) -> str:
        self.values[layer] = f"x{len(self.values)}"
        return f"const sylvite::Value {self.values[layer]} = builder.{call};"

    def statements(self, plan: Plan) -> Iterator[str]:
        def described(x: Input) -> str:
            return self.arguments(
                x.sample, x.layout, {"height": x.free_height, "width": x.free_width}
            )

        first, *others = plan.inputs
        yield f"sylvite::NetworkBuilder builder({described(first)});"
        yield "[[maybe_unused]] " + self.definition(first.layer, "input()")
        for x in others:
            yield "[[maybe_unused]] " + self.definition(x.layer, f"add_input({described(x)})")
        for layer in plan.layers:
            options = [layer.options] if layer.options else []
            arguments = self.arguments(*layer.inputs, *layer.arguments, *options)
            yield self.definition(layer, f"{layer.method}({arguments})")
            yield f"builder.name({self.values[layer]}, {_string(layer.name)});"
        for y in plan.outputs:
            yield (
                f"builder.add_output({self.arguments(y.layer, y.layout)}, "
                f"sylvite::Shape{self.literal(y.sample)}, {self.literal(y.as_integers)});"
            )
        yield "return builder.build();"


def _batches(samples: Iterable[Shape]) -> str:
    return ", ".join(f"[{', '.join(map(str, ['N', *sample]))}]" for sample in samples)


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
    body = "\n".join(f"  {statement}" for statement in writer.statements(plan))
    source = SOURCE.format(mark=MARK, name=name, arrays="\n".join(writer.arrays), statements=body)
    samples = [x.sample for x in plan.inputs]
    is_free = any(x.free_height or x.free_width for x in plan.inputs)
    header = HEADER.format(
        mark=MARK,
        name=name,
        inputs=_batches(samples),
        outputs=_batches(plan.output_shapes(samples)),
        free=" The sizes that the model leaves free follow each call." * is_free,
    )
    write_whole({path: source.encode(), path.with_suffix(".h"): header.encode()})

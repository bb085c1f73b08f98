"""Turns an ONNX model into calls of NetworkBuilder.

    files, graph        read the model, and keep the nodes that the outputs need
    lowering            runs them on constants, and on what activations knows of other tensors
    constants, batches  fold the nodes on constants, some of which depend on the batch size
    estimators          finds the terms that are in the graph only for training, and may be dropped
    pointwise, functions, reductions, spatial, resampling, movement
                        give each operator its meaning
    layers, linear      are the result: the builder's layers, binary where they can be
    planning, sizes     make a plan of them, for fixed sizes or for free ones
    messages            lists what was refused, and what stayed off bits
    cpp                 writes a plan as source, where build_network hands it to the builder
    outputs, shell      are how the commands write their files, and how they end

Arithmetic on each element gives ONNX's bits, apart from the sign of a zero. Sums and smooth
functions may round otherwise, as they do between any two runtimes. Each rewrite says when it keeps
to that, and is applied only then.

Only build_network needs the compiled module, so CMake runs this folder as a package of its own.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sylvite import Network, Value

    from .plan import Plan

Model = str | os.PathLike[str] | bytes | bytearray | memoryview
Names = str | Sequence[str] | None
Samples = Sequence[Sequence[int]] | Mapping[str, Sequence[int]] | None


def load_plan(model: Model, output: Names = None, input_shapes: Samples = None) -> Plan:
    if find_spec("onnx") is None:
        raise ModuleNotFoundError("reading a model needs the onnx package: pip install onnx")
    from .ends import input_layout
    from .graph import read_graph
    from .messages import float_warnings
    from .planning import lower
    from .sizes import lower_for_free_sizes

    graph = read_graph(model, output, input_shapes)
    layouts = [input_layout(graph, x) for x in graph.inputs]
    is_fixed = all(all(x.sample) for x in graph.inputs)
    plan = lower(graph, layouts)[0] if is_fixed else lower_for_free_sizes(graph, layouts)
    for text in float_warnings(plan):
        warnings.warn(text, stacklevel=3)
    return plan


def build_network(plan: Plan) -> Network:
    from sylvite import NetworkBuilder

    from .layers import Layer

    values: dict[Layer, Value] = {}

    def given(argument: Any) -> Any:
        return values[argument] if isinstance(argument, Layer) else argument

    for x in plan.inputs:
        free = {"free_height": x.free_height, "free_width": x.free_width}
        if not values:
            builder = NetworkBuilder(x.sample, x.layout, **free)
        values[x.layer] = (
            builder.add_input(x.sample, x.layout, **free) if values else builder.input()
        )
    for layer in plan.layers:
        arguments = map(given, (*layer.inputs, *layer.arguments))
        options = {name: given(value) for name, value in layer.options.items()}
        try:
            value = getattr(builder, layer.method)(*arguments, **options)
        except ValueError as error:
            raise ValueError(f"cannot run node {layer.name!r}: {error}") from None
        values[layer] = builder.name(value, layer.name)
    for y in plan.outputs:
        builder.add_output(values[y.layer], y.layout, y.sample, y.as_integers)
    return builder.build()


def load_network(model: Model, *, output: Names = None, input_shapes: Samples = None) -> Network:
    return build_network(load_plan(model, output, input_shapes))

"""Turns an ONNX model into calls of NetworkBuilder.

    files, graph        read the model, and keep the nodes that the output needs
    lowering            runs them on constants, and on what activations knows of other tensors
    constants, batches  fold the nodes on constants, some of which depend on the batch size
    estimators          finds the terms that are in the graph only for training, and may be dropped
    pointwise, spatial  give each operator its meaning
    layers, linear      are the result: the builder's layers, binary where they can be
    cpp                 writes those as source, where build_network hands them to the builder
    outputs, shell      are how the commands write their files, and how they end

Nodes that work on each element give ONNX's bits, apart from the sign of a zero. Sums may round
otherwise, as they do between any two runtimes. Each rewrite says when it keeps to that, and is
applied only then.

Only build_network needs the compiled module, so CMake runs this folder as a package of its own.
"""

from __future__ import annotations

import os
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sylvite import Network

    from .layers import Plan

Model = str | os.PathLike[str] | bytes | bytearray | memoryview


def load_plan(model: Model, output: str | None = None) -> Plan:
    if find_spec("onnx") is None:
        raise ModuleNotFoundError("reading a model needs the onnx package: pip install onnx")
    from .graph import read_graph
    from .lowering import lower

    return lower(read_graph(model, output))


def build_network(plan: Plan) -> Network:
    from sylvite import NetworkBuilder

    builder = NetworkBuilder(plan.input_shape, layout=plan.input_layout)
    values = {plan.input: builder.input()}
    for layer in plan.layers:
        inputs = [values[source] for source in layer.inputs]
        try:
            value = getattr(builder, layer.method)(*inputs, *layer.arguments, **layer.options)
        except ValueError as error:
            raise ValueError(f"cannot run node {layer.name!r}: {error}") from None
        values[layer] = builder.name(value, layer.name)
    return builder.build(values[plan.output], layout=plan.output_layout, sample=plan.output_shape)


def load_network(model: Model, *, output: str | None = None) -> Network:
    return build_network(load_plan(model, output))

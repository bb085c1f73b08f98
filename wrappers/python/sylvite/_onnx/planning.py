"""Lowers a graph to a plan, for the sizes and the batch that it is given."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx

from .constants import Array, MisfitError
from .ends import end_of
from .files import quoted
from .graph import Graph
from .lowering import Run
from .messages import refusal
from .plan import Input, Plan

MAX_BAKED_BATCHES = 3  # That are tried.


def _plan(run: Run, layouts: Sequence[str]) -> Plan:
    values = run.outputs()
    if run.refusals:
        kind = MisfitError if any(r.does_not_fit for r in run.refusals) else ValueError
        raise kind(refusal(run.refusals))
    outputs = []
    for name, y in zip(run.graph.outputs, values, strict=True):
        try:
            with np.errstate(all="ignore"):
                outputs.append(end_of(y))
        except ValueError as error:
            raise ValueError(f"cannot give the output {quoted(name)}: {error}") from None
    inputs = (
        Input(x.stored, x.shape, layout) for x, layout in zip(run.starts, layouts, strict=True)
    )
    return Plan(list(inputs), outputs)


def _baked_batches(graph: Graph) -> list[int]:
    """The first extents of the constant shapes, where an exporter leaves the batch that it saw."""
    constants: dict[str, Array] = dict(graph.constants)
    for node in graph.nodes:
        if node.op == "Constant" and isinstance(value := node.get("value"), onnx.TensorProto):
            constants[node.output] = onnx.numpy_helper.to_array(value)
    variables = graph.variables()
    shapes = (
        constants.get(node.inputs[-1])
        for node in graph.nodes
        if node.op in ("Expand", "Reshape", "Resize") and node.output in variables
    )
    firsts = (s.flat[0] for s in shapes if s is not None and s.size and s.dtype == np.int64)
    return list(dict.fromkeys([*(int(n) for n in firsts if n > 0), 1]))[:MAX_BAKED_BATCHES]


def lower(graph: Graph, layouts: Sequence[str], kind: type[Run] = Run) -> tuple[Plan, Run]:
    """If the batch is declared free but only one fits, the graph is taken as written for that."""
    try:
        return _plan(run := kind(graph, layouts), layouts), run
    except MisfitError as error:
        failure: ValueError = error
    for batch in () if graph.batch else _baked_batches(graph):
        fixed = replace(graph, inputs=[replace(x, batch=batch) for x in graph.inputs])
        try:
            return _plan(run := kind(fixed, layouts), layouts), run
        except MisfitError:
            continue
        except ValueError as error:
            failure = error
            break
    raise failure

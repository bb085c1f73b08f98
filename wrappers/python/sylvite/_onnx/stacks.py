"""torch.stack(branches).sum(0) puts an axis before the batch, but only to reduce it again.

So it is Sum(*branches). Maxima and minima are exact, and a sum may only round otherwise.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import onnx

from .graph import Graph, Node

ELEMENTWISE = {"ReduceMax": "Max", "ReduceMean": "Mean", "ReduceMin": "Min", "ReduceSum": "Sum"}


def without_stacks(graph: Graph) -> Graph:
    makers, literals = {node.output: node for node in graph.nodes}, graph.literals()

    def is_on_axis_0(node: Node) -> bool:
        axes = literals.get(node.inputs[1]) if node.inputs[1:] else node.get("axes")
        return bool(node.inputs) and np.array_equal(np.asarray(axes), [0])

    def rewritten(node: Node) -> Node:
        if node.op not in ELEMENTWISE or node.get("keepdims", 1) or not is_on_axis_0(node):
            return node
        stack = makers.get(node.inputs[0])
        if not stack or stack.op != "Concat" or stack.get("axis") != 0:
            return node
        parts = [makers.get(name) for name in stack.inputs]
        branches = [p.inputs[0] for p in parts if p and p.op == "Unsqueeze" and is_on_axis_0(p)]
        if len(branches) < len(parts):
            return node
        op, name = ELEMENTWISE[node.op], node.proto.name
        return Node(onnx.helper.make_node(op, branches, [node.output], name), node.opset, branches)

    return replace(graph, nodes=list(map(rewritten, graph.nodes))).pruned()

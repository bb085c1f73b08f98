"""A whole network, as the calls of NetworkBuilder that make it."""

from __future__ import annotations

import graphlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from .constants import Shape
from .layers import Layer
from .shapes import fit, shape_of


def stored_shape(sample: Shape, layout: str) -> Shape:
    """That of an input's layer."""
    shape = sample if layout == "NHWC" else (*sample[1:], sample[0])
    return (1, *shape) if len(shape) == 2 else shape


@dataclass
class Input:
    layer: Layer
    sample: Shape
    layout: str
    free_height: bool = False
    free_width: bool = False


@dataclass
class Output:
    layer: Layer
    sample: Shape  # It may be a pattern, whose extents follow the layer's.
    layout: str
    as_integers: bool


@dataclass
class Plan:
    inputs: list[Input]
    outputs: list[Output]

    @cached_property
    def layers(self) -> list[Layer]:
        """Those between the inputs and the outputs, each after its own inputs."""
        needs, pending = {}, [output.layer for output in self.outputs]
        while pending:
            if (layer := pending.pop()) not in needs:
                needs[layer] = layer.inputs
                pending += layer.inputs
        order = graphlib.TopologicalSorter(needs).static_order()
        return [layer for layer in order if layer.method != "input"]

    def output_shapes(self, samples: Sequence[Shape]) -> list[Shape]:
        """For inputs of these shapes. Raises ValueError if a layer does not fit them."""
        pairs = zip(self.inputs, samples, strict=True)
        shapes = {x.layer: stored_shape(sample, x.layout) for x, sample in pairs}
        for layer in self.layers:
            shapes[layer] = shape_of(layer, shapes.__getitem__)
        return [fit(y.sample, math.prod(shapes[y.layer]), shapes[y.layer]) for y in self.outputs]

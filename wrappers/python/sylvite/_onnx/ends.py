"""How the inputs and outputs of a graph become those of a network."""

from __future__ import annotations

import numpy as np

from . import layers
from .activations import Activation, Step
from .constants import check_size
from .graph import VIEWS, Graph, Input
from .index import Index
from .layers import Layer
from .plan import Output, stored_shape

CHANNELS_FIRST = "Conv", "ConvTranspose", "Pool", "BatchNormalization", "SpaceToDepth", "Resize"


def input_layout(graph: Graph, x: Input) -> str:
    """NCHW if the input meets a convolution or pool as it is. Either gives the same results."""
    if bool(x.sample[0]) != bool(x.sample[-1]):  # The channels cannot be free.
        return "NCHW" if x.sample[0] else "NHWC"
    unmoved = {x.name}
    for node in graph.nodes:
        if node.op not in {*VIEWS, "Shape"} and unmoved.intersection(node.inputs):
            if node.op.endswith(CHANNELS_FIRST):
                return "NCHW"
            unmoved.update(node.outputs)
    return "NHWC"


def start_of(x: Input, layout: str) -> Activation:
    check_size(x.sample)
    index = Index.of(x.sample)
    if layout == "NCHW":
        index = Index.of((*x.sample[1:], x.sample[0])).transpose([-1, *range(len(x.sample) - 1)])
    return Activation(
        Layer("input", (), (stored_shape(x.sample, layout),), name="input"), index, x.type
    )


def end_of(y: object) -> Output:
    if not isinstance(y, Activation):
        raise ValueError("it does not depend on the input's values")
    if y.dtype not in (np.float32, np.int64):
        raise ValueError(f"it is {y.dtype}, but only float and int64 are supported")
    if y.is_folded and y.shape != (1,):
        raise ValueError("the batch must stay its first axis, but is merged with another")
    as_integers, sample = y.dtype == np.int64, () if y.is_folded else y.shape
    if as_integers and isinstance(step := y.source, Step):
        if any((abs(level) > 2**24).any() for level in step.levels):
            raise ValueError("it holds integers above 2^24")
        y = y.holding(step.as_floats())

    # A layer with the tensor's own height and width lets the output's shape follow free sizes.
    layer, is_image = y.layer, len(y.shape) == 3
    by_channels = Index.of((layer.size // layer.channels, layer.channels)).transpose((1, 0))
    if y.index.reshape(*by_channels.shape) == by_channels:
        if is_image and y.shape[0] == layer.channels:
            layer = layers.view(layer, (*y.shape[1:], y.shape[0]))
        return Output(layer, sample, "NCHW", as_integers)
    if y.index.is_in_order:
        return Output(
            layers.view(layer, y.shape) if is_image else layer, sample, "NHWC", as_integers
        )
    if is_image and y.index.origin is not None:  # As after a shuffle of channels or pixels.
        image = y.transposed((1, 2, 0))
        return Output(image.arranged(image.shape), sample, "NCHW", as_integers)
    return Output(y.arranged(y.shape if is_image else (layer.size,)), sample, "NHWC", as_integers)

"""Quantized pooling beside PyTorch, quantized and in float, and ONNX Runtime."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import onnx
import torch

import sylvite
from benchmarks.contest import (
    Contestants,
    Entry,
    Work,
    aligned,
    check,
    read_limit,
    shape_name,
    two_numpy_calls,
)
from benchmarks.onnx_peer import onnx_graph

Codes = npt.NDArray[np.uint8]
SCALE, OTHER_SCALE, ZERO_POINT = 0.0213, 0.0187, 120


class Layer(NamedTuple):
    """A square window on one square image."""

    size: int
    channels: int
    window: int
    stride: int
    padding: int

    def name(self) -> str:
        image = shape_name(1, self.size, self.size, self.channels)
        return f"{image}_k{self.window}s{self.stride}p{self.padding}"


# Layers of ResNet, VGG, Inception, YOLO and MobileNet, and a camera frame.
LAYERS = [
    Layer(112, 64, 3, 2, 1),
    Layer(56, 128, 2, 2, 0),
    Layer(14, 512, 2, 2, 0),
    Layer(35, 288, 3, 1, 1),
    Layer(7, 832, 3, 1, 1),
    Layer(20, 512, 13, 1, 6),
    Layer(7, 2048, 7, 7, 0),
    Layer(56, 72, 56, 56, 0),
    Layer(224, 3, 3, 2, 1),
]


def onnx_runtime(
    kind: str, layer: Layer, layout: str, out_scale: float, x: Codes, out: Codes
) -> Work:
    """The quickest of its operators for the layer, bound to `x` and `out`."""
    window: dict[str, Any] = {
        "kernel_shape": [layer.window] * 2,
        "strides": [layer.stride] * 2,
        "pads": [layer.padding] * 4,
    }
    constants = {"scale": np.float32(SCALE), "zero": np.uint8(ZERO_POINT)}
    constants |= {"out_scale": np.float32(out_scale), "out_zero": np.uint8(ZERO_POINT)}
    node = onnx.helper.make_node
    contrib = partial(node, domain="com.microsoft")
    if kind == "max":
        pool = partial(contrib, "NhwcMaxPool") if layout == "NHWC" else partial(node, "MaxPool")
        nodes = [pool(["x"], ["out"], **window)]
        if out_scale == SCALE:
            constants = {}
        else:
            # With a slope of 1 this only requantizes, through a table.
            rescale = contrib("QLinearLeakyRelu", ["max", *constants], ["out"], alpha=1.0)
            nodes = [pool(["x"], ["max"], **window), rescale]
    else:
        operator, window = "QLinearAveragePool", window | {"count_include_pad": 1}
        if layer.window == layer.size:
            operator, window = "QLinearGlobalAveragePool", {}
        window["channels_last"] = int(layout == "NHWC")
        nodes = [contrib(operator, ["x", *constants], ["out"], **window)]
    return onnx_graph(nodes, x, out, 17, constants)


def pooling(kind: str, layer: Layer, layout: str, out_scale: float) -> Contestants:
    to_nchw = (0, 3, 1, 2) if layout == "NHWC" else (0, 1, 2, 3)
    shape = np.take([1, layer.channels, layer.size, layer.size], np.argsort(to_nchw))
    x = aligned(np.random.default_rng(0).integers(0, 256, tuple(shape), np.uint8))
    geometry = layer.window, layer.stride, layer.padding
    pool = getattr(sylvite, f"{kind}_pool2d")
    ours = partial(pool, x, *geometry, layout=layout, scale=SCALE, zero_point=ZERO_POINT)
    out, onnx_out = ours(), ours()
    onnx_out.fill(0)

    tensor = torch.from_numpy(x).permute(to_nchw)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Its quantized tensors are deprecated.
        quantized = torch.quantize_per_tensor(
            (tensor.float() - ZERO_POINT) * SCALE, SCALE, ZERO_POINT, torch.quint8
        )
    torch_pool = getattr(torch.nn.functional, f"{kind}_pool2d")

    def pytorch() -> Any:
        pooled = torch_pool(quantized, *geometry)
        if out_scale == SCALE:
            return pooled
        return torch.quantize_per_tensor(pooled.dequantize(), out_scale, ZERO_POINT, torch.quint8)

    contestants: Contestants = {
        "sylvite": partial(ours, out_scale=out_scale, out=out),
        "pytorch": pytorch,
        "pytorch_float": partial(torch_pool, tensor.float(), *geometry),
        "onnxruntime": onnx_runtime(kind, layer, layout, out_scale, x, onnx_out),
        "read_limit": read_limit(x.nbytes),
    }

    def check_within_one(actual: Codes, expected: Codes) -> None:
        check(np.abs(actual.astype(int) - expected).max() <= 1, True)

    check_within_one(out.transpose(to_nchw), torch_pool(quantized, *geometry).int_repr().numpy())
    contestants["onnxruntime"]()
    check_within_one(ours(out_scale=out_scale), onnx_out)
    return contestants


def tiny() -> Contestants:
    x = np.ones((1, 4, 4, 16), np.uint8)
    check(sylvite.avg_pool2d(x, 2, layout="NHWC"), x[:, :2, :2])
    return {
        "sylvite": lambda: sylvite.avg_pool2d(x, 2, layout="NHWC"),
        "two_numpy_calls": two_numpy_calls(),
    }


def contests() -> Iterator[Entry]:
    for kind in ["avg", "max"]:
        for suffix, layout, out_scale in [
            ("", "NHWC", SCALE),
            ("_nchw", "NCHW", SCALE),
            ("_requantized", "NHWC", OTHER_SCALE),
        ]:
            for layer in LAYERS:
                prepare = partial(pooling, kind, layer, layout, out_scale)
                yield Entry(f"{kind}_pool{suffix}", layer.name(), prepare)
    yield Entry("tiny_call", "avg_pool_1x4x4x16_k2s2p0", tiny)

"""Quantized pooling beside PyTorch, quantized and in float, and ONNX Runtime."""

import warnings
from collections.abc import Iterator
from functools import partial
from types import SimpleNamespace as Sizes
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import onnx
import torch

import sylvite
from benchmarks.contest import (
    Contestants,
    Entry,
    Sweeper,
    Work,
    check,
    is_strided,
    placed,
    read_limit,
    shape_name,
    tiny_call,
    window_of,
)
from benchmarks.onnx_peer import onnx_graph

Codes = npt.NDArray[np.uint8]
SCALE, OTHER_SCALE, ZERO_POINT = 0.0213, 0.0187, 120


class Layer(NamedTuple):
    """A square window on NHWC extents, whatever the layout."""

    image: tuple[int, int, int, int]
    window: int
    stride: int
    padding: int
    count_include_pad: bool = True
    strided: bool = False

    def name(self) -> str:
        return f"{shape_name(*self.image)}_k{self.window}s{self.stride}p{self.padding}"


# Layers of ResNet, VGG, Inception, YOLO and MobileNet, and a camera frame.
LAYERS = [
    Layer((1, 112, 112, 64), 3, 2, 1),
    Layer((1, 56, 56, 128), 2, 2, 0),
    Layer((1, 14, 14, 512), 2, 2, 0),
    Layer((1, 35, 35, 288), 3, 1, 1),
    Layer((1, 7, 7, 832), 3, 1, 1),
    Layer((1, 20, 20, 512), 13, 1, 6),
    Layer((1, 7, 7, 2048), 7, 7, 0),
    Layer((1, 56, 56, 72), 56, 56, 0),
    Layer((1, 224, 224, 3), 3, 2, 1),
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
        operator, window = (
            "QLinearAveragePool",
            window | {"count_include_pad": int(layer.count_include_pad)},
        )
        if layer.image[1:3] == (layer.window, layer.window) and layer.padding == 0:
            operator, window = "QLinearGlobalAveragePool", {}
        window["channels_last"] = int(layout == "NHWC")
        nodes = [contrib(operator, ["x", *constants], ["out"], **window)]
    return onnx_graph(nodes, x, out, 17, constants)


def pooling(kind: str, layer: Layer, layout: str, out_scale: float) -> Contestants:
    to_nchw = (0, 3, 1, 2) if layout == "NHWC" else (0, 1, 2, 3)
    shape = layer.image if layout == "NHWC" else np.take(layer.image, [0, 3, 1, 2])
    x = placed(np.random.default_rng(0).integers(0, 256, tuple(shape), np.uint8), layer.strided)
    geometry: tuple[int, ...] = layer.window, layer.stride, layer.padding
    if not layer.count_include_pad:
        geometry += False, False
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
        "read_limit": read_limit(x.nbytes),
    }

    def check_within_one(actual: Codes, expected: Codes) -> None:
        check(np.abs(actual.astype(int) - expected).max() <= 1, True)

    check_within_one(out.transpose(to_nchw), torch_pool(quantized, *geometry).int_repr().numpy())
    if not layer.strided:
        contestants["onnxruntime"] = onnx_runtime(kind, layer, layout, out_scale, x, onnx_out)
        contestants["onnxruntime"]()
        check_within_one(ours(out_scale=out_scale), onnx_out)
    return contestants


def with_options(kind: str, layer: Layer, dtype: str, options: dict[str, int]) -> Contestants:
    """NHWC. PyTorch averages none of these types, and its max of channels last takes few cells."""
    limits = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(limits.min, limits.max, layer.image, limits.dtype)
    size = (layer.window or layer.image[1], layer.window or layer.image[2])
    geometry = size, layer.stride, layer.padding
    ours = partial(getattr(sylvite, f"{kind}_pool2d"), x, *geometry, layout="NHWC", **options)
    peer = partial(getattr(torch.nn.functional, f"{kind}_pool2d"), **options)
    tensor, out = torch.from_numpy(x).permute(0, 3, 1, 2), ours()
    exact = peer(tensor.double(), *geometry).round().clamp(limits.min, limits.max)
    check(out, exact.permute(0, 2, 3, 1))
    contestants: Contestants = {
        "sylvite": partial(ours, out=out),
        "pytorch_float": partial(peer, tensor.float(), *geometry),
        "read_limit": read_limit(x.nbytes),
    }
    if kind == "max" and layer.image[3] > 1:
        contestants["pytorch"] = partial(peer, tensor.contiguous(), *geometry)
    return contestants


def contests_with_options() -> Iterator[Entry]:
    depth_map = Layer((1, 480, 640, 1), 2, 2, 0)
    calls: list[tuple[str, str, Layer, str, dict[str, int]]] = [
        ("frame", "avg", Layer((1, 2160, 3840, 3), 0, 1, 0), "uint8", {}),  # The whole image.
    ]
    for layer in LAYERS[0], LAYERS[3], depth_map:
        calls += [("wide", kind, layer, "int16", {}) for kind in ["avg", "max"]]
        calls += [("dilated", "max", layer, "uint8", {"dilation": 2})]
        calls += [("divisor", "avg", layer, "uint8", {"divisor_override": 7})]
    for suite, kind, layer, dtype, options in calls:
        prepare = partial(with_options, kind, layer, dtype, options)
        yield Entry(f"pool_{suite}", f"{kind}_{layer.name()}", prepare)


def swept(kind: str, s: Sizes) -> Contestants:
    image, counts_padding = (
        (s.images, s.height, s.width, s.channels),
        kind == "max" or s.count_include_pad,
    )
    layer = Layer(image, *window_of(s), counts_padding, is_strided(s))
    return pooling(kind, layer, s.layout, OTHER_SCALE if s.requantized else SCALE)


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
    yield from contests_with_options()
    x = np.ones((1, 4, 4, 16), np.uint8)
    yield tiny_call(
        "avg_pool_1x4x4x16_k2s2p0", lambda: sylvite.avg_pool2d(x, 2, layout="NHWC"), x[:, :2, :2]
    )


SWEPT: dict[str, Sweeper] = {f"{kind}_pool2d": partial(swept, kind) for kind in ["avg", "max"]}

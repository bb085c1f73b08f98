"""Binary convolutions beside PyTorch's float convolution of the same signs, and pooling."""

from collections.abc import Iterator
from functools import partial, reduce
from operator import or_
from types import SimpleNamespace as Sizes
from typing import Any

import numpy as np
import torch

import sylvite
from benchmarks.contest import (
    Contestants,
    Entry,
    Sweeper,
    aligned,
    check,
    is_strided,
    placed,
    shape_name,
    window_of,
)

# As the image's side, the channels, the filters, their side, and the groups.
LAYERS = [
    (56, 64, 64, 3, 1),
    (14, 256, 256, 3, 1),
    (7, 512, 512, 3, 1),
    (12, 20, 50, 5, 1),
    (37, 48, 100, 3, 1),
    (28, 128, 128, 3, 4),
    (28, 128, 128, 3, 128),
]


def signs(*shape: int) -> Any:
    values = np.random.default_rng(shape).integers(0, 2, shape, np.int8)
    return torch.from_numpy(aligned((2 * values - 1).astype(np.float32)))


def convolution(
    image: tuple[int, int, int, int],
    outputs: int,
    window: tuple[int, int, int],
    groups: int,
    output: str = "bits",
    strided: bool = False,
) -> Contestants:
    """PyTorch is charged only for the sums."""
    channels, (kernel, stride, padding) = image[-1], window
    x, w = signs(*image), signs(outputs, kernel, kernel, channels // groups)
    geometry = {"stride": stride, "padding": padding, "groups": groups}
    filters = sylvite.BinaryFilters(sylvite.pack_bits(w), channels, **geometry)
    steps: dict[str, dict[str, Any]] = {
        "bits": {"thresholds": np.zeros(outputs, np.int32)},
        "int32": {},
        "float32": {"scale": np.ones(outputs, np.float32)},
    }
    bits = placed(sylvite.pack_bits(x.numpy()), strided)
    ours = partial(sylvite.binary_conv2d, bits, filters, **steps[output])
    theirs = partial(torch.conv2d, x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), **geometry)
    out, sums = ours(), theirs().permute(0, 2, 3, 1).round().numpy()
    check(out, sylvite.pack_bits(sums) if output == "bits" else sums)
    return {"sylvite": partial(ours, out=out), "pytorch": theirs}


def swept_convolution(s: Sizes, channels: int, outputs: int, groups: int) -> Contestants:
    image = s.images, s.height, s.width, channels
    return convolution(image, outputs, window_of(s), groups, s.output, is_strided(s))


def swept_pooling(s: Sizes) -> Contestants:
    """NumPy takes the OR of the same words, along one axis and then the other."""
    kernel, stride, padding = window_of(s)
    shape = s.images, s.height, s.width, s.channels
    draws = np.random.default_rng(0).integers(0, 2**32, (3, *shape), np.uint32)
    x = placed(np.bitwise_and.reduce(draws), is_strided(s))
    out = sylvite.max_pool_bits(x, kernel, stride, padding)
    padded = np.pad(x, [(0, 0), (padding, padding), (padding, padding), (0, 0)])

    def with_numpy() -> Any:
        padded[:, padding : padding + s.height, padding : padding + s.width] = x
        rows = reduce(or_, (padded[:, tap::stride][:, : out.shape[1]] for tap in range(kernel)))
        return reduce(or_, (rows[:, :, tap::stride][:, :, : out.shape[2]] for tap in range(kernel)))

    check(out, with_numpy())
    ours = partial(sylvite.max_pool_bits, x, kernel, stride, padding, out=out)
    return {"sylvite": ours, "numpy": with_numpy}


def contests() -> Iterator[Entry]:
    for side, channels, outputs, kernel, groups in LAYERS:
        image, window = (1, side, side, channels), (kernel, 1, kernel // 2)
        name = f"{shape_name(*image, outputs)}_k{kernel}_g{groups}"
        yield Entry(
            "binary_conv_layers", name, partial(convolution, image, outputs, window, groups)
        )


SWEPT: dict[str, Sweeper] = {
    "binary_conv2d": lambda s: swept_convolution(
        s, s.groups * s.channels, s.groups * s.outputs, s.groups
    ),
    "binary_conv2d_depthwise": lambda s: swept_convolution(s, s.channels, s.channels, s.channels),
    "max_pool_bits": swept_pooling,
}

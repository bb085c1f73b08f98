"""Binary convolutions to thresholded bits, beside PyTorch's float convolution of the same signs."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

import sylvite
from benchmarks.contest import Contestants, Entry, check, shape_name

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


def layer(side: int, channels: int, outputs: int, kernel: int, groups: int) -> Contestants:
    random = np.random.default_rng(0)
    x, w = (
        torch.from_numpy(random.choice([-1.0, 1.0], shape)).float()
        for shape in [(1, side, side, channels), (outputs, kernel, kernel, channels // groups)]
    )
    geometry = {"padding": kernel // 2, "groups": groups}
    filters = sylvite.BinaryFilters(sylvite.pack_bits(w), channels, **geometry)
    bits, thresholds = sylvite.pack_bits(x.numpy()), np.zeros(outputs, np.int32)
    ours = partial(sylvite.binary_conv2d, bits, filters, thresholds=thresholds)
    theirs = partial(torch.conv2d, x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), **geometry)
    out = ours()
    check(sylvite.unpack_bits(out, outputs) > 0, theirs().permute(0, 2, 3, 1) > 0.5)
    return {"sylvite": partial(ours, out=out), "pytorch": theirs}


def contests() -> Iterator[Entry]:
    for side, channels, outputs, kernel, groups in LAYERS:
        name = f"{shape_name(1, side, side, channels, outputs)}_k{kernel}_g{groups}"
        yield Entry(
            "binary_conv_layers", name, partial(layer, side, channels, outputs, kernel, groups)
        )

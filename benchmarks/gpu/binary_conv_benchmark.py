"""ResNet-18's 3x3 layers beside cuDNN in float16, which is how such networks otherwise run."""

from collections.abc import Iterator
from functools import partial

import torch

import sylvite
from benchmarks.contest import Contestants, Entry, shape_name
from benchmarks.gpu.contest import check, random

# As the batch, the image's side and the channels.
LAYERS = [(64, 56, 64), (64, 28, 128), (64, 14, 256), (64, 7, 512), (1, 56, 64), (1, 14, 256)]


def layer(images: int, side: int, channels: int, *, to_bits: bool) -> Contestants:
    x, w = (
        torch.where(random(shape, torch.float32) > 0, 1, -1).half()
        for shape in [(images, side, side, channels), (channels, 3, 3, channels)]
    )
    thresholds = torch.zeros(channels, dtype=torch.int32, device="cuda") if to_bits else None
    filters = sylvite.BinaryFilters(sylvite.pack_bits(w), channels, padding=1)
    ours = partial(sylvite.binary_conv2d, sylvite.pack_bits(x), filters, thresholds=thresholds)
    theirs = partial(torch.conv2d, x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), padding=1)
    out, dots = ours(), theirs().permute(0, 2, 3, 1)
    if to_bits:
        check(sylvite.unpack_bits(out, channels) > 0, dots > 0)
    else:
        check(out, dots.int())
    return {"sylvite": partial(ours, out=out), "pytorch": theirs}


def contests() -> Iterator[Entry]:
    for suite, to_bits in [("binary_conv", False), ("binary_conv_bits", True)]:
        for images, side, channels in LAYERS:
            name = shape_name(images, side, side, channels, channels)
            yield Entry(suite, name, partial(layer, images, side, channels, to_bits=to_bits))

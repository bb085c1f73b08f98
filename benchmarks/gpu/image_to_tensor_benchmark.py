"""From frames to a network's input, beside PyTorch."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

import sylvite
from benchmarks.contest import Contestants, Entry, shape_name
from benchmarks.gpu.contest import check, copy_limit, random

MEAN, STD = [0.485, 0.456, 0.406, 0.5], [0.229, 0.224, 0.225, 0.25]


def conversion(shape: tuple[int, ...], normalised: bool, margin: int) -> Contestants:
    """PyTorch folds the scale into the statistics, which saves it passes but not the bits."""
    images, height, width, channels = shape
    frames = random([images, height + 2 * margin, width + 2 * margin, channels], torch.uint8)
    crop = frames[:, margin : margin + height, margin : margin + width]
    planes = crop.permute(0, 3, 1, 2)
    options: dict[str, Any] = {"mean": MEAN[:channels], "std": STD[:channels]} if normalised else {}
    out = sylvite.image_to_tensor(crop, **options)
    mean, std = (
        torch.tensor(options.get(name, [absent]), device="cuda").view(-1, 1, 1)
        for name, absent in [("mean", 0.0), ("std", 1.0)]
    )
    # Dividing by a tensor rounds correctly; PyTorch multiplies by the reciprocal of a number.
    check(out, (planes / torch.tensor([255.0], device="cuda") - mean) / std)

    shift, factor = -mean / std, 1 / (255 * std)
    return {
        "sylvite": partial(sylvite.image_to_tensor, crop, out=out, **options),
        "pytorch": partial(torch.addcmul, shift, planes, factor, out=out),
        "copy_limit": copy_limit(crop, out),
    }


def contests() -> Iterator[Entry]:
    for name, shape, margin in [
        ("imagenet", (256, 224, 224, 3), 0),
        ("imagenet_crop", (256, 224, 224, 3), 16),
        ("imagenet", (8, 1080, 1920, 3), 0),
        ("imagenet", (1, 1080, 1920, 3), 0),
        ("imagenet", (1, 224, 224, 3), 0),
        ("imagenet", (8, 1001, 1333, 4), 0),
        ("scaled", (32, 640, 640, 3), 0),
        ("scaled", (128, 512, 512, 1), 0),
    ]:
        prepare = partial(conversion, shape, name != "scaled", margin)
        yield Entry("image_to_tensor", f"{name}_{shape_name(*shape)}", prepare)

"""From a frame to a network's input, beside OpenCV and PyTorch."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
import torch

import sylvite
from benchmarks.contest import (
    Contestants,
    Entry,
    Sweeper,
    aligned,
    copy_limit,
    is_strided,
    shape_name,
)

IMAGENET = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
PLAIN = ([0.0] * 3, [1.0] * 3)


def conversion(
    height: int, width: int, mean: list[float], std: list[float], crop: bool = False
) -> Contestants:
    """The peers fold the scale into the statistics, which saves them a pass but not the bits."""
    frame = np.random.default_rng(0).integers(0, 256, (1, height, width + 2 * crop, 3), np.uint8)
    bgr = aligned(frame)[:, :, -width:]
    expected = ((bgr[..., ::-1] / 255 - mean) / std).transpose(0, 3, 1, 2)
    out = aligned(expected.astype(np.float32))
    shifts, factors = [255 * m for m in mean], [1 / (255 * s) for s in std]

    blob = cv2.dnn.Image2BlobParams()
    blob.mean, blob.scalefactor, blob.swapRB, blob.size = shifts, factors, True, (width, height)

    sources, planes = torch.from_numpy(bgr[0]).unbind(2)[::-1], torch.from_numpy(out[0]).unbind()

    def with_torch() -> None:
        for source, plane, shift, factor in zip(sources, planes, shifts, factors, strict=True):
            plane.copy_(source)
            if shift != 0:
                plane.sub_(shift)
            plane.mul_(factor)

    contestants: Contestants = {
        "sylvite": lambda: sylvite.image_to_tensor(bgr, mean=mean, std=std, swap_rb=True, out=out),
        "opencv": partial(cv2.dnn.blobFromImageWithParams, bgr[0], out, blob),
        "pytorch": with_torch,
    }
    for work in contestants.values():
        out[...] = 0
        work()
        np.testing.assert_allclose(out, expected, atol=1e-5)
    return contestants | {"copy_limit": copy_limit(out.nbytes)}


def contests() -> Iterator[Entry]:
    for name, height, width, statistics in [
        ("imagenet", 224, 224, IMAGENET),
        ("imagenet", 1080, 1920, IMAGENET),
        ("scaled", 640, 640, PLAIN),
    ]:
        shape = f"{name}_{shape_name(height, width, 3)}"
        yield Entry("image_to_tensor", shape, partial(conversion, height, width, *statistics))


SWEPT: dict[str, Sweeper] = {
    "image_to_tensor": lambda s: conversion(
        s.height, s.width, *(IMAGENET if s.normalized else PLAIN), crop=is_strided(s)
    )
}

"""From a frame to a network's input, beside OpenCV and PyTorch."""

from collections.abc import Iterator
from functools import partial
from typing import Any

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
    read_limit,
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


def frame_of(height: int, width: int, channels: int = 3, dtype: str = "uint8") -> Any:
    values = np.random.default_rng(0).integers(0, 256, (height, width, channels), np.uint8)
    return aligned(values.astype(dtype))


def resizing(height: int, width: int, side: int, fit: str, dtype: str = "uint8") -> Contestants:
    """As detectors take their frames. OpenCV rounds the resized pixels to their type."""
    frame = frame_of(height, width, dtype=dtype)
    blob = cv2.dnn.Image2BlobParams()
    blob.scalefactor, blob.swapRB, blob.size = [1 / 255] * 3, True, (side, side)
    blob.paddingmode = cv2.dnn.DNN_PMODE_LETTERBOX if fit == "letterbox" else cv2.dnn.DNN_PMODE_NULL
    out, theirs = (aligned(np.zeros((1, 3, side, side), np.float32)) for _ in range(2))
    contestants: Contestants = {
        "sylvite": lambda: sylvite.image_to_tensor(
            frame, size=side, fit=fit, swap_rb=True, out=out[0]
        ),
        "opencv": partial(cv2.dnn.blobFromImageWithParams, frame, theirs, blob),
    }
    for work in contestants.values():
        work()
    np.testing.assert_allclose(out, theirs, atol=1 / 255)
    return contestants


def antialiasing(height: int, width: int, side: int) -> Contestants:
    """PyTorch's quickest way, as in torchvision: bytes with their channels last."""
    frame = frame_of(height, width)
    out = sylvite.image_to_tensor(frame, size=side, antialias=True)
    pixels, planes = torch.from_numpy(frame).permute(2, 0, 1)[None], torch.empty(1, 3, side, side)

    def with_torch() -> None:
        resized = torch.nn.functional.interpolate(pixels, side, mode="bilinear", antialias=True)
        planes.copy_(resized).mul_(1 / 255)

    with_torch()
    np.testing.assert_allclose(out, planes[0], atol=1.1 / 255)
    return {
        "sylvite": lambda: sylvite.image_to_tensor(frame, size=side, antialias=True, out=out),
        "pytorch": with_torch,
        "read_limit": read_limit(frame.nbytes),
    }


def resizing_contests() -> Iterator[Entry]:
    for height, width in [(720, 1280), (1080, 1920), (2160, 3840)]:
        for side in [224, 300, 640]:
            name = f"{shape_name(height, width)}_to_{side}"
            yield Entry("resize", name, partial(resizing, height, width, side, "stretch"))
            if side != 300:
                yield Entry("resize_antialiased", name, partial(antialiasing, height, width, side))
    yield Entry("resize", "1080x1920_boxed_640", partial(resizing, 1080, 1920, 640, "letterbox"))
    floats = partial(resizing, 720, 1280, 640, "stretch", "float32")
    yield Entry("resize_types", "float32_720x1280_to_640", floats)


def contests() -> Iterator[Entry]:
    for name, height, width, statistics in [
        ("imagenet", 224, 224, IMAGENET),
        ("imagenet", 1080, 1920, IMAGENET),
        ("scaled", 640, 640, PLAIN),
    ]:
        shape = f"{name}_{shape_name(height, width, 3)}"
        yield Entry("image_to_tensor", shape, partial(conversion, height, width, *statistics))
    yield from resizing_contests()


SWEPT: dict[str, Sweeper] = {
    "image_to_tensor": lambda s: conversion(
        s.height, s.width, *(IMAGENET if s.normalized else PLAIN), crop=is_strided(s)
    )
}

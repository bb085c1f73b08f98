"""Published networks from end to end, beside ONNX Runtime on the same files."""

import gzip
import os
import sys
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

import sylvite
from benchmarks.contest import (
    Contestants,
    Entry,
    Sweeper,
    Work,
    check,
    is_strided,
    on_two_threads,
    placed,
)
from benchmarks.onnx_peer import onnx_work

ROOT = Path(__file__).resolve().parent.parent
MODELS = Path(os.environ.get("SYLVITE_TEST_DATA", ROOT.parent / "shared")) / "models"

# The file of each model's images, and the scale and bias that turn pixels into its input.
CONVOLUTIONAL = {
    "gtsrb_30x30": ("gtsrb_30", 1, 0),
    "gtsrb_64x64": ("gtsrb_64", 1, 0),
    "pynq_cnv": ("cifar10_test100", 1, -128),
    "xnor_lenet": ("mnist_test", 1 / 255 / 0.3081, -0.1307 / 0.3081),
    "xnor_vgg13": ("cifar10_test100", 1 / 255 / 0.226, -0.449 / 0.226),
}
DENSE = {"tfc_where": ("mnist_test", 1 / 255, 0), "pynq_lfc": ("mnist_test", 1, 0)}
LARGE_BATCH = 64


@cache
def load(name: str) -> tuple[bytes, sylvite.Network]:
    model = gzip.decompress((MODELS / f"{name}.onnx.gz").read_bytes())
    return model, sylvite.Network.from_onnx(model)


@cache
def images_of(file: str) -> Any:
    return np.load(MODELS / "data" / f"{file}.npz")["x"]


def inputs(name: str, network: sylvite.Network, batch: int) -> npt.NDArray[np.float32]:
    images, scale, bias = (CONVOLUTIONAL | DENSE)[name]
    pixels = images_of(images)[:batch]
    pixels = pixels.reshape(*pixels.shape[:3], -1)
    if pixels.shape[1:] != network.input_shape:
        pixels = pixels.transpose(0, 3, 1, 2)
    return np.ascontiguousarray(pixels.astype(np.float64) * scale + bias, np.float32)


def runs(name: str, batch: int, rival: str, strided: bool = False) -> Contestants:
    model, network = load(name)
    x = placed(inputs(name, network, batch), strided)
    out = network.run(x)
    contestants: Contestants = {"sylvite": lambda: network.run(x, out=out)}
    if rival == "two_threads":
        return contestants | {rival: on_two_threads(contestants["sylvite"])}

    def bind(session: Any) -> Work:
        feed = {session.get_inputs()[0].name: x}
        check(out.argmax(1), session.run(None, feed)[0].argmax(1))
        return lambda: session.run(None, feed)

    return contestants | {rival: onnx_work(model, bind)}


def contests() -> Iterator[Entry]:
    if not MODELS.is_dir():
        print(f"Skipping networks: {MODELS} is missing; set SYLVITE_TEST_DATA.", file=sys.stderr)
        return
    for name in CONVOLUTIONAL:
        yield Entry("network", name, partial(runs, name, 1, "onnxruntime"))
    for name in DENSE:
        yield Entry("network_dense", name, partial(runs, name, 1, "onnxruntime"))
    for name in CONVOLUTIONAL | DENSE:
        shape = f"{name}_batch{LARGE_BATCH}"
        yield Entry("network_batch", shape, partial(runs, name, LARGE_BATCH, "onnxruntime"))
    for name in "gtsrb_30x30", "xnor_vgg13":
        shape = f"{name}_batch{LARGE_BATCH}"
        yield Entry("network_threads", shape, partial(runs, name, LARGE_BATCH, "two_threads"))


SWEPT: dict[str, Sweeper] = {}
if MODELS.is_dir():
    SWEPT["imported_network"] = lambda s: runs(s.model, s.images, "onnxruntime", is_strided(s))

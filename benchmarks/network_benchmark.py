"""Published networks from end to end, beside ONNX Runtime on the same files."""

import gzip
import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnxruntime

import sylvite
from benchmarks.contest import Contestants, Entry, check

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


def inputs(name: str, network: sylvite.Network, batch: int) -> npt.NDArray[np.float32]:
    images, scale, bias = (CONVOLUTIONAL | DENSE)[name]
    pixels = np.load(MODELS / "data" / f"{images}.npz")["x"][:batch]
    pixels = pixels.reshape(*pixels.shape[:3], -1)
    if pixels.shape[1:] != network.input_shape:
        pixels = pixels.transpose(0, 3, 1, 2)
    return np.ascontiguousarray(pixels.astype(np.float64) * scale + bias, np.float32)


def runs(name: str, batch: int, rival: str) -> Contestants:
    model = gzip.decompress((MODELS / f"{name}.onnx.gz").read_bytes())
    network = sylvite.Network.from_onnx(model)
    x = inputs(name, network, batch)
    out = network.run(x)

    def on_two_threads() -> None:
        sylvite.set_num_threads(2)
        network.run(x, out=out)
        sylvite.set_num_threads(1)

    contestants: Contestants = {"sylvite": lambda: network.run(x, out=out)}
    if rival == "two_threads":
        return contestants | {rival: on_two_threads}

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options)
    feed = {session.get_inputs()[0].name: x}
    check(out.argmax(1), session.run(None, feed)[0].argmax(1))
    return contestants | {rival: lambda: session.run(None, feed)}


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

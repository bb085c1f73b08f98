"""The ONNX files of architectures.py, which are made once and kept under build/."""

import hashlib
import logging
import tempfile
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import numpy.typing as npt

from benchmarks import architectures
from benchmarks.machine import ROOT
from benchmarks.outputs import write_whole

FOLDER = ROOT / "build/networks"


def place_of(name: str) -> Path:
    """It changes with everything that a file depends on."""
    sources = [Path(file).read_text() for file in (architectures.__file__, __file__)]
    versions = map(version, ["torch", "onnxscript", "onnxruntime"])
    digest = hashlib.sha256("".join([*sources, *versions]).encode()).hexdigest()
    return FOLDER / f"{name}.{digest[:12]}.onnx"


def make_room(name: str) -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    for stale in FOLDER.glob(f"{name}.*.onnx"):
        stale.unlink()


def noise(*shape: int) -> npt.NDArray[np.float32]:
    """Inputs like those that the batch norms were calibrated on."""
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def exported(name: str) -> Path:
    if not (path := place_of(name)).exists():
        make_room(name)
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It misses torchvision.
        architectures.export(architectures.calibrated(name), path)
    return path


def quantized(name: str, sample: tuple[int, ...]) -> Path:
    """With uint8 activations and int8 weights, which is what x86's dot products take."""
    from onnxruntime import quantization

    if not (path := place_of(f"{name}_int8")).exists():
        make_room(f"{name}_int8")
        feeds = ({"x": x} for x in noise(8, 1, *sample))
        with tempfile.TemporaryDirectory() as folder:
            draft = Path(folder, "model.onnx")
            quantization.quant_pre_process(exported(name), draft, skip_symbolic_shape=True)
            quantization.quantize_static(
                draft,
                draft,
                SimpleNamespace(get_next=lambda: next(feeds, None)),
                activation_type=quantization.QuantType.QUInt8,
                per_channel=True,
                reduce_range=True,  # Without VNNI, sums of two full products would saturate.
            )
            write_whole({path: draft.read_bytes()})
    return path

"""The machine that the benchmarks run on, and how the contestants are held to equal shares."""

import os
import platform
import re
from datetime import date
from importlib.metadata import version
from pathlib import Path

import sylvite

ROOT = Path(__file__).resolve().parent.parent

ISAS = ["avx512", "avx2", "baseline"]

# ONNX Runtime and USearch have no such settings, and oneDNN none below SSE4.
NUMPY_AVX512 = "X86_V4 AVX512_ICL AVX512_SPR"
PEER_CAPS = {
    "avx2": {
        "ATEN_CPU_CAPABILITY": "avx2",
        "FAISS_SIMD_LEVEL": "AVX2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "NPY_DISABLE_CPU_FEATURES": NUMPY_AVX512,
        "ONEDNN_MAX_CPU_ISA": "AVX2",
    },
    "baseline": {
        "ATEN_CPU_CAPABILITY": "default",
        "FAISS_SIMD_LEVEL": "NONE",
        "MKL_CBWR": "COMPATIBLE",  # On AMD's CPUs, MKL ignores MKL_ENABLE_INSTRUCTIONS.
        "NPY_DISABLE_CPU_FEATURES": f"X86_V3 {NUMPY_AVX512}",
        "ONEDNN_MAX_CPU_ISA": "SSE41",
        "OPENCV_CPU_DISABLE": "AVX2,FMA3,FP16,AVX",
    },
}
UNCAPPED_PEERS = ["onnxruntime", "usearch"]

# Idle OpenMP threads spin for about 0.2 ms: from one call to the next, but not into a rival's turn.
BRIEF_SPINNING = {"GOMP_SPINCOUNT": "10000", "KMP_BLOCKTIME": "200us"}


def available_isas() -> list[str]:
    """The best first. The limits need AVX2, so without it there are none."""
    return ISAS[ISAS.index(sylvite.isa()) :] if sylvite.isa() in ISAS[:-1] else []


def environment(isa: str) -> dict[str, str]:
    """Holds sylvite and its peers to an instruction set, and starts the peers on one thread."""
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    caps = {"SYLVITE_MAX_ISA": isa, **PEER_CAPS.get(isa, {})}
    # OpenCV complains when it is denied what the CPU lacks.
    if isa != "avx512" and "avx512bw" in Path("/proc/cpuinfo").read_text():
        caps["OPENCV_CPU_DISABLE"] = f"AVX512-SKX,{caps.get('OPENCV_CPU_DISABLE', '')}"
    return {**os.environ, **threads, **BRIEF_SPINNING, **caps}


def onednn_version() -> str:
    """That of the oneDNN which the C++ contests were configured with."""
    cache = (ROOT / "build/default/CMakeCache.txt").read_text()
    for folder in re.findall(r"(?m)^dnnl_DIR:\w+=(.*)", cache):
        for file in Path(folder).glob("dnnl-config-version.cmake"):
            return str(re.findall(r'PACKAGE_VERSION "([\d.]+)"', file.read_text())[0])
    return "absent"


def describe_machine() -> dict[str, str]:
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    pins = "".join((ROOT / f"requirements/{n}.txt").read_text() for n in ("peers", "openvino"))
    peers = re.findall(r"(?m)^([\w.-]+)==", pins)
    versions = [
        f"sylvite {sylvite.__version__}",
        f"Python {platform.python_version()}",
        f"oneDNN {onednn_version()}",
        *(f"{name} {version(name)}" for name in ["numpy", *peers]),
    ]
    return {
        "CPU": f"{model}, {len(os.sched_getaffinity(0))} cores, up to {sylvite.isa()}",
        "Date": date.today().isoformat(),
        "Versions": ", ".join(versions),
    }

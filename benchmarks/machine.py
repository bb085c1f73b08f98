"""The machine that the benchmarks run on, and how the contestants are held to equal shares."""

import os
import platform
import re
from datetime import date
from importlib.metadata import version
from pathlib import Path

import sylvite

ROOT = Path(__file__).resolve().parent.parent


def available_isas() -> list[str]:
    return {"avx512": ["avx512", "avx2"], "avx2": ["avx2"]}.get(sylvite.isa(), [])


def environment(isa: str) -> dict[str, str]:
    """Holds sylvite and its peers to an instruction set, and the peers to one thread."""
    caps = {"SYLVITE_MAX_ISA": isa}
    caps |= dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    if isa == "avx2":
        caps |= {
            "ATEN_CPU_CAPABILITY": "avx2",
            "MKL_ENABLE_INSTRUCTIONS": "AVX2",
            "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
            "ONEDNN_MAX_CPU_ISA": "AVX2",
        }
    return {**os.environ, **caps}


def onednn_version() -> str:
    """That of the oneDNN which the C++ contests were configured with."""
    cache = (ROOT / "build/default/CMakeCache.txt").read_text()
    for folder in re.findall(r"(?m)^dnnl_DIR:\w+=(.*)", cache):
        for file in Path(folder).glob("dnnl-config-version.cmake"):
            return str(re.findall(r'PACKAGE_VERSION "([\d.]+)"', file.read_text())[0])
    return "absent"


def describe_machine() -> dict[str, str]:
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    peers = re.findall(r"(?m)^([\w.-]+)==", (ROOT / "requirements/peers.txt").read_text())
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

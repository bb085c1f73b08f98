"""The machine that the benchmarks run on, and how the contestants are held to equal shares."""

import os

import sylvite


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

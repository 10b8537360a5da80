"""The variables that make numerics portable across x86-64 CPUs with AVX2."""

import re

from mlperf_harness.lock.model import Lock

_AVX512_FROM_NUMPY_2_4 = "X86_V4 AVX512_ICL AVX512_SPR"
_AVX512_BEFORE = "AVX512F AVX512CD AVX512_SKX AVX512_CLX AVX512_CNL AVX512_ICL"


def portable_variables(lock: Lock | None) -> dict[str, str]:
    """Each library gets the kernels that all those CPUs have. `lock` is None for an existing image."""
    return {
        "ATEN_CPU_CAPABILITY": "avx2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "OPENBLAS_CORETYPE": "Haswell",
        "OPENBLAS_L2_SIZE": "256",  # OpenBLAS blocks its matrix products by the cache size
        "MKL_CBWR": "COMPATIBLE",
        "NPY_DISABLE_CPU_FEATURES": _numpy_features(lock),
    }


def _numpy_features(lock: Lock | None) -> str:
    """numpy renamed its features in 2.4, and prints a warning about each name that it does not know."""
    versions = [package.version for package in lock.packages if package.name == "numpy"] if lock else []
    if not versions:
        return f"{_AVX512_BEFORE} {_AVX512_FROM_NUMPY_2_4}"
    release = tuple(map(int, re.findall(r"\d{1,9}", versions[0])[:2]))
    return _AVX512_FROM_NUMPY_2_4 if release >= (2, 4) else _AVX512_BEFORE

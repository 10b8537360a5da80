"""The host's half of the pinned machine. images/preload answers a step's questions from what is written here."""

import hashlib
import json
import re
import struct
from collections.abc import Mapping
from pathlib import Path

from mlperf_harness.execution.build import BuiltImage
from mlperf_harness.formats.lock import Lock
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.host.hashing import copy_file
from mlperf_harness.host.home import bundled_dir
from mlperf_harness.trust.agreement import is_portable

METADATA_DATE = 1577836800
"""The first second of 2020."""

_SUITE_RUNTIME = "runtime/torch_setup.py"
"""Code that has this file logs its own weights, and times spans into which nothing else may be added."""

# XLA aborts on a flag that it does not know. So each comes with the first jaxlib and TensorFlow seen to have it.
_XLA_FLAGS = {
    "--xla_cpu_max_isa=AVX2": {"jaxlib": (0, 4, 34), "tensorflow": (2, 22)},
    "--xla_cpu_enable_platform_dependent_math=false": {"jaxlib": (0, 8, 1), "tensorflow": (2, 22)},
}


def pin_machine(recipe: Recipe, built: BuiltImage, folder: Path, name: str) -> dict[str, str]:
    """Write the container's entropy key and number of cores, and return the variables that go with them."""
    key = hashlib.sha256(json.dumps([recipe.seed, name]).encode()).digest()
    (folder / "job/pins").write_bytes(struct.pack("<32sI", key, recipe.threads))
    return {
        **(_kernels(built.lock) if is_portable(recipe.numerics, built.image.platform) else {}),
        **({} if _SUITE_RUNTIME in recipe.code else _python_hooks(built, folder)),
        **_bundled_ffmpeg(built.lock, folder),
        "SOURCE_DATE_EPOCH": str(METADATA_DATE),
        # Or MKL and OpenMP would drop threads to suit the real cores and their load.
        "MKL_DYNAMIC": "FALSE",
        "OMP_DYNAMIC": "FALSE",
    }


def _kernels(lock: Lock | None) -> dict[str, str]:
    """What recipe version 2 adds to the variables that hold x86-64 CPUs to the same kernels."""
    variables = {
        "DNNL_MAX_CPU_ISA": "AVX2",  # the name that oneDNN read before 2.5
        "TF_ENABLE_ONEDNN_OPTS": "0",  # its default follows the CPU
    }
    if flags := xla_flags({package.name: package.version for package in lock.packages} if lock else {}):
        variables["XLA_FLAGS"] = flags
    return variables


def xla_flags(versions: Mapping[str, str]) -> str:
    """The flags that every copy of XLA among these packages knows."""
    copies = [
        (match[1], tuple(map(int, re.findall(r"\d{1,9}", version))))
        for name, version in versions.items()
        if (match := re.fullmatch(r"(jaxlib|tensorflow)([-_](cpu|gpu|base))?", name))
    ]
    known = (flag for flag, since in _XLA_FLAGS.items() if all(have >= since[name] for name, have in copies))
    return " ".join(known) if copies else ""


def _bundled_ffmpeg(lock: Lock | None, folder: Path) -> dict[str, str]:
    """imageio, moviepy and gymnasium write videos with this program, which the preloaded library cannot reach."""
    wheels = (package for package in lock.packages if package.origin == "pypi") if lock else ()
    if not any(wheel.name == "imageio-ffmpeg" and "linux" in wheel.file for wheel in wheels):
        return {}
    copy_file(bundled_dir() / "images/launcher/ffmpeg.py", folder / "job/ffmpeg")
    (folder / "job/ffmpeg").chmod(0o755)
    return {"IMAGEIO_FFMPEG_EXE": "/job/ffmpeg"}


def _python_hooks(built: BuiltImage, folder: Path) -> dict[str, str]:
    """An existing image gets none, since it may keep packages in a user site of its own."""
    if not built.lock:
        return {}
    site = folder / f"job/python/lib/python{built.lock.python}/site-packages"
    copy_file(bundled_dir() / "images/launcher/python_hooks.py", site / "_mlperf_hooks.py")
    (site / "mlperf.pth").write_text("import _mlperf_hooks\n")
    return {"PYTHONUSERBASE": "/job/python"}

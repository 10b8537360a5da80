"""The host's half of the pinned machine. images/preload answers a step's questions from what is written here."""

import hashlib
import json
import struct
from pathlib import Path

from mlperf_harness.execution.build import BuiltImage
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.host.hashing import copy_file
from mlperf_harness.host.home import bundled_dir

METADATA_DATE = 1577836800
"""The first second of 2020."""


def pin_machine(recipe: Recipe, built: BuiltImage, folder: Path, name: str) -> dict[str, str]:
    """Write the container's entropy key and number of cores, and return the variables that go with them."""
    key = hashlib.sha256(json.dumps([recipe.seed, name]).encode()).digest()
    (folder / "job/pins").write_bytes(struct.pack("<32sI", key, recipe.threads))
    return {
        **(_python_hooks(built, folder) if recipe.writable_code else {}),  # `steps` log their own weights
        "SOURCE_DATE_EPOCH": str(METADATA_DATE),
        # Or MKL and OpenMP would drop threads to suit the real cores and their load.
        "MKL_DYNAMIC": "FALSE",
        "OMP_DYNAMIC": "FALSE",
        "TF_ENABLE_ONEDNN_OPTS": "0",  # its default follows the CPU
    }


def _python_hooks(built: BuiltImage, folder: Path) -> dict[str, str]:
    """An existing image gets none, since it may keep packages in a user site of its own."""
    if not built.lock:
        return {}
    site = folder / f"job/python/lib/python{built.lock.python}/site-packages"
    copy_file(bundled_dir() / "images/launcher/python_hooks.py", site / "_mlperf_hooks.py")
    (site / "mlperf.pth").write_text("import _mlperf_hooks\n")
    return {"PYTHONUSERBASE": "/job/python"}

"""The host's half of the pinned machine. images/preload answers a step's questions from what is written here."""

import hashlib
import json
import struct
from pathlib import Path

from mlperf_harness.execution.build import BuiltImage
from mlperf_harness.formats.recipe import Recipe

METADATA_DATE = 1577836800
"""The first second of 2020."""


def pin_machine(recipe: Recipe, built: BuiltImage, folder: Path, name: str) -> dict[str, str]:
    """Write the container's entropy key and number of cores, and return the variables that go with them."""
    key = hashlib.sha256(json.dumps([recipe.seed, name]).encode()).digest()
    (folder / "job/pins").write_bytes(struct.pack("<32sI", key, recipe.threads))
    return {
        "SOURCE_DATE_EPOCH": str(METADATA_DATE),
        # Or MKL and OpenMP would drop threads to suit the real cores and their load.
        "MKL_DYNAMIC": "FALSE",
        "OMP_DYNAMIC": "FALSE",
        "TF_ENABLE_ONEDNN_OPTS": "0",  # its default follows the CPU
    }

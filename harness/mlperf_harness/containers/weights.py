"""Read the digests of weights that images/launcher/python_hooks.py left in a container's trace."""

import hashlib
import re
from collections import defaultdict
from pathlib import Path

from mlperf_harness.containers.engine import TRACE
from mlperf_harness.formats.events import Weights
from mlperf_harness.formats.limits import MIB

_MOST_BYTES = 16 * MIB
_MOST_STEPS = 2000


def logged_weights(folder: Path) -> list[Weights]:
    """One event for each logged step. It covers all the processes that reached that step, in whatever order."""
    path = folder / TRACE / "weights"
    try:
        is_usable = not path.is_symlink() and path.is_file() and path.stat().st_size <= _MOST_BYTES
        text = path.read_bytes() if is_usable else b""
    except PermissionError:
        return []
    digests = defaultdict(list)
    for step, digest in re.findall(rb"^(\d{1,15}) ([0-9a-f]{16})$", text, re.MULTILINE):
        digests[int(step)].append(digest)
    return [
        Weights(
            mlperf="weights",
            step=step,
            digest=hashlib.sha256(b"".join(sorted(found))).hexdigest(),
            processes=min(len(found), 1000),
        )
        for step, found in sorted(digests.items())[:_MOST_STEPS]
    ]

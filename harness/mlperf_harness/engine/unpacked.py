"""Layers unpacked on disk, for the sandbox.

Rehashing a gigabyte before each run would take as long as a `min` run. The kernel sets a file's
change time on every write, and no program can set it back, so a digest of those times shows any
change that went through the file system. `mlperf cache verify` compares the content too.
"""

import os
from pathlib import Path

from blake3 import blake3

from mlperf_harness.console import say
from mlperf_harness.data.store import LAYERS
from mlperf_harness.files.hashing import blake3_file
from mlperf_harness.files.scratch import cache_lock, scratch, write_file
from mlperf_harness.files.tree import list_tree
from mlperf_harness.home import cache_dir
from mlperf_harness.image.layer import unpack_layer
from mlperf_harness.image.model import layer_file


def unpacked_dir() -> Path:
    return cache_dir() / "unpacked"


def unpacked(digest: str) -> Path:
    """The root of a layer's tree, unchanged since it was unpacked."""
    entry = unpacked_dir() / digest.removeprefix("sha256:")
    with cache_lock(f"unpack-{digest}", "unpacking an image"):
        if entry.exists() and _is_untouched(entry):
            return entry / "root"
        with scratch() as work:
            if entry.exists():
                say(f"The unpacked layer {entry.name[:12]} changed on disk. Unpacking it again.")
                entry.rename(work / "changed")
            (work / "new/root").mkdir(parents=True)
            unpack_layer(layer_file(digest), work / "new/root")
            write_file(work / "new/times", _times(work / "new/root"))
            entry.parent.mkdir(exist_ok=True)
            (work / "new").rename(entry)
    return entry / "root"


def _is_untouched(entry: Path) -> bool:
    try:
        return (entry / "times").read_bytes() == _times(entry / "root")
    except OSError:
        return False


def _times(root: Path) -> bytes:
    lines, pending = [], [str(root)]
    while pending:
        with os.scandir(pending.pop()) as entries:
            for entry in entries:
                status = entry.stat(follow_symlinks=False)
                lines.append(f"{entry.name} {status.st_ino} {status.st_size} {status.st_ctime_ns}")
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
    return blake3("\n".join(sorted(lines)).encode(errors="surrogateescape")).hexdigest().encode()


def has_layer_content(entry: Path) -> bool:
    """The thorough check: every file against a fresh copy of its layer."""
    if not LAYERS.checked(entry.name):
        return False
    with scratch() as fresh:
        unpack_layer(layer_file(entry.name), fresh)
        return _is_untouched(entry) and all(
            blake3_file(fresh / name) == blake3_file(entry / "root" / name) for name in list_tree(fresh).files
        )

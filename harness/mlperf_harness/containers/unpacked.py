"""Layers unpacked on disk, for the sandbox.

Rehashing a gigabyte before each run would take as long as a `min` run. The kernel sets a file's
change time on every write, and no program can set it back, so a digest of those times shows any
change that went through the file system. `mlperf cache verify` compares the content too.
"""

import os
from pathlib import Path

from blake3 import blake3

from mlperf_harness.containers.layers import layer_file, unpack_layer
from mlperf_harness.host.files import list_tree
from mlperf_harness.host.hashing import blake3_file
from mlperf_harness.host.scratch import CachedFolders, scratch
from mlperf_harness.host.store import LAYERS


def _times(root: Path) -> str:
    lines, pending = [], [str(root)]
    while pending:
        with os.scandir(pending.pop()) as entries:
            for entry in entries:
                status = entry.stat(follow_symlinks=False)
                lines.append(f"{entry.name} {status.st_ino} {status.st_size} {status.st_ctime_ns}")
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
    return blake3("\n".join(sorted(lines)).encode(errors="surrogateescape")).hexdigest()


UNPACKED = CachedFolders("unpacked", _times)


def unpacked(digest: str) -> Path:
    """The root of a layer's tree, unchanged since it was unpacked."""

    def unpack(root: Path) -> None:
        root.mkdir()
        unpack_layer(layer_file(digest), root)

    return UNPACKED.get(digest, f"unpacked layer {digest.removeprefix('sha256:')[:12]}", unpack)


def has_layer_content(entry: Path) -> bool:
    """The thorough check: every file against a fresh copy of its layer."""
    if not LAYERS.checked(entry.name):
        return False
    with scratch() as fresh:
        unpack_layer(layer_file(entry.name), fresh)
        return UNPACKED.is_intact(entry) and all(
            blake3_file(fresh / name) == blake3_file(entry / "root" / name) for name in list_tree(fresh).files
        )

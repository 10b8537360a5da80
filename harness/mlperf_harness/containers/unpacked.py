"""A cached layer, which is a tar or a listing of shared files: as a stream, and as a tree on disk.

Rehashing a gigabyte before each run would take as long as a `min` run. The kernel sets a file's
change time on every write, and no program can set it back, so a digest of those times shows any
change that went through the file system. `mlperf cache verify` compares the content too.

A listing's tree is made of hard links. Making or removing a link also sets the change time, so such a
tree is rehashed once after another environment has come or gone.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from blake3 import blake3

from mlperf_harness.containers.layers import LayerLostError, layer_file, unpack_layer
from mlperf_harness.containers.parts import (
    DATE,
    has_content,
    listing,
    listing_summary,
    parts_dir,
    require_intact,
    tar_chunks,
)
from mlperf_harness.formats.errors import InputError
from mlperf_harness.host.files import list_tree
from mlperf_harness.host.hashing import CHUNK, blake3_file
from mlperf_harness.host.scratch import CachedFolders, scratch
from mlperf_harness.host.store import LAYERS


@contextmanager
def _opened(folder: str) -> Iterator[int]:
    """A folder's descriptor, with which the kernel need not walk the whole path for each file."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _times(root: Path) -> str:
    lines, pending = [], [str(root)]
    while pending:
        with _opened(folder := pending.pop()) as descriptor, os.scandir(descriptor) as entries:
            for entry in entries:
                status = entry.stat(follow_symlinks=False)
                lines.append(f"{entry.name} {status.st_ino} {status.st_size} {status.st_ctime_ns}")
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{folder}/{entry.name}")
    return blake3("\n".join(sorted(lines)).encode(errors="surrogateescape")).hexdigest()


UNPACKED = CachedFolders("unpacked", _times)


def layer_size(digest: str) -> int | None:
    """The size of a layer's tar, or None if the cache lacks the layer."""
    sha256 = digest.removeprefix("sha256:")
    if summary := listing_summary(digest):
        return summary.bytes
    return LAYERS.path(sha256).stat().st_size if LAYERS.has(sha256) else None


def layer_stream(digest: str) -> tuple[int, Iterator[bytes]]:
    """The size and the bytes of a layer's tar. A damaged layer is reported before the first byte."""
    if summary := listing_summary(digest):
        entries = listing(digest)
        require_intact(entries)
        return summary.bytes, tar_chunks(entries)
    path = layer_file(digest)

    def chunks() -> Iterator[bytes]:
        with path.open("rb") as file:
            while chunk := file.read(CHUNK):
                yield chunk

    return path.stat().st_size, chunks()


def is_intact_layer(digest: str) -> bool:
    """Whether the cache has a layer, rehashed just now."""
    try:
        layer_stream(digest)
    except LayerLostError:
        return False
    return True


def unpacked(digest: str) -> Path:
    """The root of a layer's tree, unchanged since it was unpacked."""
    what = f"unpacked layer {digest.removeprefix('sha256:')[:12]}"
    if listing_summary(digest):
        tree = UNPACKED.get(digest, what, partial(_link_tree, digest), partial(_is_listed_tree, digest))
        listing_summary(digest)  # marks the parts as used later, since dropping them first would free nothing
        return tree

    def unpack(root: Path) -> None:
        root.mkdir()
        unpack_layer(layer_file(digest), root)

    return UNPACKED.get(digest, what, unpack)


def _link_tree(digest: str, root: Path) -> None:
    """A listing names each folder before its content, and nothing behind a link."""
    entries, store = listing(digest), parts_dir()
    root.mkdir()
    for entry in entries:
        path = f"{root}/{entry.path}"
        if entry.kind == "folder":
            os.mkdir(path)  # noqa: PTH102
            os.chmod(path, entry.mode)  # noqa: PTH101
        elif entry.kind == "link":
            os.symlink(entry.source, path)  # noqa: PTH211
        else:
            with suppress(FileNotFoundError):  # the check below then drops the part
                _link_or_copy(f"{store}/{entry.source}", path)
    for entry in entries:
        if entry.kind == "folder":
            os.utime(f"{root}/{entry.path}", (DATE, DATE))
    require_intact(entries)


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except FileExistsError:
        raise  # two names that differ only in case, and the first could be a link
    except OSError:  # a file system without hard links
        shutil.copy2(source, target)


def _is_listed_tree(digest: str, root: Path) -> bool:
    entries = listing(digest)
    if sum(len(folders) + len(files) for _, folders, files in os.walk(root)) != len(entries):
        return False
    for entry in entries:
        path = f"{root}/{entry.path}"
        if entry.kind == "file":
            right = has_content(path, entry)
        elif entry.kind == "link":
            right = os.path.islink(path) and os.readlink(path) == entry.source  # noqa: PTH114, PTH115
        else:
            right = os.path.isdir(path) and not os.path.islink(path)  # noqa: PTH112, PTH114
        if not right:
            return False
    return True


def has_layer_content(entry: Path) -> bool:
    """The thorough check: every file against its listing, or against a fresh copy of its layer."""
    with suppress(LayerLostError):
        if listing_summary(entry.name):
            return _is_listed_tree(entry.name, entry / "root")
    if not LAYERS.checked(entry.name):
        return False
    with scratch() as fresh:
        unpack_layer(layer_file(entry.name), fresh)
        return UNPACKED.is_intact(entry) and all(
            blake3_file(fresh / name) == blake3_file(entry / "root" / name) for name in list_tree(fresh).files
        )


def image_folders(roots: Sequence[Path], names: Iterable[str]) -> Iterator[tuple[str, Path]]:
    """Where each named folder or link of an image lies. Our layers never overlap, so one layer has it all."""
    for name in names:
        for root in reversed(roots):
            if (root / "opt").is_symlink():
                raise InputError("The image's /opt is a link.")
            if (root / name).is_symlink() or (root / name).is_dir():
                yield name, root / name
                break

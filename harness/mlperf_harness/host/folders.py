"""A dataset of many files, which is pinned by one hash: that of the tar that holds its files.

The tar has regular files only, in the order of `folder_files`, with no owners and no times. It is hashed
as a stream, and is written only when a package or a cluster needs it. A run mounts the cache's copy of
the folder, so nothing here keeps more than one folder's names in memory.
"""

import hashlib
import os
import tarfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from blake3 import blake3

from mlperf_harness.formats import limits
from mlperf_harness.formats.base import Model, relative_path, value_digest
from mlperf_harness.formats.datasets import DataFile, FolderSummary
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.statement import FileDigest
from mlperf_harness.host.console import progress
from mlperf_harness.host.hashing import CHUNK
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.scratch import CachedFolders, remove_tree, write_file
from mlperf_harness.host.tar import tar_header
from mlperf_harness.trust.stored_models import is_checkpoint

_BLOCK = tarfile.BLOCKSIZE
_MODELS_NAMED = 10
Member = tuple[str, int, Callable[[int], bytes]]
"""A file's name, its size, and a function that reads on in it."""


class FolderPin(Model):
    digest: FileDigest
    summary: FolderSummary


def folder_files(folder: Path, *, hidden: bool = False) -> Iterator[str]:
    """The names below a folder, sorted within each folder. Hidden files are no part of a dataset.

    Links are followed, since large splits often lie on another disk.
    """

    def walk(prefix: str, above: tuple[Path, ...]) -> Iterator[str]:
        if (real := (folder / prefix).resolve()) in above:
            raise InputError(f"{folder / prefix} is a link to a folder that holds it.")
        names, folders = [], set()
        with os.scandir(real) as entries:
            for entry in entries:
                if hidden or not entry.name.startswith("."):
                    if entry.is_file():
                        names.append(entry.name)
                    elif entry.is_dir():
                        names.append(entry.name)
                        folders.add(entry.name)
        names.sort()
        for name in names:
            if name in folders:
                yield from walk(f"{prefix}{name}/", (*above, real))
            else:
                yield prefix + name

    for count, name in enumerate(walk("", ())):
        if count >= limits.DATASET_FILES:
            raise InputError(f"{folder} holds more than the limit of {limits.DATASET_FILES:,} files.")
        yield name


def folder_members(folder: Path, *, hidden: bool = False) -> Iterator[Member]:
    root = f"{folder}/"
    for name in folder_files(folder, hidden=hidden):
        descriptor = os.open(root + name, os.O_RDONLY)
        try:
            yield name, os.fstat(descriptor).st_size, lambda count: os.read(descriptor, count)  # noqa: B023
        finally:
            os.close(descriptor)


def tar_members(archive: Path) -> Iterator[Member]:
    with tarfile.open(archive, "r:", encoding="utf-8") as tar:
        while entry := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]  # it would keep every entry
            if not entry.isreg() or entry.issparse() or not (content := tar.extractfile(entry)):
                raise InputError(f"The archive's entry {entry.name!r} is no regular file.")
            yield entry.name, entry.size, content.read


def _stream(
    members: Iterable[Member], sinks: Sequence[Callable[[bytes], object]], copy: Path | None = None
) -> int:
    """Give the members' tar to each sink, and return its size. The folder `copy` gets the very same bytes."""
    pending, total, parent = bytearray(), 0, None

    def flush() -> None:
        nonlocal total
        chunk = bytes(pending)
        for sink in sinks:
            sink(chunk)
        total += len(chunk)
        pending.clear()

    for name, size, read in members:
        pending += tar_header(name, tarfile.REGTYPE, 0o644, size)
        target, left = None, size
        if copy:
            if parent != (parent := name.rpartition("/")[0]):
                (copy / parent).mkdir(parents=True, exist_ok=True)
            target = os.open(f"{copy}/{name}", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o444)
        try:
            while left:
                if not (chunk := read(min(CHUNK, left))):
                    raise InputError(f"{name} became shorter while it was read.")
                left -= len(chunk)
                pending += chunk
                while target is not None and chunk:
                    chunk = chunk[os.write(target, chunk) :]
                if len(pending) >= CHUNK:
                    flush()
        finally:
            if target is not None:
                os.close(target)
        pending += bytes(-size % _BLOCK)
        if len(pending) >= CHUNK:
            flush()
    pending += bytes(2 * _BLOCK)
    flush()
    return total


def pin_members(
    members: Iterable[Member], *, copy: Path | None = None, tar: IO[bytes] | None = None
) -> FolderPin:
    """Hash the members. `copy` is a folder to write them into, and `tar` a file for their archive."""
    sha, blake, count = hashlib.sha256(), blake3(), 0
    models: list[str] = []

    def checked() -> Iterator[Member]:
        nonlocal count
        for member in members:
            try:
                relative_path(member[0])
            except ValueError as error:
                raise InputError(f"A dataset's file cannot be pinned: {error}.") from error
            if (count := count + 1) > limits.DATASET_FILES:
                raise InputError(f"The dataset has more than the limit of {limits.DATASET_FILES:,} files.")
            if len(models) < _MODELS_NAMED and is_checkpoint(member[0]):
                models.append(member[0])
            yield member

    size = _stream(checked(), [sha.update, blake.update, *([tar.write] if tar else [])], copy)
    digest = FileDigest(sha256=sha.hexdigest(), blake3=blake.hexdigest(), bytes=size)
    return FolderPin(digest=digest, summary=FolderSummary(files=count, models=tuple(models)))


def pin_folder(folder: Path) -> FolderPin:
    """Hash an author's folder, reading it again only if a file's size or times have changed.

    This only tells whether a lock is stale. What a run reads is hashed as it is copied, and before each use.
    """
    times, root = blake3(), f"{folder}/"
    for name in folder_files(folder):
        status = os.stat(root + name)  # noqa: PTH116
        facts = f"{name}\0{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}\0"
        times.update(os.fsencode(facts))
    note = cache_dir() / "derived" / f"folder-{times.hexdigest()}"
    with suppress(OSError, ValueError):
        return FolderPin.model_validate_json(note.read_bytes())
    with progress(f"Hashing {folder.name}"):
        pin = pin_members(folder_members(folder))
    for path in (note, _pin_note(pin.digest.sha256)):
        write_file(path, pin.to_json())
    return pin


def _pin_note(sha256: str) -> Path:
    return cache_dir() / "derived" / f"folder-sha256-{sha256}"


def copy_folder(folder: Path, sha256: str, copy: Path) -> FolderPin:
    """Copy a folder, and hash what is copied. If this machine pinned it, the fast hash is enough to know it."""
    with suppress(FileNotFoundError, ValueError):
        pin, blake = FolderPin.model_validate_json(_pin_note(sha256).read_bytes()), blake3()
        _stream(folder_members(folder), [blake.update], copy)
        if blake.hexdigest() == pin.digest.blake3:
            return pin
    remove_tree(copy)
    return pin_members(folder_members(folder), copy=copy)


def _rehash(root: Path) -> str:
    blake = blake3()
    with suppress(InputError):
        _stream(folder_members(root, hidden=True), [blake.update])
    return blake.hexdigest()


FOLDERS = CachedFolders("folders", _rehash)
"""The cache's copies. Each one's stamp is the BLAKE3 of its tar."""


def folder_key(file: DataFile) -> str:
    """The key of a pinned folder's copy in the cache.

    A copy is checked against all that a recipe says of it, so the key covers all that.
    """
    return value_digest([file.sha256, file.bytes, file.folder and file.folder.model_dump()])


def cached_folder(file: DataFile) -> Path:
    """Where the cache's copy is, if it has one. It has not been rehashed."""
    return FOLDERS.folder / folder_key(file).removeprefix("sha256:") / "root"

"""Layers that are stored as lists of files, so that environments share the files.

A part is a set of files that is stored once, such as one unpacked package or its bytecode. Its files
are numbered, so no name that a package chooses reaches the host's disk here. A listing says which
file of which part lies at each path of a layer. The layer's digest is that of the tar that the listing
describes, but the tar is written only for an export.
"""

import functools
import hashlib
import io
import json
import os
import tarfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, Literal, NamedTuple

from blake3 import blake3

from mlperf_harness.containers.layers import LayerLostError, LayerPaths, require_room_in_layer
from mlperf_harness.formats.base import Hex256, Model
from mlperf_harness.formats.errors import InputError
from mlperf_harness.host.console import say
from mlperf_harness.host.hashing import CHUNK
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.leases import GROWN, hold
from mlperf_harness.host.scratch import cache_lock, discard, scratch
from mlperf_harness.host.tar import tar_header

DATE = 946684800
"""Of every file: 1 January 2000. Zip files, and so wheels, cannot hold a file from before 1980."""
_KINDS = {"folder": tarfile.DIRTYPE, "link": tarfile.SYMTYPE, "file": tarfile.REGTYPE}


class Entry(NamedTuple):
    path: str
    kind: Literal["folder", "link", "file"]
    mode: int
    size: int = 0
    source: str = ""
    """A link's target, or where a file is stored, as PART/NUMBER."""
    blake3: str = ""

    @property
    def part(self) -> str:
        return self.source.partition("/")[0]


class Summary(Model):
    """What a run needs to know of a listing, without reading its entries."""

    bytes: int
    parts: tuple[Hex256, ...]


def parts_dir() -> Path:
    return cache_dir() / "parts"


def listings_dir() -> Path:
    return cache_dir() / "listings"


class PartWriter:
    """It has the methods of a `LayerWriter`."""

    def __init__(self, key: str, folder: Path) -> None:
        self.entries: list[Entry] = []
        self._key, self._folder, self._bytes = key, folder, 0

    def folder(self, path: str, mode: int = 0o755) -> None:
        self._add(Entry(path, "folder", mode))

    def link(self, path: str, target: str) -> None:
        self._add(Entry(path, "link", 0o777, source=target))

    def text(self, path: str, content: bytes, *, executable: bool = False) -> None:
        self.file(path, io.BytesIO(content), len(content), executable=executable)

    def file(self, path: str, content: IO[bytes], size: int, *, executable: bool = False) -> None:
        self._bytes += size
        require_room_in_layer(self._bytes, len(self.entries))
        number, mode, digest, left = len(self.entries), 0o755 if executable else 0o644, blake3(), size
        with open(f"{self._folder}/{number}", "xb") as file:  # noqa: PTH123
            while left and (chunk := content.read(min(CHUNK, left))):
                file.write(chunk)
                digest.update(chunk)
                left -= len(chunk)
            file.flush()
            os.fchmod(file.fileno(), mode)
            os.utime(file.fileno(), (DATE, DATE))
        if left:
            raise InputError(f"{path} is shorter than its archive says.")
        self._add(Entry(path, "file", mode, size, f"{self._key}/{number}", digest.hexdigest()))

    def _add(self, entry: Entry) -> None:
        require_room_in_layer(self._bytes, len(self.entries))
        self.entries.append(entry)


def cached_part(key: str) -> list[Entry] | None:
    hold(parts_dir() / key)
    return _read_entries(parts_dir() / key)


def part(key: str, fill: Callable[[PartWriter], None]) -> list[Entry]:
    """The entries of a part, which `fill` writes if the cache lacks it. `key` covers all that `fill` uses."""
    with cache_lock(f"part-{key}", "unpacking the same package"):
        if (entries := cached_part(key)) is None:
            with scratch() as work:
                (work / "new").mkdir()
                writer = PartWriter(key, work / "new")
                fill(writer)
                entries = writer.entries
                _publish(work / "new", entries, parts_dir() / key)
        return entries


def _publish(draft: Path, entries: Sequence[Entry], target: Path) -> None:
    text = json.dumps(entries, separators=(",", ":")).encode()
    (draft / "entries").write_bytes(blake3(text).hexdigest().encode() + b"\n" + text)
    target.parent.mkdir(exist_ok=True)
    if target.exists():
        discard(target)
    draft.rename(target)
    GROWN.set()


def _read_entries(folder: Path) -> list[Entry] | None:
    try:
        digest, _, text = (folder / "entries").read_bytes().partition(b"\n")
    except FileNotFoundError:
        return None
    return list(_parsed(text)) if blake3(text).hexdigest().encode() == digest else None


@functools.lru_cache(4)
def _parsed(text: bytes) -> tuple[Entry, ...]:
    """A build reads the same listing several times."""
    return tuple(map(Entry._make, json.loads(text)))


def compose(entries: Iterable[Entry]) -> str:
    """Cache the listing of a layer, and return the layer's digest. The first entry to name a path wins."""
    paths, listed = LayerPaths(), []
    for entry in entries:
        if (parents := paths.claim(entry.path, folder=entry.kind == "folder")) is not None:
            listed += [*(Entry(parent, "folder", 0o755) for parent in parents), entry]
    require_room_in_layer(sum(entry.size for entry in listed), len(listed))
    sha256, size = _hash_aside(tar_chunks(listed))
    target = listings_dir() / sha256
    hold(target)
    summary = Summary(bytes=size, parts=tuple({entry.part: None for entry in listed if entry.kind == "file"}))
    with cache_lock(f"listing-{target.name}", "building the same image"), scratch() as work:
        if _read_entries(target) is None or listing_summary(target.name) is None:
            (work / "new").mkdir()
            (work / "new/summary").write_bytes(summary.to_json())
            _publish(work / "new", listed, target)
    return f"sha256:{target.name}"


def _hash_aside(chunks: Iterator[bytes]) -> tuple[str, int]:
    """A stream's SHA-256 and size. A second core hashes each batch while the next one is read."""
    digest, size, hashed, batch = hashlib.sha256(), 0, 0, []
    with ThreadPoolExecutor(1) as pool:
        previous = pool.submit(digest.update, b"")
        for chunk in chunks:
            batch.append(chunk)
            if (size := size + len(chunk)) - hashed >= 4 * CHUNK:
                previous.result()
                previous, batch, hashed = pool.submit(digest.update, b"".join(batch)), [], size
    digest.update(b"".join(batch))
    return digest.hexdigest(), size


def listing_summary(digest: str) -> Summary | None:
    """A cached layer's summary, or None unless its listing and all its parts are cached.

    They then stay in the cache while this process lives.
    """
    folder = listings_dir() / digest.removeprefix("sha256:")
    hold(folder)
    with suppress(OSError, ValueError):
        summary = Summary.model_validate_json((folder / "summary").read_bytes())
        parts = [parts_dir() / key for key in summary.parts]
        for path in parts:
            hold(path)
        return summary if all(path.is_dir() for path in parts) else None
    return None


def listing(digest: str) -> list[Entry]:
    folder = listings_dir() / digest.removeprefix("sha256:")
    if (entries := _read_entries(folder)) is None:
        discard(folder)
        raise LayerLostError(
            f"The layer {folder.name[:12]} is no longer in the cache.", "Run the command again."
        )
    return entries


def tar_chunks(entries: Sequence[Entry]) -> Iterator[bytes]:
    """The layer's tar. Each file is checked as it is read."""
    store = parts_dir()
    for entry in entries:
        target = entry.source if entry.kind == "link" else ""
        yield tar_header(entry.path, _KINDS[entry.kind], entry.mode, entry.size, target, DATE)
        if entry.kind == "file":
            digest = blake3()
            for chunk in _chunks(f"{store}/{entry.source}"):
                digest.update(chunk)
                yield chunk
            if digest.hexdigest() != entry.blake3:
                require_intact(entries)
                raise LayerLostError(f"{entry.path} changed while it was read.", "Run the command again.")
            yield bytes(-entry.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def read_entry(entry: Entry) -> bytes:
    content = b"".join(_chunks(f"{parts_dir()}/{entry.source}"))
    if blake3(content).hexdigest() != entry.blake3:
        require_intact([entry])
    return content


def _chunks(path: str) -> Iterator[bytes]:
    """Nothing, if the file is gone."""
    try:
        descriptor = os.open(path, os.O_RDONLY)  # a file object would double the time that a small file takes
    except FileNotFoundError:
        return
    try:
        while chunk := os.read(descriptor, CHUNK // 4):  # small enough to stay in the processor's cache
            yield chunk
    finally:
        os.close(descriptor)


def has_content(path: str, entry: Entry) -> bool:
    """Whether `path` is a regular file with the entry's mode and bytes."""
    try:
        if os.lstat(path).st_mode != 0o100000 | entry.mode:
            return False
    except FileNotFoundError:
        return False
    digest = blake3()
    for chunk in _chunks(path):
        digest.update(chunk)
    return digest.hexdigest() == entry.blake3


def require_intact(entries: Iterable[Entry]) -> None:
    """Rehash the entries' files, and drop each part that has a damaged one."""
    store, files = parts_dir(), [entry for entry in entries if entry.kind == "file"]

    def wrong(large: bool) -> dict[str, str]:
        chosen = (entry for entry in files if (entry.size >= CHUNK) == large)
        return {
            entry.part: entry.path for entry in chosen if not has_content(f"{store}/{entry.source}", entry)
        }

    with ThreadPoolExecutor(1) as pool:  # hashing a large file leaves Python free for the small ones
        among_large = pool.submit(wrong, True)
        damaged = wrong(False) | among_large.result()
    for key, path in damaged.items():
        say(f"The cached file /{path} is damaged: it changed on disk. Replacing it.")
        discard(store / key)
    if damaged:
        raise LayerLostError("Some files of the image were damaged in the cache.", "Run the command again.")


def is_intact_part(folder: Path) -> bool:
    entries = _read_entries(folder)
    files = (entry for entry in entries or () if entry.kind == "file")
    return entries is not None and all(has_content(f"{folder.parent}/{e.source}", e) for e in files)

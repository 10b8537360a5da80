"""Put a pinned file in the cache, from the first place that has the right bytes."""

import bz2
import gzip
import io
import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING
from urllib.parse import quote

from mlperf_harness.formats.base import value_digest
from mlperf_harness.formats.datasets import DataFile, Excerpt, Source
from mlperf_harness.formats.errors import CheckError, MachineError, OfflineError
from mlperf_harness.formats.limits import MIB
from mlperf_harness.formats.recipe import Input
from mlperf_harness.formats.statement import FileDigest
from mlperf_harness.host.addresses import shown_url
from mlperf_harness.host.console import human_bytes, progress, say
from mlperf_harness.host.folders import (
    FOLDERS,
    FolderPin,
    cached_folder,
    copy_folder,
    folder_key,
    folder_members,
    pin_members,
    tar_members,
)
from mlperf_harness.host.hashing import hash_file, hash_stream
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.scratch import cache_lock, remove_tree, scratch, scratch_dir, sweep
from mlperf_harness.host.store import DATA, Store
from mlperf_harness.host.trim import trim_cache
from mlperf_harness.host.variables import is_http_address

if TYPE_CHECKING:
    from mlperf_harness.host.download import Reach

_EXCERPTED_BYTES = 256 * MIB


@dataclass(frozen=True)
class Origins:
    """Where data may come from, besides a recipe's own addresses."""

    mirrors: tuple[str, ...] = ()
    local: Mapping[str, Path] = field(default_factory=dict)
    """Bundled, packaged or the author's own files, by the SHA-256 that they should have."""


@dataclass(frozen=True)
class Place:
    where: Path | str
    source: Source | None = None
    """How to unpack it. None means that it is the content itself."""
    reach: "Reach" = "anywhere"
    """An address that a program chose must not lead into this machine's own network."""
    is_carried: bool = False
    """Whether it came with the recipe, so that wrong bytes there are no fault of a mirror or a proxy."""


def places(dataset: str, file: DataFile, origins: Origins) -> list[Place]:
    """The places where a dataset's file may be found, in the order in which they are tried."""
    found = [Place(origins.local[file.sha256], is_carried=True)] if file.sha256 in origins.local else []
    if file.requested:
        found += [Place(where, reach="mirror") for where in in_mirrors(file.name, origins.mirrors)]
        return found + [Place(source.url, source, "public") for source in file.sources]
    if file.folder and cached_folder(file).is_dir():
        found.append(Place(cached_folder(file)))
    names: dict[str, Source | None] = {source.file_name: source for source in file.sources}
    names.setdefault(file.name, None)
    for mirror in origins.mirrors:
        for name, source in names.items():
            if mirror.startswith(("http://", "https://")):
                found.append(Place(f"{mirror.rstrip('/')}/{dataset}/{quote(name)}", source))
            elif (path := Path(mirror.removeprefix("file://")).expanduser() / dataset / name).is_file():
                found.append(Place(path, source))
            elif file.folder and path.parent.is_dir():
                found.append(Place(path.parent))
    return found + [Place(source.url, source) for source in file.sources]


def in_mirrors(name: str, mirrors: Sequence[str]) -> Iterator[Path | str]:
    """Where the user's mirrors may hold a file that goes by HOST/PATH."""
    for mirror in mirrors:
        if mirror.startswith(("http://", "https://")):
            yield f"{mirror.rstrip('/')}/{quote(name)}"
        elif os.path.isfile(path := Path(mirror.removeprefix("file://")).expanduser() / name):  # noqa: PTH113
            yield path  # unlike Path.is_file, that call takes a name that is too long for a missing file


def keep_text(text: str) -> None:
    """Put a reply that is pinned by its own text in the cache."""
    if not DATA.checked(hash_stream(io.BytesIO(text.encode())).sha256):
        with scratch() as work:
            (work / "draft").write_bytes(text.encode())
            DATA.add(work / "draft", hash_file(work / "draft"))


def fetch_input(item: Input, origins: Origins) -> dict[str, FileDigest]:
    """The digests of a dataset's files, each rehashed or fetched just now."""
    sweep(scratch_dir())
    for text in {download.body_text for download in item.downloads}:
        if text is not None:
            keep_text(text)
    digests = {file.name: DATA.checked(file.sha256) for file in item.files}
    if missing := [file for file in item.files if digests[file.name] is None]:
        _require_room(item.id, sum(file.bytes for file in missing))
        with progress(f"Fetching {item.id}") as advance:
            for done, file in enumerate(missing):
                name = file.sources[0].file_name if file.sources else file.name

                def on_bytes(count: int, done: int = done, name: str = name) -> None:
                    advance(done, len(missing), f"{name} {human_bytes(count)}")

                digests[file.name] = obtain(
                    DATA, file, places(item.id, file, origins), _how_to_supply(item, file), on_bytes
                )
        trim_cache()
    return {name: digest for name, digest in digests.items() if digest}


def _how_to_supply(item: Input, file: DataFile) -> str:
    names = dict.fromkeys(source.file_name for source in file.sources) or [file.name]
    spots = [f"DIR/{item.id}/{'' if file.folder else name}" for name in names]
    where = f"DIR/{file.name}" if file.requested else " or ".join(spots)
    page = f" Its page is {shown_url(item.dossier.source)}" if is_http_address(item.dossier.source) else ""
    return (
        f"Put a copy at {where}, and pass --mirror DIR or set MLPERF_MIRROR."
        f" Its hash is checked, so any source will do.{page}"
    )


def cache_input(item: Input, origins: Origins) -> None:
    """Put a dataset in the cache, in the form in which a run uses it."""
    (fetch_folder if item.folder else fetch_input)(item, origins)


def fetch_folder(item: Input, origins: Origins) -> tuple[Path, FileDigest]:
    """The cache's copy of a folder that is pinned by one hash, and its digests. It was hashed just now."""
    [file] = item.files

    def is_pinned(pin: FolderPin) -> bool:
        return (pin.digest.sha256, pin.digest.bytes, pin.summary) == (file.sha256, file.bytes, file.folder)

    def make(root: Path) -> str:
        _require_room(item.id, file.bytes)
        found = [place.where for place in places(item.id, file, origins)]
        with progress(f"Copying {item.id} into the cache"):
            for folder in (where for where in found if isinstance(where, Path) and where.is_dir()):
                if is_pinned(pin := copy_folder(folder, file.sha256, root)):
                    return pin.digest.blake3
                remove_tree(root)
            fetch_input(item, origins)  # if that fails, it says what was wrong with each place
            with suppress(tarfile.TarError, FileExistsError, NotADirectoryError):
                if is_pinned(pin := pin_members(tar_members(DATA.path(file.sha256)), copy=root)):
                    return pin.digest.blake3
        raise CheckError(f"{file.name} does not hold the folder that the recipe describes.")

    root = FOLDERS.get(folder_key(file), f"cached copy of {item.id}", make)
    return root, FileDigest(sha256=file.sha256, blake3=(root.parent / "stamp").read_text(), bytes=file.bytes)


def _require_room(dataset: str, size: int) -> None:
    cache_dir().mkdir(parents=True, exist_ok=True)
    if (free := shutil.disk_usage(cache_dir()).free) < size:
        raise MachineError(
            f"{dataset} needs {human_bytes(size)} of disk, and {human_bytes(free)} is free.",
            "Free some space, or point XDG_CACHE_HOME at a larger disk.",
        )


def obtain(
    store: Store, file: DataFile, candidates: Sequence[Place], remedy: str, on_bytes: Callable[[int], None]
) -> FileDigest:
    from mlperf_harness.host.download import DownloadError, TooLargeError, is_offline

    failures: list[str] = []
    mismatch, carried_mismatch, changed, offline = False, False, False, bool(candidates)
    with cache_lock(file.sha256, f"fetching {file.name}"), scratch() as work:
        if digest := store.checked(file.sha256):
            return digest
        for place in candidates:
            try:
                with _local_copy(file, place, on_bytes) as raw, (work / "draft").open("wb") as draft:
                    if raw.is_dir():
                        digest = pin_members(folder_members(raw), tar=draft).digest
                    else:
                        digest = _derive(raw, file, place.source, draft)
                if digest.sha256 == file.sha256:
                    for unfinished in _downloads().glob(f"{file.sha256}-*"):
                        unfinished.unlink()
                    store.add(work / "draft", digest)
                    if isinstance(place.where, str):
                        store.note_download(file.sha256)
                    for failure in failures if mismatch else ():
                        say(f"Passed over {failure}.")
                    return digest
                raise _WrongContentError(f"its SHA-256 is {digest.sha256}, and should be {file.sha256}")
            except (DownloadError, _WrongContentError) as error:
                mismatch |= isinstance(error, _WrongContentError)
                carried_mismatch |= place.is_carried and isinstance(error, _WrongContentError)
                changed |= place.reach == "public" and isinstance(error, _WrongContentError | TooLargeError)
                offline &= is_offline(error.__cause__)
                failures.append(f"{shown_url(str(place.where))}: {error}")
    reasons = "".join(f"\n  {failure}" for failure in failures) or " It has no address, and no mirror has it."
    if changed:
        raise MachineError(
            f"The download {shown_url(file.sources[-1].url)} has changed since it was pinned,"
            f" which is no fault of the run.{reasons}",
            f"Ask the author for the pinned file. {remedy}",
        )
    message = f"{file.name} could not be fetched.{reasons}"
    if mismatch and not file.requested:
        raise CheckError(message, remedy, uncertain=not carried_mismatch)
    raise (OfflineError if offline else MachineError)(message, remedy)


def _downloads() -> Path:
    return cache_dir() / "downloads"


class _WrongContentError(Exception):
    """A place gave something, but not the pinned bytes."""


@contextmanager
def _local_copy(file: DataFile, place: Place, on_bytes: Callable[[int], None]) -> Iterator[Path]:
    from mlperf_harness.host.download import DownloadError, download

    if isinstance(place.where, Path):
        if not (place.where.is_file() or (file.folder and place.where.is_dir())):
            raise DownloadError("there is no such file")
        yield place.where
        return
    source = place.source
    packed = source is not None and (source.member is not None or file.excerpt is not None)
    most = max(
        2 * file.bytes + MIB, _EXCERPTED_BYTES if packed else 0, (source and source.download_bytes) or 0
    )
    partial = _downloads() / f"{file.sha256}-{value_digest(place.where)[-16:]}"
    partial.parent.mkdir(parents=True, exist_ok=True)
    # An unfinished download stays, for the next try to resume.
    download(place.where, partial, most, on_bytes, place.reach)
    try:
        yield partial
    finally:
        partial.unlink(missing_ok=True)


def _derive(raw: Path, file: DataFile, source: Source | None, draft: IO[bytes]) -> FileDigest:
    """Decompress or excerpt, never writing more than the pinned size."""
    try:
        with _unpacked(raw, source) as stream:
            content = io.BytesIO(_excerpt(stream, file.excerpt)) if source and file.excerpt else stream
            digest = hash_stream(content, draft, most=2 * file.bytes + MIB)
            if content.read(1):
                raise _WrongContentError(f"it holds far more than the pinned {file.bytes:,} bytes")
            return digest
    except (EOFError, KeyError, RuntimeError, UnicodeError, zipfile.BadZipFile, zlib.error) as error:
        raise _WrongContentError(f"it cannot be unpacked ({error})") from error
    except OSError as error:
        if error.errno is not None:
            raise
        raise _WrongContentError(f"it cannot be unpacked ({error})") from error


@contextmanager
def _unpacked(raw: Path, source: Source | None) -> Iterator[IO[bytes]]:
    if source and source.member:
        with zipfile.ZipFile(raw) as archive, archive.open(source.member) as member:
            yield member
    else:
        openers: dict[str | None, Callable[..., object]] = {"gzip": gzip.open, "bzip2": bz2.open, None: open}
        with openers[source.unpack if source else None](raw, "rb") as stream:  # type: ignore[attr-defined]
            yield stream


def _excerpt(stream: IO[bytes], excerpt: Excerpt) -> bytes:
    text = io.TextIOWrapper(io.BytesIO(stream.read(_EXCERPTED_BYTES)), encoding="utf-8").read()
    if (start := text.find(excerpt.start)) < 0:
        raise _WrongContentError(f"it does not hold the words {excerpt.start!r}")
    return text[start : start + excerpt.characters].encode()

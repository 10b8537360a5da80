"""Keep the cache under its limit, by dropping what was used longest ago.

Only what can be downloaded or made again is counted and dropped. A user's own data, data that came
from a folder, and unfinished work are in none of the lists below.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.limits import GIB
from mlperf_harness.formats.workloads import Size
from mlperf_harness.host.console import human_bytes, say
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.leases import GROWN, entries_in_use
from mlperf_harness.host.scratch import scratch
from mlperf_harness.host.store import DATA, LAYERS, PACKAGES, Store, hashes_in

DEFAULT_LIMIT = 20 * GIB
_FOLDERS = ("unpacked", "listings", "parts", "prepared")


@dataclass(frozen=True)
class _Entry:
    folder: Path
    name: str
    bytes: int
    store: Store | None = None

    def last_use(self) -> int:
        try:
            return (
                self.store.last_use(self.name) if self.store else (self.folder / self.name).stat().st_mtime_ns
            )
        except FileNotFoundError:
            return 0


def cache_limit() -> int:
    text = os.environ.get("MLPERF_CACHE_LIMIT")
    try:
        limit: int = TypeAdapter(Size).validate_python(text) if text else DEFAULT_LIMIT
    except ValidationError as error:
        raise InputError(
            f"MLPERF_CACHE_LIMIT is {text!r}, which is not a size.", "Write it like 50GiB."
        ) from error
    return limit


def trim_cache_if_grown() -> None:
    """Trim the cache, but only if this process has added to it.

    Measuring the cache is too slow to do after every run.
    """
    if GROWN.is_set():
        GROWN.clear()
        trim_cache()


def trim_cache() -> None:
    limit = cache_limit()
    if sum(entry.bytes for entry in _entries()) <= limit:
        return
    freed = 0
    # The slow part, deleting the files, comes when the scratch folder ends and others no longer wait.
    with scratch() as trash, entries_in_use(cache_dir()) as in_use:
        entries = sorted(_entries(), key=_Entry.last_use)
        excess = sum(entry.bytes for entry in entries) - limit
        for number, entry in enumerate(entries):
            if freed < excess and f"{entry.folder.name}/{entry.name}" not in in_use:
                with suppress(FileNotFoundError):
                    (entry.folder / entry.name).rename(trash / str(number))
                    freed += entry.bytes
                if entry.store:
                    entry.store.remove(entry.name)
    if freed:
        say(
            f"The cache passed its limit of {human_bytes(limit)}, so the {human_bytes(freed)} that were used"
            " longest ago were dropped. MLPERF_CACHE_LIMIT sets that limit."
        )


def _entries() -> Iterator[_Entry]:
    """Each edit of a script adds a layer and so comes here, where pathlib would take most of the time."""
    for store, names in ((LAYERS, LAYERS), (PACKAGES, PACKAGES), (DATA, DATA.downloaded())):
        folder = store.folder
        for name in names:
            with suppress(FileNotFoundError):
                yield _Entry(folder, name, os.lstat(f"{folder}/{name}").st_size, store)
    for kind in _FOLDERS:
        folder = cache_dir() / kind
        for name in hashes_in(folder):
            with suppress(FileNotFoundError):
                yield _Entry(folder, name, _folder_bytes(folder, name))


def _folder_bytes(parent: Path, name: str) -> int:
    """Measured once. An unpacked layer's files that are hard links count for the part that they are from."""
    with suppress(OSError, ValueError), open(f"{parent}/{name}/bytes", "rb", buffering=0) as file:  # noqa: PTH123
        return int(file.read())
    folder, kind = parent / name, parent.name
    before, total = folder.stat(), 0
    for inner, _, names in os.walk(folder):
        total += os.lstat(inner).st_blocks * 512
        found = (os.lstat(f"{inner}/{one}") for one in names)
        total += sum(status.st_blocks * 512 for status in found if kind != "unpacked" or status.st_nlink == 1)
    with suppress(OSError):  # the disk may be full
        (folder / "bytes").write_text(str(total))
        os.utime(folder, ns=(before.st_atime_ns, before.st_mtime_ns))
    return total

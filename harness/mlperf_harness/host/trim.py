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
from mlperf_harness.host.store import DATA, LAYERS, PACKAGES, Store

DEFAULT_LIMIT = 20 * GIB
_FOLDERS = ("unpacked", "listings", "parts", "prepared")


@dataclass(frozen=True)
class _Entry:
    path: Path
    bytes: int
    used: int
    store: Store | None = None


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
        entries = sorted(_entries(), key=lambda entry: entry.used)
        excess = sum(entry.bytes for entry in entries) - limit
        for number, entry in enumerate(entries):
            if freed < excess and f"{entry.path.parent.name}/{entry.path.name}" not in in_use:
                with suppress(FileNotFoundError):
                    entry.path.rename(trash / str(number))
                    freed += entry.bytes
                if entry.store:
                    entry.store.remove(entry.path.name)
    if freed:
        say(
            f"The cache passed its limit of {human_bytes(limit)}, so the {human_bytes(freed)} that were used"
            " longest ago were dropped. MLPERF_CACHE_LIMIT sets that limit."
        )


def _entries() -> Iterator[_Entry]:
    for store, names in ((LAYERS, LAYERS), (PACKAGES, PACKAGES), (DATA, DATA.downloaded())):
        for name in names:
            with suppress(FileNotFoundError):
                yield _Entry(store.path(name), store.path(name).stat().st_size, store.last_use(name), store)
    for kind in _FOLDERS:
        for folder in (cache_dir() / kind).glob("?" * 64):
            with suppress(FileNotFoundError):
                yield _Entry(folder, _folder_bytes(folder, kind), folder.stat().st_mtime_ns)


def _folder_bytes(folder: Path, kind: str) -> int:
    """Measured once. An unpacked layer's files that are hard links count for the part that they are from."""
    with suppress(OSError, ValueError):
        return int((folder / "bytes").read_text())
    before, total = folder.stat(), 0
    for parent, _, names in os.walk(folder):
        total += os.lstat(parent).st_blocks * 512
        found = (os.lstat(f"{parent}/{name}") for name in names)
        total += sum(status.st_blocks * 512 for status in found if kind != "unpacked" or status.st_nlink == 1)
    with suppress(OSError):  # the disk may be full
        (folder / "bytes").write_text(str(total))
        os.utime(folder, ns=(before.st_atime_ns, before.st_mtime_ns))
    return total

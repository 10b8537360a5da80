"""Work in progress that appears whole or not at all, and that a later command can clean up.

A scratch folder has a lock file beside it, which its process holds. The kernel drops the lock when
the process dies, so a folder whose lock can be taken is a leftover and one whose lock cannot is live.
"""

import os
import secrets
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from mlperf_harness.host.console import say
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.leases import GROWN, hold
from mlperf_harness.host.nodes import is_another_nodes, node, turn_among_nodes

PREFIX = ".mlperf-scratch-"
_KEEP = "keep-if-killed"


def scratch_dir() -> Path:
    return cache_dir() / "scratch"


@contextmanager
def scratch(parent: Path | None = None) -> Iterator[Path]:
    """A private folder in `parent` (the cache by default), removed on the way out."""
    parent = parent or scratch_dir()
    parent.mkdir(parents=True, exist_ok=True)
    sweep(parent)
    while True:
        folder = parent / f"{PREFIX}{secrets.token_hex(8)}@{node()}"
        with FileLock(_lock_file(folder)):
            if not _lock_file(folder).exists():
                continue  # another command swept the lock file just before we held it
            try:
                folder.mkdir(mode=0o700)
                yield folder
                return
            finally:
                _discard(folder)


def is_live(folder: Path) -> bool:
    if not _lock_file(folder).exists():
        return False
    if is_another_nodes(folder):
        return True
    try:
        with FileLock(_lock_file(folder), blocking=False):
            return False
    except Timeout:
        return True


def sweep(parent: Path) -> None:
    """Remove what dead commands left in `parent`."""
    for lock_file in parent.glob(f"{PREFIX}*.lock"):
        if is_another_nodes(lock_file):
            continue
        with suppress(Timeout, OSError), FileLock(lock_file, blocking=False):
            if parent == scratch_dir():  # a results folder may be a stranger's
                _rescue(lock_file.with_suffix(""))
            _discard(lock_file.with_suffix(""))


def keep_if_killed(folder: Path, name: str, *parts: str) -> None:
    """Have the next command move these parts of a scratch folder to `unfinished/NAME`, if this one is killed."""
    (folder / _KEEP).write_text("\n".join([name, *parts]), "utf-8")


def _rescue(folder: Path) -> None:
    from mlperf_harness.formats.statement import UNFINISHED  # late, since it brings pydantic along

    name, *parts = (folder / _KEEP).read_text("utf-8").split("\n") if (folder / _KEEP).exists() else [""]
    kept = cache_dir() / UNFINISHED / name
    for part in (folder / part for part in parts):
        if part.is_dir():
            part.chmod(0o700)
        if part.is_dir() and any(part.iterdir()):
            kept.mkdir(0o700, parents=True, exist_ok=True)  # private, since nothing in it has been checked
            say(f"A command was killed during a run. Its files are kept in {part.rename(kept / part.name)}.")


def _lock_file(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.lock")


def _discard(folder: Path) -> None:
    with suppress(OSError):  # the lock file then stays, and the next sweep tries again
        remove_tree(folder)
        _lock_file(folder).unlink(missing_ok=True)


def remove_tree(folder: Path) -> None:
    """Remove a folder if it exists, however deep or unreadable a workload made it."""
    try:
        shutil.rmtree(folder)
    except FileNotFoundError:
        pass
    except (OSError, RecursionError):
        # These two walk by descriptor without recursing, and follow no link inside the tree.
        for command in (["/bin/chmod", "-R", "u+rwx"], ["/bin/rm", "-rf"]):
            subprocess.run([*command, folder.absolute()], stderr=subprocess.DEVNULL, check=False)
        if folder.exists():
            raise


def discard(folder: Path) -> None:
    """Remove a folder of the cache in one step, so that an interruption leaves no half of it."""
    with scratch() as work, suppress(FileNotFoundError):
        folder.rename(work / "discarded")


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write, which replaces `target` once it is complete and on disk."""
    parent = target.absolute().parent
    parent.mkdir(parents=True, exist_ok=True)
    with scratch(None if parent.is_relative_to(cache_dir()) else parent) as folder:
        draft = folder / target.name
        yield draft
        flush(draft)
        draft.replace(target)


def write_file(target: Path, content: bytes | str) -> None:
    with replacing(target) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


@contextmanager
def cache_lock(name: str, waiting_for: str) -> Iterator[None]:
    """Let one command at a time make a given cache entry."""
    folder = cache_dir() / "locks"
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name.replace(':', '-')}.lock"
    lock, announce = FileLock(path), partial(say, f"Waiting for another command that is {waiting_for}.")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        announce()
        lock.acquire()
    try:
        with turn_among_nodes(path.with_suffix(".turn"), announce):
            yield
    finally:
        lock.release()


@dataclass(frozen=True)
class CachedFolders:
    kind: str
    stamp: Callable[[Path], str]
    """Gives another value whenever a folder has changed."""

    @property
    def folder(self) -> Path:
        return cache_dir() / self.kind

    def is_intact(self, entry: Path) -> bool:
        try:
            return (entry / "stamp").read_bytes() == self.stamp(entry / "root").encode()
        except OSError:
            return False

    def _restamp(self, entry: Path, is_right: Callable[[Path], bool]) -> bool:
        with suppress(OSError):
            stamp = self.stamp(entry / "root")  # first, so that a change during the check shows next time
            if is_right(entry / "root"):
                (entry / "stamp").write_text(stamp)
                return True
        return False

    def get(
        self,
        digest: str,
        what: str,
        make: Callable[[Path], str | None],
        is_right: Callable[[Path], bool] | None = None,
    ) -> Path:
        """The cached folder with this digest, which is made first if it is missing or damaged.

        `make` creates and fills the folder that it is given. It may return the stamp, if it knows it. `is_right` is
        a thorough check, for folders whose stamp can change while their content does not.
        """
        entry = self.folder / digest.removeprefix("sha256:")
        hold(entry)
        with cache_lock(f"{self.kind}-{digest}", f"making the {what}"):
            if not self.is_intact(entry) and not (is_right and self._restamp(entry, is_right)):
                with scratch() as work:
                    if entry.exists():
                        say(f"The {what} is damaged: it changed on disk. Making it again.")
                        entry.rename(work / "damaged")
                    (work / "new").mkdir()
                    stamp = make(work / "new/root") or self.stamp(work / "new/root")
                    (work / "new/stamp").write_text(stamp)
                    self.folder.mkdir(exist_ok=True)
                    (work / "new").rename(entry)
                    GROWN.set()
        return entry / "root"

"""Keep a folder safe that several nodes share, where a file lock holds on one node only.

That is so on Lustre with `localflock`, NFS with `nolock`, GPFS, BeeGFS and sshfs. A lock that can be taken there does
not show that its holder has died, so each node leaves the others' work alone, and nodes take turns through `mkdir`.
"""

import functools
import hashlib
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mlperf_harness.host.programs import text_of

_LOCKS_PER_NODE = ("gpfs", "beegfs", "fuse", "9p", "virtiofs", "afs", "panfs", "wekafs")
_OPTIONS_FOR_LOCKS_PER_NODE = {"nolock", "local_lock=all", "local_lock=flock", "localflock", "nobrl"}
_HEARTBEAT_SECONDS, _SILENCE_SECONDS, _POLL_SECONDS = 5, 180, 0.2  # NFS may show a time that is 60 s old


def node() -> str:
    """Stands for this machine in file names. It lasts over a restart."""
    return hashlib.sha256(os.fsencode(os.uname().nodename)).hexdigest()[:8]


def locks_are_per_node(folder: Path, mountinfo: str | None = None) -> bool:
    real, found = folder.resolve(), False
    for point, is_per_node in _mounts(_own_mountinfo() if mountinfo is None else mountinfo):
        if real.is_relative_to(point):
            found = is_per_node
    return found


@functools.cache
def _own_mountinfo() -> str:
    return text_of(Path("/proc/self/mountinfo"))


@functools.cache
def _mounts(mountinfo: str) -> list[tuple[str, bool]]:
    """Each mount point, after those that it lies in, and whether its locks hold on one node only."""
    mounts = []
    for line in mountinfo.splitlines():
        place, _, system = line.partition(" - ")
        point = re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), place.split(" ")[4])
        kind, *_, options = system.split(" ")
        is_local = bool(_OPTIONS_FOR_LOCKS_PER_NODE.intersection(options.split(",")))
        # A container's own root is often fuse-overlayfs, which no other node sees.
        is_local |= kind.partition(".")[0] in _LOCKS_PER_NODE and "overlay" not in kind
        mounts.append((point, is_local))
    return sorted(mounts, key=lambda mount: len(mount[0])) if any(local for _, local in mounts) else []


def is_another_nodes(path: Path) -> bool:
    """Whether a file, named `...@NODE[.SUFFIX]`, is that of a node whose locks cannot be seen from here."""
    owner = path.name.partition("@")[2].partition(".")[0]
    return owner not in ("", node()) and locks_are_per_node(path.parent)


@contextmanager
def turn_among_nodes(claim: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """Hold the folder `claim`, which only one node can make. The caller holds this node's own lock."""
    if not locks_are_per_node(claim.parent):
        yield
        return
    ours = claim / node()
    _claim(claim, ours, on_wait)
    done = threading.Event()

    def beat() -> None:
        while not done.wait(_HEARTBEAT_SECONDS):
            with suppress(OSError):
                os.utime(ours)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        with suppress(OSError):
            ours.unlink()
            claim.rmdir()


def _claim(claim: Path, ours: Path, on_wait: Callable[[], None]) -> None:
    """Nodes' clocks differ, so a holder counts as dead once its file has stood still by our own clock."""
    seen, since, has_waited = None, time.monotonic(), False
    while not ours.exists():  # if it does, a command of this node was killed, and the turn is ours
        with suppress(FileExistsError):
            claim.mkdir()
            ours.touch()
            return
        with suppress(OSError):
            holders = {path: path.stat().st_mtime_ns for path in claim.iterdir()}
            if holders != seen:
                seen, since = holders, time.monotonic()
            elif time.monotonic() - since > _SILENCE_SECONDS:
                for path in holders:
                    path.unlink()
                claim.rmdir()
        if not has_waited:
            on_wait()
        has_waited = True
        time.sleep(_POLL_SECONDS)

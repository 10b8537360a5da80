"""Record which cache entries each live process uses, so that trimming the cache leaves them alone.

A process lists its entries in a file that it keeps locked. The kernel drops the lock when the process
ends, however it ends.
"""

import atexit
import fcntl
import functools
import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from mlperf_harness.host.nodes import is_another_nodes, locks_are_per_node, node, turn_among_nodes

GROWN = threading.Event()
"""Set whenever this process adds an entry to the cache."""
_held: set[Path] = set()


def hold(entry: Path, clock: Path | None = None) -> None:
    """Keep `CACHE/KIND/NAME` until this process ends. Call this before looking whether it exists.

    The time of its last use is kept as the modification time of `clock`, or else of the entry itself.
    """
    if entry not in _held:
        cache = entry.parent.parent
        with _gate(cache, fcntl.LOCK_SH):
            os.write(_lease(cache), f"{entry.parent.name}/{entry.name}\n".encode())
        _held.add(entry)
    with suppress(OSError):
        os.utime(clock or entry)


@contextmanager
def entries_in_use(cache: Path) -> Iterator[set[str]]:
    """Yield the cache entries that live processes hold, each as `KIND/NAME`.

    No process can start to use another one until the block ends.
    """
    with _gate(cache, fcntl.LOCK_EX):
        names: set[str] = set()
        for path in (cache / "leases").glob("*.lease"):
            with suppress(FileNotFoundError), path.open("r+") as lease:
                if is_another_nodes(path) or _is_locked(lease):
                    names.update(lease.read().split())
                else:
                    path.unlink()
        yield names


def _is_locked(lease: TextIO) -> bool:
    try:
        fcntl.flock(lease, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


@contextmanager
def _gate(cache: Path, mode: int) -> Iterator[None]:
    (cache / "leases").mkdir(parents=True, exist_ok=True)
    with (cache / "leases/gate").open("a+") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX if locks_are_per_node(cache) else mode)
        with turn_among_nodes(cache / "leases/turn", lambda: None):
            yield


@functools.cache
def _lease(cache: Path) -> int:
    path = cache / "leases" / f"{secrets.token_hex(8)}@{node()}.lease"
    descriptor = os.open(path, os.O_CREAT | os.O_WRONLY | os.O_APPEND, 0o666)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    atexit.register(path.unlink, missing_ok=True)
    return descriptor

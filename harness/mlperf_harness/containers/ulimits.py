"""The `ulimit`s of this shell or batch job, which a container without a daemon inherits."""

import re
import resource
from contextlib import suppress
from typing import NamedTuple

from mlperf_harness.formats import limits
from mlperf_harness.formats.workloads import Limits

_OPEN_FILES = 2**20
"""What Docker allows a container."""


class _Ulimit(NamedTuple):
    option: str
    what: str
    words: bytes
    """A pattern for what programs print when they reach it."""
    exit_codes: tuple[int, ...] = ()


_OUT_OF_MEMORY = rb"MemoryError|out of memory|alloc|failed to map segment|(start|create).{0,12}thread"
_ULIMITS = {
    resource.RLIMIT_AS: _Ulimit("-v", "virtual memory", _OUT_OF_MEMORY),
    resource.RLIMIT_DATA: _Ulimit("-d", "data memory", _OUT_OF_MEMORY),
    resource.RLIMIT_CPU: _Ulimit("-t", "CPU time", rb"CPU time limit exceeded", (137, 152)),
    resource.RLIMIT_FSIZE: _Ulimit("-f", "the size of a file", rb"File too large|File size limit", (153,)),
    resource.RLIMIT_NOFILE: _Ulimit("-n", "open files", rb"Too many open files"),
    resource.RLIMIT_NPROC: _Ulimit(
        "-u", "processes and threads", rb"(start|create).{0,12}thread|cannot fork|temporarily unavailable"
    ),
}


def set_ulimits(pid: int, bounds: Limits) -> tuple[int, ...]:
    """Give a container's process the ulimits that Docker would, as far as this user may.

    Returns the resources of which it still gets less.
    """
    most_files = min(_OPEN_FILES, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    size = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    most_bytes = limits.OUTPUT_BYTES if size == resource.RLIM_INFINITY else min(size, limits.OUTPUT_BYTES)
    ours = {resource.RLIMIT_CORE: 0, resource.RLIMIT_FSIZE: most_bytes, resource.RLIMIT_NOFILE: most_files}
    for kind, value in ours.items():
        with suppress(PermissionError, ValueError):  # the kernel has a lower cap of its own
            resource.prlimit(pid, kind, (value, value))
    enough = {
        resource.RLIMIT_FSIZE: limits.OUTPUT_BYTES,
        resource.RLIMIT_NOFILE: _OPEN_FILES // 16,
        resource.RLIMIT_NPROC: 8 * bounds.processes,  # it also counts the user's other processes
    }
    given = {kind: resource.prlimit(pid, kind)[0] for kind in _ULIMITS}
    return tuple(
        kind
        for kind, value in given.items()
        if value != resource.RLIM_INFINITY and (kind not in enough or value < enough[kind])
    )


def reached_ulimit(scarce: tuple[int, ...], exit_code: int, printed: bytes) -> str | None:
    """Name the limit on one of these resources, if a step failed as one does that runs short of it."""
    for ulimit in (_ULIMITS[kind] for kind in scarce):
        if exit_code in ulimit.exit_codes or re.search(ulimit.words, printed, re.IGNORECASE):
            return f"{ulimit.what} (ulimit {ulimit.option})"
    return None

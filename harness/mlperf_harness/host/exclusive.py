"""Let one measurement run on a machine at a time, whichever user or cache it belongs to."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mlperf_harness.host.console import say

# Not under TMPDIR, which batch systems set for each job.
_LOCK = "/tmp/mlperf-edu-measuring.lock"


@contextmanager
def measuring_alone() -> Iterator[None]:
    # Linux refuses O_CREAT on another user's file in /tmp, and a lock needs only read access.
    with suppress(FileExistsError):
        created = os.open(_LOCK, os.O_CREAT | os.O_EXCL)
        os.fchmod(created, 0o444)
        os.close(created)
    descriptor = os.open(_LOCK, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say("Waiting for another measurement on this machine to end.")
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)

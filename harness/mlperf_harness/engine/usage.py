"""What a sandbox uses, as far as it can be seen from outside without a cgroup."""

import os
from contextlib import suppress
from pathlib import Path

import psutil


def usage(pid: int, limit: int) -> tuple[int, int]:
    """Memory, with the files that live in it, and the number of threads."""
    members = psutil.Process(pid).children(recursive=True)
    resident = tasks = files = 0
    for member in members:
        with suppress(psutil.Error):
            resident += member.memory_info().rss
            tasks += member.num_threads()
    files += _anonymous_files(members)
    for member in members[-1:]:
        for folder in ("tmp", "dev/shm"):
            with suppress(OSError):
                space = os.statvfs(f"/proc/{member.pid}/root/{folder}")
                # Until the sandbox is set up, that root is still the host's.
                if os.stat(f"/proc/{member.pid}/root/{folder}").st_dev != os.stat(f"/{folder}").st_dev:  # noqa: PTH116
                    files += (space.f_blocks - space.f_bfree) * space.f_frsize
    if resident + files > limit:  # the quick sum counts a shared page once for each process
        resident = 0
        for member in members:
            with suppress(psutil.Error):
                resident += member.memory_full_info().pss
    return resident + files, tasks


def _anonymous_files(members: list[psutil.Process]) -> int:
    """What memfd_create holds, which is in no process's resident set and on no mount."""
    sizes = {}
    for member in members:
        with suppress(OSError):
            for descriptor in Path(f"/proc/{member.pid}/fd").iterdir():
                with suppress(OSError):
                    if str(descriptor.readlink()).startswith("/memfd:"):
                        sizes[descriptor.stat().st_ino] = descriptor.stat().st_blocks * 512
    return sum(sizes.values())

"""Count a container's memory from outside, as a cgroup would.

A cgroup kills only for memory that the kernel cannot take back: anonymous pages, and files that live in memory. Each
counts once, however many processes map it. A mapped file on a disk never counts.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from mlperf_harness.host.programs import text_of

_MAPPING = re.compile(r"^\S+-\S+ \S+ \S+ \S+ (\d+) +(.*)\n(?:[A-Z].*\n)*?Pss: +(\d+) kB", re.MULTILINE)


@dataclass(frozen=True)
class Usage:
    held: int
    """What counts towards the limit. It is exact only where an upper bound would pass the limit."""
    resident: int
    """With mapped files, as Docker gives it."""
    tasks: int


def usage(pid: int, limit: int) -> Usage:
    """What the descendants of a process use."""
    members = [member.pid for member in psutil.Process(pid).children(recursive=True)]
    states = [_numbers(member, "status") for member in members]
    anonymous, shared, tasks = (
        sum(state.get(name, 0) for state in states) for name in ("RssAnon", "RssShmem", "Threads")
    )
    descriptors = _anonymous_files(members)
    files = sum(descriptors.values()) + _in_memory_folders(members)
    # The quick sum counts a shared page once for each process. Reading page tables is exact, and slow.
    if anonymous + shared + files > limit:
        shares = [_numbers(member, "smaps_rollup") for member in members]
        anonymous = sum(share.get("Pss_Anon", share.get("Pss", 0)) for share in shares)
        files += sum(_shared_without_a_file(member, descriptors) for member in members) if shared else 0
        shared = 0
    largest = max((state.get("RssFile", 0) for state in states), default=0)  # most map the same libraries
    return Usage(anonymous + shared + files, anonymous + files + largest, tasks)


def _numbers(pid: int, name: str) -> dict[str, int]:
    found = re.findall(r"^(\w+):\s+(\d+)( kB)?$", text_of(Path(f"/proc/{pid}/{name}")), re.MULTILINE)
    return {key: int(value) * (1024 if unit else 1) for key, value, unit in found}


def _in_memory_folders(members: Sequence[int]) -> int:
    """The bytes in the container's own tmpfs mounts."""
    host, used = text_of(Path("/proc/self/mountinfo")), {}
    ours = {line.split()[2] for line in host.splitlines()}
    for pid in members[-1:]:
        for line in text_of(Path(f"/proc/{pid}/mountinfo")).splitlines():
            _, _, device, _, folder, *_ = line.split()
            if " - tmpfs " in line and device not in ours and folder in ("/tmp", "/dev", "/dev/shm"):
                with suppress(OSError):
                    space = os.statvfs(f"/proc/{pid}/root{folder}")
                    used[device] = (space.f_blocks - space.f_bfree) * space.f_frsize
    return sum(used.values())


def _anonymous_files(members: Sequence[int]) -> dict[int, int]:
    """What memfd_create holds, by inode. It is on no mount, and need be in no process's resident set."""
    sizes = {}
    for pid in members:
        with suppress(OSError):
            for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError):
                    if str(descriptor.readlink()).startswith("/memfd:"):
                        sizes[descriptor.stat().st_ino] = descriptor.stat().st_blocks * 512
    return sizes


def _shared_without_a_file(pid: int, counted: dict[int, int]) -> int:
    """A process's share of the shared mappings that no folder and no descriptor shows."""
    return sum(
        int(share) * 1024
        for inode, name, share in _MAPPING.findall(text_of(Path(f"/proc/{pid}/smaps")))
        if name.startswith(("/dev/zero", "/SYSV", "/memfd:", "[anon_shmem:")) and int(inode) not in counted
    )

"""Have the kernel hold a container's limits, where the system has delegated a part of the cgroup tree to this user."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from mlperf_harness.formats.workloads import Limits
from mlperf_harness.host.programs import text_of

_PREFIX = "mlperf-"
_CEILINGS = ("memory.max", "memory.high", "cpu.max")


def _own(root: Path, controller: str = "") -> list[Path]:
    """This process's cgroup, and then its ancestors. A controller is named only under version 1."""
    for line in text_of(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            return [
                root / "sys/fs/cgroup" / controller / p for p in (Path(path[1:]), *Path(path[1:]).parents)
            ]
    return []


def memory_ceiling(root: Path = Path("/")) -> int | None:
    """The tightest limit that is set on this process, such as a batch job's."""
    files = [folder / "memory.max" for folder in _own(root)]
    files += [folder / "memory.limit_in_bytes" for folder in _own(root, "memory")]
    return min((int(text) for text in map(text_of, files) if text.isdecimal()), default=None)


def delegated_cgroup(root: Path = Path("/")) -> Path | None:
    """The cgroup in which a container can get one of its own, beside this process's.

    There is none if the container would thereby leave a limit that is set on this process.
    """
    own = _own(root)
    if len(own) < 2 or any(text_of(own[0] / name).split()[:1] not in ([], ["max"]) for name in _CEILINGS):
        return None
    parent = own[1]
    has_controllers = {"memory", "pids"} <= set(text_of(parent / "cgroup.subtree_control").split())
    # Root can write anywhere, which does not make a cgroup its own. systemd marks those that it delegates.
    is_ours = os.getuid() != 0 or any(map(_is_marked, own[1:]))
    is_open = all(os.access(path, os.W_OK) for path in (parent, parent / "cgroup.procs"))
    return parent if has_controllers and is_ours and is_open else None


def _is_marked(cgroup: Path) -> bool:
    with suppress(OSError):
        return os.getxattr(cgroup, "user.delegate") == b"1"
    return False


@dataclass(frozen=True)
class Cgroup:
    folder: Path

    def add(self, pid: int) -> None:
        (self.folder / "cgroup.procs").write_text(str(pid))

    def count(self, file: str, name: str) -> int:
        pairs = (line.split() for line in text_of(self.folder / file).splitlines())
        return next((int(value) for key, value in pairs if key == name), 0)


@contextmanager
def limited_cgroup(parent: Path, limits: Limits, name: str) -> Iterator[Cgroup]:
    for old in parent.glob(f"{_PREFIX}*"):  # those of killed commands: one with a process cannot be removed
        with suppress(OSError):
            if time.time() - old.stat().st_mtime > 600:
                old.rmdir()
    folder = parent / f"{_PREFIX}{name}"
    folder.mkdir()
    try:
        (folder / "memory.max").write_text(str(limits.memory))
        (folder / "pids.max").write_text(str(limits.processes))
        if (folder / "memory.swap.max").exists():
            (folder / "memory.swap.max").write_text("0")
        yield Cgroup(folder)
    finally:
        for _ in range(100):  # the container's first process may still be on its way out
            with suppress(OSError):
                folder.rmdir()
                break
            time.sleep(0.02)

"""bubblewrap, which needs no daemon and no root."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mlperf_harness.containers.bubblewrap import ISOLATION, find_bubblewrap
from mlperf_harness.containers.daemonless import DaemonlessEngine, Launch, image_variables
from mlperf_harness.containers.engine import HOSTNAME, Container
from mlperf_harness.containers.files import driver_mounts, inside
from mlperf_harness.containers.syscalls import system_call_filter
from mlperf_harness.formats.report import EngineRecord, LimitHolders
from mlperf_harness.host.gpus import passage, visible_gpus


class SandboxEngine(DaemonlessEngine):
    remedy = "Point XDG_CACHE_HOME at a local disk that may hold programs, or use another engine."

    def __init__(self) -> None:
        bubblewrap = find_bubblewrap()
        super().__init__(bubblewrap.path)
        holder = self.limit_holder
        self.record = EngineRecord(
            name="sandbox",
            implementation=bubblewrap.version,
            enforced=LimitHolders(memory=holder, processes=holder, shared_memory="kernel"),
        )

    @contextmanager
    def launch(self, container: Container) -> Iterator[Launch]:
        # Options go through a file, since the workload can read bubblewrap's command line.
        options, rules = container.folder / "bubblewrap-options", container.folder / "filter"
        options.write_bytes(b"".join(os.fsencode(word) + b"\0" for word in self._options(container)))
        rules.write_bytes(system_call_filter(self.platform))
        with options.open("rb") as first, rules.open("rb") as second:
            files = ("--args", str(first.fileno()), "--seccomp", str(second.fileno()))
            yield Launch([*files, "--", *container.command], {}, [first.fileno(), second.fileno()])

    def _options(self, container: Container) -> Iterator[str]:
        bounds, mounts, variables = container.limits, container.mounts(), image_variables(container)
        yield from (*ISOLATION, "--uid", "1000", "--gid", "1000", "--hostname", HOSTNAME)
        yield from ("--proc", "/proc", "--dev", "/dev")
        yield from ("--perms", "1777", "--size", str(bounds.shared_memory), "--tmpfs", "/dev/shm")
        yield from ("--perms", "1777", "--size", str(bounds.memory), "--tmpfs", "/tmp")
        yield from ("--ro-bind-try", "/sys/devices/system/cpu", "/sys/devices/system/cpu")
        if container.gpu:
            gpu = passage(visible_gpus())
            mounts, variables = mounts + driver_mounts(gpu), variables | gpu.variables
            for device in gpu.devices:
                yield from ("--dev-bind", str(device), inside(device))
        for name, path in self.image_folders(container, mounts):
            yield from _image_options(name, path)
        for mount in mounts:
            yield from ("--bind" if mount.writable else "--ro-bind", str(mount.source), mount.target)
        yield from ("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", container.working_folder)
        for name, value in variables.items():
            yield from ("--setenv", name, value)


def _image_options(name: str, path: Path) -> tuple[str, ...]:
    if path.is_symlink():  # bubblewrap would follow it on the host, so it is made anew inside
        return ("--symlink", str(path.readlink()), f"/{name}")
    return ("--ro-bind", str(path), f"/{name}")

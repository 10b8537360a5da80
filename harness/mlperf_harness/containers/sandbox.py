"""bubblewrap: no daemon and no root. Having no cgroup, it holds limits by watching and killing."""

import os
import resource
import selectors
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from mlperf_harness.containers.bubblewrap import ISOLATION, find_bubblewrap
from mlperf_harness.containers.engine import (
    DRIVER_LIBRARIES,
    HOSTNAME,
    TRACE,
    Container,
    ContainerOutcome,
    Ending,
    Listener,
)
from mlperf_harness.containers.privacy import hiding
from mlperf_harness.containers.unpacked import image_folders, unpacked
from mlperf_harness.formats import limits
from mlperf_harness.formats.errors import MachineError
from mlperf_harness.formats.image import ExistingImage, Image
from mlperf_harness.formats.report import EngineRecord, LimitHolders
from mlperf_harness.host.fingerprint import host_platform
from mlperf_harness.host.home import cache_dir

_SAMPLE_SECONDS = 0.2
_FROM_IMAGE = ("bin", "etc", "lib", "lib64", "usr", "var", "opt/env", "opt/bytecode", "opt/code")
_DRIVER = ("libcuda.so.", "libnvidia-ml.so.", "libnvidia-ptxjitcompiler.so.", "libnvidia-nvvm.so.")


class SandboxEngine:
    def __init__(self) -> None:
        self._bubblewrap = find_bubblewrap()
        self._roots: dict[Image | ExistingImage, list[Path]] = {}
        self.platform = host_platform()
        self.record = EngineRecord(
            name="sandbox",
            implementation=self._bubblewrap.version,
            enforced=LimitHolders(memory="harness", processes="harness", shared_memory="kernel"),
        )

    def load(self, image: Image | ExistingImage) -> None:
        if isinstance(image, ExistingImage):
            raise MachineError("An existing image runs only in Docker or Podman.", "Use --engine docker.")
        self._roots[image] = [unpacked(layer) for layer in image.layers]

    def run(self, container: Container, listener: Listener) -> ContainerOutcome:
        # Options go through a file, since the workload can read bubblewrap's command line.
        options = container.folder / "bubblewrap-options"
        options.write_bytes(b"".join(os.fsencode(word) + b"\0" for word in self._options(container)))
        with options.open("rb") as file:
            started = time.monotonic()
            process = subprocess.Popen(
                ["bwrap", "--args", str(file.fileno()), "--", *container.command],
                executable=self._bubblewrap.path,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={},
                pass_fds=[file.fileno()],
                start_new_session=True,
                umask=0o022,
            )
        # A container can also read where bubblewrap and its libraries are, which may be in a home folder.
        installation = Path(self._bubblewrap.path).resolve().parent.parent
        private = [cache_dir(), *([] if installation.is_relative_to("/usr") else [installation])]
        with process, hiding(private, listener) as relay:
            try:
                _cap_files(process.pid)
                ending, peak = _watch(process, container, relay, started)
                seconds = time.monotonic() - started
            finally:
                _kill(process)
        return ContainerOutcome(ending, process.returncode, seconds, peak or None)

    def _options(self, container: Container) -> Iterator[str]:
        bounds = container.limits
        yield from (*ISOLATION, "--uid", "1000", "--gid", "1000", "--hostname", HOSTNAME)
        yield from ("--proc", "/proc", "--dev", "/dev")
        yield from ("--perms", "1777", "--size", str(bounds.shared_memory), "--tmpfs", "/dev/shm")
        yield from ("--perms", "1777", "--size", str(bounds.memory), "--tmpfs", "/tmp")
        yield from ("--ro-bind-try", "/sys/devices/system/cpu", "/sys/devices/system/cpu")
        for name, mount in (("job", "--ro-bind"), ("inputs", "--ro-bind"), ("out", "--bind")):
            yield from (mount, str(container.folder / name), f"/{name}")
        if (container.folder / TRACE).is_dir():
            yield from ("--bind", str(container.folder / TRACE), f"/{TRACE}")
        for name, source in container.data_folders.items():
            yield from ("--ro-bind", str(source), f"/{name}")
        if container.gpu:
            yield from _gpu_options()
        yield from _image_options(self._roots[container.image])
        yield from ("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", container.working_folder)
        image = container.image
        assert isinstance(image, Image)
        for name, value in {**image.variables, **dict(image.activation), **container.variables}.items():
            yield from ("--setenv", name, value)


def _image_options(roots: list[Path]) -> Iterator[str]:
    for name, path in image_folders(roots, _FROM_IMAGE):
        if path.is_symlink():  # bubblewrap would follow it on the host, so it is made anew inside
            yield from ("--symlink", str(path.readlink()), f"/{name}")
        else:
            yield from ("--ro-bind", str(path), f"/{name}")


def _gpu_options() -> Iterator[str]:
    for device in sorted(Path("/dev").glob("nvidia*")):
        yield from ("--dev-bind", str(device), str(device))
    for folder in ("/sys/module/nvidia", "/sys/module/nvidia_uvm", "/sys/bus/pci"):
        yield from ("--ro-bind-try", folder, folder)
    listing = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True, check=False).stdout
    for line in listing.splitlines():
        name, _, path = line.strip().partition(" => ")
        if name.startswith(_DRIVER) and "64" in name.partition("(")[2]:
            yield from ("--ro-bind", path, f"{DRIVER_LIBRARIES}/{name.split()[0]}")


def _cap_files(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError, ValueError):  # it has ended, or the cap is lower
        resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (limits.OUTPUT_BYTES, limits.OUTPUT_BYTES))


def _watch(
    process: subprocess.Popen[bytes], container: Container, listener: Listener, started: float
) -> tuple[Ending, int]:
    """Relay output until the sandbox ends or breaks a limit."""
    bounds, peak, sampled = container.limits, 0, started
    with selectors.DefaultSelector() as pipes:
        for pipe, relay in ((process.stdout, listener.stdout), (process.stderr, listener.stderr)):
            assert pipe is not None
            pipes.register(pipe, selectors.EVENT_READ, relay)
        while pipes.get_map():
            for key, _ in pipes.select(_SAMPLE_SECONDS):
                if chunk := os.read(key.fd, 2**16):
                    key.data(chunk)
                else:
                    pipes.unregister(key.fileobj)
            if (now := time.monotonic()) - sampled < _SAMPLE_SECONDS:
                continue
            sampled = now
            memory, tasks = usage(process.pid, bounds.memory)
            peak = max(peak, memory)
            if memory > bounds.memory:
                return "out of memory", peak
            if tasks > bounds.processes:
                return "too many processes", peak
            if now - started > bounds.seconds:
                return "timed out", peak
            if listener.wants_stop():
                return "stopped", peak
    process.wait()  # bubblewrap itself holds the pipes until the end
    return "exited", peak


def _kill(process: subprocess.Popen[bytes]) -> None:
    """The sandbox's first process takes all the others with it, and bubblewrap waits for that."""
    if process.poll() is None:
        with suppress(psutil.Error, subprocess.TimeoutExpired):
            for first in psutil.Process(process.pid).children():
                first.kill()
            process.wait(5)
        process.kill()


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

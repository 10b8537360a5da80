"""What the engines without a daemon share: a container is a child process, which the harness watches."""

import os
import secrets
import selectors
import subprocess
import time
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from mlperf_harness.containers.cgroups import Cgroup, delegated_cgroup, limited_cgroup, memory_ceiling
from mlperf_harness.containers.engine import Container, ContainerOutcome, Ending, Listener, Mount
from mlperf_harness.containers.memory import usage
from mlperf_harness.containers.privacy import hiding
from mlperf_harness.containers.proof import ProvenEngine
from mlperf_harness.containers.ulimits import set_ulimits
from mlperf_harness.containers.unpacked import image_folders, unpacked
from mlperf_harness.formats.errors import MachineError
from mlperf_harness.formats.image import ExistingImage, Image
from mlperf_harness.formats.report import Enforcement
from mlperf_harness.host.fingerprint import host_platform
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.programs import if_we_die

_SAMPLE_SECONDS = 0.2
_FROM_IMAGE = ("bin", "etc", "lib", "lib64", "usr", "var", "opt/env", "opt/bytecode", "opt/code")
# The engine starts only when a line comes, and so only once its limits are set.
_GATE = ("/bin/sh", "-c", 'read -r line && unset PWD && exec "$@" </dev/null', "sh")


@dataclass(frozen=True)
class Launch:
    """How to start one container."""

    arguments: Sequence[str]
    variables: Mapping[str, str]
    """Those of the engine's own process."""
    descriptors: Sequence[int] = ()
    outlives_us: bool = False
    """Whether the engine would run on after this process got `kill -9`."""


class DaemonlessEngine(ProvenEngine):
    def __init__(self, program: str) -> None:
        super().__init__()
        self.program = self.identity = str(Path(program).absolute())
        self.platform = host_platform()
        self._roots: dict[Image | ExistingImage, list[Path]] = {}
        self._cgroups = delegated_cgroup()

    @property
    def limit_holder(self) -> Enforcement:
        return "kernel" if self._cgroups else "harness"

    @abstractmethod
    def launch(self, container: Container) -> AbstractContextManager[Launch]: ...

    def memory_bytes(self) -> int:
        return min(filter(None, [super().memory_bytes(), memory_ceiling()]))

    def load(self, image: Image | ExistingImage) -> None:
        if isinstance(image, ExistingImage):
            raise MachineError("An existing image runs only in Docker or Podman.", "Use --engine docker.")
        self._roots[image] = [unpacked(layer) for layer in image.layers]

    def image_folders(self, container: Container, mounts: Sequence[Mount]) -> list[tuple[str, Path]]:
        """The image's folders and links. A folder in which one of the mounts lies is given entry by entry."""
        found, pending = [], list(image_folders(self._roots[container.image], _FROM_IMAGE))
        for name, path in pending:
            if not path.is_symlink() and any(mount.target.startswith(f"/{name}/") for mount in mounts):
                pending += [(f"{name}/{entry.name}", entry) for entry in sorted(path.iterdir())]
            else:
                found.append((name, path))
        return found

    def _run(self, container: Container, listener: Listener) -> ContainerOutcome:
        # A container can also read where the engine and its libraries are, which may be in a home folder.
        installation = Path(self.program).resolve().parent.parent
        private = [cache_dir(), *([] if installation.is_relative_to("/usr") else [installation])]
        with ExitStack() as stack:
            cgroup = None
            if self._cgroups:
                name = secrets.token_hex(8)
                cgroup = stack.enter_context(limited_cgroup(self._cgroups, container.limits, name))
            launch = stack.enter_context(self.launch(container))
            relay = stack.enter_context(hiding(private, listener))
            process = subprocess.Popen(
                [*_GATE, f"./{Path(self.program).name}", *launch.arguments],  # a container can read this
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                cwd=Path(self.program).parent,
                env=launch.variables,
                pass_fds=launch.descriptors,
                start_new_session=True,
                umask=0o022,
            )
            stack.enter_context(process)
            if launch.outlives_us:
                stack.enter_context(if_we_die("/bin/sh", "-c", f"kill -s KILL -- -{process.pid}"))
            stack.callback(_kill, process)
            scarce = set_ulimits(process.pid, container.limits)
            if cgroup:
                cgroup.add(process.pid)
            assert process.stdin
            started = time.monotonic()
            process.stdin.write(b"\n")
            ending, peak = _watch(process, container, relay, started, cgroup)
            seconds = time.monotonic() - started
        code = process.returncode
        return ContainerOutcome(ending, code if code >= 0 else 128 - code, seconds, peak or None, scarce)


def image_variables(container: Container) -> dict[str, str]:
    """All the variables of a container."""
    image = container.image
    assert isinstance(image, Image)
    return {**image.variables, **dict(image.activation), **container.variables}


def _watch(
    process: subprocess.Popen[bytes],
    container: Container,
    listener: Listener,
    started: float,
    cgroup: Cgroup | None,
) -> tuple[Ending, int]:
    """Relay output until the container ends or breaks a limit. Also returns its peak of resident memory."""
    bounds, peak, sampled = container.limits, 0, started
    with selectors.DefaultSelector() as pipes:
        for pipe, relay in ((process.stdout, listener.stdout), (process.stderr, listener.stderr)):
            assert pipe is not None
            pipes.register(pipe, selectors.EVENT_READ, relay)
        while pipes.get_map() or not _ends_soon(process):
            for key, _ in pipes.select(_SAMPLE_SECONDS) if pipes.get_map() else ():
                if chunk := os.read(key.fd, 2**16):
                    key.data(chunk)
                else:
                    pipes.unregister(key.fileobj)
            if (now := time.monotonic()) - sampled < _SAMPLE_SECONDS:
                continue
            sampled = now
            if cgroup:
                peak = max(peak, sum(cgroup.count("memory.stat", name) for name in ("anon", "file_mapped")))
            else:
                used = usage(process.pid, bounds.memory)
                peak = max(peak, used.resident)
                if used.held > bounds.memory:
                    return "out of memory", peak
                if used.tasks > bounds.processes:
                    return "too many processes", peak
            if ending := _reached(cgroup, process):
                return ending, peak
            if now - started > bounds.seconds:
                return "timed out", peak
            if listener.wants_stop():
                return "stopped", peak
    return _reached(cgroup, process) or "exited", peak


def _ends_soon(process: subprocess.Popen[bytes]) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(_SAMPLE_SECONDS)
    return process.returncode is not None


def _reached(cgroup: Cgroup | None, process: subprocess.Popen[bytes]) -> Ending | None:
    if cgroup and cgroup.count("memory.events", "oom_kill"):  # even if a script went on without the victim
        return "out of memory"
    if cgroup and process.returncode and cgroup.count("pids.events", "max"):
        return "too many processes"
    return None


def _kill(process: subprocess.Popen[bytes]) -> None:
    """The container's first process takes all the others with it, and the engine waits for that."""
    if process.poll() is None:
        with suppress(psutil.Error, subprocess.TimeoutExpired):
            for first in psutil.Process(process.pid).children():
                first.kill()
            process.wait(5)
        process.kill()

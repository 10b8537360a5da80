"""Apptainer, which is all that many clusters allow. It runs the same unpacked image, as an ordinary user.

By default it shares the host's network, home folder and variables, and a site may add mounts of its own. All of that
is turned off here. It has no read-only /dev, and cannot set the size of /dev/shm.
"""

import csv
import io
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mlperf_harness.containers.daemonless import DaemonlessEngine, Launch, image_variables
from mlperf_harness.containers.engine import HOSTNAME, Container, Mount
from mlperf_harness.containers.files import driver_mounts, etc_mounts, inside
from mlperf_harness.containers.proof import helper
from mlperf_harness.containers.syscalls import system_call_filter
from mlperf_harness.formats.errors import MachineError
from mlperf_harness.formats.report import EngineRecord, LimitHolders
from mlperf_harness.host.gpus import passage, visible_gpus
from mlperf_harness.host.programs import output_of, text_of

_NETWORK_NAMESPACES = Path("/proc/sys/user/max_net_namespaces")
_CPUS = Path("/sys/devices/system/cpu")
_ISOLATION = (
    *("--containall", "--net", "--network", "none", "--hostname", HOSTNAME, "--no-privs", "--no-init"),
    *("--no-eval", "--no-nv", "--no-rocm", "--no-mount", "home,cwd,hostfs,bind-paths,sys,tmp"),
)
_OURS = ".mlperf"


def installed_apptainer() -> str | None:
    return shutil.which("apptainer")


class ApptainerEngine(DaemonlessEngine):
    remedy = (
        "Apptainer must be allowed to make user or setuid containers with a network namespace and bind mounts."
        " Ask the site's administrator, or point XDG_CACHE_HOME at a local disk."
    )

    def __init__(self) -> None:
        if (program := installed_apptainer()) is None:
            raise MachineError("Apptainer is not on PATH.", "On a cluster, try `module load apptainer`.")
        if text_of(_NETWORK_NAMESPACES) == "0":
            raise MachineError(
                "This site forbids network namespaces (user.max_net_namespaces is 0), so Apptainer cannot take"
                " the network away from a container. A result that could download things proves nothing.",
                "Ask the site's administrator to allow them, or use another machine.",
            )
        super().__init__(program)
        holder = self.limit_holder
        self.record = EngineRecord(
            name="apptainer",
            implementation=" ".join(["Apptainer", *output_of(self.program, "--version").split()[2:3]]),
            enforced=LimitHolders(memory=holder, processes=holder, shared_memory="none"),
        )

    @contextmanager
    def launch(self, container: Container) -> Iterator[Launch]:
        home = container.folder / "apptainer"
        root, variables = home / "root", image_variables(container)
        for name in ("tmp", f"root/{_OURS}", "root/dev", "root/proc", "root/etc", "root/opt"):
            (home / name).mkdir(parents=True)
        mounts = [Mount(home / "tmp", "/tmp", writable=True)]
        mounts += [*container.mounts(), *([Mount(_CPUS, str(_CPUS))] if _CPUS.is_dir() else [])]
        if container.gpu:
            gpu = passage(visible_gpus())
            mounts += [
                *driver_mounts(gpu),
                *(Mount(path, inside(path), writable=True) for path in gpu.devices),
            ]
            variables |= gpu.variables
        mounts = [*self._image_mounts(container, root, mounts), *mounts]
        _make_mount_points(root, mounts)
        # Apptainer adds variables of its own, some with the host's paths. `enter` leaves only ours.
        ours = {
            "enter": helper(f"enter.{self.platform}").read_bytes(),
            "filter": system_call_filter(self.platform),
            "variables": b"".join(
                os.fsencode(f"{name}={value}\0")
                for name, value in (variables | {"PWD": container.working_folder}).items()
            ),
        }
        for name, content in ours.items():
            (root / _OURS / name).write_bytes(content)
        (root / _OURS / "enter").chmod(0o755)
        arguments = ["--silent", "exec", *_ISOLATION, "--pwd", container.working_folder]
        arguments += [word for mount in mounts for word in ("--mount", _mount_option(mount))]
        arguments += [str(root), *(f"/{_OURS}/{name}" for name in ours)]
        arguments += [self._program(container, variables.get("PATH", "")), *container.command[1:]]
        path = f"{Path(self.program).parent}:/usr/bin:/bin"
        yield Launch(arguments, {"PATH": path, "APPTAINER_CONFIGDIR": str(home / "config")}, outlives_us=True)

    def _program(self, container: Container, search_path: str) -> str:
        """Look a command's first word up in the image, as the other engines do. `enter` needs a path."""
        name = container.command[0]
        for folder in () if "/" in name else search_path.split(":"):
            if any(os.path.lexists(f"{root}/{folder}/{name}") for root in self._roots[container.image]):
                return f"{folder}/{name}"
        return name

    def _image_mounts(self, container: Container, root: Path, others: Sequence[Mount]) -> Iterator[Mount]:
        """Fill the root with the image's links and its /etc, and yield the mounts of its other folders."""
        for name, path in self.image_folders(container, others):
            if name == "etc":
                if not path.is_symlink():
                    shutil.copytree(path, root / name, symlinks=True, dirs_exist_ok=True)
            elif path.is_symlink():
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / name).symlink_to(path.readlink())
            else:
                yield Mount(path, f"/{name}")
        # Apptainer would put the host's resolv.conf and the user's real name over the image's files.
        yield from etc_mounts(container, os.getuid(), os.getgid())


def _make_mount_points(root: Path, mounts: Sequence[Mount]) -> None:
    """Make those that lie in the root itself. A link there is the image's, and is never followed."""
    for mount in mounts:
        point = root / mount.target[1:]
        if point.resolve() == root.resolve() / mount.target[1:] and not point.exists():
            point.parent.mkdir(parents=True, exist_ok=True)
            point.mkdir() if mount.source.is_dir() else point.touch()


def _mount_option(mount: Mount) -> str:
    """Apptainer reads it as a row of CSV, so a path may hold commas, colons and quotes."""
    row = io.StringIO()
    fields = ["type=bind", f"source={mount.source}", f"destination={mount.target}"]
    csv.writer(row, lineterminator="").writerow(fields if mount.writable else [*fields, "ro"])
    return row.getvalue()

"""Docker, rootless Docker and Podman, through the Docker API."""

import os
import secrets
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import docker
from docker.context import ContextAPI
from docker.errors import APIError, DockerException, NotFound
from docker.types import DeviceRequest, LogConfig, Ulimit
from docker.utils.config import load_general_config
from requests import RequestException
from urllib3.exceptions import HTTPError

from mlperf_harness.containers.archive import archive_chunks
from mlperf_harness.containers.engine import HOSTNAME, TRACE, Container, ContainerOutcome, Ending, Listener
from mlperf_harness.containers.packages import derived_layer
from mlperf_harness.containers.parts import Entry, compose, listing, listing_summary
from mlperf_harness.containers.privacy import hiding
from mlperf_harness.containers.unpacked import image_folders, unpacked
from mlperf_harness.formats import limits
from mlperf_harness.formats.errors import MachineError
from mlperf_harness.formats.image import BYTECODE, CODE, NETWORK_FILES, ExistingImage, Image, accounts
from mlperf_harness.formats.report import EngineRecord, LimitHolders
from mlperf_harness.host.console import progress
from mlperf_harness.host.fingerprint import platform_of
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.scratch import cache_lock, is_live

_TIMEOUT = 1800  # loading a large image is one request


def _addresses() -> list[str]:
    if host := os.environ.get("DOCKER_HOST"):
        return [host]
    # The SDK itself ignores the active context: https://github.com/docker/docker-py/issues/3146
    name = os.environ.get("DOCKER_CONTEXT") or load_general_config().get("currentContext") or "default"
    if name != "default":
        if (context := ContextAPI.get_context(name)) is None:
            raise MachineError(f"The Docker context {name!r} does not exist.", "See `docker context ls`.")
        return [str(context.Host)]
    user = Path(os.environ.get("XDG_RUNTIME_DIR", f"/run/user/{os.getuid()}"))
    sockets = [
        "/var/run/docker.sock",
        user / "docker.sock",
        user / "podman/podman.sock",
        "/run/podman/podman.sock",
    ]
    return [f"unix://{socket}" for socket in sockets]


def connect() -> tuple[docker.APIClient, str]:
    """A client of the first daemon that answers, and its address."""
    failures = []
    for address in _addresses():
        if not address.startswith("unix://"):
            raise MachineError(
                f"The Docker daemon at {address} is not on a local socket, so it cannot mount our folders.",
                "Use a local daemon, or --engine sandbox. To run on other machines, use --scheduler.",
            )
        socket = address.removeprefix("unix://")
        if not os.access(socket, os.R_OK | os.W_OK):
            failures.append(
                f"{socket} {'is not open to this user' if os.path.lexists(socket) else 'is absent'}"
            )
            continue
        try:
            client = docker.APIClient(address, version="auto", timeout=10)
        except DockerException:
            failures.append(f"{socket} does not answer")
        else:
            client.timeout = _TIMEOUT
            client.trust_env = False  # a proxy variable must not redirect a local socket
            return client, address
    raise MachineError(
        f"No Docker daemon answers: {failures[0]}.",
        "Start Docker or Podman's socket, or use --engine sandbox.",
    )


_CACHE_LABEL, _FOLDER_LABEL = "mlperf-edu.cache", "mlperf-edu.folder"
_REPOSITORY = "localhost/mlperf-edu"
_FAILURES = (DockerException, RequestException, HTTPError, ConnectionError)
_WATCH_SECONDS = 0.5
_MOUNTED = ("opt/env", BYTECODE[1:], CODE[1:])


@contextmanager
def _daemon(doing: str) -> Iterator[None]:
    try:
        yield
    except APIError as error:
        raise MachineError(
            f"Docker failed while {doing}: {error.explanation}", "See `mlperf doctor`."
        ) from error
    except _FAILURES as error:
        raise MachineError(
            f"The Docker daemon stopped answering while {doing}.", "Start it again, or use --engine sandbox."
        ) from error


@contextmanager
def _removed_if_we_die(address: str, name: str) -> Iterator[None]:
    """The daemon outlives a command that gets `kill -9`, and would let its container run on.

    So a shell waits on a pipe from us. If the pipe closes before a line comes, it removes the container.
    """
    remove = (
        "import docker, sys; docker.APIClient(sys.argv[1]).remove_container(sys.argv[2], True, force=True)"
    )
    with subprocess.Popen(
        [
            "/bin/sh",
            "-c",
            'read -r line || exec "$@"',
            "sh",
            sys.executable,
            "-P",
            "-c",
            remove,
            address,
            name,
        ],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as guard:
        try:
            yield
        finally:
            guard.communicate(b"done\n")


def _cache_can_run_programs() -> bool:
    cache_dir().mkdir(parents=True, exist_ok=True)
    return not os.statvfs(cache_dir()).f_flag & os.ST_NOEXEC


def _frame(image: Image) -> Image | None:
    """The few files of an image that lie outside its mounted folders. They are the same for most images."""

    def derive() -> str:
        outside = [entry for entry in listing(image.layers[0]) if not entry.path.startswith("opt/env/")]
        return compose([*outside, *(Entry(name, "folder", 0o755) for name in _MOUNTED)])

    if listing_summary(image.layers[0]) is None:
        return None
    layer = derived_layer(f"frame-{image.layers[0]}", image.layer_format, derive)
    return Image(image.platform, (layer,), image.layer_format)


class DockerEngine:
    def __init__(self) -> None:
        self._api, self._address = connect()
        self._ids: dict[Image | ExistingImage, str] = {}
        self._mounts: dict[Image | ExistingImage, list[str]] = {}
        with _daemon("describing itself"):
            info, version = self._api.info(), self._api.version()
            self._remove_orphans()
        options = " ".join(info.get("SecurityOptions") or ())
        self._rootless = "name=rootless" in options
        self._selinux = "name=selinux" in options
        self._remapped = "name=userns" in options
        self._podman = any("Podman" in part["Name"] for part in version.get("Components") or ())
        # Through a virtual machine, mounted packages would be slow. SELinux would relabel each file for each run.
        self.mounts_packages = (
            sys.platform == "linux"
            and info.get("OperatingSystem") != "Docker Desktop"
            and not self._selinux
            and _cache_can_run_programs()
        )
        """Whether an image's packages are mounted from the cache, so that the daemon stores no copy of them."""
        storage = Path(info.get("DockerRootDir") or "/var/lib")  # a rootless engine's is in the home folder
        self._private = [cache_dir(), *([] if storage.is_relative_to("/var/lib") else [storage])]
        self.platform = platform_of(info["Architecture"])
        has_cgroups = info.get("CgroupDriver") != "none" and not (
            self._rootless and info.get("CgroupVersion") == "1"
        )
        self.record = EngineRecord(
            name="docker",
            implementation=f"{'Podman' if self._podman else 'Docker'} {version['Version']}"
            + (", rootless" if self._rootless else ""),
            enforced=LimitHolders(
                memory="kernel" if has_cgroups and info.get("MemoryLimit") else "none",
                processes="kernel" if has_cgroups and info.get("PidsLimit") else "none",
                shared_memory="kernel",
            ),
        )

    def _remove_orphans(self) -> None:
        """Remove the containers of this cache's commands that were killed."""
        for found in self._api.containers(all=True, filters={"label": f"{_CACHE_LABEL}={cache_dir()}"}):
            if not is_live(Path(found["Labels"][_FOLDER_LABEL])):
                with suppress(APIError):  # another command may be removing it too
                    self._api.remove_container(found["Id"], force=True, v=True)

    def load(self, image: Image | ExistingImage) -> None:
        with _daemon("loading an image"):
            if isinstance(image, ExistingImage):
                self._ids[image] = self._pull(image)
            elif self.mounts_packages and image.layer_format > 1 and (frame := _frame(image)):
                folders = image_folders([unpacked(layer) for layer in image.layers], _MOUNTED)
                self._mounts[image] = [
                    f"{path}:/{name}:ro" for name, path in folders if not path.is_symlink()
                ]
                self._ids[image] = self._load(frame)
            else:
                self._ids[image] = self._load(image)

    def _held(self, image: Image) -> str | None:
        """The engine's id for an image, if its tag leads to the right layers and variables."""
        try:
            found = self._api.inspect_image(image.tag)
        except NotFound:
            return None
        same_layers = tuple(found["RootFS"]["Layers"]) == image.layers
        same_variables = found["Config"]["Env"] == [
            f"{name}={value}" for name, value in image.variables.items()
        ]
        return str(found["Id"]) if same_layers and same_variables else None

    def _load(self, image: Image) -> str:
        if held := self._held(image):
            return held
        if len(image.layers) == 3:  # so that the next workload of this lock costs only its code
            self._load(replace(image, layers=image.layers[:2]))
        with cache_lock(f"docker-{image.layers[0]}", "loading an image"):
            bases = (replace(image, layers=image.layers[:count]) for count in range(len(image.layers), 0, -1))
            known = next((base.layers for base in bases if self._held(base)), ())
            # Docker needs only the layers that it lacks. An engine that insists gets them all.
            for omitted in dict.fromkeys([known, ()]):
                with progress("Loading the image into Docker"):
                    errors = self._send(archive_chunks([image], omitted))
                if held := self._held(image):
                    return held
        raise MachineError(f"Docker did not take the image: {errors}", "Check its free disk space.")

    def _send(self, archive: Iterable[bytes]) -> str:
        try:
            replies = self._api.load_image(archive, quiet=True)
            return " ".join(str(reply["error"]) for reply in replies or () if "error" in reply)
        except APIError as error:
            return str(error.explanation)

    def _pull(self, image: ExistingImage) -> str:
        try:
            found = self._api.inspect_image(image.reference)
        except NotFound:
            if "@" not in image.reference:
                raise MachineError(
                    f"Docker has no image {image.reference}.", "Load it with `docker load`."
                ) from None
            with progress(f"Pulling {image.reference}"):
                self._api.pull(image.reference)
            found = self._api.inspect_image(image.reference)
        return str(found["Id"])

    def run(self, container: Container, listener: Listener) -> ContainerOutcome:
        name = (
            f"mlperf-{secrets.token_hex(8)}"  # known beforehand, so that Ctrl-C at any moment can remove it
        )
        with _removed_if_we_die(self._address, name), hiding(self._private, listener) as relay:
            try:
                with _daemon("running a container"):
                    self._create(name, container)
                    return self._watch(name, container, relay)
            finally:
                with suppress(*_FAILURES):
                    self._api.remove_container(name, force=True, v=True)

    def _create(self, name: str, container: Container) -> None:
        bounds, enforced = container.limits, self.record.enforced
        memory = bounds.memory if enforced.memory == "kernel" else None
        relabel = ",z" if self._selinux else ""  # all these folders are our own scratch space
        modes = {"job": "ro", "inputs": "ro", "out": "rw"}
        if (container.folder / TRACE).is_dir():
            modes[TRACE] = "rw"
        binds = [f"{container.folder / n}:/{n}:{mode}{relabel}" for n, mode in modes.items()]
        binds += [f"{path}:/{name}:ro{relabel}" for name, path in container.data_folders.items()]
        binds += self._mounts.get(container.image, ())
        # A rootless engine maps the container's root to the caller.
        user, group = (0, 0) if self._rootless else (os.getuid(), os.getgid())
        files, activation = NETWORK_FILES, {}
        if isinstance(container.image, Image) and container.image.layer_format > 1:
            files, activation = files | accounts(user, group), dict(container.image.activation)
        for file, text in files.items():
            (container.folder / f"etc-{file}").write_text(text)
            binds.append(f"{container.folder}/etc-{file}:/etc/{file}:ro{relabel}")
        caps = {"core": 0, "fsize": limits.OUTPUT_BYTES}
        if self._podman:  # whose defaults can exceed what its own process may grant
            caps |= {"nofile": 4096, "nproc": max(4096, bounds.processes)}
        host = self._api.create_host_config(
            binds=binds,
            network_mode="none",
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            userns_mode="host" if self._remapped else None,
            tmpfs={"/tmp": f"rw,exec,nosuid,nodev,mode=1777,size={bounds.memory}"},
            mem_limit=memory,
            memswap_limit=memory,
            shm_size=bounds.shared_memory,
            pids_limit=bounds.processes if enforced.processes == "kernel" else None,
            ulimits=[Ulimit(name=kind, soft=cap, hard=cap) for kind, cap in caps.items()],
            log_config=LogConfig(type="none"),
            device_requests=[DeviceRequest(count=-1, capabilities=[["gpu"]])] if container.gpu else None,
        )
        self._api.create_container(
            self._ids[container.image],
            name=name,
            entrypoint=list(container.command[:1]),
            command=list(container.command[1:]),
            environment={**activation, **container.variables},
            working_dir=container.working_folder,
            user=f"{user}:{group}",
            hostname=HOSTNAME,
            labels={_CACHE_LABEL: str(cache_dir()), _FOLDER_LABEL: str(container.folder)},
            healthcheck={"test": ["NONE"]},
            host_config=host,
            use_config_proxy=False,
        )

    def _watch(self, name: str, container: Container, listener: Listener) -> ContainerOutcome:
        stream = self._api.attach(name, stream=True, demux=True)
        failures: list[Exception] = []

        def relay() -> None:
            try:
                for out, err in stream:
                    listener.stdout(out) if out else listener.stderr(err or b"")
            except Exception as error:  # raised again in the caller's thread
                failures.append(error)

        reader = threading.Thread(target=relay, daemon=True)
        reader.start()
        started = time.monotonic()
        self._api.start(name)
        ending: Ending = "exited"
        samples = [0]
        threading.Thread(target=self._sample_memory, args=(name, reader, samples), daemon=True).start()
        while True:
            reader.join(_WATCH_SECONDS)
            if failures:
                raise failures[0]
            if not reader.is_alive():
                if (state := self._api.inspect_container(name)["State"])["Status"] != "running":
                    break
                time.sleep(0.02)  # it closed its output, and has yet to exit
            late = time.monotonic() - started > container.limits.seconds
            if ending == "exited" and (late or listener.wants_stop()):
                ending = "timed out" if late else "stopped"
                with suppress(APIError):  # it may have ended by itself just now
                    self._api.kill(name)
        seconds = time.monotonic() - started
        if ending == "exited" and state.get("OOMKilled"):  # even if a script went on without the victim
            ending = "out of memory"
        return ContainerOutcome(ending, state["ExitCode"], seconds, max(samples) or None)

    def _sample_memory(self, name: str, reader: threading.Thread, samples: list[int]) -> None:
        """The daemon can take a second to answer, which must not be counted into the step's time."""
        with suppress(*_FAILURES, ValueError):
            while reader.is_alive():
                sample: Any = self._api.stats(name, stream=False, one_shot=True)
                counters = sample.get("memory_stats", {}).get("stats") or {}
                samples.append(
                    sum(counters.get(key, 0) for key in ("rss", "mapped_file", "anon", "file_mapped"))
                )
                time.sleep(min(len(samples) / 4, 3))  # each answer takes CPU time from the workload

    def prune(self) -> int:
        """Remove our images from the daemon's storage, and return the bytes freed."""
        with _daemon("removing images"):
            before = self._api.df().get("LayersSize") or 0
            for found in self._api.images(name=_REPOSITORY):
                for tag in found.get("RepoTags") or ():
                    if tag.startswith(f"{_REPOSITORY}:"):
                        with suppress(APIError):  # a container is using it
                            self._api.remove_image(tag)
            return max(0, int(before - (self._api.df().get("LayersSize") or 0)))

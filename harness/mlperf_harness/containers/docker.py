"""Docker, rootless Docker and Podman, through the Docker API."""

import os
import secrets
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from docker.errors import APIError, NotFound
from docker.types import DeviceRequest, LogConfig, Ulimit

from mlperf_harness.containers.archive import archive_chunks
from mlperf_harness.containers.daemon import FAILURES, asking_daemon, connect, removed_if_we_die
from mlperf_harness.containers.engine import HOSTNAME, Container, ContainerOutcome, Ending, Listener
from mlperf_harness.containers.files import driver_mounts, etc_mounts, inside
from mlperf_harness.containers.packages import derived_layer
from mlperf_harness.containers.parts import Entry, compose, listing, listing_summary
from mlperf_harness.containers.privacy import hiding
from mlperf_harness.containers.proof import ProvenEngine
from mlperf_harness.containers.unpacked import image_folders, unpacked
from mlperf_harness.formats import limits
from mlperf_harness.formats.errors import MachineError
from mlperf_harness.formats.image import ARCHITECTURES, BYTECODE, CODE, ExistingImage, Image
from mlperf_harness.formats.report import EngineRecord, LimitHolders
from mlperf_harness.host.console import progress
from mlperf_harness.host.fingerprint import platform_of
from mlperf_harness.host.gpus import VISIBLE, passage, visible_gpus
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.scratch import cache_lock, is_live

_CACHE_LABEL, _FOLDER_LABEL = "mlperf-edu.cache", "mlperf-edu.folder"
_REPOSITORY = "localhost/mlperf-edu"
_WATCH_SECONDS = 0.5
_MOUNTED = ("opt/env", BYTECODE[1:], CODE[1:])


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


@dataclass(frozen=True)
class _GpuSettings:
    binds: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    requests: list[DeviceRequest] = field(default_factory=list)
    devices: list[str] = field(default_factory=list)


class DockerEngine(ProvenEngine):
    # Docker Desktop for Linux shows the caller's folders as root's: https://github.com/docker/desktop-linux/issues/81
    # Snap's Docker starts nothing under no-new-privileges: https://bugs.launchpad.net/snapd/+bug/1908448
    ways = ("usual", "as root", "without no-new-privileges")
    gpu_ways = ("toolkit", "cdi", "devices")
    remedy = (
        "The daemon must be able to mount the cache, which an NFS home folder can forbid."
        " Point XDG_CACHE_HOME at a local disk, or use --engine sandbox."
    )
    gpu_remedy = "Install the NVIDIA Container Toolkit, or use --engine sandbox."

    def __init__(self) -> None:
        super().__init__()
        self._api, self._address = connect()
        self._ids: dict[Image | ExistingImage, str] = {}
        self._mounts: dict[Image | ExistingImage, list[str]] = {}
        with asking_daemon("describing itself"):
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
        self.identity = f"{self._address} {options} {info.get('MemTotal')}"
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
        with asking_daemon("loading an image"):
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
        wanted = ARCHITECTURES[image.platform]
        try:
            found = self._api.inspect_image(image.reference)
        except NotFound:
            if "@" not in image.reference:
                raise MachineError(
                    f"Docker has no image {image.reference}.", "Load it with `docker load`."
                ) from None
            found = {}
        # One digest can name an image for each platform, of which the daemon may hold another.
        if "@" in image.reference and found.get("Architecture") != wanted:
            with progress(f"Pulling {image.reference}"):
                for reply in self._api.pull(
                    image.reference, platform=f"linux/{wanted}", stream=True, decode=True
                ):
                    if "error" in reply:  # the request itself has succeeded by then
                        raise MachineError(f"Docker could not pull {image.reference}: {reply['error']}")
            found = self._api.inspect_image(image.reference)
        if (held := found["Architecture"]) != wanted:
            raise MachineError(
                f"The image {image.reference} is for {held}, and this run is for {image.platform}.",
                f"Ask for emulation with --platform {platform_of(held)}.",
            )
        return str(found["Id"])

    def _run(self, container: Container, listener: Listener) -> ContainerOutcome:
        name = (
            f"mlperf-{secrets.token_hex(8)}"  # known beforehand, so that Ctrl-C at any moment can remove it
        )
        with removed_if_we_die(self._address, name), hiding(self._private, listener) as relay:
            try:
                with asking_daemon("running a container"):
                    self._create(name, container)
                    return self._watch(name, container, relay)
            finally:
                with suppress(*FAILURES):
                    self._api.remove_container(name, force=True, v=True)

    def _create(self, name: str, container: Container) -> None:
        bounds, enforced = container.limits, self.record.enforced
        memory = bounds.memory if enforced.memory == "kernel" else None
        if isinstance(container.image, ExistingImage) and self.way == "without no-new-privileges":
            raise MachineError(
                "This Docker cannot keep an existing image's programs from gaining privileges.",
                "Install Docker from another source than Snap.",
            )
        # A rootless engine maps the container's root to the caller.
        user, group = (0, 0) if self._rootless or self.way == "as root" else (os.getuid(), os.getgid())
        relabel = ",z" if self._selinux else ""  # all these folders are our own scratch space
        binds = [
            f"{mount.source}:{mount.target}:{'rw' if mount.writable else 'ro'}{relabel}"
            for mount in (*container.mounts(), *etc_mounts(container, user, group))
        ]
        binds += self._mounts.get(container.image, ())
        activation = dict(container.image.activation) if isinstance(container.image, Image) else {}
        gpu = self._gpu_settings(container) if container.gpu else _GpuSettings()
        caps = {"core": 0, "fsize": limits.OUTPUT_BYTES}
        if self._podman:  # whose defaults can exceed what its own process may grant
            caps |= {"nofile": 4096, "nproc": max(4096, bounds.processes)}
        host = self._api.create_host_config(
            binds=binds + gpu.binds,
            network_mode="none",
            read_only=True,
            cap_drop=["ALL"],
            security_opt=None if self.way == "without no-new-privileges" else ["no-new-privileges"],
            userns_mode="host" if self._remapped else None,
            tmpfs={"/tmp": f"rw,exec,nosuid,nodev,mode=1777,size={bounds.memory}"},
            mem_limit=memory,
            memswap_limit=memory,
            shm_size=bounds.shared_memory,
            pids_limit=bounds.processes if enforced.processes == "kernel" else None,
            ulimits=[Ulimit(name=kind, soft=cap, hard=cap) for kind, cap in caps.items()],
            log_config=LogConfig(type="none"),
            device_requests=gpu.requests or None,
            devices=gpu.devices or None,
        )
        self._api.create_container(
            self._ids[container.image],
            name=name,
            entrypoint=list(container.command[:1]),
            command=list(container.command[1:]),
            environment={**activation, **container.variables, **gpu.variables},
            working_dir=container.working_folder,
            user=f"{user}:{group}",
            hostname=HOSTNAME,
            labels={_CACHE_LABEL: str(cache_dir()), _FOLDER_LABEL: str(container.folder)},
            healthcheck={"test": ["NONE"]},
            host_config=host,
            use_config_proxy=False,
        )

    def _gpu_settings(self, container: Container) -> _GpuSettings:
        gpus, is_ours = visible_gpus(), isinstance(container.image, Image)
        host, chosen = passage(gpus), VISIBLE in os.environ
        # The toolkit leaves libcuda where only a loader cache would find it, and our images have none.
        mounts = driver_mounts(host) if is_ours else []
        binds = [
            f"{mount.source}:{mount.target}:ro" for mount in mounts if not mount.target.startswith("/sys/")
        ]
        settings = _GpuSettings(binds=binds, variables=host.variables)
        if self.gpu_way == "toolkit":
            which: dict[str, Any] = {"device_ids": [gpu.uuid for gpu in gpus]} if chosen else {"count": -1}
            return replace(settings, requests=[DeviceRequest(capabilities=[["gpu"]], **which)])
        if self.gpu_way == "cdi":
            names = [gpu.uuid for gpu in gpus] if chosen and not host.variables else ["all"]
            ids = [f"nvidia.com/gpu={name}" for name in names]
            return replace(settings, requests=[DeviceRequest(driver="cdi", device_ids=ids)])
        if not is_ours:
            raise MachineError("An existing image would not find the GPU's driver here.", self.gpu_remedy)
        return replace(settings, devices=[f"{path}:{inside(path)}:rw" for path in host.devices])

    def _watch(self, name: str, container: Container, listener: Listener) -> ContainerOutcome:
        stream = self._api.attach(name, stream=True, demux=True)
        failures: list[Exception] = []

        def relay() -> None:
            try:
                for out, err in stream:
                    listener.stdout(out) if out else listener.stderr(err or b"")
            except Exception as error:  # raised again in the caller's thread
                failures.append(error)
            finally:
                # The stream's own `close` leaves the response, and so its socket, to the garbage collector.
                stream._response.close()  # type: ignore[attr-defined]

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
        with suppress(*FAILURES, ValueError):
            while reader.is_alive():
                sample: Any = self._api.stats(name, stream=False, one_shot=True)
                memory = sample.get("memory_stats") or {}
                counters = memory.get("stats") or {}
                resident = sum(counters.get(key, 0) for key in ("rss", "mapped_file", "anon", "file_mapped"))
                samples.append(resident or memory.get("usage", 0))  # Podman gives only the total
                time.sleep(min(len(samples) / 4, 3))  # each answer takes CPU time from the workload

    def prune(self) -> int:
        """Remove our images from the daemon's storage, and return the bytes freed."""
        with asking_daemon("removing images"):
            before = self._image_bytes()
            for found in self._api.images(name=_REPOSITORY):
                for tag in found.get("RepoTags") or ():
                    if tag.startswith(f"{_REPOSITORY}:"):
                        with suppress(APIError):  # a container is using it
                            self._api.remove_image(tag)
            return max(0, before - self._image_bytes())

    def _image_bytes(self) -> int:
        used = self._api.df()  # version 1.52 of the API moved the total
        return int(used.get("LayersSize") or (used.get("ImageUsage") or {}).get("TotalSize") or 0)

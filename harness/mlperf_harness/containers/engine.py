"""What every engine promises.

A container has no network, no capabilities and none of the host's variables. Its root, /job and
/inputs are read-only, and /out is the one folder of the host that it can write. What it writes
belongs to the caller. When `run` returns or raises, nothing of the container is left.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Literal, NamedTuple, Protocol, cast

from mlperf_harness.formats.errors import MachineError
from mlperf_harness.formats.image import ExistingImage, Image
from mlperf_harness.formats.recipe import Platform
from mlperf_harness.formats.report import EngineRecord
from mlperf_harness.formats.workloads import EngineKind, Limits

Ending = Literal["exited", "timed out", "out of memory", "too many processes", "stopped"]
HOSTNAME = "mlperf"
TRACE = "job/trace"
"""If a container's folder has this one, the container can write there too, to say which files it opened."""
DRIVER_LIBRARIES = "/opt/driver"


@dataclass(frozen=True)
class Container:
    image: Image | ExistingImage
    command: tuple[str, ...]
    variables: Mapping[str, str]
    working_folder: str
    folder: Path
    """A live scratch folder that holds job/, inputs/ and out/."""
    limits: Limits
    gpu: bool = False
    data_folders: Mapping[str, Path] = field(default_factory=dict)
    """Folders of the cache to mount read-only, by a path such as `inputs/photos`, which `folder` must have."""

    def mounts(self) -> list["Mount"]:
        """The host's folders that the container gets besides its image, each after any that it lies in."""
        mounts = [Mount(self.folder / name, f"/{name}", name == "out") for name in ("job", "inputs", "out")]
        if (self.folder / TRACE).is_dir():
            mounts.append(Mount(self.folder / TRACE, f"/{TRACE}", writable=True))
        return mounts + [Mount(path, f"/{name}") for name, path in self.data_folders.items()]


class Mount(NamedTuple):
    source: Path
    target: str
    writable: bool = False


@dataclass(frozen=True)
class Listener:
    stdout: Callable[[bytes], None]
    stderr: Callable[[bytes], None]
    wants_stop: Callable[[], bool] = lambda: False


@dataclass(frozen=True)
class ContainerOutcome:
    ending: Ending
    exit_code: int
    seconds: float
    peak_memory_bytes: int | None
    """Resident memory, sampled from time to time."""
    scarce: tuple[int, ...] = ()
    """The resources, such as RLIMIT_AS, of which this machine's ulimits gave it less than Docker would."""


class Engine(Protocol):
    @property
    def record(self) -> EngineRecord: ...

    @property
    def platform(self) -> Platform:
        """Where containers run without emulation, which need not be where this command runs."""

    def require(self, platform: Platform, *, gpu: bool, portable: bool) -> None:
        """Raise MachineError unless a container of this platform starts, with a GPU and with AVX2 if asked."""

    def load(self, image: Image | ExistingImage) -> None:
        """Make an image ready to run, and check that what the engine holds is that image."""

    def run(self, container: Container, listener: Listener) -> ContainerOutcome: ...


ENGINES: Mapping[EngineKind, str] = {
    "docker": "DockerEngine",
    "sandbox": "SandboxEngine",
    "apptainer": "ApptainerEngine",
}
"""Each engine's class, in the module of its name. `auto` tries them in this order."""


def engine_names(wanted: str) -> list[EngineKind]:
    return [name for name in ENGINES if wanted in ("auto", name)]


def open_engine(wanted: str, *, afresh: bool = False) -> Engine:
    """Open the named engine or, for `auto`, the first whose probe passes. `afresh` passes over a kept proof."""
    reasons = []
    for name in engine_names(wanted):
        try:
            engine = getattr(import_module(f"mlperf_harness.containers.{name}"), ENGINES[name])()
            engine.prove(afresh=afresh)
        except MachineError as error:
            if wanted == name:
                raise
            reasons.append(str(error))
        else:
            return cast(Engine, engine)
    raise MachineError("\n  ".join(["No engine works here.", *reasons]))

"""An image: its layers, and the OCI config whose SHA-256 is its identity."""

import hashlib
import json
import platform
from dataclasses import dataclass
from pathlib import Path

from mlperf_harness.data.store import LAYERS
from mlperf_harness.errors import MachineError
from mlperf_harness.recipe.model import Platform

ARCHITECTURES: dict[Platform, str] = {"linux-64": "amd64", "linux-aarch64": "arm64"}
CODE = "/opt/code"
BYTECODE = "/opt/bytecode"
VARIABLES = {
    "PATH": "/opt/env/bin",
    "LD_LIBRARY_PATH": "/opt/env/lib",
    "HOME": "/tmp",
    "USER": "mlperf",
    "TZ": "UTC",
    "PYTHONPYCACHEPREFIX": BYTECODE,
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
    "PYTHONUTF8": "1",
}


class LayerLostError(MachineError):
    """A cached layer was missing or damaged. Building again replaces it."""


@dataclass(frozen=True)
class Image:
    platform: Platform
    layers: tuple[str, ...]
    """Digests: the packages, their bytecode, and the workload's code."""

    @property
    def config(self) -> bytes:
        config = {
            "architecture": ARCHITECTURES[self.platform],
            "os": "linux",
            "created": "1970-01-01T00:00:00Z",
            "config": {
                "Env": [f"{n}={v}" for n, v in VARIABLES.items()],
                "Cmd": ["python"],
                "WorkingDir": CODE,
            },
            "rootfs": {"type": "layers", "diff_ids": self.layers},
        }
        return json.dumps(config, sort_keys=True, separators=(",", ":")).encode()

    @property
    def digest(self) -> str:
        return "sha256:" + hashlib.sha256(self.config).hexdigest()

    @property
    def tag(self) -> str:
        # The explicit host keeps an engine from ever looking for it in a public registry.
        return f"localhost/mlperf-edu:{self.digest.removeprefix('sha256:')}"


@dataclass(frozen=True)
class ExistingImage:
    """Someone else's image, pinned by digest."""

    platform: Platform
    reference: str

    @property
    def digest(self) -> str:
        return self.reference.rpartition("@")[2]


def layer_file(digest: str) -> Path:
    """A cached layer, rehashed just now."""
    sha256 = digest.removeprefix("sha256:")
    if not LAYERS.checked(sha256):
        raise LayerLostError(f"The layer {sha256[:12]} is no longer in the cache.", "Run the command again.")
    return LAYERS.path(sha256)


def platform_of(architecture: str) -> Platform:
    if architecture.lower() in ("x86_64", "amd64"):
        return "linux-64"
    if architecture.lower() in ("aarch64", "arm64"):
        return "linux-aarch64"
    raise MachineError(f"Images are built for x86-64 and 64-bit Arm, and this machine is {architecture}.")


def host_platform() -> Platform:
    return platform_of(platform.machine())

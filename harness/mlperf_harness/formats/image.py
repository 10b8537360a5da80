"""An image: its layers, and the OCI config whose SHA-256 is its identity."""

import hashlib
import json
from dataclasses import dataclass

from mlperf_harness.formats.recipe import Platform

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


@dataclass(frozen=True)
class Image:
    platform: Platform
    layers: tuple[str, ...]
    """Digests: the packages, their bytecode, and the workload's code."""
    layer_format: int = 1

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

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
NETWORK_FILES = {"hosts": "127.0.0.1 localhost mlperf\n::1 localhost\n", "resolv.conf": ""}
"""What a container finds in /etc, where Docker and Podman would put copies of the host's files."""
ACTIVATE = "/etc/activate"
"""From layer format 2 on, a program that runs conda's activation scripts and then its arguments."""
_VARIABLES_BY_FORMAT = {1: VARIABLES, 2: VARIABLES | {"LANG": "C.UTF-8", "CONDA_PREFIX": "/opt/env"}}


def accounts(user: int, group: int) -> dict[str, str]:
    """/etc/passwd and /etc/group. The user who runs a container is called mlperf, whatever their number."""
    return {
        "passwd": f"mlperf:x:{user}:{group}::/tmp:/bin/sh\nroot:x:0:0::/tmp:/bin/sh\n"
        "nobody:x:65534:65534::/tmp:/bin/sh\n",
        "group": f"mlperf:x:{group}:\nroot:x:0:\nnogroup:x:65534:\n",
    }


@dataclass(frozen=True)
class Image:
    platform: Platform
    layers: tuple[str, ...]
    """Digests: the packages, their bytecode, and the workload's code."""
    layer_format: int = 1
    activation: tuple[tuple[str, str], ...] = ()
    """The variables that the packages' activation scripts set. They follow from the layers."""

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables in the image's config."""
        return _VARIABLES_BY_FORMAT[self.layer_format]

    @property
    def config(self) -> bytes:
        config = {
            "architecture": ARCHITECTURES[self.platform],
            "os": "linux",
            "created": "1970-01-01T00:00:00Z",
            "config": {
                "Env": [f"{n}={v}" for n, v in self.variables.items()],
                **({"Entrypoint": [ACTIVATE]} if self.layer_format > 1 else {}),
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

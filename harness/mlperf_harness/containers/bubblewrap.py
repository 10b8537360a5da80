"""Find a bubblewrap that works: the machine's own, or else our pinned package."""

import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from mlperf_harness.containers.packages import package_layer
from mlperf_harness.containers.unpacked import unpacked
from mlperf_harness.formats.errors import MachineError
from mlperf_harness.formats.lock import Lock
from mlperf_harness.formats.recipe import Platform
from mlperf_harness.host.files import read_model
from mlperf_harness.host.fingerprint import host_platform
from mlperf_harness.host.home import bundled_dir
from mlperf_harness.host.programs import output_of
from mlperf_harness.host.store import LAYERS

_OLDEST = (0, 8)  # the first with --disable-userns
_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
ISOLATION = (
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
    *("--die-with-parent", "--new-session", "--clearenv"),
)


@dataclass(frozen=True)
class Bubblewrap:
    path: str
    version: str


def find_bubblewrap() -> Bubblewrap:
    if sys.platform != "linux":
        raise MachineError("The sandbox needs Linux.", "Install Docker or Podman.")
    path = shutil.which("bwrap")
    if path is None or _version(path) < _OLDEST:
        path = _pinned()
    trial = [path, *ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", path, "--version"]
    try:
        answer = subprocess.run(trial, capture_output=True, text=True, check=False)
    except OSError as error:
        raise MachineError(
            f"The sandbox's bubblewrap cannot be run: {error.strerror}.",
            "Install the bubblewrap package, or point XDG_CACHE_HOME at a disk that may hold programs.",
        ) from error
    if answer.returncode:
        remedy = "Allow unprivileged user namespaces, or use Docker."
        if _APPARMOR.exists() and _APPARMOR.read_text().strip() == "1":
            remedy = (
                "AppArmor forbids user namespaces here, except to programs that it knows by their path. An"
                " administrator can run `apt install bubblewrap apparmor-profiles`, copy"
                " /usr/share/apparmor/extra-profiles/bwrap-userns-restrict to /etc/apparmor.d, and run"
                " `systemctl reload apparmor`. Or use Docker."
            )
        raise MachineError(f"The sandbox cannot start: {answer.stderr.strip()}.", remedy)
    return Bubblewrap(path, answer.stdout.strip())


def _version(path: str) -> tuple[int, ...]:
    """Empty for a program that cannot be run."""
    return tuple(map(int, re.findall(r"\d+", output_of(path, "--version"))[:2]))


def pinned_lock(platform: Platform) -> Lock | None:
    path = bundled_dir() / "lockfiles" / f"sandbox.{platform}.json"
    return read_model(Lock, path) if path.exists() else None


def _pinned() -> str:
    if (lock := pinned_lock(host_platform())) is None:
        raise MachineError("bubblewrap 0.8 or later is not on PATH.", "Install the bubblewrap package.")
    layer = lock.layers[lock.layer_format]
    if not LAYERS.checked(layer.removeprefix("sha256:")):  # our own lock vouches for it, whoever brought it
        package_layer(lock, None)
    return str(unpacked(layer) / "opt/env/bin/bwrap")

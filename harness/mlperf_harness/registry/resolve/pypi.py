"""The PyPI half of a lock: uv chooses versions, and we choose one wheel of each."""

import os
import re
import subprocess
import sys
import tomllib
import zipfile
from collections.abc import Mapping, Sequence
from email.parser import BytesHeaderParser
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging import tags
from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename
from uv import find_uv_bin

from mlperf_harness.containers.indexes import pypi_index
from mlperf_harness.containers.packages import fetch_packages
from mlperf_harness.formats.errors import CheckError, MachineError
from mlperf_harness.formats.lock import Lock, Package, Spec
from mlperf_harness.formats.recipe import Platform
from mlperf_harness.host.download import shown_url
from mlperf_harness.host.hashing import copy_file
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.scratch import scratch
from mlperf_harness.host.store import PACKAGES
from mlperf_harness.registry.requirements import CPU_TORCH
from mlperf_harness.registry.resolve.conda import GLIBC

_MACHINES = {"linux-64": "x86_64", "linux-aarch64": "aarch64"}
_UNKNOWN_SIZE = 8 * 2**30


class NoWheelError(CheckError):
    """Resolution needs a project that has only source distributions."""

    project: str = ""


def wheel_tags(python: str, platform: Platform) -> list[tags.Tag]:
    """The wheels that an image can use, best first."""
    version, machine = tuple(map(int, python.split("."))), _MACHINES[platform]
    systems = [f"manylinux_2_{minor}_{machine}" for minor in range(int(GLIBC.split(".")[1]), 4, -1)]
    systems += [f"{name}_{machine}" for name in ("manylinux2014", "manylinux2010", "manylinux1", "linux")]
    abi = f"cp{python.replace('.', '')}"
    return [*tags.cpython_tags(version, [abi], systems), *tags.compatible_tags(version, abi, systems)]


def applies(marker: str, lock: Lock) -> bool:
    """Whether an environment marker holds in a lock's image."""
    full = next((p.version for p in lock.packages if p.name == "python"), lock.python)
    image = {"python_version": lock.python, "python_full_version": full, "implementation_version": full}
    image |= {"implementation_name": "cpython", "platform_python_implementation": "CPython", "extra": ""}
    image |= {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux"}
    return not marker or Marker(marker).evaluate(image | {"platform_machine": _MACHINES[lock.platform]})


def solve_pypi(
    spec: Spec, built: Mapping[str, Package], provided: Mapping[str, str], lock: Lock
) -> list[Package]:
    """`built` are our own wheels, by project. `provided` is what `lock`'s conda packages already install."""
    if not spec.pypi:
        return []
    packages = [
        built.get(entry["name"]) or _best_wheel(entry, spec.hashes.get(entry["name"], ()), lock)
        for entry in _compile(spec, built, list(provided), lock)
    ]
    fetch_packages(packages, None)
    packages = [p.replace(bytes=PACKAGES.path(p.sha256).stat().st_size) for p in packages]
    needs = [*spec.pypi, *spec.constraints, *(need for package in packages for need in _requires(package))]
    _require_compatible(needs, provided, lock)
    return packages


def _compile(
    spec: Spec, built: Mapping[str, Package], excluded: Sequence[str], lock: Lock
) -> list[dict[str, Any]]:
    python, platform = lock.python, lock.platform
    with scratch() as work:
        for wheel in built.values():
            copy_file(PACKAGES.path(wheel.sha256), work / wheel.file)
        for name, content in {
            "wanted.txt": [*spec.pypi, *(f"{name} @ ./{wheel.file}" for name, wheel in built.items())],
            "constraints.txt": spec.constraints,
            "excluded.txt": excluded,
        }.items():
            (work / name).write_text("".join(f"{line}\n" for line in content))
        command = [find_uv_bin(), "pip", "compile", "wanted.txt", "--constraints=constraints.txt"]
        command += ["--excludes=excluded.txt", "--format=pylock.toml", "--no-header", "--color=never"]
        # A source distribution would run its own code here, just to state its dependencies.
        command += ["--only-binary=:all:", "--no-config", "--no-python-downloads", "--system-certs"]
        command += [f"--python={sys.executable}", f"--python-version={python}"]
        command += [f"--python-platform={_MACHINES[platform]}-manylinux_{GLIBC.replace('.', '_')}"]
        variables = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
        variables |= {"UV_DEFAULT_INDEX": pypi_index(), "UV_CACHE_DIR": str(cache_dir() / "indexes/uv")}
        finished = subprocess.run(
            command, cwd=work, env=variables, capture_output=True, text=True, check=False
        )
    if finished.returncode == 0:
        return list(tomllib.loads(finished.stdout).get("packages", ()))
    reason = shown_url(
        " ".join(line for line in finished.stderr.split("\n") if not line.startswith("warning"))
    )
    reason = " ".join(reason.split())
    if sourced := re.search(r"Wheels are required for `([^`]+)`", reason):
        error = NoWheelError(f"No wheel satisfies the requirements for {platform}: {reason}")
        error.project = sourced[1]
        raise error
    if "No solution found" in reason:
        remedy = f"PyPI has no such local versions. {CPU_TORCH}" if re.search(r"\+(cpu|cu\d)", reason) else ""
        raise CheckError(f"The requirements cannot be met for {platform}: {reason}", remedy)
    raise MachineError(
        f"The package index cannot be read: {reason}", "Check the network, or set MLPERF_PYPI_INDEX."
    )


def _best_wheel(entry: dict[str, Any], hashes: Sequence[str], lock: Lock) -> Package:
    order = wheel_tags(lock.python, lock.platform)
    usable = []
    for wheel in entry.get("wheels", ()):
        file = wheel.get("name") or unquote(urlsplit(wheel["url"]).path).rpartition("/")[2]
        sha256 = wheel.get("hashes", {}).get("sha256")
        fitting = [order.index(tag) for tag in parse_wheel_filename(file)[3] if tag in order]
        if fitting and sha256 and (not hashes or sha256 in hashes):
            usable.append((min(fitting), file, sha256, wheel.get("size") or _UNKNOWN_SIZE))
    if not usable:
        wanted = "one of the hashes that --hash gives" if hashes else "a SHA-256"
        raise CheckError(
            f"{entry['name']} {entry.get('version')} has no wheel for {lock.platform} with {wanted}."
        )
    _, file, sha256, size = min(usable)
    return Package(
        name=entry["name"], version=entry["version"], origin="pypi", file=file, sha256=sha256, bytes=size
    )


def _requires(package: Package) -> list[str]:
    with zipfile.ZipFile(PACKAGES.path(package.sha256)) as wheel:
        name = next(name for name in wheel.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
        return BytesHeaderParser().parsebytes(wheel.read(name)).get_all("Requires-Dist", [])


def _require_compatible(needs: Sequence[str], provided: Mapping[str, str], lock: Lock) -> None:
    """uv was told to leave out what conda provides, so nobody has yet compared those versions."""
    for text in needs:
        version = provided.get(canonicalize_name(re.split(r"[^\w.-]", text)[0]))
        if version is None or (need := Requirement(text)).specifier.contains(version, prereleases=True):
            continue
        if applies(str(need.marker or ""), lock):
            raise CheckError(
                f"The PyPI requirements need {need.name}{need.specifier}, and conda-forge's packages bring {version}.",
                "Pin a version that suits both among the conda dependencies.",
            )

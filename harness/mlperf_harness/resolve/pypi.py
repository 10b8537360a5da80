"""The PyPI half of a lock: uv chooses versions, and we choose one wheel of each."""

import os
import re
import subprocess
import sys
import tomllib
import zipfile
from collections.abc import Mapping, Sequence
from email.parser import BytesHeaderParser
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging import tags
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename
from uv import find_uv_bin

from mlperf_harness.data.download import shown_url
from mlperf_harness.data.store import PACKAGES
from mlperf_harness.errors import CheckError, MachineError
from mlperf_harness.files.hashing import hash_file
from mlperf_harness.files.scratch import scratch
from mlperf_harness.home import cache_dir
from mlperf_harness.image.packages import fetch_packages, pypi_index
from mlperf_harness.lock.model import Package
from mlperf_harness.recipe.model import Platform
from mlperf_harness.resolve.conda import GLIBC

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


def solve_pypi(
    requirements: Sequence[str],
    constraints: Sequence[str],
    local: Mapping[Path, str],
    provided: Mapping[str, str],
    python: str,
    platform: Platform,
) -> list[Package]:
    """`local` gives wheels that we built, with their origin. `provided` is what conda already installs."""
    direct = {parse_wheel_filename(path.name)[0]: path for path in local}
    lines = [*requirements, *(f"{name} @ {path.as_uri()}" for name, path in direct.items())]
    if not lines:
        return []
    ranks = {tag: rank for rank, tag in reversed(list(enumerate(wheel_tags(python, platform))))}
    packages = []
    for entry in _compile(lines, constraints, list(provided), python, platform):
        if path := direct.get(entry["name"]):
            digest = hash_file(path)
            pin: dict[str, Any] = {"file": path.name, "sha256": digest.sha256, "bytes": digest.bytes}
            pin |= {"origin": "built", "built_from": local[path]}
        else:
            pin = _best_wheel(entry, ranks, platform)
        packages.append(Package(name=entry["name"], version=entry["version"], **pin))
    fetch_packages(packages, next((path.parent for path in local), None))
    packages = [p.replace(bytes=PACKAGES.path(p.sha256).stat().st_size) for p in packages]
    _require_compatible(
        [*requirements, *(r for p in packages for r in _requires(p))], provided, python, platform
    )
    return packages


def _compile(
    lines: Sequence[str], constraints: Sequence[str], excluded: Sequence[str], python: str, platform: Platform
) -> list[dict[str, Any]]:
    with scratch() as work:
        for name, content in {
            "wanted.txt": lines,
            "constraints.txt": constraints,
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
        raise CheckError(f"The requirements cannot be met for {platform}: {reason}")
    raise MachineError(
        f"The package index cannot be read: {reason}", "Check the network, or set MLPERF_PYPI_INDEX."
    )


def _best_wheel(entry: dict[str, Any], ranks: Mapping[tags.Tag, int], platform: Platform) -> dict[str, Any]:
    usable = []
    for wheel in entry.get("wheels", ()):
        file = wheel.get("name") or unquote(urlsplit(wheel["url"]).path).rpartition("/")[2]
        if fitting := [ranks[tag] for tag in parse_wheel_filename(file)[3] if tag in ranks]:
            usable.append((min(fitting), file, wheel.get("hashes", {}).get("sha256"), wheel.get("size")))
    if not usable or not min(usable)[2]:
        raise CheckError(
            f"{entry['name']} {entry.get('version')} has no wheel with a SHA-256 for {platform}."
        )
    _, file, sha256, size = min(usable)
    return {"origin": "pypi", "file": file, "sha256": sha256, "bytes": size or _UNKNOWN_SIZE}


def _requires(package: Package) -> list[str]:
    with zipfile.ZipFile(PACKAGES.path(package.sha256)) as wheel:
        name = next(name for name in wheel.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
        return BytesHeaderParser().parsebytes(wheel.read(name)).get_all("Requires-Dist", [])


def _require_compatible(
    needs: Sequence[str], provided: Mapping[str, str], python: str, platform: Platform
) -> None:
    """uv was told to leave out what conda provides, so nobody has yet compared those versions."""
    markers = {
        "python_version": python,
        "python_full_version": f"{python}.0",
        "extra": "",
        "os_name": "posix",
    }
    markers |= {"sys_platform": "linux", "platform_system": "Linux", "platform_machine": _MACHINES[platform]}
    for text in needs:
        version = provided.get(canonicalize_name(re.split(r"[^\w.-]", text)[0]))
        if version is None or (need := Requirement(text)).specifier.contains(version, prereleases=True):
            continue
        if need.marker is None or need.marker.evaluate(markers):
            raise CheckError(
                f"A wheel needs {need.name}{need.specifier}, and conda-forge's packages bring {version}.",
                "Pin a version that suits both among the conda dependencies.",
            )

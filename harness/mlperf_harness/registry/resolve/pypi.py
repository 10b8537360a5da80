"""The PyPI half of a lock: uv chooses versions, and we choose one wheel of each."""

import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename
from uv import find_uv_bin

from mlperf_harness.containers.indexes import EXTRA_INDEX, extra_indexes, index_files, pypi_index
from mlperf_harness.formats.errors import CheckError, MachineError
from mlperf_harness.formats.lock import Package, Spec
from mlperf_harness.formats.recipe import Platform
from mlperf_harness.host.download import shown_url
from mlperf_harness.host.hashing import copy_file
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.scratch import scratch
from mlperf_harness.host.store import PACKAGES
from mlperf_harness.registry.readers.requirements import project_of
from mlperf_harness.registry.wheels import GLIBC, MACHINES, applies, minor_version, wheel_tags

UNKNOWN_SIZE = 8 * 2**30
"""Stands for a wheel's size until it is fetched, if its index gives none."""


class NoWheelError(CheckError):
    """Resolution needs a release that has no wheel for this Python and platform."""

    def __init__(self, message: str, remedy: str = "", project: str = "") -> None:
        super().__init__(message, remedy)
        self.project = project


class NoReleaseError(CheckError):
    """The index lacks a release that is pinned. Large projects delete their old ones to save space."""

    def __init__(self, message: str, remedy: str = "", project: str = "", version: str = "") -> None:
        super().__init__(message, remedy)
        self.project, self.version = project, version


@dataclass(frozen=True)
class Target:
    """What wheels are chosen for."""

    python: str
    """In full, such as `3.12.4`."""
    platform: Platform
    as_of: date | None = None

    def holds(self, requirement: str) -> bool:
        return ";" not in requirement or applies(Requirement(requirement).marker, self.python, self.platform)

    def last_day(self, spec: Spec, project: str = "") -> date | None:
        """The latest upload date that a project's files may have, or None for any.

        No date applies to a lock file's pins, since a wheel can be uploaded long after its release.
        """
        return spec.released_by.get(project) or (
            None if spec.pinned or (spec.versions and spec.lock_file) else self.as_of
        )


def solve_pypi(
    spec: Spec, built: Mapping[str, Package], excluded: Collection[str], target: Target
) -> list[Package]:
    """Choose wheels without fetching them. `built` are our own, by project. `excluded` come from elsewhere."""
    if not spec.pypi and not spec.pinned:
        return []
    return [
        built.get(entry["name"]) or _best_wheel(entry, spec, target)
        for entry in _compile(spec, built, excluded, target)
    ]


def _only(project: str, versions: Sequence[str]) -> str:
    """A constraint cannot say `or`, so a choice of versions is written as all the others' exclusion."""
    if len(versions) == 1:
        return f"{project}=={versions[0]}"
    known = {file.version for file in index_files(project) if file.version}
    others = {version for version in known if not {version, version.partition("+")[0]} & set(versions)}
    return project + ",".join(
        f"!={version}"
        for version in sorted(others)
        if re.fullmatch(r"[\d.]+((a|b|rc)\d+)?(\.(post|dev)\d+)*", version)
    )


def _compile(
    spec: Spec, built: Mapping[str, Package], excluded: Collection[str], target: Target
) -> list[dict[str, Any]]:
    pinned = [
        text.partition(";")[0] for text in spec.pinned if target.holds(text) and project_of(text) not in built
    ]
    with scratch() as work:
        for wheel in built.values():
            copy_file(PACKAGES.path(wheel.sha256), work / wheel.file)
        for name, content in {
            "wanted.txt": [
                *spec.pypi,
                *pinned,
                *(f"{name} @ ./{wheel.file}" for name, wheel in built.items()),
            ],
            "constraints.txt": [
                *spec.constraints,
                *(_only(*item) for item in spec.versions.items() if item[0] not in built),
            ],
            "overrides.txt": pinned,
            "excluded.txt": excluded,
        }.items():
            (work / name).write_text("".join(f"{line}\n" for line in content))
        command = [find_uv_bin(), "pip", "compile", "wanted.txt", "--constraints=constraints.txt"]
        command += ["--overrides=overrides.txt", "--excludes=excluded.txt", "--format=pylock.toml"]
        # A source distribution would run its own code here, just to state its dependencies.
        command += ["--only-binary=:all:", "--no-config", "--no-python-downloads", "--system-certs"]
        command += [
            f"--python={sys.executable}",
            f"--python-version={target.python}",
            "--no-header",
            "--color=never",
        ]
        command += [f"--python-platform={MACHINES[target.platform]}-manylinux_{GLIBC.replace('.', '_')}"]
        # PyTorch's index also holds old releases of other projects, which must not hide PyPI's newer ones.
        command += ["--index-strategy=unsafe-first-match"]
        if spec.complete:
            command.append("--no-deps")
        if day := target.last_day(spec):
            command.append(f"--exclude-newer={day}T23:59:59Z")
        command += [
            f"--exclude-newer-package={name}={day}T23:59:59Z" for name, day in spec.released_by.items()
        ]
        variables = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
        variables |= {"UV_DEFAULT_INDEX": pypi_index(), "UV_CACHE_DIR": str(cache_dir() / "indexes/uv")}
        if extra_indexes():
            variables["UV_INDEX"] = " ".join(extra_indexes())
        finished = subprocess.run(
            command, cwd=work, env=variables, capture_output=True, text=True, check=False
        )
    if finished.returncode:
        raise _failure(finished.stderr, spec, target)
    return list(tomllib.loads(finished.stdout).get("packages", ()))


def _failure(printed: str, spec: Spec, target: Target) -> Exception:
    reason = shown_url(" ".join(line for line in printed.split("\n") if not line.startswith("warning")))
    reason = " ".join(reason.split())
    if "No solution found" not in reason:
        return MachineError(
            f"The package index cannot be read: {reason}", "Check the network, or set MLPERF_PYPI_INDEX."
        )
    python = minor_version(target.python)
    message = f"The requirements cannot be met for {target.platform} with Python {python}: {reason}"
    if found := re.search(
        r"Wheels are (?:required|available) for `([^`]+)`|we only found wheels for `([^`]+)`", reason
    ):
        return NoWheelError(message, project=found[1] or found[2])
    if re.search(r"==[\w.]+\+\w|not found in the package registry", reason):
        return CheckError(message, f"If it comes from another index, name that in {EXTRA_INDEX}.")
    if not target.last_day(spec) and (
        found := re.search(r"there is no version of ([\w.-]+)==([\w.]*\w)", reason)
    ):
        remedy = f"PyPI never had that release, or has deleted it. Pin another, or name its index in {EXTRA_INDEX}."
        return NoReleaseError(message, remedy, found[1], found[2])
    if spec.versions and spec.lock_file:
        return CheckError(
            message, f"Versions are held to {spec.lock_file}. `ignore_lock_files: true` frees them."
        )
    return CheckError(message)


def _best_wheel(entry: dict[str, Any], spec: Spec, target: Target) -> Package:
    name, order = entry["name"], wheel_tags(target.python, target.platform)
    hashes, usable = spec.hashes.get(name, ()), []
    for wheel in entry.get("wheels", ()):
        file = wheel.get("name") or unquote(urlsplit(wheel["url"]).path).rpartition("/")[2]
        sha256 = wheel.get("hashes", {}).get("sha256")
        fitting = [order.index(tag) for tag in parse_wheel_filename(file)[3] if tag in order]
        if fitting and sha256 and (not hashes or sha256 in hashes):
            usable.append((min(fitting), file, sha256, wheel.get("size") or UNKNOWN_SIZE))
    if not usable:
        wanted = f"one of the hashes that {spec.lock_file or '--hash'} gives" if hashes else "a SHA-256"
        message = f"{name} {entry.get('version')} has no wheel for {target.platform} with {wanted}."
        if entry.get("sdist", {}).get("hashes", {}).get("sha256") in hashes:
            raise NoWheelError(message, project=name)  # its wheels came after the lock file was made
        raise CheckError(message, f"If it comes from another index, name that in {EXTRA_INDEX}.")
    _, file, sha256, size = min(usable)
    return Package(name=name, version=entry["version"], origin="pypi", file=file, sha256=sha256, bytes=size)

"""The PyPI half of a lock: uv chooses versions, and we choose one wheel of each."""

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
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename
from uv import find_uv_bin

from mlperf_harness.containers.indexes import EXTRA_INDEX, extra_indexes, index_files, pypi_index
from mlperf_harness.formats.errors import CheckError, MachineError
from mlperf_harness.formats.limits import MIB
from mlperf_harness.formats.lock import Package, Spec
from mlperf_harness.formats.recipe import Platform
from mlperf_harness.host.download import shown_url
from mlperf_harness.host.hashing import copy_file
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.network import solver_variables
from mlperf_harness.host.scratch import scratch
from mlperf_harness.host.store import PACKAGES
from mlperf_harness.registry.readers.request import PYTHONS
from mlperf_harness.registry.readers.requirements import project_of
from mlperf_harness.registry.wheels import GLIBC, MACHINES, applies, minor_version, wheel_tags

CHOOSE_PYTHON = (
    "Choose one of those in a .python-version file beside the requirements (or as `python=` in an"
    " environment.yml), or allow another release."
)
_ELSEWHERE = f"If it comes from another index, name that in {EXTRA_INDEX}."
QUICK_TO_BUILD = MIB  # a larger source, such as numpy's, takes an hour under a newer Python, and then fails
UNKNOWN_SIZE = 8 * 2**30
"""Stands for a wheel's size until it is fetched, if its index gives none."""


class NoWheelError(CheckError):
    """Resolution needs a release that has no wheel for this Python and platform."""

    def __init__(self, message: str, remedy: str = "", project: str = "") -> None:
        super().__init__(message, remedy)
        self.project = project


class NoReleaseError(CheckError):
    """The index lacks a release that is pinned. Large projects delete their old ones to save space."""

    def __init__(self, message: str, remedy: str, project: str, version: str, target: "Target") -> None:
        super().__init__(message, remedy)
        self.project, self.version, self.target = project, version, target


class OtherPythonError(CheckError):
    """A release has wheels, but only for other Pythons."""

    def __init__(
        self, message: str, remedy: str = "", release: str = "", pythons: Sequence[str] = ()
    ) -> None:
        super().__init__(message, remedy)
        self.release, self.pythons = release, pythons


class ConflictError(CheckError):
    """Two requirements rule each other out."""


@dataclass(frozen=True)
class Target:
    """What wheels are chosen for."""

    python: str
    """In full, such as `3.12.4`."""
    platform: Platform
    as_of: date | None = None
    other_pythons: Sequence[str] = ()
    """Those that the files would allow too, such as `3.11`."""

    def holds(self, requirement: str) -> bool:
        return ";" not in requirement or applies(Requirement(requirement).marker, self.python, self.platform)

    def last_day(self, spec: Spec, project: str = "") -> date | None:
        """The latest upload date that a project's files may have, or None for any.

        No date applies to a lock file's pins, since a wheel can be uploaded long after its release.
        """
        locked = _locked_projects(spec)
        is_exempt = project in locked or (bool(locked) and locked.issuperset(map(project_of, spec.pypi)))
        return spec.released_by.get(project) or (None if is_exempt else self.as_of)


def _locked_projects(spec: Spec) -> set[str]:
    return {*map(project_of, spec.pinned), *spec.versions} if spec.lock_file else set()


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
            undated = sorted(_locked_projects(spec) - spec.released_by.keys())
            command += [f"--exclude-newer-package={name}=2999-01-01T00:00:00Z" for name in undated]
        command += [
            f"--exclude-newer-package={name}={day}T23:59:59Z" for name, day in spec.released_by.items()
        ]
        variables = {name: value for name, value in solver_variables().items() if not name.startswith("UV_")}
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
    reason = re.sub(r"^.*?No solution found when resolving dependencies:?( cause:| ╰─▶)? ", "", reason)
    message = f"The requirements cannot be met for {target.platform} with Python {python}: {reason}"
    if found := re.search(
        r"(?:Wheels are (?:required|available)|we only found wheels) for `([^`]+)`", reason
    ) or re.search(r"([\w.-]+)(?:[<>=][\w.,<>=*+]+)? ha(?:s|ve) no wheels with a matching", reason):
        return NoWheelError(message, project=found[1])
    if re.search(r"==[\w.]+\+\w|not found in the package registry", reason):
        return CheckError(message, _ELSEWHERE)
    found = re.search(r"there is no version of ([\w.-]+)==([\w.]*\w)", reason)
    # uv says the same of a release that is only later than the day.
    if found and not (target.last_day(spec) and _is_on_index(found[1], found[2])):
        remedy = f"PyPI never had that release, or has deleted it. Pin another, or name its index in {EXTRA_INDEX}."
        return NoReleaseError(message, remedy, found[1], found[2], target)
    if found := re.search(r"([\w.-]+==[\w.]+) depends on Python(>=?3\.\d+)", reason):
        pythons = [python for python in PYTHONS if f"{python}.99" in SpecifierSet(found[2])]
        return OtherPythonError(message, CHOOSE_PYTHON.replace("of those", "that fits"), found[1], pythons)
    if spec.versions and spec.lock_file:
        return CheckError(
            message, f"Versions are held to {spec.lock_file}. `ignore_lock_files: true` frees them."
        )
    return ConflictError(message, "Change one of those requirements.")


def _is_on_index(project: str, version: str) -> bool:
    wanted = SpecifierSet(f"=={version}")
    return any(file.version and wanted.contains(file.version, True) for file in index_files(project))


def _best_wheel(entry: dict[str, Any], spec: Spec, target: Target) -> Package:
    name, order = entry["name"], wheel_tags(target.python, target.platform)
    ranked = []
    for wheel in entry.get("wheels", ()):
        file = wheel.get("name") or unquote(urlsplit(wheel["url"]).path).rpartition("/")[2]
        fitting = [order.index(tag) for tag in parse_wheel_filename(file)[3] if tag in order]
        if fitting and (sha256 := wheel.get("hashes", {}).get("sha256")):
            ranked.append((min(fitting), file, sha256, wheel.get("size") or UNKNOWN_SIZE))
    usable = [
        Package(name=name, version=entry["version"], origin="pypi", file=file, sha256=sha256, bytes=size)
        for _, file, sha256, size in sorted(ranked)
    ]
    if not usable:
        raise CheckError(
            f"{name} {entry.get('version')} has no wheel for {target.platform} with a SHA-256.", _ELSEWHERE
        )
    hashes = spec.hashes.get(name)
    return next((w for w in usable if not hashes or w.sha256 in hashes), None) or _unlisted(
        usable[0], spec, target
    )


def _unlisted(wheel: Package, spec: Spec, target: Target) -> Package:
    """Decide about a wheel that fits, when the files give only the hashes of other files.

    pip's lock files list what one machine took, and any lock file lacks the wheels that were uploaded after it.
    """
    release, giver = f"{wheel.name} {wheel.version}", spec.lock_file or "--hash"
    message = f"{release} has no wheel for {target.platform} with one of the hashes that {giver} gives."
    files = [file for file in index_files(wheel.name) if file.version == wheel.version]
    listed = [file for file in files if file.sha256 in spec.hashes[wheel.name]]
    pythons = sorted({f"3.{n}" for file in listed for n in re.findall(r"-cp3(\d+)-cp3", file.name)})
    if minor_version(target.python) not in pythons and set(pythons) & set(target.other_pythons):
        raise OtherPythonError(message, "", f"{release} as {giver} lists it", pythons)
    # A listed file shows that the index which has the wheel is the one that the author used.
    origins = {file.is_extra for file in files if file.sha256 == wheel.sha256}
    may_stand_in = spec.lock_file and any(file.is_extra in origins for file in listed)
    sources = [file for file in listed if not file.name.endswith(".whl")]
    if sources and not (may_stand_in and (sources[0].bytes or 0) >= QUICK_TO_BUILD):
        raise NoWheelError(message, project=wheel.name)
    if not may_stand_in:
        raise CheckError(message, f"The hashes are those of {listed[0].name}." if listed else _ELSEWHERE)
    return wheel

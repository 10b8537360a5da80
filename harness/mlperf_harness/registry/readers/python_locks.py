"""Read the lock files of Python's tools: uv.lock, poetry.lock and pylock.toml. pipenv.py reads Pipenv's."""

import os
import re
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name
from pydantic import Field

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.lock import Spec, Substitution
from mlperf_harness.registry.readers.agreement import contradicted, out_of_date
from mlperf_harness.registry.readers.pipenv import pipfile_lock_versions
from mlperf_harness.registry.readers.projects import read_pyproject, with_own_project
from mlperf_harness.registry.readers.request import (
    PLATFORMS,
    Environment,
    SpecRequest,
    ToolModel,
    allowed_pythons,
    chosen,
    python_environment,
    spec_text,
    toml_document,
    validated,
    with_python,
    with_shell,
)
from mlperf_harness.registry.readers.requirements import listed, project_of, read_requirements
from mlperf_harness.registry.wheels import marker_values

if TYPE_CHECKING:
    from packaging import pylock


def as_pinned(spec: Spec) -> Spec:
    """Mark a spec's requirements as the complete list of pins that a lock file gives."""
    return spec.replace(pypi=(), pinned=spec.pypi, complete=True)


class _UvFile(ToolModel):
    hash: str = ""


class _UvPackage(ToolModel):
    name: str
    version: str = ""
    source: dict[str, str] = {}
    sdist: _UvFile = _UvFile()
    wheels: list[_UvFile] = []


class _UvLock(ToolModel):
    package: list[_UvPackage] = []


def read_uv_lock(request: SpecRequest) -> Environment:
    """Read uv.lock by having uv export it. With --frozen, uv resolves nothing and builds nothing."""
    from uv import find_uv_bin

    path = request.path
    requires = re.search(r'^requires-python = "(.*)"', spec_text(path), re.MULTILINE)
    command = [find_uv_bin(), "export", "--frozen", "--offline", "--no-cache", "--no-python-downloads"]
    command += ["--no-header", "--no-annotate", "--color=never", f"--python={sys.executable}"]
    command += [f"--extra={name}" for name in request.extras]
    if request.groups is not None:
        command += ["--no-default-groups", *(f"--group={name}" for name in request.groups)]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    finished = subprocess.run(
        [*command, "--no-config"],
        cwd=path.parent,
        env=variables,
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    if finished.returncode:
        reason = " ".join(finished.stderr.partition("error:")[2].split())
        raise InputError(f"uv cannot read {path}: {reason.rstrip('.')}.")
    lines = finished.stdout.replace("\\\n", "").splitlines()
    spec = as_pinned(read_requirements(listed(path, (line for line in lines if line != "-e .")), request))
    if "-e ." in lines:
        spec = with_own_project(spec, request)
    return python_environment(spec, path, allowed_pythons(path, requires[1] if requires else ""))


class _PoetrySource(ToolModel):
    type: str = ""
    url: str = ""
    commit: str = Field("", alias="resolved_reference")
    subdirectory: str = ""


class _PoetryFile(ToolModel):
    hash: str = ""


class _PoetryPackage(ToolModel):
    name: str
    version: str
    source: _PoetrySource = _PoetrySource()
    files: list[_PoetryFile] = []


class _PoetryMetadata(ToolModel):
    files: dict[str, list[_PoetryFile]] = {}
    """Where the hashes were before Poetry 1.3."""


class _PoetryLock(ToolModel):
    package: list[_PoetryPackage] = []
    metadata: _PoetryMetadata


def read_poetry_lock(request: SpecRequest) -> Environment:
    """As `poetry install` does, resolve pyproject.toml among the lock's releases."""
    path, project = request.path, request.path.with_name("pyproject.toml")
    if not project.is_file():
        raise InputError(f"{path} can be read only with the pyproject.toml beside it, which is missing.")
    spec = read_pyproject(replace(request, path=project)).specs[PLATFORMS[0]]
    commits = [p for p in validated(_PoetryLock, toml_document(path), path).package if p.source.type == "git"]
    sources = {}
    for address, source in spec.sources.items():
        repository = re.sub(r"(\.git)?(@[^@:]*)?$", "", address.removeprefix("git+"), count=1)
        locked = next((p.source for p in commits if p.source.url.removesuffix(".git") == repository), None)
        sources[f"git+{locked.url}@{locked.commit}" if locked and locked.commit else address] = source
    spec = with_versions(spec.replace(sources=sources), path, project, is_own=True)
    return Environment.everywhere(spec)


def _pylock(path: Path) -> "pylock.Pylock":
    from packaging import pylock

    try:
        return pylock.Pylock.from_dict(toml_document(path))
    except pylock.PylockValidationError as error:
        raise InputError(f"{path} is not valid: {error}.") from error


def read_pylock(request: SpecRequest) -> Environment:
    path, lock = request.path, _pylock(request.path)
    extras = chosen("extra", request.extras, lock.extras or (), path)
    defaults = lock.default_groups or ()
    groups = chosen("group", request.groups or (), {*(lock.dependency_groups or ()), *defaults}, path)
    choices = {"extras": frozenset(extras), "dependency_groups": frozenset([*defaults, *groups])}
    start = with_python(Spec(), path, allowed_pythons(path, str(lock.requires_python or "")))
    python, specs = start.conda[0].removeprefix("python="), {}
    for platform in PLATFORMS:
        lines, pythons = [], start.pythons
        for package in lock.packages:
            marker = str(package.marker or "")
            if package.marker and re.search(r"\b(extras|dependency_groups)\b", marker):
                # Only a lock file's markers know these two, so they are settled here, and Python with them.
                values: dict[str, str | frozenset[str]] = {**marker_values(python, platform), **choices}
                if not package.marker.evaluate(values, context="lock_file"):
                    continue
                marker, pythons = "", () if "python" in marker else pythons
            lines.append(_pylock_requirement(package, marker))
        spec = as_pinned(read_requirements(listed(path, lines), request))
        specs[platform] = with_shell(spec.replace(conda=start.conda, pythons=pythons))
    return Environment(specs=specs)


def _pylock_requirement(package: "pylock.Package", marker: str) -> str:
    if place := package.vcs or package.directory or package.archive:
        address = getattr(place, "url", None) or f"file:{(place.path or '').replace(' ', '%20')}"
        if package.vcs:
            address = f"git+{address}@{package.vcs.commit_id}"
        text = f"{package.name} @ {address}" + (
            f"#subdirectory={place.subdirectory}" if place.subdirectory else ""
        )
    else:
        text = f"{package.name}=={package.version}" if package.version else package.name
    text += f" ; {marker}" if marker else ""
    return text + "".join(f" --hash={digest}" for digest in _pylock_hashes(package))


def _pylock_hashes(package: "pylock.Package") -> list[str]:
    files = [*(package.wheels or ()), package.sdist, package.archive]
    return [f"sha256:{file.hashes['sha256']}" for file in files if file and "sha256" in file.hashes]


def _releases(path: Path) -> Iterable[tuple[str, str, list[str]]]:
    """The name, version and hashes of each release that a lock file takes from an index."""
    if path.name == "Pipfile.lock":
        return pipfile_lock_versions(path)
    if path.name == "uv.lock":
        return [
            (p.name, p.version, [file.hash for file in (p.sdist, *p.wheels)])
            for p in validated(_UvLock, toml_document(path), path).package
            if "registry" in p.source
        ]
    if path.name == "poetry.lock":
        lock = validated(_PoetryLock, toml_document(path), path)
        older = {canonicalize_name(name): files for name, files in lock.metadata.files.items()}
        return [
            (p.name, p.version, [file.hash for file in p.files or older.get(canonicalize_name(p.name), [])])
            for p in lock.package
            if p.source.type in ("", "legacy")
        ]
    return [(p.name, str(p.version), _pylock_hashes(p)) for p in _pylock(path).packages if not p.is_direct]


def with_versions(spec: Spec, lock_file: Path, spec_file: Path, *, is_own: bool) -> Spec:
    """Hold a spec to a lock file's releases. A lock file that was not made from it yields where they disagree."""
    versions: dict[str, tuple[str, ...]] = {}
    hashes: dict[str, tuple[str, ...]] = {}
    for spelled, version, digests in _releases(lock_file):
        name = str(canonicalize_name(spelled))
        versions[name] = tuple(sorted({*versions.get(name, ()), version}))
        found = {digest.removeprefix("sha256:") for digest in digests if digest.startswith("sha256:")}
        hashes[name] = tuple(sorted({*hashes.get(name, ()), *found}))
    notes = []
    for need in contradicted(spec, versions):
        name = project_of(need)
        if is_own:
            raise out_of_date(spec_file, need, lock_file, versions[name])
        if name in versions:
            asked, reason = (
                f"{name} {versions.pop(name)[-1]}",
                f"{spec_file.name} rules out {lock_file.name}'s version.",
            )
            notes.append(Substitution(asked=asked, used=need, reason=reason))
    return spec.replace(
        versions=versions,
        hashes={name: found for name, found in hashes.items() if found and name in versions} | spec.hashes,
        private=tuple(name for name in spec.private if not hashes.get(name)),  # a hash proves the file
        lock_file=lock_file.name,
        substitutions=(*spec.substitutions, *notes),
    )

"""Whether a spec, or a lock of ours, agrees with another tool's lock file."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.lock import Lock, Spec
from mlperf_harness.registry.readers.request import SHELL
from mlperf_harness.registry.readers.requirements import project_of
from mlperf_harness.registry.wheels import applies

Versions = Mapping[str, tuple[str, ...]]


def conda_name(conda_spec: str) -> str:
    return re.split(r"[^\w.+-]", conda_spec.strip())[0].lower()


def locked_versions(spec: Spec) -> Versions:
    """The versions of PyPI's projects that a spec's lock file allows."""
    versions = dict(spec.versions)
    for text in spec.pinned:
        if found := re.match(r"[^;=]+===?([^;\s]+)", text):
            versions[project_of(text)] = (*versions.get(project_of(text), ()), found[1])
    return versions


def _locked_conda_versions(spec: Spec) -> dict[str, str]:
    found = (re.fullmatch(r"([^=]+)=(?:=([^=]+)|([^=]+)=[^=]+)", text) for text in spec.conda)
    return {match[1]: match[2] or match[3] for match in found if match}


def contradicted(spec: Spec, versions: Versions) -> list[str]:
    """The requirements that none of a lock file's versions satisfies."""
    python = next(filter(None, (re.match(r"python=(3\.\d+)", text) for text in spec.conda)), None)
    needs = [Requirement(text) for text in (*spec.pypi, *spec.constraints) if project_of(text) in versions]
    return [
        str(need)
        for need in needs
        if applies(need.marker, python[1] if python else "3.12", "linux-64")
        and not any(
            need.specifier.contains(version, prereleases=True) for version in versions[project_of(need.name)]
        )
    ]


def out_of_date(spec_file: Path, need: str, lock_file: Path, versions: Iterable[str]) -> InputError:
    return InputError(
        f"{spec_file} asks for {need}, and {lock_file.name} pins {' and '.join(versions)}.",
        f"Update {lock_file.name} with the tool that made it, or set `ignore_lock_files: true`.",
    )


def joined(locked: Spec, loose: Spec, spec_file: Path, lock_file: Path) -> Spec:
    """A lock file's packages, and those that only its spec names. Raises InputError if the two disagree."""
    versions, conda_versions = locked_versions(locked), _locked_conda_versions(locked)
    for need in contradicted(loose.replace(conda=locked.conda), versions):
        raise out_of_date(spec_file, need, lock_file, versions[project_of(need)])
    for text in loose.conda:
        name = conda_name(text)
        is_our_choice = name == "python" and (loose.pythons or spec_file.suffix == ".toml")
        if name in conda_versions and not is_our_choice and not _allows(text, conda_versions[name]):
            raise out_of_date(spec_file, text, lock_file, [conda_versions[name]])
    in_conda = {conda_name(text) for text in locked.conda}
    known = {*versions, *map(project_of, in_conda)}
    # A requirement with a marker may be absent because it holds on no platform of the lock file.
    pypi = tuple(text for text in loose.pypi if project_of(text) not in known and ";" not in text)
    conda = (text for text in loose.conda if conda_name(text) not in {*in_conda, *SHELL, "r-recommended"})
    folders = {
        path: source
        for path, source in loose.sources.items()
        if source.is_folder and not source.implied and path not in locked.sources
    }
    return locked.replace(
        conda=(*locked.conda, *conda),
        pypi=pypi,
        sources=locked.sources | folders,
        complete=locked.complete and not pypi and not folders,
    )


def _allows(conda_spec: str, version: str) -> bool:
    from rattler import MatchSpec, Version, VersionSpec
    from rattler.exceptions import InvalidMatchSpecError, InvalidVersionError

    try:
        wanted = MatchSpec(conda_spec.replace("=*=", " * "), strict=False).version
        return not wanted or VersionSpec(wanted).matches(Version(version))
    except (InvalidMatchSpecError, InvalidVersionError) as error:
        raise InputError(f"{conda_spec!r} is not a conda package with a version: {error}.") from error


def disagreement(lock: Lock, spec: Spec) -> str | None:
    """A package of which one of our locks has another version than the spec's lock file, in words."""
    versions, conda_versions = locked_versions(spec), _locked_conda_versions(spec)
    for package in lock.packages:
        if package.origin == "conda-forge":
            wanted = [conda_versions.get(package.name, package.version)]
            agrees = package.version in wanted
        else:
            wanted = list(versions.get(package.name, [package.version]))
            agrees = any(
                SpecifierSet(f"=={version.partition('+')[0]}").contains(package.version, True)
                for version in wanted
            )
        if not agrees and not package.name.startswith(("sysroot_", "kernel-headers_")):
            return (
                f"it has {package.name} {package.version}, and {spec.lock_file} pins {' and '.join(wanted)}"
            )
    return None

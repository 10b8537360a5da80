"""Find a stand-in for a pinned release that PyPI no longer has. Large projects delete old ones to save space."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from mlperf_harness.containers.indexes import index_files
from mlperf_harness.formats.lock import Spec, Substitution
from mlperf_harness.registry.readers.requirements import project_of
from mlperf_harness.registry.resolve.index import CondaIndex
from mlperf_harness.registry.resolve.pins import TORCH
from mlperf_harness.registry.resolve.pypi import NoReleaseError
from mlperf_harness.registry.wheels import wheel_tags

_RELEASED_TOGETHER = {"jaxlib": ("jax",)}
"""The projects that refuse to load beside a newer release of another, although their metadata allows it."""
_USE_ITS_INTERNALS = {"jaxlib": ("chex", "distrax", "dm-haiku", "equinox", "flax", "optax", "rlax")}
"""The projects that any later release of another may break. They take their newest release of its day."""
_ANY_DAY = date(2999, 1, 1)


def with_stand_in(spec: Spec, missing: NoReleaseError, index: CondaIndex) -> tuple[Spec, list[Substitution]]:
    """Take conda-forge's build of the release, or else PyPI's next one. Raises `missing` if there is neither."""
    project, asked = project_of(missing.project), f"{missing.project}=={missing.version}"
    in_conda = f"{TORCH.get(project, project)}=={missing.version}"
    builds = index.matches([in_conda], missing.target.platform)[0]
    if in_conda not in spec.conda and any("python" in build.depends for build in builds):
        reason = "PyPI does not have that release."
        note = Substitution(asked=in_conda, used="conda-forge's build of it", reason=reason)
        return spec.replace(conda=(*spec.conda, in_conda)), [note]
    is_held_by_hash = project in spec.hashes and not spec.lock_file
    if is_held_by_hash or not _pinned_version(spec, project) or not (version := _next_release(missing, spec)):
        raise missing
    reason = "Neither PyPI nor conda-forge has that release, and this is the next one that fits."
    notes = [Substitution(asked=asked, used=f"{project} {version}", reason=reason)]
    spec = _repinned(spec, project, version)
    for other, wanted, reason in _followers(project, version, spec):
        if (pinned := _pinned_version(spec, other)) and pinned < wanted:
            notes.append(Substitution(asked=f"{other}=={pinned}", used=f"{other} {wanted}", reason=reason))
            spec = _repinned(spec, other, wanted)
    return spec, notes


def _followers(project: str, version: Version, spec: Spec) -> Iterator[tuple[str, Version, str]]:
    """The projects that must move with a stand-in, each with its release and the reason."""
    for other in _RELEASED_TOGETHER.get(project, ()):
        yield other, version, f"It does not load beside a newer {project}."
    # A deleted release may have been uploaded again years later, so its twin and its successors date it too.
    dated = (_release_days(name) for name in (project, *_RELEASED_TOGETHER.get(project, ())))
    day = min((then for days in dated for release, then in days.items() if release >= version), default=None)
    for other in _USE_ITS_INTERNALS.get(project, ()):
        releases = _release_days(other) if day and _pinned_version(spec, other) else {}
        if then := [release for release, released in releases.items() if day and released <= day]:
            yield (
                other,
                max(then),
                f"Older releases may not load beside {project} {version}, which came out on {day}.",
            )


def _release_days(project: str) -> dict[Version, date]:
    """The day on which each final release first had a file."""
    days: dict[Version, date] = {}
    for file in index_files(project):
        with suppress(InvalidVersion):
            if file.uploaded and not (version := Version(file.version or "")).is_prerelease:
                days[version] = min(file.uploaded, days.get(version, date.max))
    return days


def _pinned_version(spec: Spec, project: str) -> Version | None:
    """The latest version to which the author's own files pin a project."""
    needs = [Requirement(text) for text in (*spec.pypi, *spec.pinned) if project_of(text) == project]
    exact = [part.version for need in needs for part in need.specifier if part.operator == "=="]
    versions = [Version(text) for text in (*exact, *spec.versions.get(project, ())) if "*" not in text]
    return max(versions, default=None)


def _next_release(missing: NoReleaseError, spec: Spec) -> Version | None:
    """The first later release that has a wheel for the target.

    Only a lock file proves that the missing one ever existed. Any other pin may be a slip, so it stays in its series.
    """
    asked, tags = Version(missing.version), wheel_tags(missing.target.python, missing.target.platform)
    later = []
    for file in index_files(project_of(missing.project)):
        with suppress(InvalidWheelFilename):
            _, version, _, its_tags = parse_wheel_filename(file.name)
            is_near = spec.lock_file or version.release[:2] == asked.release[:2]
            if version > asked and is_near and not version.is_prerelease and not its_tags.isdisjoint(tags):
                later.append(version)
    return min(later, default=None)


def _repinned(spec: Spec, project: str, version: Version) -> Spec:
    """The spec with another release of one project, which may need packages that a lock file does not list."""

    def changed(texts: Iterable[str]) -> tuple[str, ...]:
        found = []
        for text in texts:
            if project_of(text) == project:
                need = Requirement(text)
                need.specifier = SpecifierSet(f"=={version}")
                found.append(str(need))
            else:
                found.append(text)
        return tuple(found)

    return spec.replace(
        pypi=changed(spec.pypi),
        pinned=changed(spec.pinned),
        constraints=changed(spec.constraints),
        versions=spec.versions | ({project: (str(version),)} if project in spec.versions else {}),
        hashes={name: hashes for name, hashes in spec.hashes.items() if name != project},
        released_by=spec.released_by | {project: _ANY_DAY},
        complete=False,
    )

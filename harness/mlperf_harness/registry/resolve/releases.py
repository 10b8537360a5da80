"""What to do about a release that has no wheel that fits: take another Python, or build its source."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, timedelta

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import (
    InvalidSdistFilename,
    InvalidWheelFilename,
    parse_sdist_filename,
    parse_wheel_filename,
)

from mlperf_harness.containers.indexes import IndexFile, index_files
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.lock import Spec
from mlperf_harness.registry.readers.requirements import project_of
from mlperf_harness.registry.resolve.pypi import (
    CHOOSE_PYTHON,
    QUICK_TO_BUILD,
    NoWheelError,
    OtherPythonError,
    Target,
)
from mlperf_harness.registry.wheels import minor_version, wheel_tags

RELEASED = {
    "3.7": date(2018, 6, 27),
    "3.8": date(2019, 10, 14),
    "3.9": date(2020, 10, 5),
    "3.10": date(2021, 10, 4),
    "3.11": date(2022, 10, 24),
    "3.12": date(2023, 10, 2),
    "3.13": date(2024, 10, 7),
    "3.14": date(2025, 10, 7),
}
_UNTIL_WHEELS_APPEAR = timedelta(days=180)


def pythons_as_of(pythons: Sequence[str], day: date | None) -> list[str]:
    """Sort Python versions by preference on a given day.

    The newest that had been out for half a year comes first, then older ones, and then newer ones.
    """
    if day is None:
        return list(pythons)
    ready = day - _UNTIL_WHEELS_APPEAR
    return sorted(pythons, key=lambda python: (RELEASED[python] > ready, abs(RELEASED[python] - ready)))


def source_to_build(error: NoWheelError, spec: Spec, target: Target) -> IndexFile:
    """The release's source distribution, unless another Python that the files allow would need no build."""
    project, wanted, day = error.project, _wanted(spec, error, target), target.last_day(spec, error.project)
    files = [file for file in index_files(project) if not day or not file.uploaded or file.uploaded <= day]
    if project in spec.versions:
        files = [file for file in files if file.version in spec.versions[project]]
    sources = {}
    for file in reversed(files):  # so that an extra index wins
        with suppress(InvalidSdistFilename):
            sources[parse_sdist_filename(file.name)[1]] = file
    version = max(wanted.filter(sources), default=None)
    pythons = _pythons_with_wheels(files, SpecifierSet(f"=={version}") if version else wanted, target)
    own = minor_version(target.python)
    is_quick = version is not None and (sources[version].bytes or QUICK_TO_BUILD) < QUICK_TO_BUILD
    if pythons and own not in pythons and (not is_quick or set(pythons) & set(target.other_pythons)):
        raise OtherPythonError(
            f"{project}{wanted} has wheels for Python {', '.join(pythons)}, and the environment has {own}.",
            CHOOSE_PYTHON,
            f"{project}{wanted}",
            pythons,
        )
    if version is None:
        raise CheckError(
            f"{project}{wanted} has neither a wheel that fits nor a source distribution. {error.message}"
        )
    return sources[version]


def _wanted(spec: Spec, error: NoWheelError, target: Target) -> SpecifierSet:
    """The versions of a project that the spec, or the dependency that uv names, asks for."""
    wanted = SpecifierSet()
    for text in (*spec.pypi, *spec.pinned, *spec.constraints):
        if project_of(text) == error.project and target.holds(text):
            wanted &= Requirement(text).specifier
    named = re.search(rf"depends? on {re.escape(error.project)}((?:[<>=!]=?[\w.*+!]*\w,?)+)", error.message)
    return wanted & named[1].rstrip(",") if named else wanted


def _pythons_with_wheels(files: Iterable[IndexFile], wanted: SpecifierSet, target: Target) -> list[str]:
    systems = {tag.platform for tag in wheel_tags(target.python, target.platform)} - {"any"}
    minors: set[int] = set()
    for file in files:
        with suppress(InvalidWheelFilename):
            _, version, _, tags = parse_wheel_filename(file.name)
            found = (re.fullmatch(r"cp3(\d+)", tag.interpreter) for tag in tags if tag.platform in systems)
            minors |= {int(match[1]) for match in found if match and version in wanted}
    return [f"3.{minor}" for minor in sorted(minors)]

"""`lock`."""

from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from mlperf_harness.commands.arguments import (
    AnyPath,
    EngineName,
    Names,
    chosen_engine,
    listed,
    verb,
)
from mlperf_harness.commands.local_registry import registry_folder
from mlperf_harness.formats.base import Model
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.findings import Check
from mlperf_harness.formats.lock import Substitution
from mlperf_harness.formats.workloads import Device
from mlperf_harness.registry.load import load_registry
from mlperf_harness.registry.locks import lock_findings

if TYPE_CHECKING:
    from mlperf_harness.registry.resolve.registry import LockChange


class LockedPackage(Model):
    name: str
    version: str
    bytes: int | None
    """None if a dry run's index does not give it."""
    cached: bool


class LockFile(Model):
    """A lock that was written or left as it is. A dataset's has only `path` and `changed`."""

    path: Path
    changed: bool
    python: str | None = None
    lock_file: str | None = None
    as_of: date | None = None
    packages: tuple[LockedPackage, ...] = ()
    substitutions: tuple[Substitution, ...] = ()
    unbuilt: tuple[str, ...] = ()
    """What a dry run would have had to build. `packages` lacks those and what only they need."""


class Locks(Model):
    dry_run: bool
    locks: tuple[LockFile, ...]


@verb
def lock(
    workloads: Names = (),
    *,
    suite: str | None = None,
    registry: AnyPath | None = None,
    check: bool = False,
    upgrade: bool = False,
    as_of: date | str | None = None,
    device: Device = "cpu",
    engine: EngineName | None = None,
    dry_run: bool = False,
) -> Locks | Check:
    """Pin every package of an environment, and the hashes of your own datasets.

    With `check`, it only says whether the locks are fresh, and returns a `Check`.
    """
    loaded, named = load_registry(registry_folder(registry, workloads, suite)), listed(workloads)
    names = loaded.select(named, suite) if named or suite else list(loaded.workloads)
    if check:
        return Check(title="Locks", findings=tuple(lock_findings(loaded, names)))
    from mlperf_harness.registry.resolve.registry import LockOptions, lock_registry  # slow to import

    options = LockOptions(chosen_engine(engine), upgrade, past_day(as_of), device, dry_run)
    return Locks(dry_run=dry_run, locks=tuple(map(_described, lock_registry(loaded, names, options))))


def past_day(given: date | str | None) -> date | None:
    """The day that `as_of` names."""
    if given is None:
        return None
    try:
        day = datetime.fromisoformat(str(given)).date()
    except ValueError as error:
        raise InputError(
            f"{given!r} is not a date.", "Write it as YEAR-MONTH-DAY, such as 2023-06-01."
        ) from error
    if (day - datetime.now(UTC).date()).days > 1:  # it is tomorrow already in some places
        raise InputError(f"{day} is in the future.", "Leave out --as-of to take today's packages.")
    return day


def _described(change: "LockChange") -> LockFile:
    from mlperf_harness.host.store import PACKAGES
    from mlperf_harness.registry.resolve.pypi import UNKNOWN_SIZE

    if (found := change.lock) is None:
        return LockFile(path=change.path, changed=change.changed)
    packages = (
        LockedPackage(
            name=package.name,
            version=package.version,
            bytes=None if package.bytes == UNKNOWN_SIZE else package.bytes,
            cached=PACKAGES.has(package.sha256),
        )
        for package in found.packages
    )
    return LockFile(
        path=change.path,
        changed=change.changed,
        python=found.python,
        lock_file=found.lock_file,
        as_of=found.as_of,
        packages=tuple(packages),
        substitutions=found.substitutions,
        unbuilt=change.unbuilt,
    )

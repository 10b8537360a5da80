"""`lock`."""

from pathlib import Path

from mlperf_harness.commands.arguments import (
    AnyPath,
    EngineName,
    Names,
    chosen_engine,
    listed,
    optional_path,
    verb,
)
from mlperf_harness.formats.base import Model
from mlperf_harness.formats.findings import Check
from mlperf_harness.registry.load import load_registry
from mlperf_harness.registry.locks import lock_findings


class LockFile(Model):
    path: Path
    changed: bool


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
    engine: EngineName | None = None,
    dry_run: bool = False,
) -> Locks | Check:
    """Pin every package of an environment, and the hashes of your own datasets.

    With `check`, it only says whether the locks are fresh, and returns a `Check`.
    """
    loaded, named = load_registry(optional_path(registry)), listed(workloads)
    names = loaded.select(named, suite) if named or suite else list(loaded.workloads)
    if check:
        return Check(title="Locks", findings=tuple(lock_findings(loaded, names)))
    from mlperf_harness.registry.resolve.registry import lock_registry  # the resolvers are slow to import

    changes = lock_registry(loaded, names, chosen_engine(engine), upgrade, dry_run)
    return Locks(dry_run=dry_run, locks=tuple(LockFile(path=c.path, changed=c.changed) for c in changes))

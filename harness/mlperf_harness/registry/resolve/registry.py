"""Bring a registry's locks up to date, or say which are stale."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from mlperf_harness.containers.engine import open_engine
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.host.console import say
from mlperf_harness.host.fingerprint import host_platform
from mlperf_harness.host.scratch import write_file
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.locks import (
    data_lock_path,
    environments,
    fresh_lock,
    lock_path,
    pinned_input,
    unpinned_datasets,
    wheels_dir,
)
from mlperf_harness.registry.resolve.datasets import pin_dataset
from mlperf_harness.registry.resolve.environment import Resolver
from mlperf_harness.registry.specs import read_environment


@dataclass(frozen=True)
class LockChange:
    path: Path
    changed: bool


def lock_registry(
    registry: Registry, workloads: Sequence[str], engine: str, upgrade: bool, dry_run: bool = False
) -> Iterator[LockChange]:
    """A fresh lock is left as it is, unless `upgrade`. A dry run resolves and writes nothing."""
    for environment in environments(registry, workloads):
        yield from _lock_environment(registry, environment, engine, upgrade, dry_run)
    for name in unpinned_datasets(registry, workloads):
        changed = upgrade or not _is_fresh(partial(pinned_input, registry, name))
        if changed and not dry_run:
            write_file(data_lock_path(registry, name), pin_dataset(registry, name).to_json())
        yield LockChange(data_lock_path(registry, name), changed)


def _is_fresh(check: Callable[[], object]) -> bool:
    try:
        check()
    except (CheckError, InputError):
        return False
    return True


def _lock_environment(
    registry: Registry, environment: str, engine: str, upgrade: bool, dry_run: bool
) -> Iterator[LockChange]:
    declared = read_environment(registry.path(environment))
    resolver = Resolver(
        registry.path(environment).parent, wheels_dir(registry), cache(lambda: open_engine(engine))
    )
    own = host_platform()
    for platform in sorted(declared.specs, key=lambda platform: platform != own):
        path, spec = lock_path(registry, environment, platform), declared.specs[platform]
        stale = upgrade or not _is_fresh(partial(fresh_lock, registry, environment, platform, spec))
        if dry_run or not stale:
            yield LockChange(path, changed=stale)
            continue
        try:
            write_file(path, resolver.lock(spec, platform).to_json())
            yield LockChange(path, changed=True)
        except CheckError as error:
            if platform == own or platform in declared.required:
                raise
            path.unlink(missing_ok=True)
            say(f"{environment} is not locked for {platform}, where reviewers will need --platform. {error}")

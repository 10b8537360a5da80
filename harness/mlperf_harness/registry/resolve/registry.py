"""Bring a registry's locks up to date, or say which are stale and what they would cost."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cache, partial
from pathlib import Path

from mlperf_harness.containers.engine import open_engine
from mlperf_harness.containers.packages import with_layer
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.formats.lock import Lock
from mlperf_harness.formats.workloads import Device
from mlperf_harness.host.console import say
from mlperf_harness.host.files import read_model
from mlperf_harness.host.fingerprint import host_platform
from mlperf_harness.host.hashing import copy_file
from mlperf_harness.host.scratch import replacing, write_file
from mlperf_harness.host.store import PACKAGES
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.locks import (
    WorkloadEnvironment,
    data_lock_path,
    environments,
    fresh_lock,
    pinned_input,
    unpinned_datasets,
    wheels_dir,
)
from mlperf_harness.registry.resolve.datasets import pin_dataset
from mlperf_harness.registry.resolve.environment import Resolver
from mlperf_harness.registry.resolve.index import conda_index
from mlperf_harness.registry.specs import read_environment


@dataclass(frozen=True)
class LockOptions:
    engine: str = "auto"
    upgrade: bool = False
    """Resolve fresh locks again too."""
    as_of: date | None = None
    """If None, a stale lock keeps the date that it has, unless `upgrade`."""
    device: Device = "cpu"
    dry_run: bool = False
    """Resolve, but fetch, build and write nothing."""


@dataclass(frozen=True)
class LockChange:
    path: Path
    changed: bool
    lock: Lock | None = None
    """None for a dataset's."""
    unbuilt: tuple[str, ...] = ()
    """What a dry run would have had to build."""


def lock_registry(registry: Registry, workloads: Sequence[str], options: LockOptions) -> Iterator[LockChange]:
    for environment in environments(registry, workloads, options.device):
        yield from _lock_environment(registry, environment, options)
    for name in unpinned_datasets(registry, workloads):
        changed = options.upgrade or not _is_fresh(partial(pinned_input, registry, name))
        if changed and not options.dry_run:
            write_file(data_lock_path(registry, name), pin_dataset(registry, name).to_json())
        yield LockChange(data_lock_path(registry, name), changed)


def _is_fresh(check: Callable[[], object]) -> bool:
    try:
        check()
    except (CheckError, InputError):
        return False
    return True


def _lock_environment(
    registry: Registry, environment: WorkloadEnvironment, options: LockOptions
) -> Iterator[LockChange]:
    declared, own = read_environment(environment.request), host_platform()
    platforms = sorted(declared.specs, key=lambda platform: platform != own)
    fresh, as_of = {}, options.as_of
    for platform in () if options.upgrade else platforms:
        with suppress(CheckError, InputError):
            as_of = as_of or read_model(Lock, environment.lock_path(platform)).as_of
            lock = fresh_lock(registry, environment, platform, declared.specs[platform]).lock
            if lock.as_of == as_of:
                fresh[platform] = lock
    needed = [platform for platform in platforms if platform == platforms[0] or platform in declared.required]
    # A recipe has one layer format, so the platforms are locked together. One that could not be locked is
    # tried again only with the others.
    expected = {*needed, *(platform for platform in platforms if environment.lock_path(platform).exists())}
    if expected == fresh.keys() and len({lock.layer_format for lock in fresh.values()}) == 1:
        yield from (LockChange(environment.lock_path(key), False, lock) for key, lock in fresh.items())
        return
    with conda_index() as index:
        engine = cache(lambda: open_engine(options.engine))
        resolver = Resolver(environment.request, index, engine, as_of, options.dry_run)
        for platform in platforms:
            path = environment.lock_path(platform)
            try:
                found = resolver.resolve(declared.specs[platform], platform, may_take_cuda=platform in needed)
                lock = found.lock if options.dry_run else _write(registry, found.lock, path)
                yield LockChange(path, True, lock, found.unbuilt)
            except CheckError as error:
                if platform in needed:
                    raise
                if not options.dry_run:
                    path.unlink(missing_ok=True)
                cause = " ".join(error.message.split())
                cause = cause if len(cause) < 300 else f"{cause[:300]}..."
                say(
                    f"{environment.name} is not locked for {platform}, where reviewers will need --platform. {cause}"
                )


def _write(registry: Registry, lock: Lock, path: Path) -> Lock:
    lock = with_layer(lock)
    for package in (package for package in lock.packages if package.origin == "built"):
        with replacing(wheels_dir(registry) / package.file) as draft:
            copy_file(PACKAGES.path(package.sha256), draft)
    write_file(path, lock.to_json())
    return lock

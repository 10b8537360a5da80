"""Bring a registry's locks up to date, or say which are stale and what they would cost."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cache, partial
from pathlib import Path
from textwrap import shorten

from mlperf_harness.containers.engine import open_engine
from mlperf_harness.containers.packages import with_layer
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.formats.lock import LAYER_FORMAT, Lock
from mlperf_harness.formats.recipe import Platform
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
from mlperf_harness.registry.readers.request import Environment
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
    names_unlocked: bool = True
    """Say so if another machine's platform cannot be locked."""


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
    needed = {platforms[0], *declared.required}
    fresh, as_of = (
        ({}, options.as_of) if options.upgrade else _kept(registry, environment, declared, options.as_of)
    )
    yield from (
        LockChange(environment.lock_path(key), False, fresh[key]) for key in platforms if key in fresh
    )
    stale = [platform for platform in platforms if platform not in fresh]
    if not any(platform in needed or environment.lock_path(platform).exists() for platform in stale):
        return  # a platform that could not be locked is tried again only when another is
    # A recipe has one layer format, so a new lock takes that of the fresh ones.
    model = next(iter(fresh.values()), None)
    layer_format = model.layer_format if model else LAYER_FORMAT
    with conda_index(newest=options.upgrade) as index:
        engine = cache(lambda: open_engine(options.engine))
        resolver = Resolver(
            environment.request, index, engine, as_of, options.dry_run, model.python if model else ""
        )
        for platform in stale:
            path = environment.lock_path(platform)
            try:
                found = resolver.resolve(declared.specs[platform], platform, may_take_cuda=platform in needed)
                lock = (
                    found.lock
                    if options.dry_run
                    else _write(registry, with_layer(found.lock, layer_format), path)
                )
                yield LockChange(path, True, lock, found.unbuilt)
            except CheckError as error:
                if platform in needed:
                    raise
                if not options.dry_run:
                    path.unlink(missing_ok=True)
                if options.names_unlocked:
                    cause = shorten(error.message, 300, placeholder=" ...")
                    unlocked = f"{environment.name} is not locked for {platform}"
                    say(f"{unlocked}, where reviewers will need --platform. {cause}")


def _kept(
    registry: Registry, environment: WorkloadEnvironment, declared: Environment, as_of: date | None
) -> tuple[dict[Platform, Lock], date | None]:
    """The locks that stay as they are, and the date for the others: the one given, or else that of the old locks."""
    fresh = {}
    for platform, spec in declared.specs.items():
        with suppress(CheckError, InputError):
            as_of = as_of or read_model(Lock, environment.lock_path(platform)).as_of
            if (lock := fresh_lock(registry, environment, platform, spec).lock).as_of == as_of:
                fresh[platform] = lock
    return fresh if len({lock.layer_format for lock in fresh.values()}) == 1 else {}, as_of


def _write(registry: Registry, lock: Lock, path: Path) -> Lock:
    for package in (package for package in lock.packages if package.origin == "built"):
        with replacing(wheels_dir(registry) / package.file) as draft:
            copy_file(PACKAGES.path(package.sha256), draft)
    write_file(path, lock.to_json())
    return lock

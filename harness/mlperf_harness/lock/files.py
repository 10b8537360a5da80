"""Where a registry keeps its locks, and whether they are fresh. Nothing here uses the network."""

from dataclasses import dataclass
from pathlib import Path

from mlperf_harness.errors import CheckError
from mlperf_harness.files.documents import read_model
from mlperf_harness.files.hashing import sha256_file
from mlperf_harness.lock.model import DataLock, Lock, Spec
from mlperf_harness.lock.spec import read_environment
from mlperf_harness.recipe.model import LAYER_FORMAT, Platform
from mlperf_harness.registry.load import Registry

RELOCK = "Run `mlperf lock`, with the same --registry."


@dataclass(frozen=True)
class LockFile:
    path: Path
    lock: Lock


def lock_path(registry: Registry, environment: str, platform: Platform) -> Path:
    spec = registry.path(environment)
    # Specs in the registry's own subfolders are often all called requirements.txt.
    folders = spec.parent.relative_to(registry.root).parts if spec.is_relative_to(registry.root) else ()
    return registry.lockfiles / f"{'-'.join([*folders, spec.stem])}.{platform}.json"


def wheels_dir(registry: Registry) -> Path:
    return registry.lockfiles / "built"  # the usual .gitignore for Python hides any folder called wheels


def fresh_lock(registry: Registry, environment: str, platform: Platform, spec: Spec) -> LockFile:
    path = lock_path(registry, environment, platform)
    lock = read_model(Lock, path)
    if lock.spec != spec.digest or lock.platform != platform or LAYER_FORMAT not in lock.layers:
        raise CheckError(f"{path.name} is stale: {environment} changed since it was made.", RELOCK)
    for package in (package for package in lock.packages if package.origin == "built"):
        wheel = wheels_dir(registry) / package.file
        if not wheel.is_file() or sha256_file(wheel) != package.sha256:
            raise CheckError(f"{path.name} needs the wheel {wheel}, which is missing or changed.", RELOCK)
    return LockFile(path, lock)


def fresh_locks(registry: Registry, environment: str) -> dict[Platform, LockFile]:
    """Raises CheckError if a lock is missing, or was made from another spec."""
    declared = read_environment(registry.path(environment))
    locks = {}
    for platform, spec in declared.specs.items():
        if lock_path(registry, environment, platform).exists():
            locks[platform] = fresh_lock(registry, environment, platform, spec)
        elif platform in declared.required:
            raise CheckError(f"{environment} has no lock for {platform}.", RELOCK)
    if not locks:
        raise CheckError(f"{environment} has no lock.", RELOCK)
    return locks


def data_lock_path(registry: Registry, dataset: str) -> Path:
    return registry.lockfiles / f"{dataset}.data.json"


def data_origin(registry: Registry, dataset: str) -> str:
    entry = registry.dataset(dataset)
    return entry.path or entry.url or " ".join([f"{entry.huggingface}@{entry.revision}", *entry.include])


def fresh_data_lock(registry: Registry, dataset: str) -> DataLock:
    path = data_lock_path(registry, dataset)
    if not path.exists():
        raise CheckError(f"The dataset {dataset} has no pinned hashes.", RELOCK)
    lock = read_model(DataLock, path)
    if lock.origin != data_origin(registry, dataset):
        raise CheckError(f"{path.name} is stale: it pins {lock.origin}.", RELOCK)
    return lock

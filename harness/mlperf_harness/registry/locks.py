"""A registry's locks and pinned datasets, and whether they are fresh. Nothing here uses the network."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mlperf_harness.formats.errors import CheckError, HarnessError, InputError
from mlperf_harness.formats.findings import Finding, Rule
from mlperf_harness.formats.lock import DataLock, Lock, Spec
from mlperf_harness.formats.recipe import HubModel, Input, Platform
from mlperf_harness.host.addresses import holds_token, shown_url
from mlperf_harness.host.files import read_model
from mlperf_harness.host.hashing import blake3_file, sha256_file
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.specs import read_environment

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
    if lock.spec != spec.digest or lock.platform != platform or not lock.layer:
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


def refuse_tokens(registry: Registry, name: str) -> None:
    """A dataset's addresses go into its lock and into every signed run, where a token could not be taken back."""
    dataset = registry.dataset(name)
    addresses = [dataset.url, *(source.url for file in dataset.files for source in file.sources)]
    for address in filter(holds_token, filter(None, addresses)):
        raise InputError(
            f"{registry.place('datasets', name)}: the address of {name} holds a token: {shown_url(address)}",
            "It would be signed into every run. Download the file yourself and name it with `path`, or give an"
            " address that needs no token.",
        )


def data_origin(registry: Registry, dataset: str) -> str:
    entry = registry.dataset(dataset)
    return entry.path or entry.url or " ".join([f"{entry.huggingface}@{entry.revision}", *entry.include])


def fresh_data_lock(registry: Registry, dataset: str) -> DataLock:
    path = data_lock_path(registry, dataset)
    if not path.exists():
        raise CheckError(f"The dataset {dataset} has no pinned hashes.", RELOCK)
    lock = read_model(DataLock, path)
    if lock.origin != data_origin(registry, dataset):
        raise CheckError(f"{path.name} is stale: it pins {shown_url(lock.origin)}.", RELOCK)
    return lock


@dataclass(frozen=True)
class PinnedInput:
    input: Input
    local: dict[str, Path]
    """Its files on this machine, by SHA-256."""


def local_files(path: Path) -> dict[str, Path]:
    """The files of a local dataset. Hidden files are no part of it."""
    if not path.is_dir():
        return {path.name: path}
    return {file.relative_to(path).as_posix(): file for file in _walk(path, ())}


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Links are followed, since large splits often lie on another disk."""
    if folder.resolve() in above:
        raise InputError(f"{folder} is a link to a folder that holds it.")
    for path in sorted(path for path in folder.iterdir() if not path.name.startswith(".")):
        if path.is_dir():
            yield from _walk(path, (*above, folder.resolve()))
        elif path.is_file():
            yield path


def pinned_input(registry: Registry, name: str) -> PinnedInput:
    refuse_tokens(registry, name)
    dataset = registry.dataset(name)
    lock = None if dataset.files else fresh_data_lock(registry, name)
    files = lock.files if lock else dataset.files
    local = {}
    if dataset.path and (path := registry.path(dataset.path)).exists():
        found = local_files(path)
        if lock:
            _require_unchanged(name, found, lock)
        local = {file.sha256: found[file.name] for file in files if file.name in found}
    hub = None
    if lock and lock.commit and dataset.huggingface and dataset.revision:
        hub = HubModel(repository=dataset.huggingface, commit=lock.commit, revision=dataset.revision)
    item = Input(
        id=name,
        dossier=dataset.dossier(),
        files=files,
        prepare=dataset.prepare and f"prepare/{Path(dataset.prepare).name}",
        at=dataset.at,
        single_file=lock.single_file if lock else len(files) == 1,
        hub=hub,
    )
    return PinnedInput(item, local)


def _require_unchanged(name: str, found: dict[str, Path], lock: DataLock) -> None:
    """Otherwise the cache would quietly stand in for a file that the author has since edited."""
    for file in sorted(found.keys() | lock.blake3.keys()):
        if file not in found or lock.blake3.get(file) != blake3_file(found[file]):
            raise CheckError(f"The dataset {name} has changed since it was pinned, at {file}.", RELOCK)


FRESH = Rule("lock.fresh", "Each environment and dataset has a lock that was made from its present spec.")


def environments(registry: Registry, workloads: Sequence[str]) -> list[str]:
    entries = [registry.workload(name) for name in workloads]
    return list(dict.fromkeys(e for w in entries for e in (w.environment, w.cuda_environment) if e))


def unpinned_datasets(registry: Registry, workloads: Sequence[str]) -> list[str]:
    """Those whose hashes are in a lock, and not in datasets.yaml."""
    names = dict.fromkeys(
        name for workload in workloads for name in registry.workload(workload).all_datasets()
    )
    return [name for name in names if name in registry.datasets and not registry.datasets[name].files]


def lock_findings(registry: Registry, workloads: Sequence[str]) -> Iterator[Finding]:
    for environment in environments(registry, workloads):
        try:
            yield FRESH.passes(environment, f"Locked for {' and '.join(fresh_locks(registry, environment))}.")
        except HarnessError as error:
            yield FRESH.fails(environment, error.message, error.remedy)
    for name in unpinned_datasets(registry, workloads):
        try:
            yield FRESH.passes(name, f"{len(pinned_input(registry, name).input.files)} files are pinned.")
        except HarnessError as error:
            yield FRESH.fails(name, error.message, error.remedy)
    for name in workloads:
        if registry.workload(name).image:
            yield FRESH.passes(name, "It uses an existing image, pinned by digest.")

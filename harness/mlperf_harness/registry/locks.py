"""A registry's locks and pinned datasets, and whether they are fresh. Nothing here uses the network."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from mlperf_harness.formats.base import value_digest
from mlperf_harness.formats.downloads import DownloadedDataset
from mlperf_harness.formats.errors import CheckError, HarnessError, InputError
from mlperf_harness.formats.findings import Finding, Rule
from mlperf_harness.formats.lock import DataLock, Lock, Spec
from mlperf_harness.formats.recipe import HubModel, Input, Platform
from mlperf_harness.formats.workloads import Device, Workload
from mlperf_harness.host.addresses import holds_token, shown_url
from mlperf_harness.host.files import read_model
from mlperf_harness.host.folders import folder_files, pin_folder
from mlperf_harness.host.hashing import blake3_file, sha256_file
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.readers.request import PLATFORMS, SpecRequest
from mlperf_harness.registry.specs import read_environment

RELOCK = "Run `mlperf lock`, with the same --registry."
REGISTRY_FILES = ("workloads.yaml", "datasets.yaml", "evidence", "allowed_signers")
_GPU_SUFFIX = ".gpu"


@dataclass(frozen=True)
class LockFile:
    path: Path
    lock: Lock


@dataclass(frozen=True)
class WorkloadEnvironment:
    """A dependency file as some workloads use it. It has one lock for each platform."""

    name: str
    """The file, as workloads.yaml names it."""
    request: SpecRequest
    stem: Path
    """The path of its locks, before the platform."""

    def lock_path(self, platform: Platform) -> Path:
        return self.stem.with_name(f"{self.stem.name}.{platform}.json")

    @property
    def is_locked(self) -> bool:
        return any(self.lock_path(platform).exists() for platform in PLATFORMS)


def wheels_dir(registry: Registry) -> Path:
    return registry.lockfiles / "built"  # the usual .gitignore for Python hides any folder called wheels


def environment_of(
    registry: Registry, workload: str | Workload, device: Device = "cpu"
) -> WorkloadEnvironment | None:
    """The environment that a run of a workload uses on a device. None if the workload has an existing image."""
    own = _own_environment(
        registry, registry.workload(workload) if isinstance(workload, str) else workload, device
    )
    if own is None or own.is_locked or not own.stem.name.endswith(_GPU_SUFFIX):
        return own
    # Until the GPU has a lock of its own, the CPU's will do if no CPU build stands in for another there.
    shared = replace(own, stem=own.stem.with_name(own.stem.name.removesuffix(_GPU_SUFFIX)))
    with suppress(HarnessError):
        fresh_locks(registry, shared)
        return shared
    return own


def _own_environment(registry: Registry, workload: Workload, device: Device) -> WorkloadEnvironment | None:
    if not (name := (workload.cuda_environment if device == "cuda" else None) or workload.environment):
        return None
    path = registry.path(name)
    users = [
        other
        for entry in registry.workloads.values()
        for other in entry.variants()
        if name in (other.environment, other.cuda_environment)
        or (
            other.environment
            and Path(other.environment).name == path.name
            and registry.path(other.environment) == path
        )
    ]
    # A lock can say where the code has a project folder only if all who share the lock have the same code.
    code = {other.code for other in users}
    not_code = {registry.lockfiles, *(registry.root / file for file in REGISTRY_FILES)}
    request = SpecRequest(
        path,
        extras=tuple(sorted(workload.extras)),
        groups=None if workload.groups is None else tuple(sorted(workload.groups)),
        gpu_builds=device == "cuda" or workload.torch_build == "original",
        ignore_lock_files=workload.ignore_lock_files,
        added=workload.add,
        versions=registry.path(workload.versions) if workload.versions else None,
        code=tuple(map(registry.path, workload.code)) if len(code) == 1 else (),
        not_code=frozenset(
            not_code | {registry.path(data.path) for data in registry.datasets.values() if data.path}
        ),
    )
    # Specs in the registry's own subfolders are often all called requirements.txt.
    folders = path.parent.relative_to(registry.root).parts if path.is_relative_to(registry.root) else ()
    folders = () if path.parent == registry.lockfiles else folders
    stem = "-".join([*folders, path.stem]) + "".join(f"+{extra}" for extra in request.extras)
    if request.groups is not None:
        stem += "".join(f"@{group}" for group in request.groups) or "@"
    if request.ignore_lock_files and not all(other.ignore_lock_files for other in users):
        stem += ".loose"
    if (workload.add.pip or workload.add.conda or workload.versions) and any(
        (other.add, other.versions) != (workload.add, workload.versions) for other in users
    ):
        stem += "." + value_digest([workload.add.model_dump(), workload.versions])[7:15]
    cpu_users = [other for other in users if other.environment and other.torch_build == "cpu"]
    if request.gpu_builds and any(registry.path(other.environment or "") == path for other in cpu_users):
        stem += _GPU_SUFFIX
    return WorkloadEnvironment(name, request, registry.lockfiles / stem)


def environments(
    registry: Registry, workloads: Sequence[str], device: Device = "cpu"
) -> list[WorkloadEnvironment]:
    """The environments of these workloads that should have a lock.

    A GPU has a lock of its own if `device` asks for it, or if it had one before.
    """
    found = []
    for workload in (variant for name in workloads for variant in registry.workload(name).variants()):
        for_gpu = _own_environment(registry, workload, "cuda")
        found.append(environment_of(registry, workload))
        if device == "cuda" and (workload.has_working_copy or workload.cuda_environment):
            found.append(for_gpu)
        elif for_gpu and (workload.cuda_environment or for_gpu.is_locked):
            found.append(environment_of(registry, workload, "cuda"))
    unique: dict[Path, WorkloadEnvironment] = {}
    for environment in filter(None, found):
        unique.setdefault(environment.stem, environment)
    return list(unique.values())


def _relock(environment: WorkloadEnvironment) -> str:
    is_for_gpu = environment.stem.name.endswith(_GPU_SUFFIX)
    return "Run `mlperf lock --device cuda`, with the same --registry." if is_for_gpu else RELOCK


def fresh_lock(
    registry: Registry, environment: WorkloadEnvironment, platform: Platform, spec: Spec
) -> LockFile:
    path = environment.lock_path(platform)
    lock = read_model(Lock, path)
    if reason := _staleness(lock, environment, platform, spec):
        raise CheckError(f"{path.name} is stale: {reason}.", _relock(environment))
    for package in (package for package in lock.packages if package.origin == "built"):
        wheel = wheels_dir(registry) / package.file
        if not wheel.is_file() or sha256_file(wheel) != package.sha256:
            raise CheckError(
                f"{path.name} needs the wheel {wheel}, which is missing or changed.", _relock(environment)
            )
    return LockFile(path, lock)


def _staleness(lock: Lock, environment: WorkloadEnvironment, platform: Platform, spec: Spec) -> str | None:
    request = environment.request
    files = environment.name
    if spec.lock_file not in ("", request.path.name):
        files += f" or {spec.lock_file}"
    changed = f"{files} changed since it was made"
    if lock.platform != platform or not lock.layers:
        return changed
    if lock.gpu_builds not in (None, request.gpu_builds):
        return (
            f"it has torch's {'GPU' if lock.gpu_builds else 'CPU'} build, and the workload asks for the other"
        )
    if lock.spec == spec.digest:
        return None
    if lock.schema_ != "mlperf-edu/lock/1":
        return changed
    # Format 1 read no other tool's lock file. Such a lock stands unless that file pins something else.
    from mlperf_harness.registry.readers.agreement import disagreement

    with suppress(InputError, KeyError):
        if lock.spec == read_environment(replace(request, format_1=True)).specs[platform].digest:
            return disagreement(lock, spec)
    return changed


def fresh_locks(registry: Registry, environment: WorkloadEnvironment) -> dict[Platform, LockFile]:
    """Read an environment's lock for each platform.

    Raises CheckError if a lock is missing, or was made from another spec.
    """
    declared = read_environment(environment.request)
    locks = {}
    for platform, spec in declared.specs.items():
        if environment.lock_path(platform).exists():
            locks[platform] = fresh_lock(registry, environment, platform, spec)
        elif platform in declared.required:
            raise CheckError(f"{environment.name} has no lock for {platform}.", _relock(environment))
    if not locks:
        purpose = " for a GPU" if environment.stem.name.endswith(_GPU_SUFFIX) else ""
        raise CheckError(f"{environment.name} has no lock{purpose}.", _relock(environment))
    if len({found.lock.layer_format for found in locks.values()}) > 1:
        raise CheckError(
            f"The locks of {environment.name} are for different layer formats.", _relock(environment)
        )
    return locks


def data_lock_path(registry: Registry, dataset: str) -> Path:
    return registry.lockfiles / f"{dataset}.data.json"


def refuse_tokens(registry: Registry, name: str) -> None:
    """Raise InputError if an address of a dataset holds a token.

    The addresses go into its lock and into every signed run, where a token could not be taken back.
    """
    if (dataset := registry.dataset(name)).public_token:
        return
    addresses = [dataset.url, *(source.url for file in dataset.files for source in file.sources)]
    for address in filter(holds_token, filter(None, addresses)):
        raise InputError(
            f"{registry.place('datasets', name)}: the address of {name} holds a token: {shown_url(address)}",
            "It would be signed into every run. Download the file yourself and name it with `path`, or give an"
            " address that needs no token. If the token is meant for everyone, set `public_token: true`.",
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
    return {name: path / name for name in folder_files(path)}


def pinned_input(registry: Registry, name: str) -> PinnedInput:
    refuse_tokens(registry, name)
    dataset = registry.dataset(name)
    lock = None if dataset.files else fresh_data_lock(registry, name)
    files = lock.files if lock else dataset.files
    local = {}
    path = registry.path(dataset.path) if dataset.path else None
    if path and path.exists() and files[0].folder:
        if not path.is_dir() or pin_folder(path).digest.sha256 != files[0].sha256:
            raise CheckError(f"The dataset {name} has changed since it was pinned.", RELOCK)
        local = {files[0].sha256: path}
    elif path and path.exists():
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
        single_file=lock.single_file
        if lock
        else len(files) == 1 and not (files[0].folder or files[0].requested),
        hub=hub,
        downloads=dataset.downloads if isinstance(dataset, DownloadedDataset) else (),
    )
    return PinnedInput(item, local)


def _require_unchanged(name: str, found: dict[str, Path], lock: DataLock) -> None:
    """Otherwise the cache would quietly stand in for a file that the author has since edited."""
    for file in sorted(found.keys() | lock.blake3.keys()):
        if file not in found or lock.blake3.get(file) != blake3_file(found[file]):
            raise CheckError(f"The dataset {name} has changed since it was pinned, at {file}.", RELOCK)


FRESH = Rule("lock.fresh", "Each environment and dataset has a lock that was made from its present spec.")


def unpinned_datasets(registry: Registry, workloads: Sequence[str]) -> list[str]:
    """The datasets of these workloads whose hashes belong in a lock, since datasets.yaml does not give them."""
    names = dict.fromkeys(
        name for workload in workloads for name in registry.workload(workload).all_datasets()
    )
    return [name for name in names if name in registry.datasets and not registry.datasets[name].files]


def lock_findings(registry: Registry, workloads: Sequence[str]) -> Iterator[Finding]:
    for environment in environments(registry, workloads):
        try:
            yield FRESH.passes(
                environment.name, f"Locked for {' and '.join(fresh_locks(registry, environment))}."
            )
        except HarnessError as error:
            yield FRESH.fails(environment.name, error.message, error.remedy)
    for name in unpinned_datasets(registry, workloads):
        try:
            item = pinned_input(registry, name).input
            yield FRESH.passes(
                name, f"{item.folder.files if item.folder else len(item.files)} files are pinned."
            )
        except HarnessError as error:
            yield FRESH.fails(name, error.message, error.remedy)
    for name in workloads:
        if registry.workload(name).image:
            yield FRESH.passes(name, "It uses an existing image, pinned by digest.")

"""Pin a registry's dataset for a recipe."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mlperf_harness.errors import CheckError, InputError
from mlperf_harness.files.hashing import blake3_file
from mlperf_harness.lock.files import RELOCK, fresh_data_lock
from mlperf_harness.lock.model import DataLock
from mlperf_harness.recipe.model import HubModel, Input
from mlperf_harness.registry.load import Registry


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

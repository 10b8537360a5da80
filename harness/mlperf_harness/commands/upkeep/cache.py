"""List, rehash and empty the cache."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from mlperf_harness.commands.arguments import (
    AnyPath,
    verb,
)
from mlperf_harness.commands.local_registry import registry_folder
from mlperf_harness.containers.docker import DockerEngine
from mlperf_harness.containers.parts import is_intact_part, parts_dir
from mlperf_harness.containers.unpacked import UNPACKED, has_layer_content, layer_size
from mlperf_harness.execution.prepare import PREPARED
from mlperf_harness.formats.base import Model
from mlperf_harness.formats.datasets import DataFile, Dossier
from mlperf_harness.formats.errors import HarnessError, MachineError
from mlperf_harness.formats.findings import Check, Finding, Rule
from mlperf_harness.host.console import say
from mlperf_harness.host.folders import FOLDERS, cached_folder
from mlperf_harness.host.hashing import sha256_file
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.scratch import PREFIX, discard, is_live, scratch_dir, sweep
from mlperf_harness.host.store import DATA, LAYERS, PACKAGES
from mlperf_harness.host.trim import cache_limit
from mlperf_harness.registry.load import load_registry
from mlperf_harness.registry.locks import pinned_input

INTACT = Rule("cache.intact", "Each cached file still has its hash.")
_FOLDERS = {
    "data": ("data", "folders", "prepared", "downloads"),
    "images": ("packages", "layers", "derived", "unpacked", "listings", "parts", "indexes"),
}


class CachedDataset(Dossier):
    id: str
    cached: bool
    cached_bytes: int


class CacheContents(Model):
    path: Path
    datasets: tuple[CachedDataset, ...]
    bytes: dict[str, int]
    limit_bytes: int
    """For what can be downloaded or made again."""


def _is_cached(file: DataFile) -> bool:
    """This does not count as a use of it."""
    return DATA.path(file.sha256).is_file() or bool(file.folder and cached_folder(file).is_dir())


def _size(part: str) -> int:
    """A file that environments share counts once."""
    total, shared = 0, {}
    for name in _FOLDERS[part]:
        for folder, _, files in os.walk(cache_dir() / name):
            for file in files:
                with suppress(FileNotFoundError):
                    status = os.lstat(f"{folder}/{file}")
                    if status.st_nlink > 1:
                        shared[status.st_ino] = status.st_size
                    else:
                        total += status.st_size
    return total + sum(shared.values())


@verb
def cache_list(*, registry: AnyPath | None = None) -> CacheContents:
    """Say which datasets are cached, under which terms, and how much the cache holds."""
    loaded, datasets = load_registry(registry_folder(registry)), []
    for name, dataset in loaded.datasets.items():
        files = dataset.files
        with suppress(HarnessError):  # it is not pinned yet
            files = files or pinned_input(loaded, name).input.files
        held = [file for file in files if _is_cached(file)]
        size = sum(file.bytes for file in held)
        datasets.append(
            CachedDataset(
                id=name, cached=0 < len(held) == len(files), cached_bytes=size, **dict(dataset.dossier())
            )
        )
    return CacheContents(
        path=cache_dir(),
        datasets=tuple(datasets),
        bytes={part: _size(part) for part in _FOLDERS},
        limit_bytes=cache_limit(),
    )


@verb
def cache_verify() -> Check:
    """Rehash everything in the cache, and remove what is damaged."""
    findings = tuple(_rehash())
    return Check(title="Cache", findings=findings, notes=() if findings else ("The cache is empty.",))


def _rehash() -> Iterator[Finding]:
    remedy = "It was removed, and the next command that needs it will get it again."
    for tree in UNPACKED.folder.glob("?" * 64):
        if layer_size(tree.name) is None:  # trimming the cache dropped its layer, which is no damage
            discard(tree)
    for store in (DATA, PACKAGES, LAYERS):
        for name in store:
            if (found := sha256_file(store.path(name))) == name:
                yield INTACT.passes(f"{store.kind}/{name}", "Intact.")
            else:
                store.remove(name)
                yield INTACT.fails(f"{store.kind}/{name}", f"Damaged: its SHA-256 is {found}.", remedy)
    checks = {
        FOLDERS.folder: FOLDERS.is_intact,
        PREPARED.folder: PREPARED.is_intact,
        parts_dir(): is_intact_part,
        UNPACKED.folder: has_layer_content,
    }
    for folder, is_whole in checks.items():
        for entry in sorted(folder.glob("?" * 64)):
            if is_whole(entry):
                yield INTACT.passes(f"{folder.name}/{entry.name}", "Intact.")
            else:
                discard(entry)
                yield INTACT.fails(f"{folder.name}/{entry.name}", "Damaged, or its layer is gone.", remedy)


class FreedSpace(Model):
    dry_run: bool
    freed_bytes: int
    parts: dict[str, int]


@verb
def cache_prune(
    *, data: bool = False, images: bool = False, engine_storage: bool = False, dry_run: bool = False
) -> FreedSpace:
    """Free disk space: everything, or only the parts named. Results and keys are never touched."""
    asked = {"data": data, "images": images, "engine": engine_storage}
    parts = [part for part, wanted in asked.items() if wanted] or list(asked)
    freed = prunable(parts) if dry_run else prune(parts)
    if dry_run and "engine" in parts:
        say("Our images in Docker would go too. Their size is not counted here.")
    return FreedSpace(dry_run=dry_run, freed_bytes=sum(freed.values()), parts=freed)


def prunable(parts: Collection[str]) -> dict[str, int]:
    """The bytes that `prune` would free. Docker's share is known only once its images are removed."""
    return {part: _size(part) for part in _FOLDERS if part in parts}


def prune(parts: Collection[str]) -> dict[str, int]:
    """Empty the named parts of the cache (data, images or engine), and return the bytes freed in each."""
    work = scratch_dir()
    sweep(work)
    if any(is_live(folder) for folder in work.glob(f"{PREFIX}*/")):
        raise MachineError("Another command is using the cache.", "Prune it when that command has ended.")
    freed = {}
    if "engine" in parts:
        try:
            engine: DockerEngine | None = DockerEngine()
        except MachineError:
            engine = None
        freed["engine"] = engine.prune() if engine else 0
    for part in (part for part in _FOLDERS if part in parts):
        freed[part] = _size(part)
        for name in _FOLDERS[part]:
            discard(cache_dir() / name)
    return freed

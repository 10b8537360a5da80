"""Give a run its datasets, and record what it was given."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from mlperf_harness.containers.engine import Container
from mlperf_harness.formats.recipe import Input
from mlperf_harness.formats.report import DatasetRecord, FileRecord
from mlperf_harness.host.fetch import Origins, fetch_folder, fetch_input
from mlperf_harness.host.files import list_tree
from mlperf_harness.host.folders import cached_folder, folder_files
from mlperf_harness.host.hashing import hash_file, sha256_file


def fetch_dataset(item: Input, origins: Origins) -> DatasetRecord:
    """Put a dataset in the cache, and return its record for the report.

    The digests are those of the cache's files, hashed just now.
    """
    tar = item.files[0].name
    digests = {tar: fetch_folder(item, origins)[1]} if item.folder else fetch_input(item, origins)
    files = tuple(FileRecord(name=name, **dict(digest)) for name, digest in digests.items())
    return DatasetRecord(id=item.id, files=files, **dict(item.dossier))


def with_data_folders(container: Container, inputs: Iterable[Input], *, in_working_copy: bool) -> Container:
    """Mount each dataset that is pinned by one hash. Linking its files one by one would take too long."""
    folders = {}
    for item in filter(lambda item: item.folder, inputs):
        (container.folder / "inputs" / item.id).mkdir()
        folders[f"inputs/{item.id}"] = cached_folder(item.files[0])
        if in_working_copy and item.at and not item.writable:
            folders[f"out/{item.at}"] = cached_folder(item.files[0])
    return replace(container, data_folders=folders)


def with_copies(record: DatasetRecord, item: Input, run: Path) -> DatasetRecord:
    """Name the dataset's files that the run's outputs or code repeat, where its recipe lists no files.

    A copy is no evidence that a result repeats, and a package must not carry a copy of private data.
    """
    if not item.folder:
        return record
    by_size: dict[int, list[Path]] = {}
    for folder in filter(Path.is_dir, (run / "outputs", run / "recipe/code")):
        for name, status in list_tree(folder).files.items():
            by_size.setdefault(status.st_size, []).append(folder / name)
    root, wanted, copies = cached_folder(item.files[0]), set(), []
    for name in folder_files(root, hidden=True):
        if (size := os.stat(f"{root}/{name}").st_size) and size in by_size:  # noqa: PTH116
            wanted |= set(map(sha256_file, by_size[size]))
            by_size[size] = []
            if (digest := hash_file(root / name)).sha256 in wanted:
                wanted.remove(digest.sha256)
                copies.append(FileRecord(name=name, **dict(digest)))
    return record.replace(copies=tuple(copies))

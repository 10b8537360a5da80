"""List a results tree, leave out what holds no training results, and tell where a folder sits in it."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mlperf_harness.formats.errors import InputError
from mlperf_harness.mlperf_storage.model import DIVISIONS, Place
from mlperf_harness.mlperf_storage.values import text

MOST_FOLDERS = 1_000_000
CODE, OTHER_BENCHMARKS, LINKS = "copies of code", "other benchmarks' results", "links to folders"
STRAYS = "summaries that belong to no system"

_CODE = re.compile(r"code([-_.].*)?|dlio_benchmark|test_data")
_OTHER_BENCHMARK = re.compile(r"checkpointing|kv_?cache|vector_?(db|database)|vdb_bench")
_PROJECT_FILES = ("setup.py", "pyproject.toml")

Parts = tuple[str, ...]


def shown(parts: Parts) -> str:
    return text("/".join(parts)) or "."


@dataclass(frozen=True)
class Folder:
    parts: Parts
    files: Mapping[str, str]
    folders: Mapping[str, str]
    """Both map a name in lower case to the name on disk."""


@dataclass
class Listing:
    root: Path
    folders: dict[Parts, Folder] = field(default_factory=dict)
    skipped: dict[str, list[Parts]] = field(default_factory=lambda: defaultdict(list))
    unreadable: dict[str, str] = field(default_factory=dict)

    def names(self, parts: Parts) -> list[str]:
        """The names on a folder's whole path, in lower case: the tree may be one part of a submission."""
        return [name.lower() for name in (*self.root.parts, *parts)]

    def place(self, parts: Parts) -> Place:
        names, top = self.names(parts), len(self.root.parts)
        results = self._results_index(parts)
        if results is not None and results >= 2 and names[results - 2] in DIVISIONS:
            division: str | None = names[results - 2]
        else:
            division = next((name for name in reversed(names[max(top - 2, 0) :]) if name in DIVISIONS), None)
        training = [index for index in range(top - 1, len(names) - 1) if names[index] == "training"]
        system = training[-1] - 1 if training else None if results is None else results + 1
        if names[-2:-1] == ["run"]:
            workload: int | None = len(names) - 3
        else:
            workload = training[-1] + 1 if training else None

        def inside(index: int | None) -> str | None:
            return None if index is None or index < top - 1 else shown(parts[: index + 1 - top])

        return Place(division, inside(system), inside(workload))

    def system(self, parts: Parts) -> Parts | None:
        """The `results/<system>` folder that `parts` is in, if the tree holds its submitter's folder too."""
        index, top = self._results_index(parts), len(self.root.parts)
        return parts[: index + 2 - top] if index is not None and top <= index < top + len(parts) - 1 else None

    def _results_index(self, parts: Parts) -> int | None:
        """Which name is the submitter's `results`. Any folder above or below may be called that too."""
        names, top = self.names(parts), len(self.root.parts)
        found = [index for index, name in enumerate(names) if name == "results"]
        filed = [index for index in found if index >= 2 and names[index - 2] in DIVISIONS]
        within = [index for index in found if index >= top]
        described = [index for index in within if "systems" in self.folders[parts[: index - top]].folders]
        return next(iter(filed[-1:] or described or within or [i for i in found if i == top - 1]), None)


def list_folders(path: Path) -> Listing:
    if not path.is_dir():
        raise InputError(
            f"{path} {'is not a folder' if path.exists() else 'does not exist'}.",
            "Name a run, a workload, a submitter's folder or a results repository.",
        )
    listing = Listing(path.resolve())
    pending: list[Parts] = [()]
    while pending:
        parts = pending.pop()
        if len(listing.folders) >= MOST_FOLDERS:
            raise InputError(f"{path} holds more than the limit of {MOST_FOLDERS:,} folders.")
        try:
            folder, children, links = _scan(listing.root, parts)
        except OSError as error:
            if not parts:
                raise InputError(f"{path} cannot be read: {error.strerror}.") from error
            listing.unreadable[shown(parts)] = str(error.strerror)
            continue
        if reason := _reason_to_skip(listing, folder):
            listing.skipped[reason].append(parts)
            continue
        listing.folders[parts] = folder
        listing.skipped[LINKS] += [(*parts, name) for name in links]
        pending += [(*parts, name) for name in sorted(children, reverse=True)]
    return listing


def _scan(root: Path, parts: Parts) -> tuple[Folder, list[str], list[str]]:
    files, children, links = {}, [], []
    with os.scandir("/".join((str(root), *parts))) as entries:
        for entry in entries:
            name = entry.name
            if name[0] == "." and name != ".hydra":  # .git, .DS_Store, and macOS's ._ twin of every file
                continue
            if entry.is_dir(follow_symlinks=False):
                children.append(name)
            elif entry.is_symlink() and os.path.isdir(entry):  # noqa: PTH112 (it never raises)
                links.append(name)
            else:
                files[name.lower()] = name
    return Folder(parts, files, {name.lower(): name for name in children}), children, sorted(links)


def _reason_to_skip(listing: Listing, folder: Folder) -> str | None:
    """Submitters and systems may be called anything, and what the user named is never left out."""
    if not folder.parts:
        return None
    name = folder.parts[-1].lower()
    parent = (folder.parts[-2] if len(folder.parts) > 1 else listing.root.name).lower()
    if parent in ("results", *DIVISIONS) and (
        folder.folders.keys() & {"results", "training"} or name not in ("code", "checkpointing")
    ):
        return None
    if _OTHER_BENCHMARK.fullmatch(name):
        return OTHER_BENCHMARKS
    is_project = any(file in folder.files for file in _PROJECT_FILES)
    holds_results = folder.folders.keys() & {"results", "training", "run", *DIVISIONS}
    if _CODE.fullmatch(name) or (is_project and not holds_results and "summary.json" not in folder.files):
        return CODE
    return None

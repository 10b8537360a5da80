"""List a results tree, leave out what holds no results, and tell where a folder sits in it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from mlperf_harness.formats.errors import InputError
from mlperf_harness.mlperf_storage.editions import KINDS, Kind
from mlperf_harness.mlperf_storage.model import DIVISIONS, POINTER, POOL_MARKER, Folder, Parts, Place, shown

MOST_FOLDERS = 1_000_000
CODE, INNER_LINKS = "copies of code", "links to folders that are checked under their own names"
OUTER_LINKS, WHAT_IF = "a link to a folder elsewhere", "a folder of runs that are not for submission"
STRAYS, ARCHIVES = "a summary that belongs to no system", "an archive"
NO_RUNS = "a folder with JSON or CSV files, and no run"

_CODE = re.compile(r"code([-_.].*)?|dlio_benchmark|test_data")
_ARCHIVE_ENDINGS = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.xz", ".tar.bz2", ".tar.zst", ".7z")
_PROJECT_FILES = ("setup.py", "pyproject.toml")
_HIDDEN_BUT_READ = (".hydra", POINTER, POOL_MARKER)
_KIND_SPELLINGS: dict[Kind, str] = {
    "training": "training",
    "checkpointing": "checkpoint(ing)?",
    "vector_database": "vector_?(db|database)|vdb_bench",
    "kv_cache": "kv_?cache",
}


@lru_cache(maxsize=4096)
def kind_named(name: str) -> Kind | None:
    """The benchmark that a folder's name or a `benchmark_type` stands for."""
    return next((kind for kind in KINDS if re.fullmatch(_KIND_SPELLINGS[kind], name.lower())), None)


@dataclass
class Listing:
    root: Path
    folders: dict[Parts, Folder] = field(default_factory=dict)
    skipped: dict[str, list[Parts]] = field(default_factory=lambda: defaultdict(list))
    unreadable: dict[str, str] = field(default_factory=dict)

    def on_disk(self, parts: Parts) -> Path:
        return self.root / "/".join(parts)

    def names(self, parts: Parts) -> list[str]:
        """The names on a folder's whole path, in lower case: the tree may be one part of a submission."""
        return list(map(str.lower, (*self.root.parts, *parts)))

    def child(self, folder: Folder, name: str) -> Folder | None:
        """The subfolder of this name, whatever its letter case. Give `name` in lower case."""
        return self.folders.get((*folder.parts, folder.folders[name])) if name in folder.folders else None

    def children(self, folder: Folder) -> dict[str, Folder]:
        return {name: child for name in folder.folders if (child := self.child(folder, name))}

    def below(self, folder: Folder) -> Iterator[Folder]:
        """A folder and all that it holds, the shallowest first."""
        found = [folder]
        for each in found:  # which grows
            yield each
            found += self.children(each).values()

    def place(self, parts: Parts) -> Place:
        names, top = self.names(parts), len(self.root.parts)
        results = self._results_index(parts)
        filed = results is not None and results >= 2 and names[results - 2] in DIVISIONS
        if results is not None and filed:
            division: str | None = names[results - 2]
        else:
            division = next((name for name in reversed(names[max(top - 2, 0) :]) if name in DIVISIONS), None)
        benchmark = self._benchmark_index(names, results, filed)
        system = benchmark - 1 if benchmark is not None else None if results is None else results + 1
        if names[-2:-1] in (["run"], ["datagen"], ["datasize"]):
            workload: int | None = len(names) - 3
        else:
            workload = None if benchmark is None else benchmark + 1

        def inside(index: int | None) -> str | None:
            return None if index is None or index < top - 1 else shown(parts[: index + 1 - top])

        def named(step: int) -> str | None:
            """Above the checked folder, only a submission's own folders are named: the rest are a machine's."""
            if results is None or not (filed or results + step >= top):
                return None
            return shown((*self.root.parts, *parts)[results + step :][:1])

        kind = None if benchmark is None else kind_named(names[benchmark])
        submitter_name, system_name = (None, None) if system == results else (named(-1), named(1))
        return Place(division, inside(system), inside(workload), kind, submitter_name, system_name)

    def system(self, parts: Parts) -> Parts | None:
        """The `results/<system>` folder that `parts` is in, if that lies within the tree."""
        index, top = self._results_index(parts), len(self.root.parts)
        if index is None or not top - 2 <= index < top + len(parts) - 1:
            return None
        # The tool itself writes `results/training/`, which is the content of a system and not a system.
        names = self.names(parts)
        is_filed = index >= 2 and names[index - 2] in DIVISIONS
        is_bare = not is_filed and names[index + 1] in KINDS and not set(names[index + 2 :][:1]) & set(KINDS)
        return None if is_bare else parts[: index + 2 - top]

    def _benchmark_index(self, names: list[str], results: int | None, filed: bool) -> int | None:
        """Which name is `training` or its like. A submitter or a system may be called that too."""
        first = len(self.root.parts) - 1
        if results is not None:
            first = results + 2 if filed else max(first, results + 1)
        found = [index for index in range(first, len(names) - 1) if kind_named(names[index])]
        if results is not None and found[:1] == [results + 1] and names[results + 1] not in KINDS:
            found = found[1:]
        return found[-1] if found else None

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
    links: list[Parts] = []
    while pending:
        parts = pending.pop()
        if len(listing.folders) >= MOST_FOLDERS:
            raise InputError(f"{path} holds more than the limit of {MOST_FOLDERS:,} folders.")
        try:
            folder, linked = scan(listing.root, parts)
        except OSError as error:
            if not parts:
                raise InputError(f"{path} cannot be read: {error.strerror}.") from error
            listing.unreadable[shown(parts)] = str(error.strerror)
            continue
        if reason := _reason_to_skip(listing, folder):
            listing.skipped[reason].append(parts)
            continue
        listing.folders[parts] = folder
        links += [(*parts, name) for name in linked]
        pending += [(*parts, name) for name in reversed(folder.children)]
        archives = [folder.files[name] for name in folder.files if name.endswith(_ARCHIVE_ENDINGS)]
        if archives and "results" in listing.names(parts)[len(listing.root.parts) - 1 :]:
            listing.skipped[ARCHIVES] += [(*parts, name) for name in archives]
    for link in links:
        target = listing.on_disk(link).resolve()
        is_listed = (
            target.is_relative_to(listing.root) and target.relative_to(listing.root).parts in listing.folders
        )
        listing.skipped[INNER_LINKS if is_listed else OUTER_LINKS].append(link)
    return listing


def scan(root: Path, parts: Parts) -> tuple[Folder, list[str]]:
    """A folder, and the names in it that are links to folders."""
    files, children, links = {}, [], []
    with os.scandir("/".join((str(root), *parts))) as entries:
        for entry in entries:
            name = entry.name
            if name[0] == "." and name not in _HIDDEN_BUT_READ:  # .git, .DS_Store, and macOS's ._ twins
                continue
            if entry.is_dir(follow_symlinks=False):
                children.append(name)
            elif entry.is_symlink() and os.path.isdir(entry):  # noqa: PTH112 (it never raises)
                links.append(name)
            else:
                files[name.lower()] = name
    children.sort()
    return Folder(parts, files, {name.lower(): name for name in children}, tuple(children)), sorted(links)


def _reason_to_skip(listing: Listing, folder: Folder) -> str | None:
    """Submitters and systems may be called anything, and what the user named is never left out."""
    if not folder.parts:
        return None
    name = folder.parts[-1].lower()
    parent = (folder.parts[-2] if len(folder.parts) > 1 else listing.root.name).lower()
    if name == "whatif" and listing.folders[folder.parts[:-1]].folders.keys() & DIVISIONS:
        return WHAT_IF
    is_project = any(file in folder.files for file in _PROJECT_FILES)
    if not (is_project or _CODE.fullmatch(name)):
        return None
    holds_results = bool(folder.folders.keys() & {"results", "run", *KINDS, *DIVISIONS})
    if parent in ("results", *DIVISIONS) and (holds_results or name != "code"):
        return None
    if _CODE.fullmatch(name) or not (holds_results or "summary.json" in folder.files):
        return CODE
    return None

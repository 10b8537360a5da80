"""Find the runs and workloads of a tree, by what folders hold and not by their depth."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from mlperf_harness.formats.errors import InputError
from mlperf_harness.mlperf_storage.editions import Kind
from mlperf_harness.mlperf_storage.folders import CODE, NO_RUNS, STRAYS, Listing, kind_named
from mlperf_harness.mlperf_storage.load import CONFIG_FOLDERS, load_run
from mlperf_harness.mlperf_storage.model import POINTER, Folder, Parts, Phase, Results, Run, Workload, shown
from mlperf_harness.mlperf_storage.values import leaf_time
from mlperf_harness.mlperf_storage.workloads import LANGUAGE_MODELS, MODELS

_PREPARATIONS: dict[str, Phase] = {"datasize": "datasize", "datagen": "datagen"}
_NO_RESULTS = ("assets", "systems")  # a README's pictures, and descriptions that were filed beside the runs
_DATA_FILE = re.compile(r"\.(jsonl?|csv)(\.\w+)?$")
_RUN_NAME = re.compile(r"(.*[-_])?run[-_ ]?\d+|\d{8}_\d{6}")


def find_results(listing: Listing, named: Path) -> Results:
    """Find the runs and workloads in a listed tree. `named` is the tree's path as the user gave it."""
    leaves = _without_strays(listing, list(_leaves(listing))[::-1])
    if not leaves:
        unread = "".join(f" {name} cannot be read: {why}." for name, why in listing.unreadable.items())
        raise InputError(
            f"{named} holds no MLPerf Storage results.{unread}", "A run is a folder with a summary.json."
        )
    listing.skipped[NO_RUNS] += _data_without_runs(listing, leaves)
    measured = [leaf for leaf in leaves if leaf.phase == "run"]
    named_as_run = bool(_RUN_NAME.fullmatch(listing.root.name.lower()))
    return Results(
        runs=tuple(run for run in measured if run.has_summary),
        abandoned=tuple(run for run in measured if not run.has_summary),
        preparations=tuple(leaf for leaf in leaves if leaf.phase != "run"),
        is_one_run=len(measured) == 1 and (measured[0].path == "." or named_as_run),
        workloads={workload.path: workload for workload in _workloads(listing, leaves)},
        skipped={why: tuple(map(shown, sorted(paths))) for why, paths in listing.skipped.items() if paths},
        unreadable=listing.unreadable,
    )


def _leaves(listing: Listing) -> Iterator[Run]:
    """Children come before their parents, since a folder that holds runs is no run itself."""
    closed = {parts for parts, folder in listing.folders.items() if _keeps_own_summaries(listing, folder)}
    above_a_leaf: set[Parts] = set()
    for parts, folder in reversed(listing.folders.items()):
        is_dated = bool(parts and leaf_time(parts[-1]))
        if not (is_dated or _has_tool_files(folder) or folder.summary_file):
            continue
        if closed and any(parts[:depth] in closed for depth in range(len(parts))):
            continue
        holds_leaves = parts in above_a_leaf
        if preparation := _preparation(listing, parts):
            depth, phase = preparation
            is_empty = holds_leaves and not _has_tool_files(folder)
            # The place is that of a leaf directly in the phase's folder, however deep this one lies.
            place = listing.place((*parts[:depth], "leaf") if depth > 0 else parts)
            leaf = None if is_empty else load_run(listing, folder, place, phase)
        else:
            leaf = _measured_run(listing, folder, holds_leaves)
        if leaf:
            yield leaf
            above_a_leaf.update(parts[:depth] for depth in range(len(parts)))


def _keeps_own_summaries(listing: Listing, folder: Folder) -> bool:
    """A vector database or KV cache leaf has subfolders with the summaries of its ranks, which are no runs."""
    if not folder.children or any(name in folder.folders for name in CONFIG_FOLDERS):
        return False
    if (folder.file_ending("metadata.json") or "").lower().startswith(("vector_database_", "kv_cache_")):
        return True
    is_dated = leaf_time((folder.parts or listing.root.parts)[-1])
    return bool(is_dated) and listing.place(folder.parts).kind in ("vector_database", "kv_cache")


def _preparation(listing: Listing, parts: Parts) -> tuple[int, Phase] | None:
    """The depth and name of the `datasize` or `datagen` that a folder is in. The outermost one counts."""
    names, top = listing.names(parts), len(listing.root.parts)
    for index in range(max(top - 2, 2), len(names)):
        if names[index] in _PREPARATIONS and (names[index - 2] == "training" or index >= len(names) - 2):
            return index + 1 - top, _PREPARATIONS[names[index]]
    return None


def _has_tool_files(folder: Folder) -> bool:
    return (
        any(name in folder.folders for name in CONFIG_FOLDERS)
        or "dlio.log" in folder.files
        or POINTER in folder.files
        or folder.file_ending("metadata.json") is not None
    )


def _measured_run(listing: Listing, folder: Folder, holds_leaves: bool) -> Run | None:
    parent, name = ["", *listing.names(folder.parts)][-2:]
    named_as_run = bool(_RUN_NAME.fullmatch(name))
    if not folder.summary_file:
        # Every host of a 1.0 run may have a folder of its own, and only one of them has a summary.
        is_filed = parent in ("run", *LANGUAGE_MODELS)
        if holds_leaves or not (is_filed or (named_as_run and _has_tool_files(folder))):
            return None
    run = load_run(listing, folder, listing.place(folder.parts), "run")
    if run.summary.trained:
        if run.summary.describes_hosts or not any(part.lower() in ("test", "tests") for part in folder.parts):
            return run
        listing.skipped[CODE].append(folder.parts)
        return None
    if run.kind == "training" and run.config.settings.get("workflow.generate_data") and not run.config.trains:
        return load_run(listing, folder, run.place, "datagen")
    # What is left is another kind of run, one that broke, or some other program's summary.json.
    has_figures = (
        run.summary.describes_hosts
        or (run.vectors and run.vectors.queries_per_second)
        or (run.cache and run.cache.options)
    )
    looks_like_one = named_as_run or run.broken or _has_tool_files(folder) or not run.has_summary
    return run if has_figures or (looks_like_one and not holds_leaves) else None


def _without_strays(listing: Listing, leaves: list[Run]) -> list[Run]:
    """Beside a submission, a summary in `assets/` or `docs/` is an illustration, unless it is a whole run."""
    if not any(leaf.place.system for leaf in leaves):
        return leaves
    kept = []
    for leaf in leaves:
        if leaf.place.system or leaf.place.workload or (leaf.config_folder and leaf.summary.describes_hosts):
            kept.append(leaf)
        elif leaf.has_summary:
            listing.skipped[STRAYS].append(leaf.folder.parts)
    return kept


def _data_without_runs(listing: Listing, leaves: list[Run]) -> Iterator[Parts]:
    """The topmost folders among a submitter's results that hold data, and that no run accounts for."""
    own = {leaf.folder.parts for leaf in leaves}
    holders = {parts[:depth] for parts in own for depth in range(len(parts))}
    for parts in sorted(holders - own):
        for folder in listing.children(listing.folders[parts]).values():
            if folder.parts in own or folder.parts in holders or _has_tool_files(folder):
                continue  # the last is a further host's folder in edition 1.0
            if folder.parts[-1].lower() in _NO_RESULTS:
                continue
            has_data = any(_DATA_FILE.search(name) for each in listing.below(folder) for name in each.files)
            if has_data and listing.system(folder.parts) is not None:
                yield folder.parts


def _workloads(listing: Listing, leaves: list[Run]) -> Iterator[Workload]:
    held: dict[str | None, list[Run]] = defaultdict(list)
    for leaf in leaves:
        held[leaf.place.workload].append(leaf)
    for parts, folder in listing.folders.items():
        own = held.get(folder.path, [])
        filed = next((leaf.place.kind or leaf.kind for leaf in own), None)
        if kind := filed or _kind_without_runs(folder):
            measured = [leaf for leaf in own if leaf.phase == "run"]
            yield Workload(
                kind=kind,
                name=shown((listing.root.name, *parts)[-1:]),
                folder=folder,
                phases=listing.children(folder),
                runs=tuple(run for run in measured if run.has_summary),
                abandoned=tuple(run for run in measured if not run.has_summary),
                datasize=tuple(leaf for leaf in own if leaf.phase == "datasize"),
                datagen=tuple(leaf for leaf in own if leaf.phase == "datagen"),
            )


def _kind_without_runs(folder: Folder) -> Kind | None:
    """A workload that lost its runs is still a workload. Nothing below `datagen/` is one."""
    if len(folder.parts) < 2 or not (kind := kind_named(folder.parts[-2])):
        return None
    name = folder.parts[-1].lower()
    if any(part.lower() in _PREPARATIONS for part in folder.parts):
        return None
    is_model = name in (MODELS if kind == "training" else LANGUAGE_MODELS)
    return kind if is_model or folder.folders.keys() & {"run", *_PREPARATIONS} else None

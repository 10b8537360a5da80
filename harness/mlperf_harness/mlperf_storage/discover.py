"""Find the training runs, workloads and systems of a tree, by what folders hold and not by their depth."""

import re
from collections import defaultdict
from pathlib import Path

from mlperf_harness.formats.errors import InputError
from mlperf_harness.mlperf_storage.editions import MODELS
from mlperf_harness.mlperf_storage.folders import (
    CODE,
    OTHER_BENCHMARKS,
    STRAYS,
    Folder,
    Listing,
    Parts,
    list_folders,
    shown,
)
from mlperf_harness.mlperf_storage.load import CONFIG_FOLDERS, file_ending, load_run
from mlperf_harness.mlperf_storage.model import Results, Run, System, Workload

_PREPARATIONS = ("datasize", "datagen")
_RUN_NAME = re.compile(r"(.*[-_])?run[-_ ]?\d+|\d{8}_\d{6}")


def read_results(path: Path) -> Results:
    listing = list_folders(path)
    runs: dict[Parts, Run] = {}
    prepared: dict[tuple[str, str], list[Run]] = defaultdict(list)
    above_a_run: set[Parts] = set()
    for parts, folder in reversed(listing.folders.items()):  # children come before their parents
        if not (_has_tool_files(folder) or file_ending(folder, "summary.json")):
            continue
        phase = next((i for i in range(len(parts))[-2:] if parts[i].lower() in _PREPARATIONS), None)
        if phase is not None:
            prepared[shown(parts[:phase]), parts[phase].lower()].insert(0, load_run(listing, folder))
        elif run := _training_run(listing, folder, parts in above_a_run):
            runs[parts] = run
            above_a_run.update(parts[:depth] for depth in range(len(parts)))
    _drop_strays(listing, runs)
    if not runs:
        others = " Checkpointing and other benchmarks are not checked." * bool(
            listing.skipped[OTHER_BENCHMARKS]
        )
        unread = "".join(f" {name} cannot be read: {why}." for name, why in listing.unreadable.items())
        raise InputError(
            f"{path} holds no MLPerf Storage training results.{others}{unread}",
            "A run is a folder with DLIO's summary.json.",
        )

    holding_runs = {run.place.workload for run in runs.values()}
    workloads = {
        parts: Workload(
            path=name,
            folders=frozenset(folder.folders),
            datasize=tuple(prepared.get((name, "datasize"), ())),
            datagen=tuple(prepared.get((name, "datagen"), ())),
        )
        for parts, folder in listing.folders.items()
        if (name := shown(parts)) in holding_runs or _is_workload(folder)
    }
    in_systems = [*runs, *workloads, *listing.skipped[OTHER_BENCHMARKS]]
    return Results(
        runs=tuple(reversed(runs.values())),
        is_one_run=len(runs) == 1 and (() in runs or bool(_RUN_NAME.fullmatch(listing.root.name.lower()))),
        workloads={workload.path: workload for workload in workloads.values()},
        systems=tuple(_system(listing, s) for s in sorted({*filter(None, map(listing.system, in_systems))})),
        skipped={why: tuple(map(shown, sorted(paths))) for why, paths in listing.skipped.items() if paths},
        unreadable=listing.unreadable,
    )


def _has_tool_files(folder: Folder) -> bool:
    return (
        any(name in folder.folders for name in CONFIG_FOLDERS)
        or "dlio.log" in folder.files
        or file_ending(folder, "metadata.json") is not None
    )


def _training_run(listing: Listing, folder: Folder, holds_runs: bool) -> Run | None:
    parent, name = ["", *listing.names(folder.parts)][-2:]
    named_as_run = bool(_RUN_NAME.fullmatch(name))
    # Every host of a 1.0 run may have a folder of its own, and only one of them has a summary.
    if not file_ending(folder, "summary.json") and (holds_runs or not (named_as_run or parent == "run")):
        return None
    run = load_run(listing, folder)
    if run.summary.trained:
        if run.summary.describes_hosts or not any(part.lower() in ("test", "tests") for part in folder.parts):
            return run
        listing.skipped[CODE].append(folder.parts)
    elif (run.metadata and run.metadata.benchmark not in (None, "training")) or not run.config.trains:
        listing.skipped[OTHER_BENCHMARKS].append(folder.parts)
    elif run.summary.describes_hosts or (
        not holds_runs and (named_as_run or run.broken or _has_tool_files(folder))
    ):
        return run  # one that broke, and not some other program's summary.json
    return None


def _drop_strays(listing: Listing, runs: dict[Parts, Run]) -> None:
    """Beside a submission, a summary in `assets/` or `docs/` is an illustration, unless it is a whole run."""
    if any(run.place.system for run in runs.values()):
        for parts, run in list(runs.items()):
            if not (
                run.place.system or run.place.workload or (run.config_folder and run.summary.describes_hosts)
            ):
                listing.skipped[STRAYS].append(parts)
                del runs[parts]


def _is_workload(folder: Folder) -> bool:
    """Also one that lost its runs."""
    names = [part.lower() for part in folder.parts[-2:]]
    return names[:-1] == ["training"] and (
        names[-1] in MODELS or any(p in folder.folders for p in _PREPARATIONS)
    )


def _system(listing: Listing, parts: Parts) -> System:
    submitter = listing.folders[parts[:-2]]
    systems = listing.folders.get((*submitter.parts, submitter.folders.get("systems", "")))
    return System(shown(parts), shown(parts[-1:]), frozenset(systems.files if systems else ()))

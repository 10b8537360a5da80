"""Gather runs into the groups that each make one result."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TypeVar

from mlperf_harness.mlperf_storage.editions import MEASURED_RUNS, Edition, Kind
from mlperf_harness.mlperf_storage.model import Run, latest
from mlperf_harness.mlperf_storage.values import text

K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True)
class Group:
    """The runs of one system, model and accelerator type, or of one system and index."""

    kind: Kind
    path: str
    """The folder that holds the runs."""
    model: str | None
    accelerator: str | None
    runs: tuple[Run, ...]
    """Earliest first if all have a start time, and without copies."""
    copies: int = 0

    @property
    def label(self) -> str:
        name = self.model or "An unknown model"
        return (
            f"{name} on {self.accelerator or 'an unknown accelerator'}" if self.kind == "training" else name
        )

    @property
    def in_order(self) -> bool:
        return all(run.summary.start for run in self.runs)

    @property
    def date(self) -> datetime | None:
        return latest(self.runs)

    @property
    def workload(self) -> str:
        """The folder under which its findings are shown."""
        return self.runs[0].place.workload or self.path


def group_runs(runs: Sequence[Run], edition: Edition) -> list[Group]:
    groups = list(_training_groups([run for run in runs if run.kind == "training"], edition))
    others = _by(
        (run for run in runs if run.kind != "training"), lambda run: (run.kind, posixpath.dirname(run.path))
    )
    for (kind, path), members in others.items():
        if kind is not None and kind in edition.kinds:
            members.sort(key=_start_and_path)
            is_free = kind == "checkpointing" and not edition.has_checker
            for each in _writes_with_their_reads(members) if is_free else [members]:
                groups.append(Group(kind, path or ".", _model(each), each[0].accelerator, tuple(each)))
    return groups


def _start_and_path(run: Run) -> tuple[float, str]:
    start = run.summary.start or run.date
    return start.timestamp() if start else 0, run.path


def _training_groups(runs: Sequence[Run], edition: Edition) -> Iterator[Group]:
    for (system, model, accelerator), alike in _by(
        _identified(runs), lambda run: (run.place.system, run.model, run.accelerator)
    ).items():
        for members in [alike] if system and edition.phases else _series(alike, edition):
            distinct = _distinct(members)
            if all(run.summary.start for run in distinct):
                distinct.sort(key=lambda run: run.summary.start or 0)
            path = posixpath.commonpath([posixpath.dirname(run.path) for run in members]) or "."
            yield Group("training", path, model, accelerator, tuple(distinct), len(members) - len(distinct))


def _model(runs: Sequence[Run]) -> str | None:
    run = runs[0]
    if run.vectors and run.vectors.index:
        return f"{run.vectors.database or 'An unknown database with'} {run.vectors.index}"
    filed = run.names[-3] if run.kind == "kv_cache" and run.names[-2:-1] == ("run",) else None
    return next(filter(None, (each.model for each in runs)), text(filed))


def _writes_with_their_reads(runs: Sequence[Run]) -> list[list[Run]]:
    """Edition 2.0 does not limit a model's folder to one result. A run that only reads joins the one before."""
    found: list[list[Run]] = []
    for run in runs:
        if found and not run.summary.write and not found[-1][-1].summary.read:
            found[-1].append(run)
        else:
            found.append([run])
    return found


def _by(runs: Iterable[Run], key: Callable[[Run], K]) -> dict[K, list[Run]]:
    found = defaultdict(list)
    for run in runs:
        found[key(run)].append(run)
    return found


def _identified(runs: Sequence[Run]) -> Iterator[Run]:
    """A run whose files do not say what it is counts with its neighbours, if they are all of one kind."""
    for neighbours in _by(runs, lambda run: posixpath.dirname(run.path)).values():
        kinds = {(run.model, run.accelerator) for run in neighbours if run.model and run.accelerator}
        model, accelerator = kinds.pop() if len(kinds) == 1 else (None, None)
        for run in neighbours:
            if run.model and run.accelerator:
                yield run
            else:
                yield replace(run, model=run.model or model, accelerator=run.accelerator or accelerator)


def _distinct(runs: Sequence[Run]) -> list[Run]:
    """The same summary in two folders is one run."""
    return [copies[0] for copies in _by(runs, _identity).values()]


def _identity(run: Run) -> Hashable:
    summary = run.summary
    return (summary.start, summary.end, summary.mib_per_second) if summary.start else run.path


def _series(runs: list[Run], edition: Edition) -> Iterator[list[Run]]:
    """Where the layout is free, one system may have results at several scales.

    The deepest folder that holds enough runs is one result, and what is left over is one more.
    """
    for depth in range(max(run.path.count("/") for run in runs), -1, -1):
        folders = _by(runs, lambda run: tuple(run.path.split("/")[:depth]))  # noqa: B023 (used at once)
        runs = []
        for members in folders.values():
            if depth and len(_distinct(members)) < min(edition.run_counts):
                runs += members
                continue
            scales = _by(members, lambda run: (run.summary.hosts, run.summary.accelerators)).values()
            complete = not edition.phases and all(len(_distinct(scale)) == MEASURED_RUNS for scale in scales)
            yield from scales if complete else [members]

"""Gather runs into the groups that each make one result."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from mlperf_harness.mlperf_storage.editions import Edition
from mlperf_harness.mlperf_storage.model import Run

K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True)
class Group:
    """The runs of one system, model and accelerator type."""

    path: str
    model: str | None
    accelerator: str | None
    runs: tuple[Run, ...]
    """Earliest first if all have a start time, and without copies."""
    copies: int

    @property
    def label(self) -> str:
        return f"{self.model or 'An unknown model'} on {self.accelerator or 'an unknown accelerator'}"

    @property
    def in_order(self) -> bool:
        return all(run.summary.start for run in self.runs)


def group_runs(runs: Sequence[Run], edition: Edition) -> list[Group]:
    groups = []
    for (system, model, accelerator), alike in _by(
        _identified(runs), lambda run: (run.place.system, run.model, run.accelerator)
    ).items():
        for members in [alike] if system and edition.phases else _series(alike, edition):
            distinct = _distinct(members)
            if all(run.summary.start for run in distinct):
                distinct.sort(key=lambda run: run.summary.start or 0)
            path = posixpath.commonpath([posixpath.dirname(run.path) for run in members]) or "."
            groups.append(Group(path, model, accelerator, tuple(distinct), len(members) - len(distinct)))
    return groups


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
            if depth and len(_distinct(members)) < edition.runs:
                runs += members
                continue
            scales = _by(members, lambda run: (run.summary.hosts, run.summary.accelerators)).values()
            complete = not edition.phases and all(len(_distinct(scale)) == edition.runs for scale in scales)
            yield from scales if complete else [members]

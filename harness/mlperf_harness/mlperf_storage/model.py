"""A results tree as the rules see it. Paths are relative to the folder that is checked, which is `.`."""

from collections.abc import Mapping
from dataclasses import dataclass

from mlperf_harness.mlperf_storage.evidence import Config, Metadata, Overrides, Summary

DIVISIONS = ("closed", "open")


@dataclass(frozen=True)
class Place:
    """What a folder's position tells. A system or workload that lies above the checked folder is None."""

    division: str | None
    system: str | None
    workload: str | None


@dataclass(frozen=True)
class Run:
    """One invocation of the benchmark: a training run, or a `datasize` or `datagen` before it."""

    path: str
    place: Place
    files: frozenset[str]
    """Names, in lower case."""
    config_folder: str | None
    config_files: frozenset[str]
    summary: Summary
    config: Config
    overrides: Overrides | None
    metadata: Metadata | None
    model: str | None
    accelerator: str | None
    broken: tuple[str, ...]
    """Why each file that could not be read could not be."""

    @property
    def dataset_files(self) -> int | None:
        """What DLIO says that it used comes before what it was asked to use."""
        counts = (self.summary.files, self.config.files, self.overrides.files if self.overrides else None)
        return next((files for files in counts if files is not None), None)

    def lacking(self, what: str) -> str:
        """A sentence on missing evidence, with its likely cause."""
        absent = (
            [] if any(name.endswith("summary.json") for name in self.files) else ["There is no summary.json."]
        )
        return " ".join([f"{what}.", *absent, *self.broken])


@dataclass(frozen=True)
class Workload:
    """A `training/<model>` folder."""

    path: str
    folders: frozenset[str]
    datasize: tuple[Run, ...]
    datagen: tuple[Run, ...]


@dataclass(frozen=True)
class System:
    path: str
    name: str
    descriptions: frozenset[str]
    """The files in its submitter's `systems/`, in lower case."""


@dataclass(frozen=True)
class Results:
    runs: tuple[Run, ...]
    is_one_run: bool
    """Whether the checked folder is itself a run, so that the other runs of its result are out of sight."""
    workloads: Mapping[str, Workload]
    systems: tuple[System, ...]
    """Those whose submitter's folder is part of the tree."""
    skipped: Mapping[str, tuple[str, ...]]
    """The folders that were left out, by the reason."""
    unreadable: Mapping[str, str]
    """The folders that could not be listed, with the cause."""

"""A results tree as the rules see it. Paths are relative to the folder that is checked, which is `.`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Literal

from mlperf_harness.mlperf_storage.editions import Kind
from mlperf_harness.mlperf_storage.evidence import Config, Metadata, Overrides, Provenance, Summary
from mlperf_harness.mlperf_storage.inference import CacheSummary, VectorSummary
from mlperf_harness.mlperf_storage.values import Setting, leaf_time, setting, text, whole

DIVISIONS = ("closed", "open")
POINTER, POOL_MARKER, HASH_FILE = ".mlps-code-image", ".mlps-image-pool", ".code-hash.json"

Parts = tuple[str, ...]
Phase = Literal["datasize", "datagen", "run"]


def shown(parts: Parts) -> str:
    return text("/".join(parts)) or "."


@dataclass(frozen=True)
class Folder:
    parts: Parts
    files: Mapping[str, str]
    folders: Mapping[str, str]
    """Both map a name in lower case to the name on disk."""
    children: tuple[str, ...]
    """Every subfolder's name on disk, also where two differ only in letter case."""

    @cached_property
    def path(self) -> str:
        return shown(self.parts)

    def file_ending(self, ending: str) -> str | None:
        """The file called `ending`, or else the last one with a prefix: such prefixes are times."""
        if ending in self.files:
            return self.files[ending]
        names = [name for name in self.files if name.endswith(ending)]
        return self.files[max(names)] if names else None

    @property
    def summary_file(self) -> str | None:
        """An early KV cache tool put the time after `summary`."""
        early = (self.files[name] for name in sorted(self.files) if name.startswith("kvcache_run_summary_"))
        return self.file_ending("summary.json") or next(early, None)


@dataclass(frozen=True)
class Place:
    """What a folder's position tells. A system or workload that lies above the checked folder is None."""

    division: str | None
    system: str | None
    workload: str | None
    kind: Kind | None
    """The benchmark that it is filed under."""
    submitter_name: str | None
    system_name: str | None


@dataclass(frozen=True)
class Run:
    """One invocation of a benchmark: a measured run, or a `datasize` or `datagen` before it."""

    path: str
    names: Parts
    """The last names of its whole path, its own among them."""
    place: Place
    kind: Kind | None
    """None for a benchmark that no edition has."""
    phase: Phase
    folder: Folder
    config_folder: Folder | None
    has_summary: bool
    summary: Summary
    config: Config
    overrides: Overrides | None
    metadata: Metadata | None
    model: str | None
    accelerator: str | None
    broken: tuple[str, ...]
    """Why each file that could not be read could not be."""
    code_image: str | None = None
    """What its pointer file says."""
    provenance: Provenance | None = None
    same_filesystem: bool | None = None
    vectors: VectorSummary | None = None
    cache: CacheSummary | None = None

    @property
    def name(self) -> str:
        return shown(self.names[-1:])

    @cached_property
    def date(self) -> datetime | None:
        """The latest start that the run records, so that one altered date does not choose its regime."""
        started = self.metadata.started if self.metadata else None
        return max(filter(None, (self.summary.start, leaf_time(self.name), started)), default=None)

    @property
    def division(self) -> str | None:
        """A run is CLOSED if its folder or its metadata claims so."""
        claims = (self.place.division, self.metadata.verification if self.metadata else None)
        return next((division for division in DIVISIONS if division in claims), None)

    @property
    def dataset_files(self) -> int | None:
        """How many files the run used: what DLIO reports or, failing that, what it was asked to use."""
        files = self.config.files if self.summary.files is None else self.summary.files
        return whole(self.setting("dataset.num_files_train")) if files is None else files

    def setting(self, key: str) -> Setting:
        """A DLIO setting, from the configuration or its copy in the metadata, or else from the overrides."""
        value = self.config.settings.get(key)
        return self.overrides.settings.get(key) if value is None and self.overrides else value

    def argument(self, name: str) -> Setting:
        """An argument of the submission tool."""
        return setting(self.metadata.arguments.get(name)) if self.metadata else None

    def lacking(self, what: str) -> str:
        """A sentence on missing evidence, with its likely cause."""
        return " ".join([f"{what}.", *self.broken])


@dataclass(frozen=True)
class Workload:
    """The folder of one model or index on one system."""

    kind: Kind
    name: str
    folder: Folder
    phases: Mapping[str, Folder]
    """Its subfolders, by their names in lower case."""
    runs: tuple[Run, ...]
    abandoned: tuple[Run, ...]
    datasize: tuple[Run, ...]
    datagen: tuple[Run, ...]

    @property
    def path(self) -> str:
        return self.folder.path

    @property
    def date(self) -> datetime | None:
        return latest((*self.runs, *self.abandoned, *self.datasize, *self.datagen))


@dataclass(frozen=True)
class Results:
    runs: tuple[Run, ...]
    """The measured runs, of every kind."""
    abandoned: tuple[Run, ...]
    """Run folders that never got a summary."""
    preparations: tuple[Run, ...]
    is_one_run: bool
    """Whether the checked folder is itself a run, so that the other runs of its result are out of sight."""
    workloads: Mapping[str, Workload]
    skipped: Mapping[str, tuple[str, ...]]
    """The folders that were left out, by the reason."""
    unreadable: Mapping[str, str]
    """The folders that could not be listed, with the cause."""

    @property
    def leaves(self) -> tuple[Run, ...]:
        return (*self.runs, *self.abandoned, *self.preparations)


@dataclass(frozen=True)
class Description:
    """What the rules use of a system's YAML description."""

    errors: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()
    """Errors of the sorts that were published during the round: hardware that is left out or empty."""
    name: str | None = None
    benchmark_api: str | None = None
    product_api: str | None = None
    simultaneous_write: bool | None = None
    simultaneous_read: bool | None = None
    remap_seconds: float | None = None


@dataclass(frozen=True)
class System:
    """A `results/<system>` folder."""

    name: str
    folder: Folder
    benchmarks: Mapping[str, Folder]
    """Its subfolders, by their names in lower case."""
    leaves: tuple[Run, ...]
    description_files: Mapping[str, str] | None
    """Those in its submitter's `systems/`, or None if that folder is out of sight."""
    description: Description | None


@dataclass(frozen=True)
class Manifest:
    """A submitter's `submission.yaml`."""

    problem: str | None = None
    edition: str | None = None
    leaves: frozenset[str] = frozenset()


@dataclass(frozen=True)
class PublicIds:
    """The ids in a submitter's `results/results.json`, and in the tables of its workloads."""

    overall: frozenset[str] = frozenset()
    of_workloads: frozenset[str] = frozenset()
    problem: str | None = None


@dataclass(frozen=True)
class Submitter:
    name: str
    folder: Folder
    results: Folder | None
    systems: Folder | None
    leaves: tuple[Run, ...]
    manifest: Manifest | None
    public_ids: PublicIds | None


@dataclass(frozen=True)
class CodeImage:
    """A `code-<hash>` folder in a pool."""

    path: str
    name: str
    recorded: str | None
    measured: str | None
    problem: str | None


@dataclass(frozen=True)
class Pool:
    path: str
    name: str
    marked: bool
    images: Mapping[str, CodeImage]


@dataclass(frozen=True)
class Root:
    """The folder that holds `closed` and `open`."""

    folder: Folder
    divisions: tuple[Folder, ...]
    pools: Mapping[str, Pool]
    leaves: tuple[Run, ...]


@dataclass(frozen=True)
class Submission:
    """The levels above the workloads, as far as they lie within the checked folder."""

    roots: tuple[Root, ...] = ()
    submitters: tuple[Submitter, ...] = ()
    systems: Mapping[str, System] = field(default_factory=dict)


def latest(runs: tuple[Run, ...]) -> datetime | None:
    return max(filter(None, (run.date for run in runs)), default=None)

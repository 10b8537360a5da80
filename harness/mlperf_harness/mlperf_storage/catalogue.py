"""Which rules are applied to which parts of a tree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from mlperf_harness.mlperf_storage import figures
from mlperf_harness.mlperf_storage.editions import Edition, Kind
from mlperf_harness.mlperf_storage.groups import Group
from mlperf_harness.mlperf_storage.model import Results, Run, Submission, System, Workload
from mlperf_harness.mlperf_storage.rules import (
    checkpointing,
    group,
    kv_cache,
    layout,
    memory,
    prepared,
    provenance,
    run,
    settings,
    training,
    vectors,
)
from mlperf_harness.mlperf_storage.rules.base import Judge

T = TypeVar("T")


@dataclass(frozen=True)
class Tree:
    """All that was read, and the parts of it that rules speak of."""

    edition: Edition
    results: Results
    submission: Submission
    groups: Sequence[Group]

    def runs(self, *kinds: Kind) -> list[Run]:
        """The runs of these kinds of benchmark or, if none is named, of all that the edition has."""
        wanted = set(kinds or self.edition.kinds) & set(self.edition.kinds)
        return [each for each in self.results.runs if each.kind in wanted]

    def foreign_runs(self) -> list[Run]:
        return [each for each in self.results.runs if each.kind not in self.edition.kinds]

    def preparations(self, kind: Kind, *phases: str) -> list[Run]:
        return [each for each in self.results.preparations if each.kind == kind and each.phase in phases]

    def groups_of(self, kind: Kind) -> list[Group]:
        return [each for each in self.groups if each.kind == kind]

    def whole(self, groups: Sequence[Group]) -> Sequence[Group]:
        """The groups that can be judged as a whole.

        Empty if only one run is checked, since the others are then out of sight.
        """
        return () if self.results.is_one_run else groups

    def workloads(self, kind: Kind) -> list[Workload]:
        return [each for each in self.results.workloads.values() if each.kind == kind]

    def described_systems(self) -> list[System]:
        return [each for each in self.submission.systems.values() if each.description_files is not None]

    def described(self, groups: Sequence[Group]) -> list[Group]:
        paths = {system.folder.path for system in self.described_systems()}
        return [each for each in groups if each.runs[0].place.system in paths]


@dataclass(frozen=True)
class Scope:
    subjects: Callable[[Tree], Sequence[Any]]
    judges: Sequence[Judge[Any]]
    above: Kind | bool = False
    """Whether its subjects lie above a run, and so can be out of sight: for every benchmark, or for one."""


def _each(subjects: Callable[[Tree], Sequence[T]], *judges: Judge[T], above: Kind | bool = False) -> Scope:
    return Scope(subjects, judges, above)


SCOPES = (
    _each(lambda tree: tree.submission.roots, layout.root, provenance.code_images, above=True),
    _each(
        lambda tree: tree.submission.submitters,
        layout.submitter,
        layout.description_pairs,
        provenance.loose_code,
        provenance.manifest,
        provenance.public_ids,
        above=True,
    ),
    _each(Tree.described_systems, layout.description, above=True),
    _each(lambda tree: list(tree.submission.systems.values()), layout.benchmarks, above=True),
    _each(lambda tree: (*tree.results.runs, *tree.results.preparations), run.readable, provenance.stamp),
    _each(lambda tree: tree.results.abandoned, run.abandoned),
    _each(Tree.foreign_runs, run.foreign),
    _each(Tree.runs, run.verification, layout.filing),
    _each(lambda tree: tree.runs("training", "checkpointing"), run.identity),
    # Training
    _each(
        lambda tree: tree.workloads("training"),
        layout.phases,
        layout.training_leaves,
        prepared.generated_size,
        prepared.prepared_size,
        above="training",
    ),
    _each(
        lambda tree: tree.preparations("training", "datagen"),
        layout.datagen_files,
        layout.config_files(layout.DATAGEN_CONFIG),
    ),
    _each(
        lambda tree: tree.preparations("training", "datasize", "datagen"),
        run.separate_filesystems(run.TRAINING_FILESYSTEMS),
    ),
    _each(
        lambda tree: tree.whole(tree.groups_of("training")),
        group.run_count,
        group.consecutive,
        group.runs_overlap,
        group.runs_agree,
        above="training",
    ),
    _each(lambda tree: tree.groups_of("training"), group.single_host),
    _each(
        lambda tree: tree.runs("training"),
        layout.run_files(layout.RUN_FILES),
        layout.config_files(layout.RUN_CONFIG),
        training.recorded_dataset,
        memory.dataset_size,
        memory.memory_evidence,
        training.utilisation,
        training.figures_agree,
        training.one_client,
        training.even_spread,
        training.similar_hosts,
        run.separate_folders(run.TRAINING_FOLDERS),
        run.separate_filesystems(run.TRAINING_FILESYSTEMS),
        settings.training,
        settings.direct_reads,
    ),
    # Checkpointing
    _each(lambda tree: tree.workloads("checkpointing"), layout.checkpoint_leaves, above="checkpointing"),
    _each(lambda tree: tree.groups_of("checkpointing"), checkpointing.outgrows_memory),
    _each(
        lambda tree: tree.whole(tree.groups_of("checkpointing")),
        checkpointing.write_then_read,
        checkpointing.timing,
        above="checkpointing",
    ),
    _each(
        lambda tree: tree.described(tree.groups_of("checkpointing")),
        checkpointing.capabilities,
        above="checkpointing",
    ),
    _each(
        lambda tree: tree.runs("checkpointing"),
        layout.run_files(layout.CHECKPOINT_FILES),
        layout.config_files(layout.CHECKPOINT_CONFIG),
        settings.checkpointing,
        checkpointing.fsync,
        checkpointing.fits_accelerators,
        checkpointing.scale,
        run.separate_folders(run.CHECKPOINT_FOLDERS),
        run.separate_filesystems(run.CHECKPOINT_FILESYSTEMS),
    ),
    # Vector database and KV cache
    _each(lambda tree: tree.runs("vector_database", "kv_cache"), run.one_metadata),
    _each(
        lambda tree: tree.workloads("vector_database"),
        vectors.five_runs,
        vectors.load,
        above="vector_database",
    ),
    _each(
        lambda tree: tree.runs("vector_database"),
        vectors.measurements,
        vectors.division,
        vectors.object_backend,
        run.separate_folders(run.VECTOR_FOLDERS),
        run.separate_filesystems(run.VECTOR_FILESYSTEMS),
    ),
    _each(
        lambda tree: tree.runs("kv_cache"),
        kv_cache.closed,
        kv_cache.clients,
        kv_cache.aggregates,
        run.separate_filesystems(run.CACHE_FILESYSTEMS),
    ),
    _each(
        lambda tree: [
            *tree.whole([each for each in tree.groups if each.kind != "kv_cache"]),
            *tree.groups_of("kv_cache"),
        ],
        figures.result,
        above=True,
    ),
)

RULES = {rule.id: rule for scope in SCOPES for judge in scope.judges for rule in judge.rules}

"""Read and write `evidence/_spreads/<workload>/` of a registry: the runs that show how steady its performance is."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.recipe import Checkpoint, Recipe
from mlperf_harness.formats.report import Report
from mlperf_harness.formats.spreads import INDEX, RUN_FOLDERS, Spread, SpreadIndex
from mlperf_harness.registry.evidence import evidence_dir, open_evidence, signed_report, store_runs
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.plans import plan_workload
from mlperf_harness.registry.protocol import scoring_digest, source_recipes
from mlperf_harness.results.run import Run
from mlperf_harness.trust.signatures import PrivateKey
from mlperf_harness.trust.spreads import measurement_problems, spread_of


@dataclass(frozen=True)
class Benchmark:
    """What a spread is measured of: a workload's `max` recipe, as the registry gives it now."""

    recipe: Recipe
    """Still without its checkpoint, if it takes one."""
    sources: dict[str, Recipe]
    """Those of the workloads that its checkpoint descends from."""

    @property
    def metrics(self) -> list[str]:
        """The names of its performance metrics. The spread covers them all."""
        return [name for name, metric in self.recipe.metrics.items() if metric.kind == "performance"]

    def index(self, checkpoint: Checkpoint | None, version: int) -> SpreadIndex:
        return SpreadIndex(
            recipe_version=version,
            workload=self.recipe.workload,
            scoring={name: scoring_digest(name, self.recipe.metrics[name]) for name in self.metrics},
            checkpoint=checkpoint,
            sources={name: one.as_version(version).execution_digest for name, one in self.sources.items()},
        )


def read_benchmark(registry: Registry, name: str) -> Benchmark:
    """Plan a workload at `max`. Raises a HarnessError if it cannot be run."""
    return Benchmark(plan_workload(registry, name, "max").recipe, source_recipes(registry, name, "max"))


@dataclass(frozen=True)
class StoredSpread:
    index: SpreadIndex
    reports: tuple[Report, ...]
    signer: str
    """As `allowed_signers` names it."""

    def staleness(self, benchmark: Benchmark) -> str | None:
        """What has changed since, or None if the runs still stand for the benchmark."""
        checkpoint, version = self.index.checkpoint, self.index.recipe_version
        present = benchmark.index(checkpoint, version)
        recipe = benchmark.recipe.as_version(version).replace(checkpoint=checkpoint)
        if present.sources != self.index.sources:
            return "the recipe of its checkpoint's source changed"
        if recipe.execution_digest != self.reports[0].execution_digest:
            return "its execution digest changed"
        for name, digest in present.scoring.items():
            if self.index.scoring.get(name) != digest:
                return f"{name} is new, or is computed in another way"
        return None

    def spread(self, benchmark: Benchmark) -> Spread:
        """The spread of a benchmark that has performance metrics, and for which these runs are not stale."""
        return spread_of(benchmark.metrics, self.reports)


def spread_dir(registry: Registry, workload: str) -> Path:
    return evidence_dir(registry, "_spreads") / workload  # no workload's id starts with an underscore


def load_spread(registry: Registry, workload: str) -> StoredSpread | None:
    """Read and verify the stored runs of a workload's spread, or return None if there are none.

    Raises a HarnessError if there are some that cannot be believed.
    """
    if not (folder := spread_dir(registry, workload)).is_dir():
        return None
    sealed, signer = open_evidence(registry, folder)
    index = sealed.read(SpreadIndex, INDEX)
    reports = tuple(signed_report(sealed, name) for name in RUN_FOLDERS)
    if problem := next(measurement_problems(workload, index.scoring, reports), None):
        raise CheckError(problem)
    return StoredSpread(index, reports, signer)


def store_spread(registry: Registry, benchmark: Benchmark, runs: Sequence[Run], key: PrivateKey) -> None:
    """Sign the runs of a measurement, and store them in the registry in place of any older."""
    recipe = runs[0].recipe
    folders = dict(zip(RUN_FOLDERS, (run.folder for run in runs), strict=True))
    index = benchmark.index(recipe.checkpoint, recipe.version)
    store_runs(registry, spread_dir(registry, recipe.workload), {INDEX: index.to_json()}, folders, key)

"""What a workload's reference protocol asks to be run, and the target and tolerance that follow from it."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

from mlperf_harness.formats.base import Model, value_digest
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.measures import Direction, Metric
from mlperf_harness.formats.recipe import Checkpoint, Recipe
from mlperf_harness.formats.workloads import ProfileName
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.plans import plan_workload, source_profile
from mlperf_harness.results.plan import Plan

# The 99.9th percentile of Student's t, by the number of runs. A number between two takes the wider.
_T = {3: 22.327, 4: 10.215, 5: 7.173, 6: 5.893, 7: 5.208, 8: 4.785, 9: 4.501, 10: 4.297, 20: 3.579}
FEWEST_RUNS = min(_T)
# A few runs can tie by chance, on a metric that counts examples.
_LEAST_MARGIN = 0.001


class DerivedTarget(Model):
    mean: float
    standard_deviation: float
    target: float
    tolerance: float


def derive(values: Sequence[float], better: Direction) -> DerivedTarget:
    """The one-sided 99.9% prediction bound for one more seed, rounded outwards."""
    count, mean, deviation = len(values), statistics.fmean(values), statistics.stdev(values)
    quantile = _T[max(runs for runs in _T if runs <= count)]
    bound = quantile * deviation * math.sqrt(1 + 1 / count)
    margin = _decimal(max(bound, _LEAST_MARGIN * abs(mean), max(values) - min(values)))
    unit = Decimal(1).scaleb(margin.adjusted() - 1)  # of the margin's second significant digit
    if better == "higher":
        target = (_decimal(mean) - margin).quantize(unit, ROUND_FLOOR)
    else:
        target = (_decimal(mean) + margin).quantize(unit, ROUND_CEILING)
    tolerance = margin.quantize(unit, ROUND_CEILING)
    return DerivedTarget(
        mean=mean, standard_deviation=deviation, target=float(target), tolerance=float(tolerance)
    )


def _decimal(value: float) -> Decimal:
    """Without the last bits, so that 0.9 is not rounded up as 0.90000000000000002."""
    return Decimal(f"{value:.14g}")


AGGREGATIONS: Mapping[str, Callable[[Sequence[float]], float]] = {
    "median": statistics.median,
    "mean": statistics.fmean,
}
PROFILES: Mapping[str, ProfileName] = {"min": "min", "max": "max", "pro": "pro"}


@dataclass(frozen=True)
class Protocol:
    plan: Plan
    """Still without its checkpoint, if it takes one."""
    seeds: tuple[int, ...]
    metric: str
    aggregation: str
    sources: dict[str, Recipe]
    """Those of the workloads that its checkpoint descends from."""

    @property
    def workload(self) -> str:
        return self.plan.recipe.workload

    @property
    def declared(self) -> Metric:
        return self.plan.recipe.metrics[self.metric]

    @property
    def scoring(self) -> str:
        return scoring_digest(self.metric, self.declared)

    @property
    def witness(self) -> int:
        """The seed that stands for all in a rerun. Code that ignores its seed tends to use the first."""
        return self.seeds[-1]

    def source_digests(self, version: int) -> dict[str, str]:
        return {name: recipe.as_version(version).execution_digest for name, recipe in self.sources.items()}

    def digests(self, checkpoint: Checkpoint | None, version: int) -> dict[int, str]:
        recipe = self.plan.recipe.as_version(version)
        return {
            seed: recipe.replace(seed=seed, checkpoint=checkpoint).execution_digest for seed in self.seeds
        }

    def aggregate(self, values: Sequence[float]) -> float:
        return AGGREGATIONS[self.aggregation](values)


def scoring_digest(name: str, metric: Metric) -> str:
    """A digest of how a metric is scored.

    The execution digest leaves out scorers, yet another scorer gives other values.
    """
    how = {"scorer", "file", "against", "labels", "key", "pattern", "options"}
    return value_digest([name, metric.model_dump(mode="json", include=how)])


def seeds_problem(seeds: Sequence[int]) -> str | None:
    if len(set(seeds)) < len(seeds):
        return "repeats a seed, and each reference run needs its own"
    if len(seeds) < FEWEST_RUNS:
        return f"has {len(seeds)} seeds, and needs at least {FEWEST_RUNS}"
    return None if all(0 <= seed < 2**32 for seed in seeds) else "has a seed outside 0 to 4294967295"


def read_protocol(registry: Registry, name: str) -> Protocol:
    """Read a workload's reference protocol, and plan its run. Raises a HarnessError if it cannot be run."""
    target = registry.workload(name).quality_target
    place = registry.place("workloads", name, "quality_target", "reference_protocol")
    if not target or not target.metric or not (declared := target.reference_protocol):
        raise InputError(f"{place}: {name} needs a quality_target with a metric and a reference_protocol.")
    if not declared.profile or declared.profile not in PROFILES:
        raise InputError(f"{place}: the protocol's profile must be one of: {', '.join(PROFILES)}.")
    if not declared.aggregation or declared.aggregation not in AGGREGATIONS:
        raise InputError(f"{place}: the protocol's aggregation must be one of: {', '.join(AGGREGATIONS)}.")
    if problem := seeds_problem(declared.seeds or ()):
        raise InputError(f"{place}: the protocol {problem}.")
    profile = PROFILES[declared.profile]
    sources = source_recipes(registry, name, profile)
    plan = plan_workload(registry, name, profile)
    return Protocol(plan, declared.seeds or (), target.metric, declared.aggregation, sources)


def source_recipes(registry: Registry, name: str, profile: ProfileName) -> dict[str, Recipe]:
    """The recipes of the workloads that this one's checkpoint descends from."""
    return {
        source: plan_workload(registry, source, source_profile(profile)).recipe
        for source in ancestors(registry, name)
    }


def ancestors(registry: Registry, name: str) -> list[str]:
    """The workload that gives this one its weights, that one's source, and so on."""
    chain = [name]
    while source := registry.workload(chain[-1]).shared_checkpoint:
        if source.workload in chain:
            raise InputError(f"Checkpoints go round in a circle: {' -> '.join([*chain, source.workload])}.")
        chain.append(source.workload)
    return chain[1:]

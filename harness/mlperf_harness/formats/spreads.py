"""How far a workload's performance varies between runs, and `spread.json`, the signed index of those runs."""

from typing import Literal

from pydantic import Field

from mlperf_harness.formats.base import Digest, Identifier, Model
from mlperf_harness.formats.recipe import Checkpoint
from mlperf_harness.formats.stages import QualifiedName

INDEX = "spread.json"
RUNS = 5
RUN_FOLDERS = tuple(f"run-{number}" for number in range(1, RUNS + 1))
LIMIT = 0.10


class SpreadIndex(Model):
    """It states what the runs stand for, and no figure."""

    schema_: Literal["mlperf-edu/spread/1"] = Field("mlperf-edu/spread/1", alias="schema")
    recipe_version: int
    """That of the recipes whose digests it holds."""
    workload: Identifier
    scoring: dict[QualifiedName, Digest]
    """Of how each performance metric is computed."""
    checkpoint: Checkpoint | None = None
    sources: dict[Identifier, Digest] = {}
    """The execution digests of the workloads that the checkpoint descends from."""


class MetricSpread(Model):
    name: str
    unit: str
    values: tuple[float, ...]
    """In the order of the runs."""
    spread: float | None
    """The range of the values over their median. None if the median is 0, which is never steady."""
    steady: bool


class Spread(Model):
    """Computed from signed reports, never declared."""

    workload: str
    machine_class: str
    metrics: tuple[MetricSpread, ...] = Field(min_length=1)

    @property
    def steady(self) -> bool:
        return all(metric.steady for metric in self.metrics)

    @property
    def widest(self) -> float | None:
        """The largest spread of any metric, or None if a metric has none."""
        known = [metric.spread for metric in self.metrics if metric.spread is not None]
        return max(known) if len(known) == len(self.metrics) else None

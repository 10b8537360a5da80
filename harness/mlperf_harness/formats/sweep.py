"""`sweep.json`. It is derived from signed runs and is not signed itself: `mlperf report` makes it again."""

from typing import Literal

from pydantic import Field

from mlperf_harness.formats.base import Digest, Model, Scalar
from mlperf_harness.formats.machine import Machine
from mlperf_harness.formats.measures import Direction
from mlperf_harness.formats.report import NOTICE, DatasetRecord
from mlperf_harness.formats.workloads import DataMode, ProfileName


class Summary(Model):
    n: int
    median: float
    least: float
    most: float
    variation: float | None
    """The sample standard deviation over the mean. None for one value, or a mean of zero."""
    low: float | None = None
    high: float | None = None
    confidence: float | None = None
    """The chance that `low` to `high` holds the true median: at least 95% from six values on."""


class Estimate(Model):
    """How long a planned run will take, and what that rests on."""

    seconds: float | None
    source: Literal[
        "finished",
        "earlier runs of the point",
        "earlier runs of other points",
        "the runtime budget",
        "nothing",
    ]


class Ratio(Model):
    """Of a second sample's median to a first's."""

    value: float
    low: float | None = None
    high: float | None = None
    real: bool = False
    """Whether there are enough values, and the 95% interval excludes 1."""


TIME = "run time"
"""The measure that the host takes itself. No metric can have this name."""


class Measure(Model):
    name: str
    kind: str
    unit: str
    better: Direction
    self_reported: bool = False


class SweepRun(Model):
    """One run."""

    path: str
    statement: Digest
    workload: str
    profile: ProfileName
    seed: int
    repetition: int | None
    machine_class: str
    engine: str
    passed: bool
    problems: tuple[str, ...]
    values: dict[str, float | None]
    """By measure."""


class Point(Model):
    """A point's runs in one machine class and engine. Run in two, it appears twice."""

    number: int
    axes: dict[str, Scalar]
    machine_class: str
    engine: str
    passed: bool
    noisy: bool
    noisy_measures: tuple[str, ...]
    seeds_changed_nothing: bool = False
    """Whether it has several seeds, and all gave the same outputs and quality. They then count as one value."""
    summaries: dict[str, Summary]
    """By measure. One for which no run has a value is absent."""
    runs: tuple[SweepRun, ...]

    @property
    def seeds(self) -> list[int]:
        return sorted({run.seed for run in self.runs})


class AbsentRuns(Model):
    """The runs that a sweep planned, and that a folder or package does not hold."""

    workload: str
    sweep: str
    planned: int
    count: int
    names: tuple[str, ...]
    """Of the first 1,000, such as `width=24, seed=3`."""

    @property
    def message(self) -> str:
        shown = self.names[:20]
        more = f"; and {self.count - len(shown):,} more" if self.count > len(shown) else ""
        return (
            f"The sweep of {self.workload} planned {self.planned:,} runs, of which {self.count:,}"
            f" {'is' if self.count == 1 else 'are'} absent: {'; '.join(shown)}{more}."
        )


class SweepResult(Model):
    id: str
    workload: str
    title: str
    profile: ProfileName
    data_mode: DataMode
    axes: tuple[str, ...]
    seeds: tuple[int, ...]
    headline: str | None
    """The metric of the quality target."""
    measures: tuple[Measure, ...]
    absent_runs: int
    absent: AbsentRuns | None = None
    """Which those are."""
    machine: Machine
    datasets: tuple[DatasetRecord, ...]
    points: tuple[Point, ...]

    @property
    def seed_warning(self) -> str:
        """Why quality has no spread, where a reader would expect one. Otherwise empty."""
        if len(self.seeds) == 1 and any(self._repeats_one_quality(point) for point in self.points):
            return (
                "Repetitions of one seed draw the same random numbers, so they give no spread of quality."
                " For error bars on quality, run several seeds, as with `--seeds 0,1,2,3,4`."
            )
        if not (numbers := sorted({point.number for point in self.points if point.seeds_changed_nothing})):
            return ""
        where = (
            ""
            if all(p.seeds_changed_nothing for p in self.points)
            else f" at point {', '.join(map(str, numbers))}"
        )
        return (
            f"The seeds changed nothing{where}: each gave the same outputs and quality, so quality gets no interval"
            " or spread. If the code sets a seed of its own, have it take that from `{seed}` or MLPERF_SEED."
        )

    def _repeats_one_quality(self, point: Point) -> bool:
        qualities = (point.summaries.get(m.name) for m in self.measures if m.kind == "quality")
        return len(point.runs) > 1 and any(summary and summary.n == 1 for summary in qualities)


class SweepReport(Model):
    schema_: Literal["mlperf-edu/sweep/1"] = Field("mlperf-edu/sweep/1", alias="schema")
    notice: str = NOTICE
    passed: bool
    """Whether every run that is there passed."""
    sweeps: tuple[SweepResult, ...]
    other_runs: tuple[SweepRun, ...] = ()
    """Those beside the sweeps, except the sources of their checkpoints."""

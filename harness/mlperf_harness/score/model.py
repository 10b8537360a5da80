"""What scoring takes and gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from mlperf_harness.model import Model
from mlperf_harness.registry.measures import Bound, Direction, Series
from mlperf_harness.score.events import Event


class UnscorableError(Exception):
    """The outputs give no value for a metric. The message names no path of the host."""


@dataclass(frozen=True)
class StepLog:
    name: str
    seconds: float
    """From start to exit, on the host's clock."""
    events: tuple[Event, ...]
    stdout: Path


@dataclass(frozen=True)
class RawOutputs:
    """All of it is untrusted, except the labels and the host's own times."""

    outputs: Path
    labels: Mapping[str, Path]
    """Each prepared dataset's folder of held-out labels."""
    steps: tuple[StepLog, ...]


class Measurement(Bound):
    name: str
    value: float | None
    """None if it could not be computed or is not finite, which never passes."""
    problem: str = ""
    passed: bool
    kind: str
    unit: str = ""
    better: Direction
    tolerance: float
    self_reported: bool = False
    """Whether the workload stated the number, as opposed to the host computing it."""
    description: str = ""


class Quality(Model):
    """The headline metric against its target. `passed` is None where there is no target."""

    metric: str | None = None
    value: float | None = None
    target: float | None = None
    passed: bool | None = None
    better: Direction = "higher"
    target_basis: str | None = None


class Line(Model):
    label: str
    points: tuple[tuple[float, float], ...]


class Mark(Model):
    label: str
    x: float


class Plot(Model):
    """A `distribution` line is a histogram: each point is a bin's centre and its count."""

    name: str
    series: Series
    lines: tuple[Line, ...]
    marks: tuple[Mark, ...] = ()


class Score(Model):
    quality: Quality
    metrics: tuple[Measurement, ...]
    problems: tuple[str, ...]
    """Every reason why the run did not pass."""

    @property
    def passed(self) -> bool:
        return not self.problems

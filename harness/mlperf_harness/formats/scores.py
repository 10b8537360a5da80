"""What scoring gives: each metric's value, the headline against its target, and plots."""

from mlperf_harness.formats.base import Model
from mlperf_harness.formats.measures import Bound, Direction, Series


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

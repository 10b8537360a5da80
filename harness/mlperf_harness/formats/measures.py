"""What a workload declares about its results: metrics, targets and plots."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from mlperf_harness.formats.base import Model, RelativePath, Scalar, Since, optional

Direction = Literal["higher", "lower"]

_TIMING_SCORERS: dict[str, Direction] = {
    **dict.fromkeys(("rate", "speedup", "time_ratio", "offline_rate", "server_rate"), "higher"),
    **dict.fromkeys(("seconds", "time_to_target", "time_per_item", "single_stream_latency"), "lower"),
}


class Bound(Model):
    at_least: float | None = None
    at_most: float | None = None


class Metric(Bound):
    """A number that the host computes from raw outputs. With a bound, it is a functional check."""

    scorer: str
    file: RelativePath | None = None
    """The output that is scored."""
    against: RelativePath | None = None
    """A second output, for scorers that compare two."""
    labels: RelativePath | None = None
    """A file of held-out labels, which no step sees. With several prepared datasets, `<dataset>/<file>`."""
    key: str | None = None
    """A JSON key, a CSV column or the name of a timed span."""
    pattern: str | None = Field(None, max_length=1000)
    options: dict[str, Scalar] = {}
    kind: Literal["quality", "performance"] = "quality"
    """Quality is expected to reproduce on any machine; performance is not."""
    unit: str = ""
    better: Direction = "higher"
    tolerance: float = Field(0, ge=0)
    """How far, in the metric's own unit, a rerun may be from the original."""
    time_boxed: Annotated[bool, Since(2)] = optional(False)
    """Whether its spans repeat their work for a set time, so that a rerun may count other items."""
    description: str = ""
    instance: Annotated[str | None, Since(2), SkipJsonSchema()] = optional(None)
    """The instance of a stage that it measures, and whose logs alone it reads. Only a recipe states this."""

    @property
    def is_timing(self) -> bool:
        """Whether its scorer reads a clock, whatever its `kind` says."""
        return self.scorer in _TIMING_SCORERS

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_a_timing(cls, given: Any) -> Any:
        """No time repeats. A stored recipe states both of these fields, and so keeps its meaning."""
        scorer = given.get("scorer") if isinstance(given, dict) else None
        if isinstance(scorer, str) and scorer in _TIMING_SCORERS:
            return {"kind": "performance", "better": _TIMING_SCORERS[scorer]} | given
        return given


class ReferenceProtocol(Model):
    """Every field is optional here, so that a missing one is an audit finding and not a parse error."""

    profile: str | None = None
    backend: str | None = None
    machine_class: str | None = None
    dataset_mode: str | None = None
    seeds: tuple[int, ...] | None = None
    aggregation: str | None = None
    artifact_policy: str | None = None
    rerun_policy: str | None = None


class QualityTarget(Model):
    metric: str | None = None
    value: float | None = None
    """The target at `max`. Other profiles state their own."""
    target_basis: Literal["reference_runs", "provisional", "functional"] = "provisional"
    reference_runs: int | None = Field(None, ge=0)
    reference_protocol: ReferenceProtocol | None = None


class Series(Model):
    """A plot of the report. Its points come from `point` events of its name, or from a query log."""

    title: str
    kind: Literal["line", "scatter", "distribution"] = "line"
    x: str
    y: str
    x_scale: Literal["linear", "log"] = "linear"
    y_scale: Literal["linear", "log"] = "linear"
    file: RelativePath | None = None
    """A query log. It gives a latency distribution, or for `line` the latency at each offered rate."""
    marks: Literal["cache-sizes"] | None = None
    """Values of the machine's fingerprint to mark on the x axis."""

"""`reproduction.json`."""

from typing import Literal

from pydantic import ConfigDict, Field, computed_field
from pydantic.json_schema import SkipJsonSchema

from mlperf_harness.formats.base import Digest, Model, optional
from mlperf_harness.formats.claims import ClaimStatus
from mlperf_harness.formats.contents import Figures, Place
from mlperf_harness.formats.diagnosis import Diagnosis
from mlperf_harness.formats.measures import Direction
from mlperf_harness.formats.report import NOTICE, SweepPoint
from mlperf_harness.formats.sweep import Ratio

Verdict = Literal["identical", "within-tolerance", "partial", "outside-tolerance", "not-comparable"]


class Difference(Model):
    what: str
    original: str
    rerun: str


class OutputComparison(Model):
    model_config = ConfigDict(extra="ignore")  # a stored `equal` follows from the rest

    name: str
    original: str | None
    rerun: str | None
    no_evidence: str = ""
    """Why equal bits would show nothing: it is empty, or a copy of a file that the run was given."""
    rerun_name: str = optional("")
    """Its name in the rerun, if that holds another date or time."""
    metadata: tuple[str, ...] = optional(())
    """The kinds of known metadata in which the two files differ, if they differ in nothing else."""
    places: tuple[Place, ...] = optional(())
    more_places: int = optional(0)
    unread: str = optional("")
    """Why the two files were not read to the end."""
    figures: SkipJsonSchema[Figures | None] = Field(None, exclude=True, repr=False)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def equal(self) -> bool:
        return self.original == self.rerun or bool(self.metadata)


class MetricComparison(Model):
    name: str
    original: float | None
    rerun: float | None
    tolerance: float
    """The one that was applied."""
    signed_tolerance: float
    self_reported: bool
    equal: bool
    within: bool


class ClaimComparison(Model):
    """One of a paper's claims, held to the original and to the rerun."""

    id: str
    at: str = ""
    status: ClaimStatus
    paper: str
    within: str = ""
    original: float | str | None
    rerun: float | str | None
    """A number, the difference of a comparison's two sides, or a figure's SHA-256. None if it was not rerun."""
    original_shown: str = ""
    rerun_shown: str = ""
    """Those values for a reader, in the paper's own notation."""
    reason: str = ""
    """Why it does not hold."""
    on_trust: str = ""
    """The stages behind a claim that holds whose outputs the rerun was given, and did not make."""
    outputs: SkipJsonSchema[tuple[OutputComparison, ...]] = Field((), exclude=True, repr=False)


class SegmentReplay(Model):
    """What a rerun shows about one chain of segments."""

    name: str
    count: int
    equal: tuple[int, ...] = ()
    """The segments that started from the original's state, and gave the original's next one."""
    differing: tuple[int, ...] = ()
    """Those that started from it, and gave another."""
    excuse: str = optional("")
    """Why equal states were not promised, so that `differing` counts against nobody."""
    catches_one: float | None = None
    catches_tenth: float | None = None
    """For a random sample, the chance that it holds one bad segment, and that it holds one of a bad tenth."""


class Speed(Model):
    """With repetitions, its times and metrics are medians."""

    original_seconds: float
    rerun_seconds: float
    slowdown: float | None
    """The rerun's time over the original's. None where the two cannot be compared."""
    remark: str
    metrics: dict[str, tuple[float | None, float | None]]
    runs: tuple[int, int] = (1, 1)
    interval: tuple[float, float] | None = None
    """The 95% interval of `slowdown`, if there are enough repetitions for one."""
    real: bool = False
    """Whether that interval excludes 1."""
    metric_ratios: dict[str, Ratio] = {}
    better: dict[str, Direction] = {}
    metric_slowdowns: dict[str, float | None] = {}
    """How many times worse each performance metric is in the rerun. Empty where times cannot be compared."""
    far: tuple[str, ...] = ()
    """The performance metrics whose two values are far apart."""


class Side(Model):
    """One of the two runs."""

    path: str
    statement: Digest
    signer: str
    trusted_as: str | None


class _Judged(Model):
    """A stored `passed` is passed over on reading, since it follows from the verdicts."""

    model_config = ConfigDict(extra="ignore")


class Comparison(_Judged):
    workload: str
    profile: str = ""
    seed: int | None = None
    """The original's."""
    sweep: SweepPoint | None = None
    """The original's place in its sweep."""
    verdict: Verdict
    reason: str
    rule: str | None = None
    """The id of the rule that decided the verdict, if the two runs were compared."""
    original: Side | None = None
    rerun: Side | None = None
    differences: tuple[Difference, ...] = ()
    """What differs between the two runs, where their results differ."""
    despite: tuple[Difference, ...] = ()
    """What differs between the two runs, where their results are identical."""
    first_diverging_step: int | None = None
    diagnosis: Diagnosis | None = None
    """What further reruns showed, if `reproduce` reran the original's own recipe and got other results."""
    outputs: tuple[OutputComparison, ...] = ()
    other_outputs_differing: int = 0
    """Of the outputs that nobody calls deterministic."""
    stored_models: tuple[str, ...] = ()
    """Those that the run started from."""
    metrics: tuple[MetricComparison, ...] = ()
    claims: tuple[ClaimComparison, ...] = ()
    replayed: tuple[str, ...] = ()
    """The instances of stages that the rerun executed."""
    on_trust: tuple[str, ...] = ()
    """Those whose outputs it took from the original."""
    segments: tuple[SegmentReplay, ...] = optional(())
    speed: Speed | None = None
    notes: tuple[str, ...] = ()
    unmet: tuple[str, ...] = ()
    """The conditions of the gate that it did not meet."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return self.verdict in ("identical", "within-tolerance", "partial") and not self.unmet


class Reproduction(_Judged):
    schema_: Literal["mlperf-edu/reproduction/1"] = Field("mlperf-edu/reproduction/1", alias="schema")
    notice: str = NOTICE
    packages: tuple[Digest, ...] = ()
    """The statements of the packages that the originals came in."""
    overrides: dict[str, int | str] = {}
    notes: tuple[str, ...] = ()
    """What holds for the results together, such as the runs that their sweep lacks."""
    results: tuple[Comparison, ...]
    unjudged: tuple[str, ...] = optional(())
    """The originals that have no verdict, because the reviewer could not rerun them."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return bool(self.results) and not self.unjudged and all(result.passed for result in self.results)

"""A bound, target or tolerance must be one that a run could meet, and could also miss."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import inf, nextafter

from mlperf_harness.commands.audits.model import PUBLIC, RELEASED, Problem, Requirement, Subject
from mlperf_harness.formats.findings import Rule
from mlperf_harness.formats.measures import Bound, Direction, Metric
from mlperf_harness.formats.workloads import Workload
from mlperf_harness.trust.bounds import broken_bound, headline_metric

_ENDLESS = 1e30
"""A registry cannot say infinity, so a number this large stands for it."""
_TINY = nextafter(0, inf)


@dataclass(frozen=True)
class Scale:
    """What is known of a scorer's values."""

    lowest: float = -_ENDLESS
    highest: float = _ENDLESS
    better: Direction | None = None
    """If that does not depend on what is measured."""
    blank: float | None = None
    """What an output of zeros scores, whatever the data."""

    def __str__(self) -> str:
        if self.lowest == self.highest:
            return f"always {self.lowest:g}, since it compares a thing with itself"
        if self.highest < _ENDLESS:
            return f"from {self.lowest:g} to {self.highest:g}"
        if self.lowest == _TINY:
            return "finite and above 0"
        return f"finite and at least {self.lowest:g}" if self.lowest > -_ENDLESS else "finite"


SCALES: Mapping[str, Scale] = {
    **dict.fromkeys(("top1", "agreement"), Scale(0, 1, "higher")),
    "auroc": Scale(0, 1, "higher", blank=0.5),
    "auroc_gain": Scale(-1, 1, "higher"),
    "mean_loss": Scale(_TINY, better="lower"),
    "perplexity": Scale(1, better="lower"),
    "loss_drop": Scale(better="higher"),
    "relative_error": Scale(0, better="lower", blank=1),
    "distinct": Scale(1),
    "ranks": Scale(0),
    **dict.fromkeys(("rate", "server_rate"), Scale(0, better="higher")),
    "offline_rate": Scale(_TINY, better="higher"),
    "single_stream_latency": Scale(0, better="lower"),
    **dict.fromkeys(("seconds", "time_per_item", "time_to_target"), Scale(_TINY, better="lower")),
    **dict.fromkeys(("speedup", "time_ratio", "file_bytes"), Scale(_TINY)),
}
"""By scorer. One that is not here may give any number."""
_OF_EQUALS = {"relative_error": 0, "auroc_gain": 0, "loss_drop": 0, "agreement": 1, "file_bytes": 1}


def scale_of(metric: Metric) -> Scale:
    if metric.scorer in _OF_EQUALS and metric.file and metric.file == metric.against:
        return Scale(_OF_EQUALS[metric.scorer], _OF_EQUALS[metric.scorer])
    if metric.scorer in ("speedup", "time_ratio") and metric.key == metric.options.get("over"):
        return Scale(1, 1)
    if metric.scorer == "file_bytes" and not metric.against:
        return Scale(1)
    return SCALES.get(metric.scorer, Scale())


def flaw(metric: Metric, bound: Bound) -> str:
    """Say why a bound on this metric checks nothing, or can only fail. Empty if it is sound, or states no limit."""
    scale, stated = scale_of(metric), [end for end in (bound.at_least, bound.at_most) if end is not None]
    if not stated:
        return ""
    lowest = scale.lowest if bound.at_least is None else max(bound.at_least, scale.lowest)
    highest = scale.highest if bound.at_most is None else min(bound.at_most, scale.highest)
    known = f"its value is {scale}"
    if stated != sorted(stated):
        return "no output could meet it"
    if lowest > highest:
        return f"no output could meet it: {known}"
    if (lowest, highest) == (scale.lowest, scale.highest):
        return f"no output could miss it: {known}"
    # 0 is a natural way to write the lower end of what is always positive.
    if any(end > scale.highest or end < min(scale.lowest, 0) for end in stated):
        return f"it reaches outside the scorer's range: {known}"
    # A band that shuts out the best values asks for a poor score on purpose, as a control does.
    best = scale.highest if scale.better == "higher" else scale.lowest
    if scale.blank is not None and not any(broken_bound(bound, value) for value in (scale.blank, best)):
        return f"an output of zeros meets it, with {scale.blank:g}"
    return ""


def _guards(scale: Scale, bound: Bound) -> bool:
    """Whether the bound shuts out some values at the bad end of the scale, or at either if neither is bad."""
    below = bound.at_least is not None and bound.at_least > scale.lowest
    above = bound.at_most is not None and bound.at_most < scale.highest
    return {"higher": below, "lower": above, None: below or above}[scale.better]


def _as_bound(metric: Metric, target: float) -> Bound:
    return Bound(at_least=target) if metric.better == "higher" else Bound(at_most=target)


def _words(bound: Bound) -> str:
    ends = (("at least", bound.at_least), ("at most", bound.at_most))
    return " and ".join(f"{side} {end:g}" for side, end in ends if end is not None)


def metric_field(workload: Workload, name: str) -> str:
    """Where the entry declares a metric."""
    stages = [f"stages.{title}." for title, stage in workload.stages.items() if name in stage.metrics]
    return f"{stages[-1] if stages else ''}metrics.{name}"


def _bounds(subject: Subject) -> Iterator[Problem]:
    workload, metrics = subject.workload, subject.workload.declared_metrics
    bounds: list[tuple[str, str, Bound]] = [(metric_field(workload, n), n, m) for n, m in metrics.items()]
    for title, profile in workload.profiles.items():
        bounds += [(f"profiles.{title}.bounds.{name}", name, b) for name, b in profile.bounds.items()]
    for field, name, bound in bounds:
        if found := flaw(metrics[name], bound):
            remedy = "Set a bound that a broken run would miss, or remove it. `{}` lifts one for a profile."
            yield Problem(field, f"{name} must be {_words(bound)}, and {found}.", remedy)


def _targets(subject: Subject) -> Iterator[Problem]:
    workload, declared = subject.workload, subject.workload.quality_target
    if (name := headline_metric(workload.declared_metrics, declared)) is None:
        return
    metric = workload.declared_metrics[name]
    targets = {f"profiles.{title}.target": profile.target for title, profile in workload.profiles.items()}
    targets["quality_target.value"] = declared.value if declared else None
    stated = {field: _as_bound(metric, target) for field, target in targets.items() if target is not None}
    if stated and (better := scale_of(metric).better) not in (None, metric.better):
        message = (
            f"{name} has `better: {metric.better}`, so its target passes the worst runs and fails the best."
        )
        yield Problem(metric_field(workload, name), message, f"Set `better: {better}`.")
        return
    for field, bound in stated.items():
        if found := flaw(metric, bound):
            message = f"the target of {name} is {_words(bound)}, and {found}."
            yield Problem(field, message, "Set a target that a broken run would miss.")


def _tolerances(subject: Subject) -> Iterator[Problem]:
    for name, metric in subject.workload.declared_metrics.items():
        scale = SCALES.get(metric.scorer, Scale())
        if metric.tolerance >= min(scale.highest - scale.lowest, _ENDLESS):
            yield Problem(
                f"{metric_field(subject.workload, name)}.tolerance",
                f"no rerun could miss the tolerance of {name}, {metric.tolerance:g}: its value is {scale}.",
                "Give the tolerance in the metric's own unit.",
            )


def _checks(subject: Subject) -> Iterator[Problem]:
    yield from _bounds(subject)
    yield from _targets(subject)
    yield from _tolerances(subject)


def _functional_check(subject: Subject) -> Iterator[Problem]:
    workload, target = subject.workload, subject.workload.quality_target
    for name, metric in workload.declared_metrics.items():
        bounds = [subject.benchmark.bounds.get(name, metric)]
        if target and target.metric == name and target.value is not None:
            bounds.append(_as_bound(metric, target.value))
        if metric.kind == "quality" and any(
            _guards(scale_of(metric), b) and not flaw(metric, b) for b in bounds
        ):
            return
    remedy = "Give a quality metric a target, or an `at_least` or `at_most` that a bad output would miss."
    yield Problem("metrics", "no check keeps an empty or invalid max run from passing.", remedy)


REQUIREMENTS = (
    Requirement(
        Rule("audit.bounds", "Each bound, target and tolerance could be met, and could be missed."),
        RELEASED,
        _checks,
        lambda subject: subject.workload.declared_metrics,
    ),
    Requirement(Rule("audit.functional-check", "An invalid run cannot pass."), PUBLIC, _functional_check),
)

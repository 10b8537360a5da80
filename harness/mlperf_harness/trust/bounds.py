"""Whether the values that the scorers computed meet their bounds and the quality target."""

from collections.abc import Iterable, Mapping

from mlperf_harness.formats.measures import Bound, Direction, Metric, QualityTarget
from mlperf_harness.formats.report import Report
from mlperf_harness.formats.scores import Measurement, Quality, Score

NEVER_MET = "no checkpoint meets the target"
"""The problem of a time to the target in a run that misses it. The miss is that run's one fault."""


def broken_bound(bound: Bound, value: float) -> str:
    if bound.at_least is not None and value < bound.at_least:
        return f"{value:.6g} is below the bound of {bound.at_least:g}"
    if bound.at_most is not None and value > bound.at_most:
        return f"{value:.6g} is above the bound of {bound.at_most:g}"
    return ""


def score(measured: Mapping[str, Measurement], target: QualityTarget | None, timing: Iterable[str]) -> Score:
    """Judge a run's measurements against its target.

    A run passes if no metric has a problem, the target is met, and `timing` holds no problem.
    """
    quality = _quality(measured, target or QualityTarget()).replace(
        target_basis=target and target.target_basis
    )
    problems = [f"{m.name}: {m.problem}." for m in measured.values() if _is_faulty(m, quality)]
    if quality.metric and quality.passed is False and measured[quality.metric].passed:
        problems.append(
            f"{quality.metric} is {quality.value:.6g}, which misses the target of {quality.target:g}."
        )
    return Score(quality=quality, metrics=tuple(measured.values()), problems=(*problems, *timing))


def _is_faulty(metric: Measurement, quality: Quality) -> bool:
    return not metric.passed and not (metric.problem == NEVER_MET and quality.passed is False)


def target_value(headline: Metric | Measurement, target: QualityTarget | None) -> float | None:
    """Without a declared target, the headline's own bound is the target."""
    if target and target.value is not None:
        return target.value
    return headline.at_least if headline.better == "higher" else headline.at_most


def meets_target(value: float | None, target: float | None, better: Direction) -> bool:
    return value is not None and (
        target is None or (value >= target if better == "higher" else value <= target)
    )


def headline_metric(metrics: Mapping[str, Metric | Measurement], target: QualityTarget | None) -> str | None:
    """The metric that the target names, or else the first quality metric."""
    first = next((name for name, metric in metrics.items() if metric.kind == "quality"), None)
    return (target.metric if target else None) or first


def _quality(measured: Mapping[str, Measurement], target: QualityTarget) -> Quality:
    if (name := headline_metric(measured, target)) is None:
        return Quality()
    headline, wanted = measured[name], target_value(measured[name], target)
    passed = None if headline.passed else False
    if wanted is not None and headline.value is not None:
        passed = meets_target(headline.value, wanted, headline.better)
    return Quality(metric=name, value=headline.value, target=wanted, passed=passed, better=headline.better)


def functional_problems(judged: Report | Score) -> list[str]:
    """All problems but a missed target, which reference runs are there to set."""
    only_missed = judged.quality.passed is False and len(judged.problems) == 1
    has_fault = any(_is_faulty(metric, judged.quality) for metric in judged.metrics)
    return [] if only_missed and not has_fault else list(judged.problems)

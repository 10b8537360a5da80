"""Compute every metric of a recipe and hold it to its bounds, and collect the points of its plots."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache

from mlperf_harness.formats.events import Point
from mlperf_harness.formats.machine import Cache
from mlperf_harness.formats.measures import Metric, QualityTarget, Series
from mlperf_harness.formats.scores import Line, Mark, Measurement, Plot, Score
from mlperf_harness.host.files import list_tree
from mlperf_harness.results.scoring import checkpoints, reported, spans
from mlperf_harness.results.scoring.raw import Convergence, RawOutputs, UnscorableError
from mlperf_harness.trust.bounds import broken_bound, headline_metric, score, target_value
from mlperf_harness.trust.checkpoints import TIME_TO_TARGET, checkpoint_metrics
from mlperf_harness.trust.names import files_named, is_wildcard
from mlperf_harness.trust.outputs import listed
from mlperf_harness.trust.timings import timing_problems

Scorer = Callable[[Metric, RawOutputs], float]
_WITHOUT_NUMPY: Mapping[str, Scorer] = {
    scorer.__name__: scorer for scorer in (*spans.SCORERS, *checkpoints.SCORERS, *reported.SCORERS)
}


@cache
def all_scorers() -> Mapping[str, Scorer]:
    import numpy as np

    from mlperf_harness.results.scoring import arrays, queries

    # A value that is not finite is refused below, and needs no warning too.
    quiet = {
        scorer.__name__: np.errstate(all="ignore")(scorer) for scorer in (*arrays.SCORERS, *queries.SCORERS)
    }
    return {**quiet, **_WITHOUT_NUMPY}


def scorer_named(name: str) -> Scorer | None:
    """Loading numpy is a tenth of a short run, so it waits until a metric needs it."""
    return _WITHOUT_NUMPY.get(name) or all_scorers().get(name)


def judge(
    metrics: Mapping[str, Metric],
    target: QualityTarget | None,
    raw: RawOutputs,
    timed_to: float | None = None,
) -> Score:
    """Compute each metric, and hold the run to its target. With `timed_to`, a time to the target is to that value."""
    if any(metric.scorer == TIME_TO_TARGET for metric in metrics.values()):
        raw = replace(raw, convergence=_convergence(metrics, target, raw, timed_to))
    logs = {step.name: (step,) for step in raw.steps}
    measured = {
        name: measure(
            name, metric, replace(raw, steps=logs.get(metric.instance, ())) if metric.instance else raw
        )
        for name, metric in metrics.items()
    }
    timing = (problem for step in raw.steps for problem in timing_problems(step.seconds, step.events))
    return score(measured, target, timing)


def score_checkpoints(
    metrics: Mapping[str, Metric], target: QualityTarget | None, raw: RawOutputs
) -> tuple[Measurement, ...]:
    """Compute the headline metric from each checkpoint's predictions, and name it for their file."""
    if not any(metric.scorer == TIME_TO_TARGET for metric in metrics.values()):
        return ()
    found = checkpoint_metrics(metrics, target, _outputs(raw))
    return tuple(measure(file, metric, raw) for file, metric in found.items())


def _convergence(
    metrics: Mapping[str, Metric], target: QualityTarget | None, raw: RawOutputs, timed_to: float | None
) -> Convergence | None:
    if (name := headline_metric(metrics, target)) is None:
        return None
    if (wanted := target_value(metrics[name], target) if timed_to is None else timed_to) is None:
        return None
    final = measure(name, metrics[name], raw)
    return Convergence(score_checkpoints(metrics, target, raw), final.value, wanted, final.better)


def measure(name: str, metric: Metric, raw: RawOutputs) -> Measurement:
    value: float | None
    scorer = scorer_named(metric.scorer)
    try:
        if scorer is None:
            raise UnscorableError(f"there is no scorer named {metric.scorer!r}")
        if metric.scorer != TIME_TO_TARGET:  # whose wildcard is meant to match many
            files = {"file": _one_file(metric.file, raw), "against": _one_file(metric.against, raw)}
            metric = metric.model_copy(update=files)
        value = scorer(metric, raw)
        if not math.isfinite(value):
            raise UnscorableError(f"its value is {value}")
        problem = broken_bound(metric, value)
    except UnscorableError as error:
        value, problem = None, str(error)
    return Measurement(
        name=name,
        value=value,
        problem=problem,
        passed=not problem,
        self_reported=scorer in reported.SCORERS,
        **metric.model_dump(
            include={"kind", "unit", "better", "tolerance", "at_least", "at_most", "description"}
        ),
    )


def _outputs(raw: RawOutputs) -> Collection[str]:
    return list_tree(raw.outputs).files if raw.outputs.is_dir() else ()


def _one_file(pattern: str | None, raw: RawOutputs) -> str | None:
    """The output that a metric's `file` or `against` names, which a wildcard must leave no doubt about."""
    if pattern is None or not is_wildcard(pattern):
        return pattern
    found = files_named(pattern, _outputs(raw))
    if not found:
        raise UnscorableError(f"no output matches {pattern}")
    if found[1:]:
        raise UnscorableError(
            f"{pattern} matches {len(found):,} outputs, and a metric is read from one: {listed(found)}"
        )
    return found[0]


_MOST_POINTS, _MOST_LINES = 1000, 24


def plots(declared: Mapping[str, Series], raw: RawOutputs, caches: Sequence[Cache]) -> tuple[Plot, ...]:
    """Collect the points of each declared series.

    A series without points is left out and fails nothing, since plots only illustrate a result.
    """
    found = []
    for name, series in declared.items():
        try:
            lines = _query_lines(series, raw) if series.file else _event_lines(name, raw)
        except UnscorableError:
            continue
        marks = [Mark(label=c.name, x=c.bytes) for c in caches if series.marks and c.name != "L1i"]
        if lines:
            found.append(Plot(name=name, series=series, lines=lines, marks=tuple(marks)))
    return tuple(found)


def _query_lines(series: Series, raw: RawOutputs) -> tuple[Line, ...]:
    from mlperf_harness.results.scoring.queries import query_lines

    return query_lines(series, raw)


def _event_lines(name: str, raw: RawOutputs) -> tuple[Line, ...]:
    groups: dict[str, list[tuple[float, float]]] = {}
    for event in (event for step in raw.steps for event in step.events):
        if isinstance(event, Point) and event.series == name:
            groups.setdefault(event.group, []).append((event.x, event.y))
    return tuple(
        Line(label=label, points=tuple(points[:: -(-len(points) // _MOST_POINTS)]))
        for label, points in list(groups.items())[:_MOST_LINES]
    )

"""Compute every metric of a recipe and hold it to its bounds, and collect the points of its plots."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from mlperf_harness.formats.events import Point
from mlperf_harness.formats.machine import Cache
from mlperf_harness.formats.measures import Metric, QualityTarget, Series
from mlperf_harness.formats.scores import Line, Mark, Measurement, Plot, Quality, Score
from mlperf_harness.results.scoring import arrays, queries, reported, spans
from mlperf_harness.results.scoring.queries import query_lines
from mlperf_harness.results.scoring.raw import RawOutputs, UnscorableError

Scorer = Callable[[Metric, RawOutputs], float]
SCORERS: Mapping[str, Scorer] = {
    scorer.__name__: scorer
    for scorer in (*arrays.SCORERS, *spans.SCORERS, *queries.SCORERS, *reported.SCORERS)
}


def judge(metrics: Mapping[str, Metric], target: QualityTarget | None, raw: RawOutputs) -> Score:
    measured = {name: measure(name, metric, raw) for name, metric in metrics.items()}
    quality = _quality(target, measured)
    problems = [f"{m.name}: {m.problem}." for m in measured.values() if not m.passed]
    if quality.metric and quality.passed is False and measured[quality.metric].passed:
        problems.append(
            f"{quality.metric} is {quality.value:.6g}, which misses the target of {quality.target:g}."
        )
    problems += [problem for step in raw.steps for problem in spans.timing_problems(step)]
    return Score(quality=quality, metrics=tuple(measured.values()), problems=tuple(problems))


def measure(name: str, metric: Metric, raw: RawOutputs) -> Measurement:
    value: float | None
    try:
        if metric.scorer not in SCORERS:
            raise UnscorableError(f"there is no scorer named {metric.scorer!r}")
        with np.errstate(all="ignore"):
            value = SCORERS[metric.scorer](metric, raw)
        if not math.isfinite(value):
            raise UnscorableError(f"its value is {value}")
        problem = next(_broken_bounds(metric, value), "")
    except UnscorableError as error:
        value, problem = None, str(error)
    return Measurement(
        name=name,
        value=value,
        problem=problem,
        passed=not problem,
        self_reported=SCORERS.get(metric.scorer) in reported.SCORERS,
        **metric.model_dump(
            include={"kind", "unit", "better", "tolerance", "at_least", "at_most", "description"}
        ),
    )


def _broken_bounds(metric: Metric, value: float) -> Iterator[str]:
    if metric.at_least is not None and value < metric.at_least:
        yield f"{value:.6g} is below the bound of {metric.at_least:g}"
    if metric.at_most is not None and value > metric.at_most:
        yield f"{value:.6g} is above the bound of {metric.at_most:g}"


def _quality(target: QualityTarget | None, measured: Mapping[str, Measurement]) -> Quality:
    """Without a declared target, the first quality metric is the headline, and its bound the target."""
    name = (target and target.metric) or next((n for n, m in measured.items() if m.kind == "quality"), None)
    if name is None:
        return Quality()
    headline = measured[name]
    higher = headline.better == "higher"
    wanted = target.value if target and target.value is not None else None
    if wanted is None:
        wanted = headline.at_least if higher else headline.at_most
    passed = None if headline.passed else False
    if wanted is not None and headline.value is not None:
        passed = headline.value >= wanted if higher else headline.value <= wanted
    return Quality(
        metric=name,
        value=headline.value,
        target=wanted,
        passed=passed,
        better=headline.better,
        target_basis=target.target_basis if target else None,
    )


_MOST_POINTS, _MOST_LINES = 1000, 24


def plots(declared: Mapping[str, Series], raw: RawOutputs, caches: Sequence[Cache]) -> tuple[Plot, ...]:
    """A series without points is left out: plots illustrate a result, and metrics judge it."""
    found = []
    for name, series in declared.items():
        try:
            lines = query_lines(series, raw) if series.file else _event_lines(name, raw)
        except UnscorableError:
            continue
        marks = [Mark(label=c.name, x=c.bytes) for c in caches if series.marks and c.name != "L1i"]
        if lines:
            found.append(Plot(name=name, series=series, lines=lines, marks=tuple(marks)))
    return tuple(found)


def _event_lines(name: str, raw: RawOutputs) -> tuple[Line, ...]:
    groups: dict[str, list[tuple[float, float]]] = {}
    for event in (event for step in raw.steps for event in step.events):
        if isinstance(event, Point) and event.series == name:
            groups.setdefault(event.group, []).append((event.x, event.y))
    return tuple(
        Line(label=label, points=tuple(points[:: -(-len(points) // _MOST_POINTS)]))
        for label, points in list(groups.items())[:_MOST_LINES]
    )

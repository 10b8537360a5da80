"""A sweep's plots. Each shows one machine class, so that no line joins timings that cannot be compared."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from mlperf_harness.render import chart
from mlperf_harness.render.chart import Axis, Chart, Trace
from mlperf_harness.sweep.axes import label
from mlperf_harness.sweep.model import Measure, Point, SweepResult

_MOST_TRACES = 8  # the page has that many colours
_LOG_FROM = 8  # the ratio of an axis's ends


def charts(sweep: SweepResult, points: Sequence[Point], measures: Sequence[Measure]) -> Iterator[Chart]:
    """What quality costs, and then each measure along the numeric axis that has the most values."""
    headline = next((m for m in sweep.measures if m.name == sweep.headline and m.kind == "quality"), None)
    varied = [name for name in sweep.axes if len({point.axes[name] for point in points}) > 1]
    if (
        headline
        and len({p.summaries[headline.name].median for p in points if headline.name in p.summaries}) > 1
    ):
        for measure in (measure for measure in measures if measure.kind == "performance"):
            yield _trade_off(points, headline, measure, varied)
    numeric = [name for name in varied if all(type(p.axes[name]) in (int, float) for p in points)]
    across = max(numeric, key=lambda name: len({point.axes[name] for point in points}), default=None)
    for measure in measures:
        if across is None:
            traces = _traces(points, measure, varied, lambda point: point.number, "scatter")
            yield Chart(f"{measure.name} at each point", Axis("point"), _axis(measure), traces)
        else:
            yield _along(points, across, measure, [name for name in varied if name != across])


def _trade_off(points: Sequence[Point], quality: Measure, cost: Measure, varied: Sequence[str]) -> Chart:
    scored = [point for point in points if quality.name in point.summaries]
    traces = _traces(scored, cost, varied, lambda point: point.summaries[quality.name].median, "scatter")
    return Chart(f"Trade-off: {cost.name} against {quality.name}", _axis(quality), _axis(cost), traces)


def _along(points: Sequence[Point], across: str, measure: Measure, others: Sequence[str]) -> Chart:
    places = [float(point.axes[across]) for point in points]
    axis = Axis(across, "log" if 0 < min(places) * _LOG_FROM <= max(places) else "linear")
    traces = _traces(points, measure, others, lambda point: float(point.axes[across]), "line")
    return Chart(f"{measure.name} by {across}", axis, _axis(measure), traces)


def _axis(measure: Measure) -> Axis:
    remark = ", ".join(filter(None, [measure.unit, f"{measure.better} is better"]))
    return Axis(f"{measure.name} ({remark})", from_zero=measure.kind == "performance")


def _traces(
    points: Sequence[Point],
    measure: Measure,
    by: Sequence[str],
    x_of: Callable[[Point], float],
    kind: Literal["line", "scatter"],
) -> tuple[Trace, ...]:
    """One for each combination of the axes `by`, or of as many of them as colours can tell apart."""
    groups = defaultdict(list)
    for point in points:
        if summary := point.summaries.get(measure.name):
            drawn = chart.Point(x_of(point), summary.median, summary.low, summary.high)
            groups[label({name: point.axes[name] for name in by})].append(drawn)
    if len(groups) > _MOST_TRACES:
        return _traces(points, measure, by[:-1], x_of, "scatter")
    return tuple(Trace(name, tuple(sorted(drawn, key=lambda p: p.x)), kind) for name, drawn in groups.items())

"""A report's plots as charts."""

from collections.abc import Mapping
from typing import Literal

from mlperf_harness.render.chart import Axis, Chart, Marker, Point, Trace
from mlperf_harness.score.model import Plot

_KINDS: Mapping[str, Literal["line", "scatter", "bars"]] = {
    "line": "line",
    "scatter": "scatter",
    "distribution": "bars",
}


def chart_of(plot: Plot) -> Chart:
    series, kind = plot.series, _KINDS[plot.series.kind]
    return Chart(
        title=series.title,
        x=Axis(series.x, series.x_scale),
        y=Axis(series.y, series.y_scale),
        traces=tuple(
            Trace(line.label, tuple(Point(x, y) for x, y in line.points), kind) for line in plot.lines
        ),
        markers=tuple(Marker(mark.label, mark.x) for mark in plot.marks),
    )

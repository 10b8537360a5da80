"""A chart as inline SVG. `base.html` styles it, and a template draws it with the `chart` filter.

Titles and the legend are HTML around the SVG, so that long ones wrap and stay legible on a phone.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from markupsafe import Markup, escape

from mlperf_harness.results.render.axis import Axis, Ruler, fit
from mlperf_harness.results.render.numbers import number

__all__ = ["Axis", "Chart", "Marker", "Point", "Trace", "figure"]

_WIDTH, _HEIGHT, _TOP, _RIGHT, _BOTTOM = 460, 270, 10, 444, 246
_CHARACTER_WIDTH, _COLOURS, _MOST_DOTS_ON_A_LINE, _LONGEST_NOTE = 8, 8, 40, 24
# Shapes tell traces apart in print, and for readers who see few colours.
_SHAPES = (
    "m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0z",
    "m-3-3h6v6h-6z",
    "m0-4.5l4 7.5h-8z",
    "m0-4.5l4.5 4.5l-4.5 4.5l-4.5-4.5z",
    "m0 4.5l4-7.5h-8z",
)


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    low: float | None = None
    """With `high`, the ends of an error bar along y."""
    high: float | None = None


@dataclass(frozen=True)
class Trace:
    label: str
    points: tuple[Point, ...]
    kind: Literal["line", "scatter", "bars"] = "line"
    dashed: bool = False


@dataclass(frozen=True)
class Marker:
    """A labelled vertical line."""

    label: str
    x: float


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    traces: tuple[Trace, ...]
    markers: tuple[Marker, ...] = ()


@dataclass(frozen=True)
class _Frame:
    across: Ruler
    up: Ruler
    left: int

    def x(self, value: float) -> float:
        return round(self.left + self.across.fraction(value) * (_RIGHT - self.left), 1)

    def y(self, value: float) -> float:
        return round(_BOTTOM - self.up.fraction(value) * (_BOTTOM - _TOP), 1)


def figure(chart: Chart) -> Markup:
    """Draw a chart as an HTML figure.

    A point that an axis cannot show is left out, and the figure says how many were.
    """
    traces = [
        replace(t, points=tuple(p for p in t.points if chart.x.can_show(p.x) and chart.y.can_show(p.y)))
        for t in chart.traces
    ]
    total, shown = (sum(len(trace.points) for trace in group) for group in (chart.traces, traces))
    parts = [f"<figure><figcaption>{escape(chart.title)}</figcaption>"]
    if shown:
        parts += [_axis_title(chart.y, "y"), *_svg(chart, traces), _axis_title(chart.x, "x"), _legend(traces)]
    else:
        parts.append('<p class="muted">There is nothing to plot.</p>')
    if shown < total:
        parts.append(
            f'<p class="muted">Not shown: {total - shown:,} of {total:,} points, which the axes cannot hold,'
            " such as zero or less on a log scale.</p>"
        )
    return Markup("\n".join([*parts, "</figure>"]))


def _axis_title(axis: Axis, which: str) -> str:
    return f'<div class="axis-{which}">{escape(axis.label)}{" (log scale)" * (axis.scale == "log")}</div>'


def _svg(chart: Chart, traces: Sequence[Trace]) -> Iterator[str]:
    markers = sorted((marker for marker in chart.markers if chart.x.can_show(marker.x)), key=lambda m: m.x)
    frame = _frame(chart, traces, markers)
    description = escape(f"{chart.title}: {chart.y.label} against {chart.x.label}")
    yield f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{description}">'
    yield from _grid(frame)
    for index, trace in enumerate(traces):
        yield f'<g class="c{index % _COLOURS}">'
        yield from _bars(trace, chart.x, frame) if trace.kind == "bars" else _curve(trace, index, frame)
        yield from _error_bars(trace, frame)
        yield "</g>"
    for index, marker in enumerate(markers):
        x = frame.x(marker.x)
        anchor, offset = ("end", -4) if x > _WIDTH * 0.7 else ("start", 4)
        yield f'<path class="marker" d="M{x} {_TOP}V{_BOTTOM}"/>'
        yield _text(x + offset, _TOP + 12 + 15 * (index % 4), anchor, marker.label[:_LONGEST_NOTE], "note")
    yield "</svg>"


def _frame(chart: Chart, traces: Sequence[Trace], markers: Sequence[Marker]) -> _Frame:
    points = [point for trace in traces for point in trace.points]
    bars = [trace for trace in traces if trace.kind == "bars"]
    xs = [point.x for point in points] + [marker.x for marker in markers]
    xs += [edge for trace in bars for edge in _edges(trace, chart.x) if chart.x.can_show(edge)]
    ys = [y for p in points for y in (p.y, p.low, p.high) if y is not None and chart.y.can_show(y)]
    if bars:
        # The shortest bar needs some height, and a log axis has no zero to start from.
        ys.append(min(ys) / 2 if chart.y.scale == "log" else 0)
    up = fit(chart.y, ys)
    widest = max((len(label) for _, label in up.ticks), default=0)
    return _Frame(fit(chart.x, xs), up, left=max(3, widest) * _CHARACTER_WIDTH + 10)


def _grid(frame: _Frame) -> Iterator[str]:
    for value, label in frame.up.ticks:
        yield f'<path class="grid" d="M{frame.left} {frame.y(value)}H{_RIGHT}"/>'
        yield _text(frame.left - 7, frame.y(value) + 4, "end", label)
    free_from = 0.0
    for value, label in frame.across.ticks:
        x, half = frame.x(value), len(label) * _CHARACTER_WIDTH / 2
        yield f'<path class="frame" d="M{x} {_BOTTOM}v4"/>'
        centre = min(x, _WIDTH - half)
        if centre - half >= free_from:
            yield _text(centre, _BOTTOM + 19, "middle", label)
            free_from = centre + half + 4
    yield f'<path class="frame" d="M{frame.left} {_BOTTOM}H{_RIGHT}"/>'


def _text(x: float, y: float, anchor: str, text: str, style: str = "tick") -> str:
    return f'<text class="{style}" x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _curve(trace: Trace, index: int, frame: _Frame) -> Iterator[str]:
    places = [f"{frame.x(point.x)},{frame.y(point.y)}" for point in trace.points]
    if trace.kind == "line" and len(places) > 1:
        yield f'<polyline class="{_line_style(trace)}" points="{" ".join(places)}"/>'
    if _has_dots(trace):
        for point, place in zip(trace.points, places, strict=True):
            yield f'<path d="M{place}{_SHAPES[index % len(_SHAPES)]}">{_tooltip(point)}</path>'


def _has_dots(trace: Trace) -> bool:
    most = 1 if trace.dashed else _MOST_DOTS_ON_A_LINE
    return trace.kind == "scatter" or len(trace.points) <= most


def _line_style(trace: Trace) -> str:
    return "line dashed" if trace.dashed else "line"


def _tooltip(point: Point) -> str:
    return f"<title>{number(point.x)}: {number(point.y)}</title>"


def _edges(trace: Trace, axis: Axis) -> list[float]:
    """Each bar's two sides in turn. Bars are as wide as the closest two are apart."""
    log = axis.scale == "log"
    places = [math.log10(point.x) if log else point.x for point in trace.points]
    alone = 0.1 if log else max(map(abs, places), default=0) / 10 or 1
    half = min((b - a for a, b in pairwise(sorted(set(places)))), default=alone) / 2
    edges = [place + side * half for place in places for side in (-1, 1)]
    return [10 ** min(edge, 308) for edge in edges] if log else edges


def _bars(trace: Trace, axis: Axis, frame: _Frame) -> Iterator[str]:
    edges = [frame.x(edge) for edge in _edges(trace, axis)]
    for point, left, right in zip(trace.points, edges[::2], edges[1::2], strict=True):
        if point.y:
            outline = (
                f"M{left} {frame.y(0)}V{frame.y(point.y)}h{max(right - left - 0.6, 1):.1f}V{frame.y(0)}z"
            )
            yield f'<path class="bar" d="{outline}">{_tooltip(point)}</path>'


def _error_bars(trace: Trace, frame: _Frame) -> Iterator[str]:
    for point in trace.points:
        if point.low is not None and point.high is not None and math.isfinite(point.low + point.high):
            x, low, high = frame.x(point.x), frame.y(point.low), frame.y(point.high)
            yield f'<path class="error" d="M{x} {low}m-4 0h8m-4 0V{high}m-4 0h8"/>'


def _legend(traces: Sequence[Trace]) -> str:
    items = [
        f'<li><svg class="c{index % _COLOURS}" viewBox="0 0 24 12" aria-hidden="true">'
        f"{''.join(_swatch(trace, index))}</svg>{escape(trace.label or 'unnamed')}</li>"
        for index, trace in enumerate(traces)
    ]
    return f'<ul class="legend">{"".join(items)}</ul>' if any(trace.label for trace in traces) else ""


def _swatch(trace: Trace, index: int) -> Iterator[str]:
    if trace.kind == "line":
        yield f'<path class="{_line_style(trace)}" d="M1 6H23"/>'
    if trace.kind == "bars":
        yield '<path class="bar" d="M6 0h12v12H6z"/>'
    elif _has_dots(trace):
        yield f'<path d="M12,6{_SHAPES[index % len(_SHAPES)]}"/>'

"""The points of a recipe's declared series."""

from collections.abc import Mapping, Sequence

from mlperf_harness.machine.model import Cache
from mlperf_harness.registry.measures import Series
from mlperf_harness.score.events import Point
from mlperf_harness.score.model import Line, Mark, Plot, RawOutputs, UnscorableError
from mlperf_harness.score.queries import query_lines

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

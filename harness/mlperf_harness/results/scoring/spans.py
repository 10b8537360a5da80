"""Scorers of time and size."""

from mlperf_harness.formats.events import End, Rank
from mlperf_harness.formats.measures import Metric
from mlperf_harness.results.scoring.raw import RawOutputs, UnscorableError

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def ends_of(raw: RawOutputs, name: object) -> list[End]:
    ends = [e for step in raw.steps for e in step.events if isinstance(e, End) and e.span == name]
    if not ends:
        raise UnscorableError(f"no span named {name!r} was timed")
    return ends


def _totals(raw: RawOutputs, name: object) -> tuple[float, float]:
    ends = ends_of(raw, name)
    return sum(end.seconds for end in ends), sum(end.items for end in ends)


def _seconds_per_item(raw: RawOutputs, name: object) -> float:
    spent, items = _totals(raw, name)
    if not items or not spent / items:
        raise UnscorableError(f"the spans named {name!r} give no time for an item")
    return spent / items


def seconds(metric: Metric, raw: RawOutputs) -> float:
    """The time in all spans named `key`."""
    return _totals(raw, metric.key)[0]


def rate(metric: Metric, raw: RawOutputs) -> float:
    """Items a second, over all spans named `key`."""
    spent, items = _totals(raw, metric.key)
    return items / spent


def time_per_item(metric: Metric, raw: RawOutputs) -> float:
    """The inverse of `rate`, in the metric's `unit`: s, ms, us or ns."""
    if metric.unit not in _PER_SECOND:
        raise UnscorableError(f"`unit` must be one of {', '.join(_PER_SECOND)}, not {metric.unit!r}")
    return _PER_SECOND[metric.unit] * _seconds_per_item(raw, metric.key)


def speedup(metric: Metric, raw: RawOutputs) -> float:
    """The `rate` of the spans named `key`, over that of the spans named `options.over`."""
    return _seconds_per_item(raw, metric.options.get("over")) / _seconds_per_item(raw, metric.key)


def time_ratio(metric: Metric, raw: RawOutputs) -> float:
    """The time in the spans named `key`, over that in the spans named `options.over`."""
    return seconds(metric, raw) / _totals(raw, metric.options.get("over"))[0]


def file_bytes(metric: Metric, raw: RawOutputs) -> float:
    """The size of `file`, or with `against` the ratio of the two sizes."""
    sizes = []
    for name in filter(None, (metric.file, metric.against)):
        if not (raw.outputs / name).is_file() or not (raw.outputs / name).stat().st_size:
            raise UnscorableError(f"{name} was not written, or is empty")
        sizes.append((raw.outputs / name).stat().st_size)
    if not sizes:
        raise UnscorableError("the metric names no file")
    return sizes[0] / sizes[1] if len(sizes) == 2 else sizes[0]


def ranks(metric: Metric, raw: RawOutputs) -> float:
    """How many different ranks announced themselves."""
    return len({event.rank for step in raw.steps for event in step.events if isinstance(event, Rank)})


SCORERS = (seconds, rate, time_per_item, speedup, time_ratio, file_bytes, ranks)

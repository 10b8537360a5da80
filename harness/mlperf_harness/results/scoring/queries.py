"""Scorers and plots of the load generator's query logs. docs/scenarios.md gives the format."""

import math
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from mlperf_harness.formats.events import End
from mlperf_harness.formats.measures import Metric, Series
from mlperf_harness.formats.scores import Line
from mlperf_harness.results.scoring.arrays import Array, output
from mlperf_harness.results.scoring.raw import RawOutputs, UnscorableError

_CONFIDENCE = 0.99
_FEWEST_QUERIES = 64  # what that confidence asks of a 90th percentile, with one query above it
_MOST_QUERIES = 10**7
_BINS = 40


@dataclass(frozen=True)
class _Trial:
    """Seconds from the trial's start, and the tokens of each query."""

    scheduled: Array
    first_token: Array
    finished: Array
    tokens: Array

    @property
    def latency_ms(self) -> Array:
        """Each query's latency, counted from when it was due, so that time in the queue counts."""
        return np.asarray(1000 * (self.finished - self.scheduled))

    @property
    def arrival_rate(self) -> float:
        return float(len(self.scheduled) / self.scheduled[-1])

    @property
    def completed_rate(self) -> float:
        """Queries a second up to the last answer. Unlike arrivals, this cannot exceed the system's capacity."""
        return float(len(self.finished) / self.finished.max())


def meets_percentile(queries: int, late: int, percentile: float) -> bool:
    """Whether so few late queries show, with 99% confidence, that the percentile is within the bound.

    It is a binomial test: a system that only just meets the bound would rarely do this well.
    """
    miss = 1 - percentile / 100
    if late >= queries * miss:
        return False
    k = np.arange(1, late + 1)
    log_ratios = np.log((queries - k + 1) / k * miss / (1 - miss))
    log_chances = queries * math.log1p(-miss) + np.cumsum([0, *log_ratios])
    return bool(np.exp(log_chances).sum() <= 1 - _CONFIDENCE)


def _trials(raw: RawOutputs, name: str | None) -> list[_Trial]:
    """A log counts only if each trial is a span, which `judge` holds to the host's own clock."""
    log = output(raw, name)
    if log.ndim != 2 or log.shape[1] != 5 or len(log) > _MOST_QUERIES:
        raise UnscorableError(f"{name} is not a query log of 5 columns and at most {_MOST_QUERIES:,} rows")
    log = log.astype(np.float64)
    span = PurePosixPath(str(name)).stem
    ends = [e for step in raw.steps for e in step.events if isinstance(e, End) and e.span == span]
    starts = np.flatnonzero(np.diff(log[:, 0])) + 1
    if len(starts) + 1 != len(ends):
        raise UnscorableError(f"{name} holds {len(starts) + 1} trials, and the host saw {len(ends)}")
    trials = [_Trial(*rows[:, 1:].T) for rows in np.split(log, starts)]
    for trial, end in zip(trials, ends, strict=True):
        if trial.tokens.min() < 1:
            raise UnscorableError(f"{name} holds a query that got no answer")
        in_order = (trial.scheduled < trial.first_token) & (trial.first_token <= trial.finished)
        if not in_order.all() or np.diff(trial.scheduled, prepend=0).min() < 0:
            raise UnscorableError(f"{name} holds times that are out of order")
        if len(trial.tokens) != end.items or not math.isclose(trial.finished.max(), end.seconds):
            raise UnscorableError(
                f"{name} holds {len(trial.tokens)} queries in {trial.finished.max():.3f} s,"
                f" and its span {end.items:g} in {end.seconds:.3f} s"
            )
    return trials


def _only_trial(metric: Metric, raw: RawOutputs) -> _Trial:
    trial, *others = _trials(raw, metric.file)
    if others:
        raise UnscorableError(f"{metric.file} holds several trials, and this scenario has one")
    if len(trial.tokens) < _FEWEST_QUERIES:
        raise UnscorableError(f"{metric.file} holds {len(trial.tokens)} queries, and needs {_FEWEST_QUERIES}")
    return trial


def _option(metric: Metric, name: str, default: float | None = None, below: float = math.inf) -> float:
    value = metric.options.get(name, default)
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0.001 <= value < below:
        raise UnscorableError(f"`options.{name}` must be a number from 0.001 to below {below:g}")
    return value


def _require_enough(metric: Metric, trial: _Trial, late: int, percentile: float) -> None:
    if not meets_percentile(len(trial.tokens), late, percentile):
        raise UnscorableError(
            f"{metric.file} holds a trial of {len(trial.tokens)} queries, too few for a p{percentile:g}"
        )


def _percentile(values: Array, percentile: float) -> float:
    """Always a time that was measured, and never one between two."""
    return float(np.percentile(values, percentile, method="higher"))


def single_stream_latency(metric: Metric, raw: RawOutputs) -> float:
    """Milliseconds at `options.percentile` (90): a query's, or with `key`, `first_token` or `per_token`."""
    trial = _only_trial(metric, raw)
    percentile = _option(metric, "percentile", 90, below=100)
    _require_enough(metric, trial, 1, percentile)
    if not np.array_equal(trial.scheduled, [0, *trial.finished[:-1]]):
        raise UnscorableError(f"{metric.file} is no single stream: a query is due when the last one ends")
    match metric.key:
        case None:
            times = trial.latency_ms
        case "first_token":
            times = 1000 * (trial.first_token - trial.scheduled)
        case "per_token":
            times = 1000 * (trial.finished - trial.first_token) / (trial.tokens - 1)
        case _:
            raise UnscorableError("`key` must be first_token or per_token, or be left out")
    return _percentile(times, percentile)


def offline_rate(metric: Metric, raw: RawOutputs) -> float:
    """Tokens a second, when all queries are due at once."""
    trial = _only_trial(metric, raw)
    if trial.scheduled.any():
        raise UnscorableError(f"{metric.file} is not offline: all queries are due at the start")
    return float(trial.tokens.sum() / trial.finished.max())


def server_rate(metric: Metric, raw: RawOutputs) -> float:
    """The highest rate of a trial whose `options.percentile` (99) is within `options.bound_ms`, or 0.

    It is the rate of the answers with `key: completed`, and otherwise that of the arrivals.
    """
    if metric.key not in (None, "completed"):
        raise UnscorableError("`key` must be completed, or be left out")
    bound, percentile = _option(metric, "bound_ms"), _option(metric, "percentile", 99, below=100)
    best = 0.0
    for trial in _trials(raw, metric.file):
        _require_enough(metric, trial, 0, percentile)
        # Evenly spaced arrivals never queue. Exponential gaps have a deviation equal to their mean,
        # and this margin is seven standard errors.
        gaps = np.diff(trial.scheduled, prepend=0)
        if not abs(gaps.std() / gaps.mean() - 1) < 7 / math.sqrt(len(gaps)):
            raise UnscorableError(f"the arrivals in {metric.file} are not those of a Poisson process")
        if meets_percentile(len(gaps), int((trial.latency_ms > bound).sum()), percentile):
            best = max(best, trial.completed_rate if metric.key else trial.arrival_rate)
    return best


SCORERS = (single_stream_latency, offline_rate, server_rate)


def query_lines(series: Series, raw: RawOutputs) -> tuple[Line, ...]:
    """A histogram of latency in milliseconds, or its percentiles against each trial's arrival rate."""
    trials = _trials(raw, series.file)
    if series.kind == "distribution":
        latency = np.concatenate([trial.latency_ms for trial in trials])
        try:
            counts, edges = np.histogram(latency, _BINS)
        except ValueError as error:
            raise UnscorableError(f"the latencies in {series.file} cannot be binned") from error
        centres = edges[:-1] + np.diff(edges) / 2
        return (Line(label="", points=tuple(zip(centres.tolist(), counts.tolist(), strict=True))),)
    if any(trial.scheduled[-1] < 1e-9 for trial in trials):
        raise UnscorableError(f"{series.file} has no arrival rate")
    trials.sort(key=lambda trial: trial.arrival_rate)
    return tuple(
        Line(label=f"p{p}", points=tuple((t.arrival_rate, _percentile(t.latency_ms, p)) for t in trials))
        for p in (50, 90, 99)
    )

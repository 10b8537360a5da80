"""Scorers and plots of the load generator's query logs."""

from collections.abc import Callable

from mlperf_harness.registry.measures import Metric, Series
from mlperf_harness.score.model import Line, RawOutputs

SCORERS: tuple[Callable[[Metric, RawOutputs], float], ...] = ()


def query_lines(series: Series, raw: RawOutputs) -> tuple[Line, ...]:
    raise NotImplementedError

"""What makes a run fit to be evidence, and when two runs are the same."""

from collections.abc import Sequence

from mlperf_harness.grade.rules import same_value
from mlperf_harness.report.model import Report
from mlperf_harness.score.model import Measurement, Quality


def functional_problems(
    problems: Sequence[str], quality: Quality, metrics: Sequence[Measurement]
) -> list[str]:
    """All but a missed target, which reference runs are there to set."""
    only_missed = quality.passed is False and len(problems) == 1 and all(metric.passed for metric in metrics)
    return [] if only_missed else list(problems)


def value_of(report: Report, metric: str) -> float | None:
    return next((found.value for found in report.metrics if found.name == metric), None)


def same_bits(first: Report, second: Report) -> bool:
    """Runs that declare no deterministic output have no bits to compare."""
    return (
        bool(first.deterministic_outputs)
        and first.deterministic_outputs == second.deterministic_outputs
        and first.quality.metric == second.quality.metric
        and same_value(first.quality.value, second.quality.value)
    )

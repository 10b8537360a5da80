"""Whether some runs measure a workload's spread, and whether that spread is steady enough for a public result."""

import statistics
from collections.abc import Collection, Iterator, Sequence

from mlperf_harness.formats.report import Report
from mlperf_harness.formats.spreads import LIMIT, RUNS, MetricSpread, Spread


def measurement_problems(workload: str, metrics: Collection[str], reports: Sequence[Report]) -> Iterator[str]:
    """Yield each reason why these runs give no spread for the named metrics."""
    if (count := len({report.started for report in reports})) != RUNS:
        yield f"There are {count} different runs, and a spread needs {RUNS}."
    for report in reports:
        if (report.workload, report.profile) != (workload, "max"):
            yield f"One of the runs is of {report.workload} at {report.profile}."
        if not report.passed:
            yield f"One of the runs failed its checks: {' '.join(report.problems)}"
        if any(step.stage and step.stage.reused for step in report.steps):
            yield "One of the runs took a stage, with its times, from an earlier run."
        measured = {metric.name for metric in report.metrics if metric.value is not None}
        if absent := sorted(set(metrics) - measured):
            yield f"One of the runs has no value for {absent[0]}."
    if len({report.execution_digest for report in reports}) > 1:
        yield "The runs are of different recipes."
    if len({report.machine.machine_class for report in reports}) > 1:
        yield "The runs were made on different classes of machine."


def spread_of(metrics: Collection[str], reports: Sequence[Report]) -> Spread:
    """Compute the spread of each named metric, over runs in which `measurement_problems` finds nothing."""
    found = []
    for name in metrics:
        measured = [metric for report in reports for metric in report.metrics if metric.name == name]
        values = tuple(metric.value for metric in measured if metric.value is not None)
        middle = abs(statistics.median(values))
        # Rounded, so that 1.1 against 1.0 is 10% and not a hair more.
        spread = round((max(values) - min(values)) / middle, 12) if middle else None
        steady = spread is not None and spread <= LIMIT
        found.append(
            MetricSpread(name=name, unit=measured[0].unit, values=values, spread=spread, steady=steady)
        )
    first = reports[0]
    return Spread(workload=first.workload, machine_class=first.machine.machine_class, metrics=tuple(found))


def describe_spread(spread: Spread) -> str:
    """Say which metrics are not steady or, if all are, how far the least steady one varies."""
    if spread.steady:
        return f"Over {RUNS} runs, no performance metric varies by more than {spread.widest:.1%}."
    faults = []
    for metric in (metric for metric in spread.metrics if not metric.steady):
        extent = f"from {min(metric.values):.4g} to {max(metric.values):.4g} {metric.unit}".strip()
        fault = "has a median of 0" if metric.spread is None else f"varies by {metric.spread:.2%}"
        faults.append(f"{metric.name} {fault} ({extent})")
    return f"Over {RUNS} runs, {'; '.join(faults)}. The limit is {LIMIT:.0%}."

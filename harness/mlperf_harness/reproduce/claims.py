"""Hold a run's claims to its own files. These need no second run."""

from collections.abc import Iterator

from mlperf_harness.errors import InputError
from mlperf_harness.grade.rules import claims, pages, same_value
from mlperf_harness.result.run import Run
from mlperf_harness.score.model import Score


def shown(value: float | None) -> str:
    return "missing" if value is None else f"{value:.10g}"


def refuted(run: Run, earned: Score) -> Iterator[str]:
    """`earned` is what the run's own outputs and logs give."""
    values = {metric.name: metric.value for metric in earned.metrics}
    for name, claim in claims(run.report):
        if name in values and not same_value(claim, values[name]):
            yield (
                f"{name} is claimed as {shown(claim)}, but the original's own outputs give"
                f" {shown(values[name])}. A tolerance covers reruns, not claims."
            )
    if run.report.passed and earned.problems:
        yield f"The original claims to have passed, but by its own outputs it did not. {earned.problems[0]}"


def contradictions(run: Run) -> list[str]:
    found = run.contradictions()
    try:
        if (drawn := pages(run)).blocking:
            found.append(drawn.message.rstrip("."))
    except (InputError, KeyError):
        found.append("its report.csv or report.html is missing or unreadable")
    return found

"""The rules of a time to the target: how checkpoints' predictions are found and scored, and when two runs agree."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from mlperf_harness.formats.events import Event
from mlperf_harness.formats.measures import Metric, QualityTarget
from mlperf_harness.trust.agreement import same_value
from mlperf_harness.trust.bounds import headline_metric, target_value
from mlperf_harness.trust.names import files_named, is_wildcard
from mlperf_harness.trust.runs import InspectedRun
from mlperf_harness.trust.timings import running_totals

TIME_TO_TARGET = "time_to_target"
_LOSSES = ("mean_loss", "perplexity", "relative_error")


def measurable(metrics: Mapping[str, Metric], target: QualityTarget | None) -> dict[str, Metric]:
    """The metrics that a run can have. Until there is a target, there is no time to it."""
    headline = metrics.get(headline_metric(metrics, target) or "")
    if headline and target_value(headline, target) is not None:
        return dict(metrics)
    return {name: metric for name, metric in metrics.items() if metric.scorer != TIME_TO_TARGET}


def checkpoint_metrics(
    metrics: Mapping[str, Metric], target: QualityTarget | None, outputs: Collection[str]
) -> dict[str, Metric]:
    """The headline metric as it is read from each checkpoint's predictions, by the name of that file.

    They have no bounds, since an early checkpoint is allowed to be poor.
    """
    if (headline := headline_metric(metrics, target)) is None:
        return {}
    patterns = [metric.file for metric in metrics.values() if metric.scorer == TIME_TO_TARGET]
    return {
        file: metrics[headline].replace(file=file, at_least=None, at_most=None)
        for pattern in patterns
        for file in files_named(pattern, outputs)
    }


def checkpoints_problem(metric: Metric, headline: Metric | None) -> str:
    """Why a time to the target could never be computed as it is declared. Empty if it can."""
    if metric.scorer != TIME_TO_TARGET:
        return ""
    if not (metric.key and metric.file and is_wildcard(metric.file)):
        return "it needs the training's span as `key`, and a wildcard for its checkpoints' outputs as `file`"
    if headline is None or not headline.file or headline.kind != "quality":
        return "it needs a headline quality metric that is scored from a `file`"
    if headline.scorer in _LOSSES and headline.better != "lower":
        return f"its headline metric is a {headline.scorer}, which needs `better: lower`"
    if metric.unit not in ("", "s", "sec", "seconds"):
        return f"it is in seconds, so its `unit` is s, not {metric.unit!r}"
    return ""


def absent_checkpoints(
    metrics: Mapping[str, Metric], outputs: Collection[str], steps: Collection[Iterable[Event]]
) -> Iterator[str]:
    """Say so if a training of several spans left no checkpoint to score, as when a wildcard is mistyped."""
    for name, metric in metrics.items():
        if metric.scorer != TIME_TO_TARGET or files_named(metric.file, outputs):
            continue
        if len(list(running_totals(steps, metric.key))) > 1:
            yield (
                f"{name}: no output matches {metric.file}, so there is no checkpoint to score."
                " To time the whole training, use the scorer `seconds`."
            )


def other_checkpoint(original: InspectedRun, rerun: InspectedRun) -> Iterator[str]:
    """Say so if two runs of one recipe are timed to different places in the training, for the same target."""
    if any(
        getattr(original.recipe, field) != getattr(rerun.recipe, field)
        for field in ("execution_digest", "metrics", "quality_target")
    ):
        return
    for name, metric in original.recipe.metrics.items():
        if metric.scorer != TIME_TO_TARGET:
            continue
        theirs_at, ours_at = (_timed_to(run, name, metric.key) for run in (original, rerun))
        if theirs_at and ours_at and theirs_at != ours_at:
            yield f"{name} ends after {theirs_at}, and the rerun met the target after {ours_at}."


def _timed_to(run: InspectedRun, name: str, span: str | None) -> str:
    """Where a run's time to the target ends, in words. Empty if it has no such time."""
    value = next((metric.value for metric in run.report.metrics if metric.name == name), None)
    totals = running_totals((run.events.get(step.name, ()) for step in run.report.steps), span)
    for count, (items, seconds) in enumerate(totals, 1):
        if same_value(seconds, value):
            return f"span {count} ({items:.10g} items)"
    return ""


def times_whole_training(ours: Metric, theirs: Metric | None) -> bool:
    """Whether theirs is what our time to the target comes to in a run that kept only its final weights."""
    return (
        ours.scorer == TIME_TO_TARGET
        and theirs is not None
        and (theirs.scorer, theirs.key) == ("seconds", ours.key)
    )

"""Which of a run's outputs are its checkpoints' predictions, and how they are scored for a time to the target."""

from collections.abc import Collection, Mapping

from mlperf_harness.formats.measures import Metric, QualityTarget
from mlperf_harness.trust.bounds import headline_metric, target_value
from mlperf_harness.trust.names import files_named, is_wildcard

TIME_TO_TARGET = "time_to_target"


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
    return ""


def times_whole_training(ours: Metric, theirs: Metric | None) -> bool:
    """Whether theirs is what our time to the target comes to in a run that kept only its final weights."""
    return (
        ours.scorer == TIME_TO_TARGET
        and theirs is not None
        and (theirs.scorer, theirs.key) == ("seconds", ours.key)
    )

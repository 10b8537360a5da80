"""The training time up to the first checkpoint that meets the quality target."""

import re
from pathlib import PurePosixPath

from mlperf_harness.formats.events import Begin, End
from mlperf_harness.formats.measures import Metric
from mlperf_harness.results.scoring.raw import RawOutputs, UnscorableError
from mlperf_harness.results.scoring.spans import seconds
from mlperf_harness.trust.bounds import NEVER_MET, meets_target
from mlperf_harness.trust.timings import running_totals


def time_to_target(metric: Metric, raw: RawOutputs) -> float:
    """The time in the spans named `key`, up to the first checkpoint that meets the target.

    The final weights are the last checkpoint, and took all of that time.
    """
    if (curve := raw.convergence) is None:
        raise UnscorableError("there is no quality target to train to")
    whole = seconds(metric, raw)
    time_at = dict(running_totals((step.events for step in raw.steps), metric.key))
    times = [whole] if meets_target(curve.final, curve.target, curve.better) else []
    for checkpoint in curve.checkpoints:
        if checkpoint.value is None:
            raise UnscorableError(f"the checkpoint {checkpoint.name} has no score: {checkpoint.problem}")
        numbers = re.findall(r"[0-9]+", PurePosixPath(checkpoint.name).stem)
        if not numbers or int(numbers[-1]) not in time_at:
            raise UnscorableError(
                f"{checkpoint.name} is not named for the count of items at the end of a span named {metric.key!r}"
            )
        if meets_target(checkpoint.value, curve.target, curve.better):
            times.append(time_at[int(numbers[-1])])
    if not times:
        raise UnscorableError(NEVER_MET)
    if min(times) == whole and _has_open_span(raw, metric.key):
        raise UnscorableError(
            f"a span named {metric.key!r} never ended, so a part of the training was not timed"
        )
    return min(times)


def _has_open_span(raw: RawOutputs, name: str | None) -> bool:
    events = (event for step in raw.steps for event in step.events)
    marks = [event.mlperf for event in events if isinstance(event, Begin | End) and event.span == name]
    return marks.count("begin") > marks.count("end")


SCORERS = (time_to_target,)

"""The training time up to the first checkpoint that meets the quality target."""

import re
from itertools import accumulate
from pathlib import PurePosixPath

from mlperf_harness.formats.measures import Metric
from mlperf_harness.results.scoring.raw import RawOutputs, UnscorableError
from mlperf_harness.results.scoring.spans import ends_of, seconds
from mlperf_harness.trust.bounds import NEVER_MET, meets_target


def time_to_target(metric: Metric, raw: RawOutputs) -> float:
    """The time in the spans named `key`, up to the first checkpoint that meets the target.

    The final weights are the last checkpoint, and took all of that time.
    """
    if (curve := raw.convergence) is None:
        raise UnscorableError("there is no quality target to train to")
    ends = ends_of(raw, metric.key)
    spent = accumulate(end.seconds for end in ends)
    time_at = dict(zip(accumulate(end.items for end in ends), spent, strict=True))
    times = [seconds(metric, raw)] if meets_target(curve.final, curve.target, curve.better) else []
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
    return min(times)


SCORERS = (time_to_target,)

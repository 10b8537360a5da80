"""Compare results that hold a recipe more than once: which runs to pair, and whether speeds really differ."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from mlperf_harness.commands.reproduction.rerun import ComparedPair
from mlperf_harness.commands.sweeps.statistics import FEWEST_FOR_A_DIFFERENCE, median, ratio
from mlperf_harness.commands.sweeps.summary import sample_key, samples
from mlperf_harness.formats.base import value_digest
from mlperf_harness.formats.reproduction import Speed
from mlperf_harness.formats.sweep import Ratio
from mlperf_harness.registry.evidence import value_of
from mlperf_harness.results.run import Run
from mlperf_harness.trust.timings import with_metric_slowdowns


def _settings(run: Run) -> object:
    return run.report.model_dump(include={"params", "seed", "threads", "numerics", "device"})


# From the closest likeness to the loosest, each with whether one run may answer several repetitions.
_LIKENESSES: tuple[tuple[Callable[[Run], object], bool], ...] = (
    (lambda run: [run.report.execution_digest, run.report.machine.machine_class], True),
    (lambda run: run.report.execution_digest, True),
    (lambda run: [_settings(run), run.report.machine.machine_class], True),
    (_settings, True),
    (lambda run: run.report.sweep.axes if run.report.sweep else {}, False),
)


def counterparts(first: Sequence[Run], second: Sequence[Run]) -> list[Run | None]:
    """For each of the first, the run of its workload that is most like it, but never another point's."""
    if len(first) == len(second) == 1:
        return [second[0]]
    found: list[Run | None] = [None] * len(first)
    uses: Counter[int] = Counter()
    for likeness, reusable in _LIKENESSES:
        keys = [
            [value_digest([run.recipe.workload, run.recipe.profile, likeness(run)]) for run in side]
            for side in (first, second)
        ]
        alike = defaultdict(list)
        for index, key in enumerate(keys[1]):
            alike[key].append(index)
        for place, key in enumerate(keys[0]):
            if found[place] is None and (free := [i for i in alike[key] if reusable or not uses[i]]):
                chosen = min(free, key=uses.__getitem__)
                uses[chosen] += 1
                found[place] = second[chosen]
    return found


def with_repetitions(compared: Sequence[ComparedPair], reruns: Sequence[Run]) -> list[ComparedPair]:
    """Judge each pair's speed by all the runs of its two samples, in place of its own two."""
    theirs, ours = samples(entry.original for entry in compared if entry.original), samples(reruns)
    pooled: dict[tuple[str, str], Speed] = {}

    def judged(entry: ComparedPair) -> ComparedPair:
        single = entry.comparison.speed
        if not (entry.original and entry.rerun and single and single.slowdown is not None):
            return entry
        if (keys := (sample_key(entry.original), sample_key(entry.rerun))) not in pooled:
            pooled[keys] = _speed(theirs[keys[0]], ours[keys[1]], single)
        return replace(entry, comparison=entry.comparison.replace(speed=pooled[keys]))

    return list(map(judged, compared))


def _speed(first: Sequence[Run], second: Sequence[Run], single: Speed) -> Speed:
    # A run may lie beside its own anonymous copy, and is still one measurement.
    first, second = (
        [*{(r.report.started, r.report.performance.seconds): r for r in side}.values()]
        for side in (first, second)
    )
    before, after = ([sum(step.seconds for step in r.report.steps) for r in side] for side in (first, second))
    if len(first) == len(second) == 1 or (time := ratio(before, after)) is None:
        return single
    metrics, ratios = {}, {}
    for name in single.metrics:
        a, b = (
            [value for run in side if (value := value_of(run.report, name)) is not None]
            for side in (first, second)
        )
        metrics[name] = (median(a) if a else None, median(b) if b else None)
        if found := ratio(a, b):
            ratios[name] = found
    pooled = Speed(
        better=single.better,
        original_seconds=median(before),
        rerun_seconds=median(after),
        slowdown=time.value,
        remark=f"Medians of {len(first)} and {len(second)} runs, in one machine class. {judgement(time)}",
        metrics=metrics,
        runs=(len(first), len(second)),
        interval=None if time.low is None or time.high is None else (time.low, time.high),
        real=time.real,
        metric_ratios=ratios,
    )
    return with_metric_slowdowns(pooled)


def judgement(found: Ratio) -> str:
    if found.low is None:
        return f"Too few to call a difference real: that takes {FEWEST_FOR_A_DIFFERENCE} on each side."
    interval = f"the ratio's 95% interval is {found.low:.3f} to {found.high:.3f}"
    return f"The difference is real: {interval}." if found.real else f"No difference is shown: {interval}."

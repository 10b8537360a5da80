"""Which runs a sweep planned, and a folder or package does not hold."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice, product

from mlperf_harness.commands.sweeps.axes import label
from mlperf_harness.formats.base import Scalar, as_word
from mlperf_harness.formats.report import Report
from mlperf_harness.formats.sweep import AbsentRuns
from mlperf_harness.results.run import Run

# The grid may be a stranger's, and of any size.
_MOST_NAMED, _MOST_COUNTED = 1000, 10**15


def absent_runs(runs: Iterable[Run]) -> list[AbsentRuns]:
    """One entry for each sweep of which these runs are only a part."""
    sweeps = defaultdict(list)
    for report in (run.report for run in runs):
        if report.sweep:
            sweeps[report.workload, report.profile, report.sweep.sweep].append(report)
    found = (absent_from(key[2], sweeps[key]) for key in sorted(sweeps))
    return [absent for absent in found if absent.count]


def absent_from(sweep: str, reports: Sequence[Report]) -> AbsentRuns:
    """Compare the runs of one sweep with the grid that they signed.

    Runs of format version 1 signed none. Their grid is taken to be the one that they span together.
    """
    values: dict[str, dict[str, Scalar]] = defaultdict(dict)
    repeat, held = 1, []
    for report in reports:
        assert report.sweep
        place = {**report.sweep.axes, "seed": report.seed}
        grid: Mapping[str, Sequence[Scalar]] = {name: (value,) for name, value in place.items()}
        if planned := report.sweep.planned:
            grid = {**planned.axes, "seed": planned.seeds}
        for name, choices in grid.items():
            values[name].update((as_word(choice), choice) for choice in choices)
        repeat = max(repeat, planned.repeat if planned else report.sweep.repetition)
        held.append(({name: as_word(value) for name, value in place.items()}, report.sweep.repetition))
    present = {
        (*(place[name] for name in values), repetition)
        for place, repetition in held
        if 1 <= repetition <= repeat and all(place.get(name) in words for name, words in values.items())
    }
    total = min(repeat, _MOST_COUNTED)
    for words in values.values():
        total = min(total * len(words), _MOST_COUNTED)
    ordered = [sorted(words, key=lambda word: _order(words[word])) for words in values.values()]
    slots = ((*place, repetition) for repetition in range(1, repeat + 1) for place in product(*ordered))
    count = total - len(present)
    missing = islice((slot for slot in slots if slot not in present), min(count, _MOST_NAMED))
    keys = [*values, "repetition"] if repeat > 1 else list(values)
    return AbsentRuns(
        workload=reports[0].workload,
        sweep=sweep,
        planned=total,
        count=count,
        names=tuple(label(dict(zip(keys, map(str, slot), strict=False)))[:200] for slot in missing),
    )


def _order(value: Scalar) -> tuple[bool, Scalar]:
    return isinstance(value, str), value

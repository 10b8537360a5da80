"""The rules on the runs that together make one result."""

from collections.abc import Iterator
from itertools import pairwise
from statistics import fmean

from mlperf_harness.formats.findings import Finding, Rule
from mlperf_harness.mlperf_storage.editions import Edition
from mlperf_harness.mlperf_storage.groups import Group

RUN_COUNT = Rule("2.1.17", "A result has the edition's number of runs.")
CONSECUTIVE = Rule("2.1.18", "From one start to the next is under twice the shortest run.")
RESULT = Rule("3.3.8", "The result is the mean throughput of the measured runs.")
RUNS_AGREE = Rule("runs-agree", "The measured runs have the same accelerators and dataset.")


def run_count(group: Group, edition: Edition) -> Iterator[Finding]:
    found = len(group.runs)
    message = f"{group.label} has {found} of the {edition.runs} runs that make a result."
    if found > edition.runs:
        message = f"{group.label} has {found} runs, and a result is exactly {edition.runs}."
    if group.copies:
        message += f" Folders that repeat another's summary, and are not counted: {group.copies}."
    warm_up = group.runs[0].path if edition.warm_ups and group.in_order and found == edition.runs else None
    if warm_up:
        message += f" The warm-up is the earliest, {warm_up.rpartition('/')[2]}."
    yield (RUN_COUNT.passes if found == edition.runs else RUN_COUNT.fails)(
        group.path,
        message,
        model=group.model,
        accelerator=group.accelerator,
        runs=found,
        required_runs=edition.runs,
        warm_up=warm_up,
    )


def consecutive(group: Group, edition: Edition) -> Iterator[Finding]:
    spans = [
        (s.start, s.end) for s in (run.summary for run in group.runs) if s.start and s.end and s.start < s.end
    ]
    if len(spans) < max(2, len(group.runs)):
        yield CONSECUTIVE.unchecked(
            group.path, f"{group.label} needs two runs or more, each with a start and a later end."
        )
        return
    shortest = min((end - start).total_seconds() for start, end in spans)
    intervals = [(later[0] - earlier[0]).total_seconds() for earlier, later in pairwise(spans)]
    longest = max(intervals)
    after = group.runs[intervals.index(longest)].path.rpartition("/")[2]
    yield (CONSECUTIVE.passes if longest < 2 * shortest else CONSECUTIVE.fails)(
        group.path,
        f"{group.label}: the longest time from one start to the next is {longest:,.1f} s, after {after}."
        f" It must be under twice the shortest run, which took {shortest:,.1f} s.",
        longest_interval_seconds=longest,
        shortest_run_seconds=shortest,
    )


def result(group: Group, edition: Edition) -> Iterator[Finding]:
    measured = group.runs[edition.warm_ups :]
    rates = [run.summary.mib_per_second for run in measured if run.summary.mib_per_second]
    if len(group.runs) != edition.runs:
        problem = f"it takes {edition.runs} runs, not {len(group.runs)}"
    elif edition.warm_ups and not group.in_order:
        problem = "a run has no start time, so the warm-up is unknown"
    elif len(rates) < len(measured):
        problem = "a run has no usable train_io_mean_MB_per_second"
    else:
        mean = fmean(rates) / 1024
        yield RESULT.passes(
            group.path,
            f"{group.label}: {mean:,.2f} GiB/s, the mean of {len(rates)} measured runs.",
            model=group.model,
            accelerator=group.accelerator,
            result_gib_per_second=round(mean, 2),
            measured_runs=[run.path for run in measured],
        )
        return
    yield RESULT.unchecked(group.path, f"{group.label} has no result: {problem}.")


def runs_agree(group: Group, edition: Edition) -> Iterator[Finding]:
    measured = group.runs[edition.warm_ups :] or group.runs
    found = {
        "num_accelerators": {run.summary.accelerators for run in measured},
        "num_files_train": {run.dataset_files for run in measured},
        "num_samples_per_file": {
            run.summary.samples_per_file or run.config.samples_per_file for run in measured
        },
    }
    known = {key: sorted(value for value in values if value is not None) for key, values in found.items()}
    if differing := [f"{key} ({', '.join(map(str, values))})" for key, values in known.items() if values[1:]]:
        yield RUNS_AGREE.fails(group.path, f"{group.label}: the runs differ in {' and '.join(differing)}.")
    elif missing := [key for key, values in found.items() if None in values]:
        yield RUNS_AGREE.unchecked(group.path, f"{group.label}: a run has no usable {', '.join(missing)}.")
    else:
        yield RUNS_AGREE.passes(group.path, f"{group.label}: the runs agree on {', '.join(found)}.")

"""The rules on the training runs that together make one result."""

from collections.abc import Iterator
from itertools import pairwise

from mlperf_harness.formats.findings import Finding
from mlperf_harness.mlperf_storage.editions import MEASURED_RUNS, Edition
from mlperf_harness.mlperf_storage.groups import Group
from mlperf_harness.mlperf_storage.model import Run
from mlperf_harness.mlperf_storage.rules.base import SINCE_3, StorageRule, Terms, judges
from mlperf_harness.mlperf_storage.values import leaf_time, listed

RUN_COUNT = StorageRule("2.1.17", "A result has the edition's number of runs.")
CONSECUTIVE = StorageRule("2.1.18", "From one start to the next is under twice the shortest run.", SINCE_3)
SINGLE_HOST = StorageRule("3.3.3", "A single host emulates at least 4 accelerators.", SINCE_3)
RUNS_AGREE = StorageRule("runs-agree", "The measured runs have the same accelerators and dataset.")
RUNS_OVERLAP = StorageRule(
    "runs-overlap", "No run of a result starts before the previous one ends.", quiet=True
)

_FEWEST_ON_ONE_HOST = 4


def measured_runs(group: Group, edition: Edition) -> tuple[Run, ...]:
    """A group's runs without the warm-up, which is the earliest."""
    has_warm_up = len(group.runs) in edition.run_counts or min(edition.run_counts) > MEASURED_RUNS
    return group.runs[-MEASURED_RUNS:] if has_warm_up and len(group.runs) > MEASURED_RUNS else group.runs


@judges(RUN_COUNT)
def run_count(group: Group, terms: Terms) -> Iterator[Finding]:
    found, counts = len(group.runs), terms.edition.run_counts
    required = found if found in counts else counts[0]
    message = f"{group.label} has {found} of the {required} runs that make a result."
    if found > required:
        message = f"{group.label} has {found} runs, and a result is exactly {' or '.join(map(str, counts))}."
    if group.copies:
        message += f" Folders that repeat another's summary, and are not counted: {group.copies}."
    warm_up = group.runs[0] if group.in_order and MEASURED_RUNS < found == required else None
    if warm_up:
        message += f" The warm-up is the earliest, {warm_up.name}."
    misnamed = [run.name for run in group.runs if terms.edition.has_checker and not leaf_time(run.name)]
    if misnamed:
        message += f" A run's folder must be named YYYYMMDD_HHMMSS, unlike {listed(misnamed)}."
    yield RUN_COUNT.decides(
        found == required and not misnamed,
        group.path,
        message,
        model=group.model,
        accelerator=group.accelerator,
        runs=found,
        required_runs=required,
        warm_up=warm_up.path if warm_up else None,
    )


@judges(CONSECUTIVE)
def consecutive(group: Group, terms: Terms) -> Iterator[Finding]:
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
    # MLCommons' checker goes by the folders' names. They could be renamed, so the summaries count too.
    for index, (earlier, later) in enumerate(pairwise(leaf_time(run.name) for run in group.runs)):
        if earlier and later:
            intervals[index] = max(intervals[index], (later - earlier).total_seconds())
    longest = max(intervals)
    yield CONSECUTIVE.decides(
        longest < 2 * shortest,
        group.path,
        f"{group.label}: the longest time from one start to the next is {longest:,.1f} s, after"
        f" {group.runs[intervals.index(longest)].name}. It must be under twice the shortest run, which took"
        f" {shortest:,.1f} s.",
        longest_interval_seconds=longest,
        shortest_run_seconds=shortest,
    )


@judges(RUNS_OVERLAP)
def runs_overlap(group: Group, terms: Terms) -> Iterator[Finding]:
    early = [
        later.name
        for earlier, later in pairwise(group.runs if group.in_order else ())
        if earlier.summary.end and later.summary.start and later.summary.start < earlier.summary.end
    ]
    if early:
        yield RUNS_OVERLAP.warns(
            group.path,
            f"{group.label}: {listed(early)} started before the previous run had ended.",
            "The runs of a result must follow one another on the same hosts.",
        )
    else:
        yield RUNS_OVERLAP.passes(group.path, f"{group.label}: no two runs are known to overlap.")


@judges(SINGLE_HOST)
def single_host(group: Group, terms: Terms) -> Iterator[Finding]:
    counts = [
        (s.hosts, s.accelerators) for s in (run.summary for run in group.runs) if s.hosts and s.accelerators
    ]
    if not counts:
        yield SINGLE_HOST.unchecked(group.path, "No summary has a usable num_hosts and num_accelerators.")
        return
    hosts, accelerators = min(counts)
    if hosts == 1 and accelerators < _FEWEST_ON_ONE_HOST:
        message = f"The single host has fewer than {_FEWEST_ON_ONE_HOST} accelerators: {accelerators}."
        yield SINGLE_HOST.warns(group.path, message, hosts=hosts, accelerators=accelerators)
    else:
        message = (
            f"The runs have {hosts} hosts." if hosts > 1 else f"The host has {accelerators} accelerators."
        )
        yield SINGLE_HOST.passes(group.path, message, hosts=hosts, accelerators=accelerators)


@judges(RUNS_AGREE)
def runs_agree(group: Group, terms: Terms) -> Iterator[Finding]:
    measured = measured_runs(group, terms.edition)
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

"""The rules on checkpointing runs, apart from their files and their DLIO settings."""

from collections.abc import Iterator
from datetime import datetime

from mlperf_harness.formats.findings import Finding
from mlperf_harness.mlperf_storage.editions import Edition
from mlperf_harness.mlperf_storage.groups import Group
from mlperf_harness.mlperf_storage.model import Run
from mlperf_harness.mlperf_storage.rules.base import SINCE_2, SINCE_3, StorageRule, Terms, judges
from mlperf_harness.mlperf_storage.rules.group import RUNS_AGREE
from mlperf_harness.mlperf_storage.rules.settings import is_subset
from mlperf_harness.mlperf_storage.values import count, spelled, whole
from mlperf_harness.mlperf_storage.workloads import (
    ACCELERATOR_GIB,
    CACHE_MULTIPLE,
    CHECKPOINTS,
    DENSITY_FLOOR,
    LANGUAGE_MODELS,
    SUBSET_PROCESSES,
)

LEAF_GAP = StorageRule("2.1.24", "The pause between two runs is shorter than the longer of them.", SINCE_3)
OUTGROWS_MEMORY = StorageRule(
    "4.3.1", "A checkpoint is three times the hosts' memory, or caches are cleared.", SINCE_2
)
FSYNC = StorageRule("4.3.2", "Each checkpoint is written with fsync.", SINCE_2)
FITS_ACCELERATORS = StorageRule("4.3.4", "The accelerators' memory can hold the checkpoint.", SINCE_2)
SUBSET = StorageRule("4.3.5", "A subset run has 8 accelerators, and in 3.0 the 8b model.", SINCE_2)
CLOSED_PROCESSES = StorageRule("4.6.1", "A CLOSED run has its model's number of processes.", SINCE_2)
CLOSED_DENSITY = StorageRule("4.6.2", "A CLOSED run has more than 4 accelerators on each host.", SINCE_2)
OPEN_PROCESSES = StorageRule("4.6.4", "An OPEN run has a whole number of copies of the model.", SINCE_2)
WRITE_THEN_READ = StorageRule(
    "4.7.1", "Ten checkpoints are written, and then read within 30 seconds.", SINCE_2
)
TOTAL_TIME = StorageRule("4.7.2", "The time from the first write to the last read is known.", SINCE_2)
REMAP_TIME = StorageRule("4.7.3", "The pause before the reads fits the declared remapping time.", SINCE_3)
SIMULTANEOUS = StorageRule("4.7.4", "The storage lets several hosts write and read at once.", SINCE_3)

_LONGEST_PAUSE = 30
_ASSUMED_GIB = ACCELERATOR_GIB["h100"]


def _processes(run: Run) -> int | None:
    """What DLIO counted comes before what was asked for."""
    return run.summary.accelerators or count(run.argument("num_processes"))


def _allows_subset(model: str | None, edition: Edition) -> bool:
    return model == "llama3-8b" or not edition.has_checker


@judges(FSYNC)
def fsync(run: Run, terms: Terms) -> Iterator[Finding]:
    if not run.config.settings:
        yield FSYNC.unchecked(run.path, run.lacking("The run has no usable config.yaml"))
        return
    records = (run.config, run.metadata and run.metadata.config, run.overrides)
    values = [
        each.settings["checkpoint.fsync"] for each in records if each and "checkpoint.fsync" in each.settings
    ]
    value = next((each for each in values if each is not True), True if values else None)
    yield FSYNC.decides(value is True, run.path, f"checkpoint.fsync is {spelled(value)}.")


@judges(FITS_ACCELERATORS)
def fits_accelerators(run: Run, terms: Terms) -> Iterator[Finding]:
    size, processes, regime = run.summary.checkpoint_gib, _processes(run), terms.regime(run.date)
    if not (size and processes):
        yield FITS_ACCELERATORS.unchecked(
            run.path, run.lacking("The summary has no checkpoint size, or no accelerators")
        )
        return
    each = ACCELERATOR_GIB.get(run.accelerator or "", _ASSUMED_GIB)
    message = f"{processes} accelerators of {each} GiB hold {processes * each:,} GiB; a checkpoint is {size:,.2f} GiB."
    if processes * each < size:
        yield FITS_ACCELERATORS.breach(regime, run.path, message)
    elif regime == "current" and run.accelerator not in ACCELERATOR_GIB:
        yield FITS_ACCELERATORS.breach(
            regime, run.path, "The run records no known accelerator type.", "Run with --accelerator-type."
        )
    else:
        yield FITS_ACCELERATORS.passes(run.path, message)


@judges(SUBSET, CLOSED_PROCESSES, CLOSED_DENSITY, OPEN_PROCESSES)
def scale(run: Run, terms: Terms) -> Iterator[Finding]:
    model, processes, hosts = LANGUAGE_MODELS.get(run.model or ""), _processes(run), run.summary.hosts
    is_open, subset = run.division == "open", is_subset(run)
    if not (model and processes and hosts):
        for rule in (OPEN_PROCESSES,) if is_open else (SUBSET, CLOSED_PROCESSES, CLOSED_DENSITY):
            yield rule.unchecked(run.path, run.lacking("The run has no known model, hosts or accelerators"))
        return
    asked = count(run.argument("num_processes")) or processes
    has = f"The run has {processes} processes" + (f" and asked for {asked}" if asked != processes else "")
    is_allowed_subset = subset and _allows_subset(run.model, terms.edition) and processes == SUBSET_PROCESSES
    if is_open:
        holds = is_allowed_subset or processes % model.replica == asked % model.replica == 0
        yield OPEN_PROCESSES.decides(
            holds, run.path, f"{has}; one copy of {run.model} takes {model.replica}."
        )
        return
    if subset:
        limit = f"{SUBSET_PROCESSES}{' and llama3-8b' if terms.edition.has_checker else ''}"
        yield SUBSET.decides(
            is_allowed_subset, run.path, f"{has} of {run.model}; a subset run needs {limit}."
        )
    else:
        yield SUBSET.passes(run.path, "This is no subset run.")
    required = SUBSET_PROCESSES if is_allowed_subset else model.processes
    yield CLOSED_PROCESSES.decides(
        processes == asked == required, run.path, f"{has}; CLOSED needs {required} for {run.model}."
    )
    message = f"Each host has {processes / hosts:g} accelerators; CLOSED needs more than {DENSITY_FLOOR}."
    # The guidelines of 2.0 say both "more than 4" and "at least 4", and no checker settled it.
    is_disputed = processes == DENSITY_FLOOR * hosts and not terms.edition.has_checker
    if is_disputed:
        yield CLOSED_DENSITY.warns(run.path, f"{message} A table of the guidelines allows {DENSITY_FLOOR}.")
    elif processes > DENSITY_FLOOR * hosts:
        yield CLOSED_DENSITY.passes(run.path, message)
    else:  # the round's checker never applied this rule, and eight results that break it were published
        yield CLOSED_DENSITY.breach(terms.regime(run.date), run.path, message)


@judges(OUTGROWS_MEMORY)
def outgrows_memory(group: Group, terms: Terms) -> Iterator[Finding]:
    summary = next((s for run in group.runs if (s := run.summary).checkpoint_gib and s.memory_slots), None)
    if summary is None or summary.checkpoint_gib is None:
        yield OUTGROWS_MEMORY.unchecked(
            group.path, "No summary has both a checkpoint size and the hosts' memory."
        )
        return
    size, memory = summary.checkpoint_gib, sum(summary.memory_slots)
    if terms.host_memory_limit:
        memory = min(memory, terms.host_memory_limit / 2**30 * (summary.hosts or len(summary.memory_slots)))
    stated = ", by the limit that the reviewer stated" if memory < sum(summary.memory_slots) else ""
    message = f"A checkpoint is {size:,.2f} GiB, and the hosts have {memory:,.2f} GiB of memory{stated}."
    values = {"checkpoint_gib": round(size, 2), "total_memory_gib": round(memory, 2)}
    if size < CACHE_MULTIPLE * memory:
        remedy = f"That is under {CACHE_MULTIPLE} times the memory, so check that caches were cleared before reading."
        yield OUTGROWS_MEMORY.warns(group.path, message, remedy, **values)
    else:
        yield OUTGROWS_MEMORY.passes(group.path, message, **values)


def _counts(run: Run) -> tuple[int | None, int | None]:
    """How many checkpoints a run wrote and read."""

    def of(direction: str) -> int | None:
        used = whole(run.setting(f"checkpoint.num_checkpoints_{direction}"))
        asked = whole(run.argument(f"num_checkpoints_{direction}"))
        return min((each for each in (used, asked) if each is not None), default=None)

    return of("write"), of("read")


def _seconds(start: datetime | None, end: datetime | None) -> float | None:
    return round((end - start).total_seconds(), 3) if start and end else None


def _pause(writer: Run, reader: Run) -> float | None:
    """From the end of the writing command to the start of the reading one, without the tool's own overhead."""
    start = (reader.metadata.started if reader.metadata else None) or reader.summary.start
    end = writer.summary.end
    if writer.metadata and start and end:
        # These times are in UTC and a summary's are local, so only those that fall in the pause can be used.
        collected = [each for each in writer.metadata.collected if end < each <= start]
        end = writer.metadata.ended or max(collected, default=end)
    return _seconds(end, start)


@judges(WRITE_THEN_READ)
def write_then_read(group: Group, terms: Terms) -> Iterator[Finding]:
    counts = [_counts(run) for run in group.runs]
    if group.runs[0].division == "open":
        yield WRITE_THEN_READ.passes(
            group.path, "An OPEN result may write and read any number of checkpoints."
        )
    elif any(None in each for each in counts):
        yield WRITE_THEN_READ.unchecked(
            group.path, "A run does not record how many checkpoints it wrote and read."
        )
    elif counts == [(CHECKPOINTS, CHECKPOINTS)]:
        yield WRITE_THEN_READ.passes(group.path, f"One run wrote {CHECKPOINTS} checkpoints and read them.")
    elif counts == [(CHECKPOINTS, 0), (0, CHECKPOINTS)]:
        yield _handover(group, terms)
    else:
        found = ", then ".join(f"{written} written and {read} read" for written, read in counts[:5])
        needed = f"{CHECKPOINTS} written and then {CHECKPOINTS} read, in one run or two"
        yield WRITE_THEN_READ.fails(group.path, f"The runs have {found}. CLOSED needs {needed}.")


def _handover(group: Group, terms: Terms) -> Finding:
    writer, reader = group.runs
    between, pause = _seconds(writer.summary.end, reader.summary.start), _pause(writer, reader)
    if between is None or pause is None:
        return WRITE_THEN_READ.unchecked(group.path, "A summary has no usable start or end.")
    values = {"gap_seconds": pause, "summary_gap_seconds": between}
    if between < 0:
        return WRITE_THEN_READ.fails(
            group.path, f"The reads began {-between:,.1f} s before the writes ended.", **values
        )
    message = f"The reading run started {pause:,.1f} s after the writing run ended"
    if pause < 0:
        return WRITE_THEN_READ.warns(group.path, f"{message}, so the hosts' clocks differ.", **values)
    if pause > _LONGEST_PAUSE and terms.edition.has_checker:
        message += f", and {_LONGEST_PAUSE} s are allowed."
        return WRITE_THEN_READ.breach(terms.regime(group.date), group.path, message, **values)
    return WRITE_THEN_READ.passes(group.path, f"{message}.", **values)


@judges(LEAF_GAP, TOTAL_TIME, RUNS_AGREE)
def timing(group: Group, terms: Terms) -> Iterator[Finding]:
    first, last = group.runs[0], group.runs[-1]
    total = _seconds(first.summary.start, last.summary.end)
    if total is None or total <= 0:
        yield TOTAL_TIME.unchecked(group.path, "The summaries have no start, or no later end.")
    else:
        yield TOTAL_TIME.passes(
            group.path, f"From the first write to the last read took {total:,.1f} s.", total_seconds=total
        )
    scales = {(run.model, run.summary.accelerators) for run in group.runs}
    said = "differ in" if len(scales) > 1 else "agree on"
    yield RUNS_AGREE.decides(
        len(scales) == 1, group.path, f"{group.label}: the runs {said} model and num_accelerators."
    )
    if len(group.runs) != 2:
        yield LEAF_GAP.passes(group.path, "There is no pair of runs, and so no pause between them.")
        return
    pause = _pause(first, last)
    longer = max(_seconds(run.summary.start, run.summary.end) or 0 for run in group.runs)
    if pause is None or not longer:
        yield LEAF_GAP.unchecked(group.path, "A summary has no usable start or end.")
        return
    message = f"The pause between the runs is {pause:,.1f} s, and the longer run took {longer:,.1f} s."
    yield (
        LEAF_GAP.passes(group.path, message)
        if pause < longer
        else LEAF_GAP.breach(terms.regime(group.date), group.path, message)
    )


@judges(REMAP_TIME, SIMULTANEOUS)
def capabilities(group: Group, terms: Terms) -> Iterator[Finding]:
    found = terms.description(group.runs[0])
    if found is None or None in (found.remap_seconds, found.simultaneous_write, found.simultaneous_read):
        for rule in (REMAP_TIME, SIMULTANEOUS):
            yield rule.unchecked(group.path, "The system has no description of its capabilities.")
        return
    between = _seconds(group.runs[0].summary.end, group.runs[-1].summary.start) if group.runs[1:] else None
    if found.remap_seconds and between is not None:
        message = (
            f"Remapping is said to take {found.remap_seconds:g} s; the reads began after {between:,.1f} s."
        )
        yield REMAP_TIME.decides(between >= found.remap_seconds / 2, group.path, message)
    else:
        yield REMAP_TIME.passes(group.path, "There is no remapping time, or no pause to compare it with.")
    able = {"simultaneous_write": found.simultaneous_write, "simultaneous_read": found.simultaneous_read}
    if lacking := [name for name, value in able.items() if not value]:
        yield SIMULTANEOUS.warns(group.path, f"The description sets {' and '.join(lacking)} to false.")
    else:
        yield SIMULTANEOUS.passes(group.path, "The description declares simultaneous writes and reads.")

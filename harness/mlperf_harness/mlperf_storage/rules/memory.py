"""Rule 3.1.2, and whether the memory that it rests on is believable."""

from collections.abc import Iterator
from fractions import Fraction

from pydantic import JsonValue

from mlperf_harness.formats.findings import Finding
from mlperf_harness.formats.limits import GIB, KIB
from mlperf_harness.mlperf_storage.model import Run
from mlperf_harness.mlperf_storage.rules.base import StorageRule, Terms, judges
from mlperf_harness.mlperf_storage.values import exact
from mlperf_harness.registry.sizing import MEMORY_MULTIPLE, STEPS, Requirement, Shape, required_files

DATASET_SIZE = StorageRule("3.1.2", "The dataset is too large to cache.")
MEMORY_EVIDENCE = StorageRule(
    "memory-evidence", "The memory array agrees with the run's other evidence.", quiet=True
)

# Machines of one kind differ by a few parts in a thousand, with what their firmware reserves.
_TOLERANCE = 0.02


@judges(DATASET_SIZE)
def dataset_size(run: Run, terms: Terms) -> Iterator[Finding]:
    edition, host_limit = terms.edition, terms.host_memory_limit
    summary, config, actual = run.summary, run.config, run.dataset_files
    slots, accelerators = summary.memory_slots, summary.accelerators
    samples = summary.samples_per_file or config.samples_per_file
    reported = exact(*slots) * GIB
    if (
        not (slots and accelerators and samples and config.record_bytes and config.batch_size)
        or actual is None
    ):
        needed = {
            "num_accelerators": accelerators,
            "num_files_train": actual,
            "num_samples_per_file": samples,
            "record length": config.record_bytes,
            "batch_size": config.batch_size,
        }
        absent = ", ".join(name for name, value in needed.items() if value is None)
        gaps = filter(None, [summary.memory_problem, absent and f"the run has no usable {absent}"])
        yield DATASET_SIZE.unchecked(
            run.path,
            run.lacking(f"The required size cannot be computed: {', and '.join(gaps)}"),
            total_memory_gib=_gib(reported) if slots else None,
            required_files=None,
            actual_files=actual,
        )
        return

    shape = Shape(config.record_bytes, samples, config.batch_size)
    hosts = summary.hosts or len(slots)
    total = reported if host_limit is None else min(reported, Fraction(host_limit * hosts))

    def requirement(memory: Fraction) -> Requirement:
        return required_files(shape, accelerators, memory, edition.rounding)

    required = requirement(total)
    short = required.files - actual
    values: dict[str, JsonValue] = {
        "total_memory_gib": _gib(total),
        "required_files": required.files,
        "actual_files": actual,
        "files_by_steps": required.by_steps,
        "files_by_memory": required.by_memory,
        "binding": required.binding,
    }
    relation = f"{short:,} short of" if short > 0 else "at least"
    sentences = [
        f"{actual:,} files is {relation} the {required.files:,} required:"
        f" {required.by_steps:,} by steps ({STEPS} x batch {shape.batch_size} x {accelerators} accelerators),"
        f" {required.by_memory:,} by memory ({MEMORY_MULTIPLE} x {_gib(total):,.2f} GiB);"
        f" the {required.binding} bound binds."
    ]
    if host_limit is not None:
        values |= {"stated_host_limit_gib": _gib(host_limit), "reported_memory_gib": _gib(reported)}
        sentences.append(
            f"A limit of {_gib(host_limit):,.2f} GiB a host was stated by the reviewer, and is not in the"
            f" files, which report {_gib(reported):,.2f} GiB in all."
        )
    if (empty := slots.count(0)) or len(slots) < hosts:
        naive = exact(slots[0]) * hosts * GIB
        demanded = required_files(shape, accelerators, naive, "down").files  # as upstream rounded it
        values["first_entry_required_files"] = demanded
        sentences.append(
            f"host_memory_GB has merged or empty slots ({hosts} hosts in {len(slots) - empty}), so only its"
            f" sum counts; the first entry times the hosts, {_gib(naive):,.2f} GiB, would have demanded"
            f" {demanded:,} files."
        )
    if short <= 0:
        yield DATASET_SIZE.passes(run.path, " ".join(sentences), **values)
        return

    remedy = f"Run with dataset.num_files_train={required.files} or more."
    declared = min(total, max(Fraction(), reported - hosts * edition.spare_gib_per_host * GIB))
    if short == 1 and edition.has_checker:
        yield DATASET_SIZE.breach(terms.regime(run.date), run.path, " ".join(sentences), remedy, **values)
    elif actual >= requirement(declared).files:
        sentences.append(
            f"It would pass with {edition.spare_gib_per_host} GiB less on each host, and edition"
            f" {edition.name} sized datasets from declared whole GiB."
        )
        yield DATASET_SIZE.warns(run.path, " ".join(sentences), remedy, **values)
    else:
        if host_limit is None and actual >= required.by_steps:
            remedy += " If a cgroup limited the hosts' memory, state it with --host-memory-limit."
        yield DATASET_SIZE.fails(run.path, " ".join(sentences), remedy, **values)


@judges(MEMORY_EVIDENCE)
def memory_evidence(run: Run, terms: Terms) -> Iterator[Finding]:
    summary = run.summary
    if not summary.memory_slots:
        return  # rule 3.1.2 says so
    total, length = sum(summary.memory_slots) * GIB, len(summary.memory_slots)
    hosts = summary.hosts or length
    others = {
        f"rank 0's MemTotal times {hosts} hosts": (summary.first_host_kib or 0) * KIB * hosts,
        "the metadata's total_memory_bytes": run.metadata.total_memory_bytes if run.metadata else None,
    }
    doubts = [
        f"{source} is {_gib(amount):,.2f} GiB"
        for source, amount in others.items()
        if amount and abs(amount - total) > _TOLERANCE * total
    ]
    if length != summary.hosts:
        doubts.insert(0, f"it has {length} entries and num_hosts is {summary.hosts or 'missing'}")
    stated = f"host_memory_GB sums to {_gib(total):,.2f} GiB"
    if doubts:
        remedy = "Hosts of different sizes can explain this. Compare the sum with the system's description."
        yield MEMORY_EVIDENCE.warns(
            run.path, f"{stated}, but {', and '.join(doubts)}.", remedy, total_memory_gib=_gib(total)
        )
    else:
        message = f"{stated}, and nothing else in the run disagrees."
        yield MEMORY_EVIDENCE.passes(run.path, message, total_memory_gib=_gib(total))


def _gib(amount: Fraction | float) -> float:
    return round(float(amount) / GIB, 2)

"""The headline figures of each result: one row of the results table, and the finding that states them."""

from collections.abc import Iterable, Iterator
from statistics import fmean

from mlperf_harness.formats.base import Model
from mlperf_harness.formats.findings import Finding
from mlperf_harness.mlperf_storage.editions import Edition, Kind
from mlperf_harness.mlperf_storage.groups import Group
from mlperf_harness.mlperf_storage.model import Run
from mlperf_harness.mlperf_storage.rules import kv_cache
from mlperf_harness.mlperf_storage.rules.base import StorageRule, Terms, judges
from mlperf_harness.mlperf_storage.rules.group import measured_runs

RESULT = StorageRule("result", "The runs give the benchmark's headline figures.")


class ResultRow(Model):
    """One result. A figure that its benchmark does not have, or that its runs do not give, is None."""

    organization: str | None
    division: str | None
    benchmark: Kind
    model: str | None
    system: str | None
    option: str | None = None
    """Which of the KV cache's workloads it is."""
    accelerator: str | None = None
    processes: int | None = None
    """The emulated accelerators, or the KV cache's ranks."""
    hosts: int | None = None
    read_gib_per_second: float | None = None
    write_gib_per_second: float | None = None
    read_seconds: float | None = None
    write_seconds: float | None = None
    au_percent: float | None = None
    queries_per_second: float | None = None
    p99_latency_ms: float | None = None
    recall: float | None = None
    tokens_per_second: float | None = None
    read_p95_ms: float | None = None
    write_p95_ms: float | None = None
    partial_failure: bool = False
    passed: bool = False
    """Whether no finding that bears on this result blocks it."""
    path: str
    measured_runs: tuple[str, ...] = ()

    @property
    def headline(self) -> str | None:
        read, write = self.read_gib_per_second, self.write_gib_per_second
        if self.benchmark == "training" and read is not None:
            return f"{read:,.2f} GiB/s"
        if self.benchmark == "checkpointing" and read is not None and write is not None:
            return f"write {write:,.2f} GiB/s, read {read:,.2f} GiB/s"
        if self.benchmark == "vector_database" and self.queries_per_second is not None:
            recall = "" if self.recall is None else f" at recall {self.recall:.2f}"
            return f"{self.queries_per_second:,.0f} queries/s{recall}"
        if self.benchmark == "kv_cache" and read is not None and self.tokens_per_second is not None:
            return f"read {read:,.2f} GiB/s, {self.tokens_per_second:,.2f} tokens/s"
        return None


def _mean(values: Iterable[float | None], digits: int = 2, unit: int = 1) -> float | None:
    """None unless every run has the figure."""
    every = list(values)
    known = [value for value in every if value is not None]
    return round(fmean(known) / unit, digits) if known and len(known) == len(every) else None


def _training_problem(group: Group, edition: Edition) -> str | None:
    if len(group.runs) not in edition.run_counts:
        return f"it takes {' or '.join(map(str, edition.run_counts))} runs, not {len(group.runs)}"
    if len(measured_runs(group, edition)) < len(group.runs) and not group.in_order:
        return "a run has no start time, so the warm-up is unknown"
    return None


def rows_of(group: Group, edition: Edition) -> list[ResultRow]:
    first = group.runs[0]
    row = ResultRow(
        organization=first.place.submitter_name,
        division=first.division and first.division.upper(),
        benchmark=group.kind,
        model=group.model,
        system=first.place.system_name,
        accelerator=group.accelerator,
        processes=group.runs[-1].summary.accelerators,
        hosts=group.runs[-1].summary.hosts,
        path=group.workload,
    )
    if group.kind == "kv_cache":
        return _cache_rows(row, group)
    runs = measured_runs(group, edition) if group.kind == "training" else group.runs
    figures: dict[str, object] = {"measured_runs": tuple(run.path for run in runs)}
    if group.kind == "training" and not _training_problem(group, edition):
        figures["read_gib_per_second"] = _mean(
            (run.summary.mib_per_second or None for run in runs), unit=1024
        )
        figures["au_percent"] = _mean(run.summary.au for run in runs)
    elif group.kind == "checkpointing":
        for name in ("write", "read"):
            transfers = [each for run in runs if (each := getattr(run.summary, name))]
            figures[f"{name}_gib_per_second"] = _mean(each.gib_per_second for each in transfers)
            figures[f"{name}_seconds"] = _mean(each.seconds for each in transfers)
    elif group.kind == "vector_database":
        found = [run.vectors for run in runs]
        figures["queries_per_second"] = _mean(
            (each.queries_per_second or None) if each else None for each in found
        )
        figures["p99_latency_ms"] = _mean(
            each.latencies["p99_latency_ms"] if each else None for each in found
        )
        figures["recall"] = _mean((each.recall if each else None for each in found), digits=4)
        figures["hosts"] = (len(first.metadata.host_names) or None) if first.metadata else None
    return [row.model_copy(update=figures)]


def _cache_rows(row: ResultRow, group: Group) -> list[ResultRow]:
    """Of several runs, the latest that had no failure is the result."""
    run: Run = max(
        reversed(group.runs),
        key=lambda each: (bool(each.cache and each.cache.options), not (each.cache and each.cache.partial)),
    )
    if not (run.cache and run.cache.options):
        return [row]
    rows, models = [], kv_cache.models_of(run)
    for name, option in run.cache.options.items():
        figures, results = vars(option.figures).copy(), kv_cache.results_of(run.cache, name)
        for latency in ("read_p95_ms", "write_p95_ms"):
            if figures[latency] is None and results:
                figures[latency] = kv_cache.combined(results, latency)
        changes = {
            **{key: _mean([value]) for key, value in figures.items()},
            "option": name,
            "model": models.get(name),
            "processes": run.cache.ranks,
            "hosts": run.cache.hosts,
            "partial_failure": run.cache.partial,
            "measured_runs": (run.path,),
        }
        rows.append(row.model_copy(update=changes))
    return rows


@judges(RESULT)
def result(group: Group, terms: Terms) -> Iterator[Finding]:
    for row in rows_of(group, terms.edition):
        label = f"KV cache option {row.option}" if row.option else group.label
        if row.headline is None:
            problem = _training_problem(group, terms.edition) if group.kind == "training" else None
            yield RESULT.unchecked(group.path, f"{label} has no result: {problem or _ABSENT[group.kind]}.")
            continue
        values = row.model_dump(
            mode="json", exclude_none=True, exclude={"passed", "path", "organization", "system"}
        )
        runs = len(row.measured_runs)
        if group.kind == "training":
            values["result_gib_per_second"] = row.read_gib_per_second
        if group.kind == "kv_cache":
            basis = f"from {row.processes} ranks"
        elif group.kind == "checkpointing":
            basis = f"from {row.processes} accelerators"
        else:
            basis = f"the mean of {runs} measured runs" if runs > 1 else "from one run"
        yield RESULT.passes(group.path, f"{label}: {row.headline}, {basis}.", **values)


_ABSENT: dict[Kind, str] = {
    "training": "a run has no usable train_io_mean_MB_per_second",
    "checkpointing": "the summaries do not give both the rate of writing and that of reading",
    "vector_database": "a run has no usable throughput_qps",
    "kv_cache": "the summary has no usable bandwidth or token throughput",
}

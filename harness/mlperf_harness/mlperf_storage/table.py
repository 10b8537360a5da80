"""The results of a tree as one table. Its first columns have the names that MLCommons publishes them under."""

from collections.abc import Sequence

from mlperf_harness.mlperf_storage.figures import ResultRow
from mlperf_harness.results.render.spreadsheet import Cell, to_csv

_COLUMNS = {
    "organization": "Organization",
    "division": "Division",
    "benchmark": "Benchmark Type",
    "model": "Model",
    "system": "Name",
    "option": "KV Cache Option",
    "accelerator": "Accelerator Type",
    "processes": "Accelerators or Ranks",
    "hosts": "Hosts",
    "read_gib_per_second": "Read (GiB/s)",
    "write_gib_per_second": "Write (GiB/s)",
    "read_seconds": "Read Duration (s)",
    "write_seconds": "Write Duration (s)",
    "au_percent": "AU (%)",
    "queries_per_second": "Queries/s",
    "p99_latency_ms": "Query P99 (ms)",
    "recall": "Recall",
    "tokens_per_second": "Tokens/s",
    "read_p95_ms": "Device Read P95 (ms)",
    "write_p95_ms": "Device Write P95 (ms)",
    "partial_failure": "Partial Failure",
    "passed": "Passed",
    "path": "Path",
}
SHORT_HEADER = ("Organization", "Division", "System", "Workload", "Scale", "Result", "Passed")


def as_csv(rows: Sequence[ResultRow]) -> str:
    return to_csv(list(_COLUMNS.values()), ([getattr(row, name) for name in _COLUMNS] for row in rows))


def short_row(row: ResultRow) -> tuple[Cell, ...]:
    """A result's cells for a terminal, with the headline figures in one column."""
    workload = filter(None, [row.benchmark, row.model, row.option and f"option {row.option}"])
    scale = (
        row.processes and f"{row.processes} {'ranks' if row.option else row.accelerator or 'accelerators'}"
    )
    result = (row.headline or "none") + (" (partial failure)" if row.partial_failure else "")
    return (
        row.organization,
        row.division,
        row.system,
        " ".join(workload),
        scale,
        result,
        "yes" if row.passed else "NO",
    )

"""One page, or one table, for a folder of runs."""

from collections.abc import Sequence

from mlperf_harness.render.html import render
from mlperf_harness.render.spreadsheet import Cell, to_csv
from mlperf_harness.report import wording
from mlperf_harness.report.model import Report
from mlperf_harness.report.terms import TERMS_COLUMNS, terms_cells


def overview_page(runs: Sequence[tuple[str, Report]]) -> str:
    """Each run comes with its folder, relative to where the page will be. Failures are listed first."""
    datasets = {(d.id, d.dossier()): d for _, report in runs for d in report.datasets}
    return render(
        "overview.html",
        runs=sorted(runs, key=lambda run: (run[1].passed, run[1].workload, run[1].started, run[0])),
        passed=sum(report.passed for _, report in runs),
        seconds=sum(report.performance.seconds for _, report in runs),
        workloads=len({report.workload for _, report in runs}),
        machines=sorted({report.machine.machine_class for _, report in runs}),
        datasets=sorted(datasets.values(), key=lambda dataset: dataset.id),
        wording=wording,
    )


def overview_csv(runs: Sequence[tuple[str, Report]]) -> str:
    header = ["run", "workload", "profile", "seed", "data_mode", "passed", "metric", "value", "unit"]
    rows: list[list[Cell]] = [
        [
            folder,
            r.workload,
            r.profile,
            r.seed,
            r.data_mode,
            r.passed,
            name,
            value,
            unit,
            *terms_cells(r.datasets),
        ]
        for folder, r in runs
        for name, value, unit in [
            ("seconds", r.performance.seconds, "s"),
            *((m.name, m.value, m.unit) for m in r.metrics),
        ]
    ]
    return to_csv([*header, *TERMS_COLUMNS], rows)

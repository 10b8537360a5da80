"""`report.csv`, and the overview of a folder of runs as a page or a table."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mlperf_harness.formats.report import Report
from mlperf_harness.results.pages import wording
from mlperf_harness.results.pages.wording import TERMS_COLUMNS, terms_cells
from mlperf_harness.results.render.html import render
from mlperf_harness.results.render.spreadsheet import Cell, to_csv

HEADER = ("workload", "profile", "seed", "section", "item", "field", "value")

# The lists of `report.json` that are shown: each one's section, and the key that names its items.
_LISTS = {"metrics": ("metric", "name"), "steps": ("step", "name"), "datasets": ("dataset", "id")}
# Their absence is a fact too, so they get a row even when empty.
_ALWAYS = ("value", "license_status", "public_release_status")
_Fact = tuple[str, str, str, Cell]


def report_csv(report: Report) -> str:
    """The text of report.csv.

    Fields have the names that report.json gives them. Plots and weight digests are left out.
    """
    run = (report.workload, report.profile, report.seed)
    return to_csv(HEADER, ((*run, *fact) for fact in _facts(report)))


def _facts(report: Report) -> Iterator[_Fact]:
    document = report.model_dump(mode="json", exclude={"plots", "weights", "workload", "profile", "seed"})
    hosts = document["machine"].pop("hosts")
    for fields, dataset in zip(document["datasets"], report.datasets, strict=True):
        if dataset.public_release_status:  # it overrides the author's declaration
            del fields["redistributable"]
    nested = {
        key: document.pop(key) for key in list(document) if key in _LISTS or type(document[key]) is dict
    }
    yield from _section("run", "", document)
    for key, value in nested.items():
        if key in _LISTS:
            section, name = _LISTS[key]
            for item in value:
                yield from _section(section, item.pop(name), item)
        else:
            yield from _section(key, "", value)
    for host in hosts:
        yield from _section("host", host.pop("id"), host)


def _section(section: str, item: str, values: Mapping[str, Any], prefix: str = "") -> Iterator[_Fact]:
    for key, value in values.items():
        field = f"{prefix}{key}"
        if isinstance(value, dict):
            yield from _section(section, item, value, f"{field}.")
        elif isinstance(value, list) and any(isinstance(entry, dict) for entry in value):
            yield from _section(section, item, {str(i): entry for i, entry in enumerate(value)}, f"{field}.")
        elif isinstance(value, list):
            if value:
                yield section, item, field, " | ".join(map(str, value))
        elif key in _ALWAYS or value not in (None, ""):
            yield section, item, field, value


def overview_page(runs: Sequence[tuple[str, Report]]) -> str:
    """Draw the page that lists several runs.

    Each run comes with its folder, relative to where the page will be. Failures are listed first.
    """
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

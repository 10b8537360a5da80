"""`report.csv`: one fact a row, so that the files of many runs stack into one table."""

from collections.abc import Iterator, Mapping
from typing import Any

from mlperf_harness.render.spreadsheet import Cell, to_csv
from mlperf_harness.report.model import Report

HEADER = ("workload", "profile", "seed", "section", "item", "field", "value")

# The lists of `report.json` that are shown: each one's section, and the key that names its items.
_LISTS = {"metrics": ("metric", "name"), "steps": ("step", "name"), "datasets": ("dataset", "id")}
# Their absence is a fact too, so they get a row even when empty.
_ALWAYS = ("value", "license_status", "public_release_status")
_Fact = tuple[str, str, str, Cell]


def report_csv(report: Report) -> str:
    """Fields have the names that `report.json` gives them. Plots and weight digests are only there."""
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

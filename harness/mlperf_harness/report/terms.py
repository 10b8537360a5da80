"""The terms of a run's data, and the notice, which go wherever its numbers go."""

from collections.abc import Sequence

from mlperf_harness.report.model import NOTICE, DatasetRecord
from mlperf_harness.report.wording import Row

_STATUSES = ("license_status", "public_release_status")
TERMS_COLUMNS = ("datasets", *_STATUSES, "notice")


def terms_cells(datasets: Sequence[DatasetRecord]) -> list[str]:
    """Several datasets share a cell, in the same order in each."""
    return [*(" | ".join(_stated(data, name) for data in datasets) for name in ("id", *_STATUSES)), NOTICE]


def terms_rows(datasets: Sequence[DatasetRecord]) -> list[Row]:
    licences = [
        ("Licence", f"{data.id}: " + ", ".join(f"{name} {_stated(data, name)}" for name in _STATUSES))
        for data in datasets
    ]
    return [*licences, ("Notice", NOTICE)]


def _stated(dataset: DatasetRecord, name: str) -> str:
    return getattr(dataset, name) or "not stated"

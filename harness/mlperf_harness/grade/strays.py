"""What lies in a folder of submissions, and yields no result."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from mlperf_harness.result.find import Found
from mlperf_harness.result.unzip import is_litter

_REPORTS = re.compile(r"(grades|validation-(smoke|coverage|max|release))\.(json|csv|html)|report\.html")


def strays(path: Path, found: Sequence[Found], own: Collection[Path]) -> list[str]:
    """Top-level names. `own` are the grader's roster and output folder, which may lie there too."""
    if found[0].alone:
        return []
    fruitful, known = {result.path.split("/")[0] for result in found}, {place.resolve() for place in own}
    return [
        entry.name
        for entry in sorted(path.iterdir())
        if entry.name not in fruitful and entry.resolve() not in known and not _is_ours(entry)
    ]


def _is_hidden(entry: Path) -> bool:
    return entry.name.startswith(".") or is_litter(entry.name)


def _is_ours(entry: Path) -> bool:
    if _is_hidden(entry):
        return True
    if not entry.is_dir():
        return bool(_REPORTS.fullmatch(entry.name))
    is_sweep_report = entry.name.startswith("sweep-") and any(entry.glob("sweep.json"))
    inside = {child.name for child in entry.glob("*") if not _is_hidden(child)}
    return (
        entry.name == "unfinished"
        or is_sweep_report
        or inside == {"grades.json", "grades.csv", "grades.html"}
    )

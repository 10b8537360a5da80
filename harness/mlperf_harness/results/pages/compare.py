"""Compare the pages that a run folder holds with those that this version draws from its report."""

import csv
import io
from pathlib import Path

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.report import Report
from mlperf_harness.host.files import read_text
from mlperf_harness.results.pages.run import run_page
from mlperf_harness.results.pages.tables import report_csv
from mlperf_harness.results.pages.wording import headline, reading
from mlperf_harness.trust.runs import Pages


def compare_pages(folder: Path, report: Report) -> Pages:
    """Compare a run's report.csv and report.html with what its report says. Pages that cannot be read match nothing."""
    try:
        scores, page = _scores(read_text(folder / "report.csv")), read_text(folder / "report.html")
    except (InputError, csv.Error):
        return Pages(same_scores=False, same_page=False, shows_headline=False)
    same_page, shown = page == run_page(report), headline(report)
    shows_headline = same_page or shown is None or reading(shown, report) in page
    return Pages(scores == _scores(report_csv(report)), same_page, shows_headline)


def _scores(table: str) -> list[list[str]]:
    rows = csv.reader(io.StringIO(table, newline=""))
    return sorted(
        row for row in rows if row[3:4] == ["performance"] or row[5:6] in (["value"], ["target"], ["passed"])
    )

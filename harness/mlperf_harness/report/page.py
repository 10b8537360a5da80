"""`report.html`: one run, on one self-contained page."""

from mlperf_harness.render.html import render
from mlperf_harness.report import details, wording
from mlperf_harness.report.charts import chart_of
from mlperf_harness.report.model import Report
from mlperf_harness.report.resources import host_rows, resources


def run_page(report: Report) -> str:
    """A pure function of the report. It is written before signing, so it cannot say that it is verified."""
    return render(
        "run.html",
        report=report,
        wording=wording,
        charts=[chart_of(plot) for plot in report.plots],
        resources=resources(report),
        hosts=[(host, host_rows(host, report)) for host in report.machine.hosts],
        lineage=details.lineage_rows(report),
        reference=details.reference_rows(report),
        recipe=details.recipe_rows(report),
        digests=details.digest_rows(report),
    )

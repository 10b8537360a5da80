"""`mlperf verify` and `mlperf report`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from mlperf_harness.cli import options as o
from mlperf_harness.cli.checks import finish_check
from mlperf_harness.cli.output import print_json, print_table, print_text
from mlperf_harness.console import say
from mlperf_harness.errors import InputError

if TYPE_CHECKING:
    from mlperf_harness.result.run import Run


def verify(
    path: o.ResultPath,
    signers: o.Signers = None,
    key: o.KeyFile = None,
    output_format: o.TableFormat = "table",
) -> None:
    """Check that a result's files are the ones that a trusted key signed. Runs no workload code.

    Example: `mlperf verify results`
    """
    from mlperf_harness.provenance.trust import load_trust
    from mlperf_harness.result.verify import verify

    finish_check(verify(path, load_trust(signers or (), key)), output_format)


def report(
    path: o.ResultPath,
    show: Annotated[bool, Option("--open", help="Show the page in a browser.")] = False,
    output_format: o.TableFormat = "table",
) -> None:
    """Print a result's report, or that of several runs or a sweep. Pages are drawn afresh from the signed data.

    Example: `mlperf report results --format html > overview.html`
    """
    from mlperf_harness.report.overview import overview_csv, overview_page
    from mlperf_harness.report.page import run_page
    from mlperf_harness.report.summary import summary_rows
    from mlperf_harness.report.table import report_csv
    from mlperf_harness.result.find import distinct_runs, open_results

    with open_results(path) as results:
        held = distinct_runs(results)
        if len(held) > 1 and any(run.report.sweep for run in held):
            _report_sweeps(held, show, output_format)
            return
        runs = [(run.path, run.report) for run in held]
    if not runs:
        raise InputError(f"{path} holds no run.")
    single = runs[0][1] if len(runs) == 1 else None
    if show:
        _open_page(run_page(single) if single else overview_page(runs))
    if output_format == "html":
        sys.stdout.write(run_page(single) if single else overview_page(runs))
    elif output_format == "csv":
        sys.stdout.write(report_csv(single) if single else overview_csv(runs))
    elif output_format == "json":
        print_json(
            single or {"runs": [{"path": name, **found.model_dump(mode="json")} for name, found in runs]}
        )
    else:
        for name, found in runs:
            print_table([], [("Run", name), *summary_rows(found)])
            print_text()


def _report_sweeps(runs: Sequence["Run"], show: bool, output_format: str) -> None:
    from mlperf_harness.cli.sweep import print_report
    from mlperf_harness.report.summary import summary_rows
    from mlperf_harness.sweep.export import sweep_csv, sweep_page
    from mlperf_harness.sweep.summary import sweep_report

    found = sweep_report(runs)
    if show:
        _open_page(sweep_page(found))
    if output_format == "json":
        print_json(found)
    elif output_format == "table":
        print_report(found)
        for run in (run for run in runs if not run.report.sweep):
            print_table([], [("Run", run.path), *summary_rows(run.report)])
            print_text()
    else:
        sys.stdout.write(sweep_page(found) if output_format == "html" else sweep_csv(found))


def _open_page(page: str) -> None:
    """Never the result's own report.html, which its signer could have filled with scripts."""
    import tempfile

    import typer

    file = Path(tempfile.mkdtemp(prefix="mlperf-report-")) / "report.html"
    file.write_bytes(page.encode())
    say(f"Opening {file}")
    typer.launch(file.as_uri())

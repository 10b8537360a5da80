"""`mlperf verify` and `mlperf report`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from mlperf_harness.cli import options as o
from mlperf_harness.cli.checks import finish_check
from mlperf_harness.cli.output import print_json, print_table, print_text
from mlperf_harness.console import say
from mlperf_harness.errors import InputError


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
    """Print a result's report, or an overview of several. Pages are drawn afresh from the signed data.

    Example: `mlperf report results --format html > overview.html`
    """
    from mlperf_harness.report.overview import overview_csv, overview_page
    from mlperf_harness.report.page import run_page
    from mlperf_harness.report.summary import summary_rows
    from mlperf_harness.report.table import report_csv
    from mlperf_harness.result.find import distinct_runs, open_results

    with open_results(path) as results:
        runs = [(run.path, run.report) for run in distinct_runs(results)]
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


def _open_page(page: str) -> None:
    """Never the result's own report.html, which its signer could have filled with scripts."""
    import tempfile

    import typer

    file = Path(tempfile.mkdtemp(prefix="mlperf-report-")) / "report.html"
    file.write_bytes(page.encode())
    say(f"Opening {file}")
    typer.launch(file.as_uri())

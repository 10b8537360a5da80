"""`mlperf report`."""

import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

import mlperf_harness as api
from mlperf_harness.cli import options as o
from mlperf_harness.cli.output import print_json, print_table, print_text
from mlperf_harness.cli.sweep import print_sweeps
from mlperf_harness.formats.errors import InputError
from mlperf_harness.host.console import say

if TYPE_CHECKING:
    from mlperf_harness.commands.reports import Views


def report(
    path: o.ResultPath,
    show: Annotated[bool, Option("--open", help="Show the page in a browser.")] = False,
    output_dir: Annotated[
        Path | None, Option("--output-dir", metavar="DIR", help="Write the page there, as report.html.")
    ] = None,
    output_format: Annotated[
        Literal["table", "json", "csv", "html", "latex", "appendix", "codecheck"],
        Option("--format", help="What to print on standard output. The last three are a paper's paperwork."),
    ] = "table",
    anonymous: Annotated[
        bool, Option("--anonymous", help="Leave the title, authors, licence and DOI out of the paperwork.")
    ] = False,
    registry: o.RegistryDir = None,
    reviews: o.Reviews = None,
) -> None:
    """Print the report of a run, several runs, a sweep or a reproduction, drawn afresh from the signed data.

    Example: `mlperf report results --format html > overview.html`
    """
    from mlperf_harness.commands.reports import open_report, refuse_paperwork_options

    if output_format in ("latex", "appendix", "codecheck"):
        if show:
            raise InputError(f"--open is for the page, and not for --format {output_format}.")
        text = api.report(
            path,
            output_dir=output_dir,
            paperwork=output_format,
            anonymous=anonymous,
            registry=registry,
            reviews=reviews or (),
        )
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # which CODECHECK requires, whatever the locale
        print(text, end="")
        return
    refuse_paperwork_options(anonymous, registry)
    with open_report(path, output_dir, reviews or ()) as views:
        if show:
            _open_page(views.page())
        if output_format == "json":
            print_json(views.document)
        elif output_format == "table":
            _print_rows(views)
        else:
            sys.stdout.write(views.page() if output_format == "html" else views.csv())


def _print_rows(views: "Views") -> None:
    from mlperf_harness.formats.coverage import Coverage
    from mlperf_harness.formats.report import NOTICE
    from mlperf_harness.formats.reproduction import Reproduction
    from mlperf_harness.formats.sweep import SweepReport
    from mlperf_harness.results.pages.wording import summary_rows

    found, runs = views.document, views.runs
    if isinstance(found, Reproduction):
        from mlperf_harness.commands.reproduction.export import detail_rows

        for result in found.results:
            print_table([], [("Workload", f"{result.workload} {result.profile}"), *detail_rows(result)])
            print_text()
        print_text(f"This is the word of {views.signer}. Nothing was run again.\n{NOTICE}")
    if isinstance(found, Coverage):
        from mlperf_harness.commands.reproduction.coverage import coverage_rows

        for chain in found.chains:
            print_table([], list(coverage_rows(chain)))
            print_text()
        print_text(f"This is the word of those who signed. Nothing was run again.\n{NOTICE}")
    if isinstance(found, SweepReport):
        print_sweeps(found.sweeps)
        runs = [run for run in runs if not run.report.sweep]
    for run in runs:
        print_table([], [("Run", run.path), *summary_rows(run.report)])
        print_text()


def _open_page(page: str) -> None:
    """Never the result's own report.html, which its signer could have filled with scripts."""
    import tempfile

    import typer

    file = Path(tempfile.mkdtemp(prefix="mlperf-report-")) / "report.html"
    file.write_bytes(page.encode())
    say(f"Opening {file}")
    typer.launch(file.as_uri())

"""`mlperf report`."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from mlperf_harness.cli import options as o
from mlperf_harness.cli.output import print_json, print_table, print_text
from mlperf_harness.formats.errors import InputError
from mlperf_harness.host.console import say

if TYPE_CHECKING:
    from mlperf_harness.results.run import Run
    from mlperf_harness.results.signed_folder import SignedFolder


@dataclass(frozen=True)
class _Views:
    """One report in each format. Only those that are asked for are drawn."""

    document: Callable[[], object]
    page: Callable[[], str]
    csv: Callable[[], str]
    print_rows: Callable[[], None]


def report(
    path: o.ResultPath,
    show: Annotated[bool, Option("--open", help="Show the page in a browser.")] = False,
    output_dir: Annotated[
        Path | None, Option("--output-dir", metavar="DIR", help="Write the page there, as report.html.")
    ] = None,
    output_format: o.TableFormat = "table",
) -> None:
    """Print the report of a run, several runs, a sweep or a reproduction, drawn afresh from the signed data.

    Example: `mlperf report results --format html > overview.html`
    """
    from mlperf_harness.host.scratch import write_file
    from mlperf_harness.results.find import distinct_runs, open_results
    from mlperf_harness.results.output_dir import open_output_dir

    with open_results(path) as results:
        if runs := distinct_runs(results):
            swept = len(runs) > 1 and any(run.report.sweep for run in runs)
            views = _of_sweeps(runs) if swept else _of_runs(runs, os.path.relpath(path, output_dir or path))
        elif len(results) == 1 and results[0].intact().kind == "reproduction":
            views = _of_reproduction(results[0].intact())
        else:
            raise InputError(f"{path} holds no run.")
        if output_dir:
            write_file(open_output_dir(output_dir) / "report.html", views.page())
            say(f"The page is {output_dir / 'report.html'}.")
        if show:
            _open_page(views.page())
        if output_format == "json":
            print_json(views.document())
        elif output_format == "table":
            views.print_rows()
        else:
            sys.stdout.write(views.page() if output_format == "html" else views.csv())


def _print_runs(runs: Sequence["Run"]) -> None:
    from mlperf_harness.results.pages.wording import summary_rows

    for run in runs:
        print_table([], [("Run", run.path), *summary_rows(run.report)])
        print_text()


def _of_runs(runs: Sequence["Run"], way: str) -> _Views:
    """`way` leads from the page to the runs, which it links to."""
    from mlperf_harness.results.pages.run import run_page
    from mlperf_harness.results.pages.tables import overview_csv, overview_page, report_csv

    named = [(run.path, run.report) for run in runs]
    if len(runs) == 1:
        one = runs[0].report
        return _Views(lambda: one, lambda: run_page(one), lambda: report_csv(one), lambda: _print_runs(runs))
    return _Views(
        lambda: {"runs": [{"path": name, **found.model_dump(mode="json")} for name, found in named]},
        lambda: overview_page([(Path(way, name).as_posix(), found) for name, found in named]),
        lambda: overview_csv(named),
        lambda: _print_runs(runs),
    )


def _of_sweeps(runs: Sequence["Run"]) -> _Views:
    from mlperf_harness.cli.sweep import print_report
    from mlperf_harness.commands.sweeps.export import sweep_csv, sweep_page
    from mlperf_harness.commands.sweeps.summary import sweep_report

    found = sweep_report(runs)

    def print_rows() -> None:
        print_report(found)
        _print_runs([run for run in runs if not run.report.sweep])

    return _Views(lambda: found, lambda: sweep_page(found), lambda: sweep_csv(found, runs), print_rows)


def _of_reproduction(sealed: "SignedFolder") -> _Views:
    from mlperf_harness.commands.reproduction.export import as_html, detail_rows
    from mlperf_harness.commands.reproduction.rerun import ComparedPair
    from mlperf_harness.formats.report import NOTICE
    from mlperf_harness.formats.reproduction import Reproduction
    from mlperf_harness.results.render.spreadsheet import to_csv

    found = sealed.read(Reproduction, "reproduction.json")
    facts = [(r.workload, r.profile, *row, NOTICE) for r in found.results for row in detail_rows(r)]

    def print_rows() -> None:
        for result in found.results:
            print_table([], [("Workload", f"{result.workload} {result.profile}"), *detail_rows(result)])
            print_text()
        print_text(f"This is the word of {sealed.signed.fingerprint}. Nothing was run again.\n{NOTICE}")

    return _Views(
        lambda: found,
        lambda: as_html(found, [ComparedPair(result) for result in found.results]),
        lambda: to_csv(["workload", "profile", "field", "value", "notice"], facts),
        print_rows,
    )


def _open_page(page: str) -> None:
    """Never the result's own report.html, which its signer could have filled with scripts."""
    import tempfile

    import typer

    file = Path(tempfile.mkdtemp(prefix="mlperf-report-")) / "report.html"
    file.write_bytes(page.encode())
    say(f"Opening {file}")
    typer.launch(file.as_uri())

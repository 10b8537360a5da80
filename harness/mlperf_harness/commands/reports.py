"""`report`: draw the report of a result afresh from its signed data."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mlperf_harness.commands.arguments import (
    AnyPath,
    Places,
    as_path,
    listed,
    optional_path,
    verb,
)
from mlperf_harness.commands.sweeps.absent import absent_runs
from mlperf_harness.formats.base import Model
from mlperf_harness.formats.coverage import Coverage
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.report import NOTICE, Report
from mlperf_harness.formats.reproduction import Reproduction
from mlperf_harness.formats.sweep import SweepReport
from mlperf_harness.host.console import say
from mlperf_harness.host.scratch import write_file
from mlperf_harness.results.find import OpenedResult, distinct_runs, open_results
from mlperf_harness.results.output_dir import open_output_dir
from mlperf_harness.results.pages.run import run_page
from mlperf_harness.results.pages.tables import overview_csv, overview_page, report_csv
from mlperf_harness.results.render.spreadsheet import to_csv
from mlperf_harness.results.run import Run
from mlperf_harness.results.signed_folder import SignedFolder


class _Located(Model):
    path: str


class LocatedReport(Report, _Located):
    pass


class Reports(Model):
    runs: tuple[LocatedReport, ...]


Document = Report | Reports | SweepReport | Reproduction | Coverage


@dataclass(frozen=True)
class Views:
    """One report in each format. Only those that are asked for are drawn."""

    document: Document
    page: Callable[[], str]
    csv: Callable[[], str]
    runs: Sequence[Run] = ()
    signer: str = ""
    """Of a reproduction."""


@verb
def report(
    path: AnyPath,
    *,
    output_dir: AnyPath | None = None,
    paperwork: Literal["latex", "appendix", "codecheck"] | None = None,
    anonymous: bool = False,
    registry: AnyPath | None = None,
    reviews: Places = (),
) -> Document | str:
    """Give the report of a run, of several runs, of a sweep or of a reproduction, whichever is there.

    With `output_dir`, its page is written there as report.html. With `paperwork`, it gives that document's text
    in place of the report, and `anonymous` and `registry` say whom the document names. With `reviews`,
    which are reviewers' statements, it tells which of the runs' segments they replayed.
    """
    if paperwork:
        from mlperf_harness.commands.paperwork.command import paperwork_text

        if output_dir or reviews:
            option = "--output-dir" if output_dir else "--review"
            raise InputError(f"{option} is for the page, and not for --format {paperwork}.")
        return paperwork_text(as_path(path), paperwork, anonymous=anonymous, registry=optional_path(registry))
    refuse_paperwork_options(anonymous, registry)
    with open_report(as_path(path), optional_path(output_dir), listed(reviews)) as views:
        return views.document


def refuse_paperwork_options(anonymous: bool, registry: AnyPath | None) -> None:
    if anonymous or registry:
        raise InputError("--anonymous and --registry go with --format latex, appendix or codecheck.")


@contextmanager
def open_report(path: Path, output_dir: Path | None, reviews: Sequence[str] = ()) -> Iterator[Views]:
    with open_results(path) as results:
        if reviews:
            views = _of_reviews(results, reviews)
        elif runs := distinct_runs(results):
            swept = len(runs) > 1 and any(run.report.sweep for run in runs)
            views = _of_sweeps(runs) if swept else _of_runs(runs, os.path.relpath(path, output_dir or path))
        elif len(results) == 1 and results[0].intact().kind == "reproduction":
            views = _of_reproduction(results[0].intact())
        else:
            raise InputError(
                f"{path} holds no run.", "To add up statements: `mlperf report RESULT --review FOLDER`."
            )
        if output_dir:
            write_file(open_output_dir(output_dir) / "report.html", views.page())
            say(f"The page is {output_dir / 'report.html'}.")
        yield views


def _of_runs(runs: Sequence[Run], way: str) -> Views:
    """`way` is the relative path from the page to the runs, which it links to."""
    if len(runs) == 1:
        one = runs[0].report
        for absent in absent_runs(runs):
            say(absent.message)
        return Views(one, lambda: run_page(one), lambda: report_csv(one), runs)
    named = [(run.path, run.report) for run in runs]
    return Views(
        Reports(runs=tuple(LocatedReport(path=name, **dict(found)) for name, found in named)),
        lambda: overview_page([(Path(way, name).as_posix(), found) for name, found in named]),
        lambda: overview_csv(named),
        runs,
    )


def _of_sweeps(runs: Sequence[Run]) -> Views:
    from mlperf_harness.commands.sweeps.export import sweep_csv, sweep_page
    from mlperf_harness.commands.sweeps.summary import sweep_report

    found = sweep_report(runs)
    return Views(found, lambda: sweep_page(found), lambda: sweep_csv(found, runs), runs)


def _of_reviews(results: Sequence[OpenedResult], reviews: Sequence[str]) -> Views:
    from mlperf_harness.commands.reproduction.coverage import coverage_csv, coverage_page, read_coverage

    found = read_coverage(results, reviews)
    return Views(found, lambda: coverage_page(found), lambda: coverage_csv(found))


def _of_reproduction(sealed: SignedFolder) -> Views:
    from mlperf_harness.commands.reproduction.export import as_html, detail_rows
    from mlperf_harness.commands.reproduction.rerun import ComparedPair

    found = sealed.read(Reproduction, "reproduction.json")
    facts = [(r.workload, r.profile, *row, NOTICE) for r in found.results for row in detail_rows(r)]
    return Views(
        found,
        lambda: as_html(found, [ComparedPair(result) for result in found.results]),
        lambda: to_csv(["workload", "profile", "field", "value", "notice"], facts),
        signer=sealed.signed.fingerprint,
    )

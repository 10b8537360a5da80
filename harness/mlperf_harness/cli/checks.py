"""Print a checker's answer in the format that was asked for, and exit by it."""

import sys
from typing import NoReturn

import typer

from mlperf_harness.cli.output import print_json, print_text
from mlperf_harness.formats.findings import Check


def exit_code(check: Check) -> int:
    """A check's exit code: 0 if it passed, 3 if this machine was the only obstacle, and otherwise 1."""
    only_machine = all(finding.values.get("machine") for finding in check.findings if finding.blocking)
    return 0 if check.passed else 3 if only_machine else 1


def finish_check(
    check: Check, output_format: str, *, show_passes: bool = True, failure_code: int = 1
) -> NoReturn:
    if output_format == "json":
        print_json(check)
    elif output_format == "table":
        from mlperf_harness.results.pages.check_text import as_text

        print_text(as_text(check, show_passes=show_passes))
    else:
        from mlperf_harness.results.pages.check_files import as_csv, as_html

        sys.stdout.write(as_csv(check) if output_format == "csv" else as_html(check))
    raise typer.Exit(0 if check.passed else failure_code)

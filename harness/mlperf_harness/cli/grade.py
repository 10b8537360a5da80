"""`mlperf grade`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mlperf_harness.cli import options as o
from mlperf_harness.cli.checks import exit_code
from mlperf_harness.cli.output import print_json, print_table, print_text
from mlperf_harness.cli.session import open_session
from mlperf_harness.host.console import say

if TYPE_CHECKING:
    from mlperf_harness.commands.grades.submissions import Grades


def grade(
    path: o.ResultPath,
    recompute: Annotated[
        bool,
        typer.Option("--recompute", help="Evaluate each checkpoint again, which catches forged outputs."),
    ] = False,
    roster: Annotated[
        Path | None,
        typer.Option("--roster", metavar="FILE", help="An allowed_signers file. Any other signer fails."),
    ] = None,
    signers: o.Signers = None,
    registry: o.RegistryDir = None,
    output_dir: o.OutputDir = o.RESULTS,
    engine: o.EngineName = "auto",
    mirrors: o.Mirrors = None,
    key: o.KeyFile = None,
    dry_run: o.DryRun = False,
    output_format: o.TableFormat = "table",
) -> None:
    """Score results again from their raw outputs, under your own registry. Runs none of their code.

    Example: `mlperf grade submissions --roster class.allowed_signers --recompute`
    """
    from dataclasses import replace

    from mlperf_harness.commands.grades.export import grades_csv, grades_page, write_grades
    from mlperf_harness.commands.grades.submissions import class_trust, grade_submissions, strays
    from mlperf_harness.host.keys import read_allowed_signers
    from mlperf_harness.results.find import find_results
    from mlperf_harness.results.output_dir import open_output_dir

    session = open_session(registry, output_dir, engine, mirrors, key)
    trust, found = class_trust(roster, signers or (), key), find_results(path)
    unusable = strays(path, found, [output_dir, *filter(None, [roster])])
    if dry_run:
        if output_format == "json":
            print_json({"dry_run": True, "planned": [{"path": s.path} for s in found], "no_result": unusable})
        else:
            rows = [*([s.path] for s in found), *([f"{name} (holds no result)"] for name in unusable)]
            print_table(["would grade"], rows)
        return
    members = list(read_allowed_signers(roster).values()) if roster and not found[0].alone else []
    open_output_dir(output_dir)
    grades = grade_submissions(found, replace(session.grader, recompute=recompute), trust, unusable, members)
    write_grades(grades, output_dir)
    say(f"The grades are in {output_dir / 'grades'}.html, .csv and .json.")
    if output_format == "json":
        print_json(grades)
    elif output_format == "table":
        _print_grades(grades)
    else:
        sys.stdout.write(grades_csv(grades) if output_format == "csv" else grades_page(grades))
    raise typer.Exit(exit_code(grades))


def _print_grades(grades: "Grades") -> None:
    from mlperf_harness.commands.grades.export import is_routine
    from mlperf_harness.results.pages.check_text import as_text
    from mlperf_harness.results.render.numbers import against

    if several := len(grades.results) > 1:
        print_table(
            ["result", "signer", "workload", "profile", "value", "target", "grade"],
            [
                [
                    grade.path.replace("\n", "\\n"),
                    grade.signer_name or (grade.signer and f"unknown, {grade.signer}"),
                    grade.workload,
                    grade.profile,
                    against(grade.value, grade.target),
                    grade.target,
                    "passed, public" if grade.public else "passed" if grade.passed else "FAILED",
                ]
                for grade in grades.results
            ],
        )
        print_text()
        grades = grades.replace(findings=tuple(f for f in grades.findings if not is_routine(f)))
    print_text(as_text(grades, show_passes=not several))

"""`mlperf grade`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import mlperf_harness as api
from mlperf_harness.cli import options as o
from mlperf_harness.cli.checks import exit_code
from mlperf_harness.cli.output import print_json, print_table, print_text

if TYPE_CHECKING:
    from mlperf_harness.commands.grades.submissions import Grade, Grades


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
    from mlperf_harness.commands.grades.command import GradeDryRun
    from mlperf_harness.commands.grades.export import grades_csv, grades_page

    grades = api.grade(
        path,
        recompute=recompute,
        roster=roster,
        signers=signers or (),
        registry=registry,
        output_dir=output_dir,
        engine=engine,
        mirrors=mirrors or (),
        key=key,
        dry_run=dry_run,
    )
    if isinstance(grades, GradeDryRun):
        if output_format == "json":
            print_json(grades)
        else:
            unusable = [f"{name} (holds no result)" for name in grades.no_result]
            print_table(["would grade"], [[name] for name in [*(p.path for p in grades.planned), *unusable]])
        return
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
            [
                "result",
                "signer",
                "workload",
                "profile",
                "seed",
                "value",
                "target",
                "grade",
                "performance (submitter's word)",
            ],
            [
                [
                    grade.path.replace("\n", "\\n"),
                    grade.signer_name or (grade.signer and f"unknown, {grade.signer}"),
                    grade.workload,
                    grade.profile,
                    grade.seed,
                    against(grade.value, grade.target),
                    grade.target,
                    "passed, public" if grade.public else "passed" if grade.passed else "FAILED",
                    _speeds(grade),
                ]
                for grade in grades.results
            ],
        )
        print_text()
        grades = grades.replace(findings=tuple(f for f in grades.findings if not is_routine(f)))
    elif grades.results and grades.results[0].performance:
        print_text(f"Performance, on the submitter's word: {_speeds(grades.results[0])}\n")
    print_text(as_text(grades, show_passes=not several))


def _speeds(grade: "Grade") -> str:
    from mlperf_harness.results.render.numbers import number

    return ", ".join(f"{name} {number(value)}" for name, value in grade.performance.items())

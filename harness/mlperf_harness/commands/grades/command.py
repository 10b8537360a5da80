"""`grade`."""

from dataclasses import replace
from typing import Literal

from mlperf_harness.commands.arguments import (
    AnyPath,
    EngineName,
    Names,
    Places,
    as_path,
    listed,
    optional_path,
    verb_with_dry_run,
)
from mlperf_harness.commands.grades.export import write_grades
from mlperf_harness.commands.grades.submissions import Grades, class_trust, grade_submissions, strays
from mlperf_harness.commands.local_registry import graders_folder
from mlperf_harness.commands.sessions import open_session
from mlperf_harness.formats.base import Model
from mlperf_harness.host.console import say
from mlperf_harness.host.keys import read_allowed_signers
from mlperf_harness.results.find import find_results
from mlperf_harness.results.output_dir import open_output_dir


class PlannedGrade(Model):
    path: str


class GradeDryRun(Model):
    dry_run: Literal[True] = True
    planned: tuple[PlannedGrade, ...]
    no_result: tuple[str, ...]
    """What lies among the submissions and holds no result."""


@verb_with_dry_run(Grades, GradeDryRun)
def grade(
    path: AnyPath,
    *,
    recompute: bool = False,
    roster: AnyPath | None = None,
    signers: Names = (),
    registry: AnyPath | None = None,
    output_dir: AnyPath = "results",
    engine: EngineName | None = None,
    mirrors: Places = (),
    key: AnyPath | None = None,
    dry_run: bool = False,
) -> Grades | GradeDryRun:
    """Score results again from their raw outputs, under your own registry. Runs none of their code."""
    session = open_session(graders_folder(registry, as_path(path)), output_dir, engine, mirrors, key)
    path, roster, output_dir = as_path(path), optional_path(roster), session.output_dir
    trust, found = class_trust(roster, listed(signers), session.key_source), find_results(path)
    unusable = strays(path, found, [output_dir, *filter(None, [roster])])
    if dry_run:
        planned = tuple(PlannedGrade(path=submission.path) for submission in found)
        return GradeDryRun(planned=planned, no_result=tuple(unusable))
    members = list(read_allowed_signers(roster).values()) if roster and not found[0].alone else []
    open_output_dir(output_dir)
    grades = grade_submissions(found, replace(session.grader, recompute=recompute), trust, unusable, members)
    write_grades(grades, output_dir)
    say(f"The grades are in {output_dir / 'grades'}.html, .csv and .json.")
    return grades

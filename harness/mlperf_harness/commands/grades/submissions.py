"""Grade every result at a path, one at a time, so that a bad one costs the others nothing."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from mlperf_harness.commands.grades.copies import Trace, copies, trace
from mlperf_harness.commands.sweeps.absent import absent_runs
from mlperf_harness.execution.grader import PROVES, Grader, RunGrade
from mlperf_harness.formats.base import Model
from mlperf_harness.formats.errors import HarnessError, InputError, MachineError
from mlperf_harness.formats.findings import Check, Finding
from mlperf_harness.formats.report import NOTICE
from mlperf_harness.formats.statement import is_litter
from mlperf_harness.host.console import progress
from mlperf_harness.host.keys import load_trust, read_allowed_signers
from mlperf_harness.results.find import OpenedResult, ResultLocation, open_result
from mlperf_harness.results.run import Run
from mlperf_harness.results.verify import signers
from mlperf_harness.trust import grading as rules
from mlperf_harness.trust.grading import SIGNER
from mlperf_harness.trust.signatures import TrustedSigners

_NO_RUN = {
    "package": "a package with no run in it",
    "storage": "a package of MLPerf Storage results",
    "reproduction": "the statement of a reproduction",
    "evidence": "a registry's reference evidence",
}


class Grade(Model):
    """One run, or a submission that gave none. Its numbers are the grader's, and never the report's."""

    submission: str
    path: str
    passed: bool = False
    public: bool = False
    signer: str | None = None
    """The fingerprint of the run's key."""
    signer_name: str | None = None
    workload: str | None = None
    profile: str | None = None
    seed: int | None = None
    metric: str | None = None
    value: float | None = None
    target: float | None = None
    seconds: float | None = None
    """The submitter's word."""
    performance: dict[str, float | None] = {}
    """Each performance metric. These rest on the submitter's own timings, and so are their word too."""
    recomputed: bool = False
    failed_rules: tuple[str, ...] = ()


class Grades(Check):
    title: str = "Grade"
    notes: tuple[str, ...] = (PROVES, NOTICE)
    results: tuple[Grade, ...]
    absent: tuple[str, ...] = ()
    """The members of the roster who signed no intact submission."""


@dataclass
class _Sheet:
    grades: list[Grade] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)
    swept: dict[str, list[Run]] = field(default_factory=lambda: defaultdict(list))
    """The runs of sweeps, by signer."""
    signers: set[str] = field(default_factory=set)
    reproductions: list[tuple[ResultLocation, OpenedResult]] = field(default_factory=list)


def grade_submissions(
    found: Sequence[ResultLocation],
    grader: Grader,
    trust: TrustedSigners,
    strays: Sequence[str] = (),
    roster: Collection[str] = (),
) -> Grades:
    """Grade a class's submissions.

    `strays` lay among the submissions and hold no result. `roster` names those who should have handed in.
    """
    sheet = _Sheet()
    with progress(f"Grading {len(found)} submissions" if found[1:] else "Grading") as advance:
        for done, submission in enumerate(found):
            advance(done, len(found), submission.path)
            try:
                with open_result(submission) as result:
                    sheet.signers.update(signers(result))
                    if result.sealed and result.sealed.kind == "reproduction":
                        sheet.reproductions.append((submission, result))
                    else:
                        _grade_submission(submission, result, grader, trust, sheet)
            except Exception as error:  # whatever a stranger's package holds, the rest are graded
                if submission.alone and isinstance(error, HarnessError | OSError):
                    raise
                sheet.findings.append(_ungraded(submission.path, error))
                sheet.grades.append(Grade(submission=submission.path, path=submission.path))
    for submission, result in sheet.reproductions:
        if not _lies_beside_runs(result, sheet.grades):
            _grade_submission(submission, result, grader, trust, sheet)
    for name in strays:
        message = "It cannot be graded: it neither is nor holds a run folder or a .zip package."
        sheet.findings.append(
            rules.GRADABLE.fails(name, message, "Ask for the file that `mlperf package` writes.")
        )
        sheet.grades.append(Grade(submission=name, path=name))
    absent = sorted(set(roster) - {trust.names.get(signer) for signer in sheet.signers})
    sheet.findings += [rules.ROSTER.warns(name, f"{name} signed no intact submission.") for name in absent]
    for runs in sheet.swept.values():
        sheet.findings += [rules.SWEEP.warns(runs[0].path, gap.message) for gap in absent_runs(runs)]
    if found[1:]:
        sheet.findings += copies(sheet.traces)
    failed = defaultdict(set)
    for finding in sheet.findings:
        if finding.blocking:
            failed[finding.path].add(finding.rule)
    grades = [_concluded(grade, failed[grade.submission] | failed[grade.path]) for grade in sheet.grades]
    return Grades(findings=tuple(sheet.findings), results=tuple(grades), absent=tuple(absent))


def _lies_beside_runs(reproduction: OpenedResult, grades: Sequence[Grade]) -> bool:
    """`reproduce` leaves its statement among runs. A subfolder is one student's; at the top, the key tells."""
    folder, nested, _ = reproduction.path.partition("/")
    if nested:
        return any(grade.signer and grade.submission.startswith(f"{folder}/") for grade in grades)
    return any(grade.signer in signers(reproduction) and "/" not in grade.submission for grade in grades)


def _grade_submission(
    submission: ResultLocation, result: OpenedResult, grader: Grader, trust: TrustedSigners, sheet: _Sheet
) -> None:
    sheet.findings += [*map(partial(_on_its_row, result), result.findings), *signer_findings(result, trust)]
    if result.sealed is None or not result.runs:
        what = (
            _NO_RUN.get(result.sealed.kind, "no run")
            if result.sealed
            else "unreadable, or not as it was signed"
        )
        sheet.findings.append(rules.GRADABLE.fails(result.path, f"It cannot be graded: it is {what}."))
        sheet.grades.append(Grade(submission=result.path, path=result.path))
        return
    for run in result.runs:
        signer = run.sealed.signed.fingerprint
        grade = Grade(
            submission=result.path, path=run.path, signer=signer, signer_name=trust.names.get(signer)
        )
        try:
            sheet.traces.append(trace(run, submission, result.sealed.signed.fingerprint))
            grade = _described(grade, run)
            if run.report.sweep:
                sheet.swept[signer].append(run)
            graded = grader.grade(run)
        except Exception as error:
            if submission.alone and isinstance(error, MachineError):
                raise
            graded = RunGrade((_ungraded(run.path, error),))
        sheet.findings += graded.findings
        sheet.grades.append(_scored(grade, graded))


def _on_its_row(result: OpenedResult, finding: Finding) -> Finding:
    """A broken run gets no row of its own, so its package's row tells of it."""
    if result.sealed or finding.path == result.path:
        return finding
    return finding.replace(path=result.path, message=f"{finding.path}: {finding.message}")


def _ungraded(path: str, error: Exception) -> Finding:
    if isinstance(error, MachineError):
        message = f"This machine cannot grade it: {error.message}"
        return rules.GRADABLE.unchecked(path, message, error.remedy, machine=True)
    cause = error.message if isinstance(error, HarnessError) else f"{type(error).__name__}: {error}"
    return rules.GRADABLE.fails(path, f"It cannot be graded: {cause[:500]}")


def _described(grade: Grade, run: Run) -> Grade:
    recipe = run.recipe
    return grade.replace(
        workload=recipe.workload,
        profile=recipe.profile,
        seed=recipe.seed,
        seconds=run.report.performance.seconds,
    )


def _scored(grade: Grade, graded: RunGrade) -> Grade:
    if graded.score is None:
        return grade
    again = {finding.status for finding in graded.findings if finding.rule == rules.RECOMPUTE.id}
    quality = graded.score.quality.model_dump(include={"metric", "value", "target"})
    speeds = {metric.name: metric.value for metric in graded.score.metrics if metric.kind == "performance"}
    return grade.replace(
        **quality, performance=speeds, passed=True, public=graded.public, recomputed=again == {"pass"}
    )


def _concluded(grade: Grade, failed: set[str]) -> Grade:
    passed = grade.passed and not failed
    return grade.replace(passed=passed, public=grade.public and passed, failed_rules=tuple(sorted(failed)))


def class_trust(roster: Path | None, named: Sequence[str], key: str | None) -> TrustedSigners:
    """The keys that may sign a submission. With a roster or named signers, nobody else counts: not even the grader."""
    if roster is None:
        return load_trust(named, key)
    if not (names := read_allowed_signers(roster)):
        raise InputError(f"The roster {roster} allows no Ed25519 key.", "Each line is: NAME ssh-ed25519 KEY.")
    return TrustedSigners((load_trust(named).names if named else {}) | names, exclusive=True)


def signer_findings(result: OpenedResult, trust: TrustedSigners) -> Iterator[Finding]:
    for signer in (everyone := signers(result)):
        if signer in trust.names:
            yield SIGNER.passes(result.path, f"The signer is {trust.names[signer]}.", signer=signer)
        elif trust.refuses(signer):
            yield SIGNER.fails(result.path, f"The signer, {signer}, is not on the roster.", signer=signer)
        else:
            remedy = "Name the class's keys with --roster."
            yield SIGNER.warns(result.path, f"The signer, {signer}, is unknown.", remedy, signer=signer)
    if len({trust.names.get(signer, signer) for signer in everyone}) > 1:
        yield SIGNER.warns(result.path, "It holds a run that someone else signed.", signers=[*everyone])


_REPORTS = re.compile(r"(grades|validation-(smoke|coverage|max|release))\.(json|csv|html)|report\.html")


def strays(path: Path, found: Sequence[ResultLocation], own: Collection[Path]) -> list[str]:
    """The top-level names in a folder of submissions that yielded no result.

    `own` are the grader's roster and output folder, which may lie there too.
    """
    if found[0].alone:
        return []
    fruitful, known = {result.path.split("/")[0] for result in found}, {place.resolve() for place in own}
    return [
        entry.name
        for entry in sorted(path.iterdir())
        if entry.name not in fruitful and entry.resolve() not in known and not _is_ours(entry)
    ]


def _is_hidden(entry: Path) -> bool:
    return entry.name.startswith(".") or is_litter(entry.name)


def _is_ours(entry: Path) -> bool:
    if _is_hidden(entry):
        return True
    if not entry.is_dir():
        return bool(_REPORTS.fullmatch(entry.name))
    is_sweep_report = entry.name.startswith("sweep-") and any(entry.glob("sweep.json"))
    inside = {child.name for child in entry.glob("*") if not _is_hidden(child)}
    return (
        entry.name == "unfinished"
        or is_sweep_report
        or inside == {"grades.json", "grades.csv", "grades.html"}
    )

"""Run a preset to its end, past failures, and from where an interrupted validation stopped."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from mlperf_harness import __version__
from mlperf_harness.commands.validation.presets import Case, Preset, has_spread
from mlperf_harness.commands.validation.spreads import measure_spread
from mlperf_harness.commands.validation.summary import (
    DatasetTerms,
    ValidatedRun,
    Validation,
    report_paths,
    write_validation,
)
from mlperf_harness.execution.grader import RunGrade
from mlperf_harness.execution.session import Session
from mlperf_harness.execution.workloads import run_plans, with_sources
from mlperf_harness.formats.errors import CheckError, HarnessError, MachineError
from mlperf_harness.formats.findings import Finding, Rule
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.report import Report
from mlperf_harness.host.console import say
from mlperf_harness.host.fetch import Origins, cache_input
from mlperf_harness.host.files import read_text
from mlperf_harness.registry.evidence import verified_baseline
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.plans import plan_workload
from mlperf_harness.registry.protocol import ancestors
from mlperf_harness.results.output_dir import open_output_dir
from mlperf_harness.results.plan import Plan
from mlperf_harness.results.run import Run, reusable_runs
from mlperf_harness.results.signed_folder import check_seal

RUN = Rule("validate.run", "The workload ran, and its result verifies and passes grading.")
BUDGET = Rule("validate.budget", "The run kept to its runtime budget.")
COMPLETE = Rule("validate.complete", "A public result's reports show the evidence that it rests on.")

Examination = tuple[ValidatedRun, list[Finding]]


def unfinished(registry: Registry, case: Case, error: HarnessError) -> Examination:
    name, profile = case
    workload = registry.workload(name)
    entry = ValidatedRun(
        workload=name,
        profile=profile,
        status=workload.public.status,
        problems=(str(error),),
        reference_protocol=workload.quality_target and workload.quality_target.reference_protocol,
    )
    say = RUN.unchecked if (machine := isinstance(error, MachineError)) else RUN.fails
    return entry, [say(f"{name} at {profile}", error.message, error.remedy, machine=machine)]


def examine(session: Session, run: Run, preset: Preset) -> Examination:
    report, workload = run.report, session.registry.workload(run.recipe.workload)
    sealed, verified = check_seal(run.folder, run.path)
    graded = session.grader.grade(Run(run.path, sealed), witnessed=True) if sealed else RunGrade(())
    findings = [finding for finding in (*verified, *graded.findings) if finding.blocking]
    findings = findings or [RUN.passes(run.path, "It ran, verifies and passes grading.")]
    profile = workload.profile(report.profile)
    budget, seconds = profile and profile.runtime_budget_seconds, report.performance.seconds
    if budget and seconds > budget:  # a warning, since a busy machine is no fault of the workload
        findings.append(BUDGET.warns(run.path, f"It took {seconds:.1f} s, and its budget is {budget:g} s."))
    if preset == "release" and graded.public:
        findings.append(_complete(run))
    problems = tuple(finding.message for finding in findings if finding.blocking)
    shown = (
        "workload",
        "profile",
        "data_mode",
        "quality",
        "reference_protocol",
        "verified_baseline",
        "checkpoint_provenance",
    )
    entry = ValidatedRun(
        **{name: getattr(report, name) for name in shown},
        path=run.folder.absolute(),
        passed=not problems,
        problems=problems,
        status=workload.public.status,
        public=graded.public and not problems,
        seconds=seconds,
        runtime_budget_seconds=budget,
        datasets=tuple(
            DatasetTerms(**data.model_dump(include=set(DatasetTerms.model_fields)))
            for data in report.datasets
        ),
    )
    return entry, findings


def _complete(run: Run) -> Finding:
    if lacking := list(_lacking(run.report)):
        remedy = "`mlperf audit --policy public` says why."
        return COMPLETE.fails(run.path, f"Its reports show no {' and no '.join(lacking)}.", remedy)
    return COMPLETE.passes(run.path, "It has all its artifacts, and they show what it rests on.")


def _lacking(report: Report) -> Iterator[str]:
    if report.public.status == "score-bearing":
        if report.reference_protocol is None:
            yield "reference protocol"
        if report.verified_baseline is None:
            yield "verified baseline"
    lineage = report.checkpoint_provenance
    if lineage and lineage.source_workload == report.quality_dependency and not lineage.verified_baseline:
        yield f"verified baseline of {lineage.source_workload}"


def journal_path(session: Session, preset: Preset) -> Path:
    return session.output_dir / f".validation-{preset}.unfinished"


def note(journal: Path, run: Run) -> None:
    with journal.open("a", encoding="utf-8") as file:
        file.write(f"{run.folder.name}\n")


def left_over(session: Session, journal: Path) -> Iterator[Run]:
    """The runs that an interrupted validation noted in its journal and that can be reused, newest first."""
    names = reversed(read_text(journal).splitlines() if journal.exists() else [])
    return reusable_runs((session.output_dir / Path(name).name for name in names), [session.signer])


def is_current(session: Session, run: Run, recipe: Recipe) -> bool:
    """Whether running it again now would state the same terms: target, status, protocol and baseline."""
    if run.recipe.replace(checkpoint=None) != recipe or run.report.harness != __version__:
        return False
    shown = {recipe.workload: run.report.verified_baseline} if recipe.profile == "max" else {}
    if lineage := run.report.checkpoint_provenance:
        shown[lineage.source_workload] = lineage.verified_baseline
    return all(baseline == verified_baseline(session.registry, name) for name, baseline in shown.items())


def validate(session: Session, preset: Preset, cases: Sequence[Case]) -> Validation:
    open_output_dir(session.output_dir)
    for earlier in report_paths(session.output_dir, preset):  # or an interruption would leave an old verdict
        earlier.unlink(missing_ok=True)
    order = {case: index for index, case in enumerate(cases)}
    examined = sorted(_examine_all(session, preset, cases), key=lambda found: order.get(_case(found), -1))
    examined = [
        _with_spread(session, preset, found) if _case(found) in cases else found for found in examined
    ]
    findings = []
    if preset == "release":  # last, so that the wheel has any spread that was just stored
        from mlperf_harness.commands.validation.wheel import wheel_finding

        findings.append(wheel_finding(session.registry))
    validation = Validation(
        title=f"Validation ({preset})",
        preset=preset,
        findings=(*(finding for _, found in examined for finding in found), *findings),
        runs=tuple(entry for entry, _ in examined),
    )
    write_validation(validation, session.output_dir, preset)
    if not any(finding.values.get("machine") for finding in validation.findings):  # else it is unfinished
        journal_path(session, preset).unlink(missing_ok=True)
    return validation


def _case(found: Examination) -> Case:
    return found[0].workload, found[0].profile


def _with_spread(session: Session, preset: Preset, found: Examination) -> Examination:
    """Add the spread to a case that passed, if the preset measures it."""
    entry, findings = found
    if not (entry.passed and has_spread(session.registry, preset, _case(found))):
        return found
    journal, recipe = journal_path(session, preset), plan_workload(session.registry, *_case(found)).recipe

    def check(run: Run) -> tuple[str, ...]:
        note(journal, run)
        return examine(session, run, preset)[0].problems

    made = [
        run for run in left_over(session, journal) if run.report.passed and is_current(session, run, recipe)
    ]
    if session.scheduler:  # a cluster made the oldest beside other workloads
        made = made[:-1]
    spread, finding = measure_spread(session, entry.workload, made[::-1], check)
    if finding.blocking:
        entry = entry.replace(passed=False, public=False, problems=(finding.message,))
    return entry.replace(spread=spread), [*findings, finding]


def _examine_all(session: Session, preset: Preset, cases: Sequence[Case]) -> Iterator[Examination]:
    journal = journal_path(session, preset)
    earlier, plans = list(left_over(session, journal)), []
    for case in cases:
        try:
            plan = plan_workload(session.registry, *case)
            again = (
                examine(session, run, preset) for run in earlier if is_current(session, run, plan.recipe)
            )
            if reused := next((found for found in again if found[0].passed), None):
                say(f"{case[0]} at {case[1]} is taken from the interrupted validation.")
                yield reused[0].replace(reused=True), reused[1]
                continue
            _cache_inputs(session, plan)
            plans.append(plan)
        except HarnessError as error:
            yield unfinished(session.registry, case, error)
    for done in run_plans(session, plans):
        case = (done.job.plan.recipe.workload, done.job.plan.recipe.profile)
        if done.run:
            note(journal, done.run)
            found = examine(session, done.run, preset)
        else:
            found = unfinished(session.registry, case, done.error or CheckError("It gave no result."))
        say(f"{case[0]} at {case[1]}: {'passed' if found[0].passed else 'FAILED'}")
        yield found


def _cache_inputs(session: Session, plan: Plan) -> None:
    """Ahead of the runs, where data that cannot be had would stop them all. Workers fetch their own."""
    ancestors(session.registry, plan.recipe.workload)  # which refuses a circle
    for needed in with_sources(session.registry, [plan]):
        for item in () if session.scheduler else needed.recipe.inputs:
            cache_input(item, Origins(session.setting.mirrors, needed.local_data))

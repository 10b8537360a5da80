"""Run a preset to its end, past failures, and from where an interrupted validation stopped."""

from collections.abc import Iterator, Sequence

from mlperf_harness.console import say
from mlperf_harness.data.fetch import Origins, fetch_input
from mlperf_harness.errors import CheckError, HarnessError
from mlperf_harness.evidence.protocol import ancestors
from mlperf_harness.plan.folder import Plan
from mlperf_harness.plan.from_registry import plan_workload
from mlperf_harness.result.output_dir import open_output_dir
from mlperf_harness.runner.session import Session
from mlperf_harness.runner.workloads import run_plans, with_sources
from mlperf_harness.validate.examine import Examined, examine, unfinished
from mlperf_harness.validate.export import report_paths, write_validation
from mlperf_harness.validate.journal import is_current, journal_path, left_over, note
from mlperf_harness.validate.model import Validation
from mlperf_harness.validate.presets import Case, Preset


def validate(session: Session, preset: Preset, cases: Sequence[Case]) -> Validation:
    open_output_dir(session.output_dir)
    for earlier in report_paths(session.output_dir, preset):  # or an interruption would leave an old verdict
        earlier.unlink(missing_ok=True)
    findings = []
    if preset == "release":
        from mlperf_harness.validate.wheel import wheel_finding

        findings.append(wheel_finding(session.registry))
    order = {case: index for index, case in enumerate(cases)}
    examined = sorted(_examine_all(session, preset, cases), key=lambda found: order.get(_case(found), -1))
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


def _case(found: Examined) -> Case:
    return found[0].workload, found[0].profile


def _examine_all(session: Session, preset: Preset, cases: Sequence[Case]) -> Iterator[Examined]:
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
            _fetch_inputs(session, plan)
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


def _fetch_inputs(session: Session, plan: Plan) -> None:
    """Ahead of the runs, where data that cannot be had would stop them all. Workers fetch their own."""
    ancestors(session.registry, plan.recipe.workload)  # which refuses a circle
    for needed in with_sources(session.registry, [plan]):
        for item in () if session.scheduler else needed.recipe.inputs:
            fetch_input(item, Origins(session.setting.mirrors, needed.local_data))

"""Run jobs to the end, here or on the session's cluster, and turn each into a signed run folder."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from mlperf_harness.execution.advice import broken_rule
from mlperf_harness.execution.execute import LocalRunner, RunSettings, execute, require_device
from mlperf_harness.execution.reuse import StageStore
from mlperf_harness.execution.session import (
    Job,
    RunOutcome,
    Session,
    execute_remotely,
    run_instances_remotely,
)
from mlperf_harness.execution.stages import Runner, execute_stages
from mlperf_harness.execution.unfinished import keep_unfinished
from mlperf_harness.formats.base import value_digest
from mlperf_harness.formats.datasets import how_to_declare
from mlperf_harness.formats.errors import CheckError, HarnessError, InputError, LimitError
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.report import Baseline, Observation
from mlperf_harness.formats.scores import Score
from mlperf_harness.host.console import say
from mlperf_harness.host.scratch import scratch
from mlperf_harness.registry.evidence import verified_baseline
from mlperf_harness.results.derived import write_derived
from mlperf_harness.results.output_dir import fresh_name, open_output_dir, publish_copy, require_room
from mlperf_harness.results.plan import Plan
from mlperf_harness.results.record import checkpoint_provenance, make_report, sign_run
from mlperf_harness.results.run import Run, open_source
from mlperf_harness.results.scoring.judge import judge
from mlperf_harness.results.scoring.raw import RawOutputs
from mlperf_harness.trust.agreement import given_files
from mlperf_harness.trust.old_results import copied_outputs
from mlperf_harness.trust.segments import has_segments


def run_jobs(session: Session, jobs: Iterable[Job]) -> Iterator[RunOutcome]:
    """Run jobs here or on the session's cluster, and yield the outcome of each.

    A workload that fails does not stop the others, but a machine that cannot go on does. A cluster gives its
    results in the order in which they end.
    """
    open_output_dir(session.output_dir)
    _ = session.key  # a bad key or output folder should not cost a whole run
    if session.scheduler is None:
        yield from (_run_here(session, job) for job in jobs)
        return
    jobs = list(jobs)
    if whole := [job for job in jobs if not job.plan.recipe.stages]:
        yield from _run_remotely(session, session.scheduler, whole)
    yield from (_run_stages(session, job, session.setting) for job in jobs if job.plan.recipe.stages)


def _run_here(session: Session, job: Job) -> RunOutcome:
    require_device(job.plan.recipe.device)
    setting = replace(session.setting, exclusive=True) if job.sweep else session.setting
    if job.plan.recipe.stages:
        return _run_stages(session, job, setting)
    _require_room(session, job)
    with scratch() as work:
        return conclude(session, job, work, lambda: execute(job.plan, session.engine, setting, work))


def _run_remotely(session: Session, scheduler: str, jobs: Sequence[Job]) -> Iterator[RunOutcome]:
    _require_room(session, jobs[0])
    for returned in execute_remotely(scheduler, [job.plan for job in jobs], session.setting):
        yield conclude(session, jobs[returned.index], returned.work, returned.observation)


def _run_stages(session: Session, job: Job, setting: RunSettings) -> RunOutcome:
    """This machine keeps the account of a job's stages, wherever their instances run."""
    _require_room(session, job)
    store = _stage_store(session, job)
    with scratch() as work:
        runner: Runner = LocalRunner(lambda: session.engine, setting, work)
        if session.scheduler:
            runner = partial(run_instances_remotely, session.scheduler, setting)
        outcome = conclude(
            session, job, work, lambda: execute_stages(job.plan, runner, setting.mirrors, work, store)
        )
    if store and outcome.run:
        store.release(outcome.run.report)
    return outcome


def _stage_store(session: Session, job: Job) -> StageStore | None:
    """A training in segments is too long to lose, so even a job that reuses nothing keeps what it has finished.

    A point of a sweep, or a rerun, then goes on from its own interrupted attempt, and from nothing else.
    """
    recipe = job.plan.recipe
    if job.reuse:
        return session.stage_store(recipe)
    if not has_segments(recipe):
        return None
    attempt = ""
    if job.rescore:
        attempt = value_digest(
            [job.rescore.signed.statement, recipe.execution_digest, session.setting.engine]
        )
    elif job.sweep:
        attempt = value_digest([job.sweep.sweep, job.sweep.axes, job.sweep.repetition])
    return session.stage_store(recipe, reuses=False, attempt=attempt)


def _require_room(session: Session, job: Job) -> None:
    require_room(session.output_dir, sum(path.stat().st_size for path in job.plan.files.values()))


def conclude(session: Session, job: Job, work: Path, observe: Callable[[], Observation]) -> RunOutcome:
    """Publish the run that `observe` leaves in `work`. Whatever goes wrong, keep what its steps wrote."""
    try:
        return record_run(session, job, observe(), work)
    except BaseException as error:
        kept = keep_unfinished(job.plan.recipe, work / "run", session.output_dir)
        if not isinstance(error, CheckError):
            if kept:
                _name_folder(error, kept)
            raise
        error.remedy = error.remedy or _advice(job.plan, error)
        return RunOutcome(job, error=error, unfinished=kept)


def _name_folder(error: BaseException, kept: Path) -> None:
    """A caller in Python, or one that reads JSON, sees the error and none of our messages."""
    sentence = f"The run's work is kept in {kept}."
    if isinstance(error, HarnessError):
        error.remedy = f"{error.remedy} {sentence}".strip()
    else:
        error.add_note(sentence)


def _advice(plan: Plan, error: CheckError) -> str:
    """Name the rule of ours that a failed step may have met. The error ends with the step's last lines."""
    printed = error.message.partition("\n")[2]
    if isinstance(error, LimitError) or "failed with exit code" not in error.message:
        return ""
    if "Read-only file system" in printed:
        for item in plan.recipe.inputs:
            if item.at and not item.writable and item.at.rpartition("/")[2] in printed:
                return f"The dataset {item.id} is read-only. For a copy, give it `writable: true` in datasets.yaml."
    rule = broken_rule(plan, printed) or _left_out_model(plan, printed)
    return " ".join(filter(None, [_stale_target(plan.recipe, printed), rule]))


def _stale_target(recipe: Recipe, printed: str) -> str:
    """Say why make ran a rule that it would have skipped in the author's own folder."""
    for target in re.findall(r"make(?:\[\d+])?: \*\*\* \[(?:[^]]*?: )?([^]]+?)/?]", printed):
        for name in (*recipe.code, *recipe.folders) if recipe.version > 1 else ():
            above, found, _ = f"/{name}/".partition(f"/{target}/")
            if found:
                path = f"{above}/{target}"[1:]
                return (
                    f"make tried to remake {path}, because a target that was sealed as code counts as stale."
                    f" If the run should use it as it is, {how_to_declare(path)}"
                )
    return ""


def _left_out_model(plan: Plan, printed: str) -> str:
    if not plan.left_out_models:
        return ""
    # Many loaders print only a folder, or no name at all.
    name = max(plan.left_out_models, key=lambda name: [part in printed for part in name.split("/")[::-1]])
    others = f" So were {len(plan.left_out_models) - 1} more." if len(plan.left_out_models) > 1 else ""
    folder = next((folder for folder in plan.recipe.folders if f"{name}/".startswith(f"{folder}/")), None)
    afresh = (
        f" If the script resumes whenever {folder}/ exists, remove that folder to train afresh."
        if folder
        else ""
    )
    return (
        f"{name} was left out, because a stored model could stand in for training.{others}{afresh}"
        f" If the run needs it, {how_to_declare(plan.left_out_models[name])}"
    )


def record_run(session: Session, job: Job, seen: Observation, work: Path) -> RunOutcome:
    """Score, sign, grade and publish the run that `execute` left in `work`, where its files also stay."""
    recipe, draft = job.plan.recipe, work / "run"
    name = fresh_name(recipe.workload, recipe.profile)
    labels = {item.id: work / "labels" / item.id for item in recipe.inputs if item.prepare}
    write_derived(recipe, draft)
    report = make_report(recipe, seen, draft, labels).replace(
        sweep=job.sweep, verified_baseline=_baseline(session, recipe) if recipe.profile == "max" else None
    )
    if recipe.checkpoint:
        source = open_source(draft, name, recipe)
        lineage = checkpoint_provenance(recipe, source, _baseline(session, source.recipe))
        report = report.replace(checkpoint_provenance=lineage)
    run = sign_run(draft, name, recipe, report, session.key)
    (draft / "grade.json").write_bytes(session.grader.grade(run, labels).check().to_json())
    publish_copy(draft, open_output_dir(session.output_dir) / name)
    if not (job.rescore or session.is_trying):  # a rerun's verdict says the same
        _warn_of_copies(run)
    published = Run(name, replace(run.sealed, folder=session.output_dir / name))
    return RunOutcome(job, published, rescored=_rescored(job.rescore, labels) if job.rescore else None)


def _warn_of_copies(run: Run) -> None:
    """Tell the author now what a reviewer would be told later."""
    judged = {*run.report.deterministic_outputs, *(metric.file for metric in run.recipe.metrics.values())}
    copies = copied_outputs(run.signed, given_files(run.recipe, run.report.datasets))
    for name in sorted(name for name in copies if name in judged)[:3]:
        say(f"{name} is {copies[name]}, so `mlperf reproduce` will not count it as evidence.")


def _rescored(run: Run, labels: Mapping[str, Path]) -> Score:
    try:
        raw = run.raw(labels)
    except InputError:  # its logs are unreadable, so no metric that needs them can hold
        raw = RawOutputs(run.folder / "outputs", labels, ())
    return judge(run.recipe.metrics, run.recipe.quality_target, raw)


def _baseline(session: Session, recipe: Recipe) -> Baseline | None:
    return verified_baseline(session.registry, recipe.workload, recipe.code_digest)

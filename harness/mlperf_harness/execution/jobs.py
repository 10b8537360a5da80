"""Run jobs to the end, here or on the session's cluster, and turn each into a signed run folder."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mlperf_harness.execution.execute import execute, require_device
from mlperf_harness.execution.session import Job, RunOutcome, Session, execute_remotely
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.report import Baseline, Observation
from mlperf_harness.formats.scores import Score
from mlperf_harness.host.console import say
from mlperf_harness.host.files import list_tree
from mlperf_harness.host.scratch import scratch
from mlperf_harness.registry.evidence import verified_baseline
from mlperf_harness.results.output_dir import fresh_name, open_output_dir, publish
from mlperf_harness.results.record import checkpoint_provenance, make_report, sign_run
from mlperf_harness.results.run import Run, open_source
from mlperf_harness.results.scoring.judge import judge
from mlperf_harness.results.scoring.raw import RawOutputs


def run_jobs(session: Session, jobs: Iterable[Job]) -> Iterator[RunOutcome]:
    """A workload that fails does not stop the others. A machine that cannot go on does.

    A cluster gives its results in the order in which they end.
    """
    open_output_dir(session.output_dir)
    _ = session.key  # a bad key or output folder should not cost a whole run
    if session.scheduler is None:
        yield from (_run_here(session, job) for job in jobs)
    elif jobs := list(jobs):
        yield from _run_remotely(session, session.scheduler, jobs)


def _run_here(session: Session, job: Job) -> RunOutcome:
    require_device(job.plan.recipe.device)
    setting = replace(session.setting, exclusive=True) if job.sweep else session.setting
    with scratch() as work:
        outcome: Observation | CheckError
        try:
            outcome = execute(job.plan, session.engine, setting, work)
        except CheckError as error:
            outcome = error
        except BaseException:
            _keep_logs(session, job, work)
            raise
        return _conclude(session, job, outcome, work)


def _run_remotely(session: Session, scheduler: str, jobs: Sequence[Job]) -> Iterator[RunOutcome]:
    for returned in execute_remotely(scheduler, [job.plan for job in jobs], session.setting):
        yield _conclude(session, jobs[returned.index], returned.outcome, returned.work)


def _conclude(session: Session, job: Job, outcome: Observation | CheckError, work: Path) -> RunOutcome:
    if isinstance(outcome, CheckError):
        _keep_logs(session, job, work)
        return RunOutcome(job, error=outcome)
    try:
        return record_run(session, job, outcome, work)
    except CheckError as error:
        return RunOutcome(job, error=error)


def _keep_logs(session: Session, job: Job, work: Path) -> None:
    with suppress(OSError):  # a full disk must not hide the first error
        keep_logs(session, job, work / "run/logs")


def record_run(session: Session, job: Job, seen: Observation, work: Path) -> RunOutcome:
    """`work` is as `execute` left it."""
    recipe = job.plan.recipe
    name = fresh_name(recipe.workload, recipe.profile)
    labels = {item.id: work / "labels" / item.id for item in recipe.inputs if item.prepare}
    with scratch(open_output_dir(session.output_dir)) as staging:
        draft = Path(shutil.move(work / "run", staging / name))
        report = make_report(recipe, seen, draft, labels).replace(
            sweep=job.sweep, verified_baseline=_baseline(session, recipe) if recipe.profile == "max" else None
        )
        if recipe.checkpoint:
            source = open_source(draft, name, recipe)
            lineage = checkpoint_provenance(recipe, source, _baseline(session, source.recipe))
            report = report.replace(checkpoint_provenance=lineage)
        run = sign_run(draft, name, recipe, report, session.key)
        (draft / "grade.json").write_bytes(session.grader.grade(run, labels).check().to_json())
        publish(draft, session.output_dir / name)
    published = Run(name, replace(run.sealed, folder=session.output_dir / name))
    return RunOutcome(job, published, rescored=_rescored(job.rescore, labels) if job.rescore else None)


def _rescored(run: Run, labels: Mapping[str, Path]) -> Score:
    try:
        raw = run.raw(labels)
    except InputError:  # its logs are unreadable, so no metric that needs them can hold
        raw = RawOutputs(run.folder / "outputs", labels, ())
    return judge(run.recipe.metrics, run.recipe.quality_target, raw)


def _baseline(session: Session, recipe: Recipe) -> Baseline | None:
    return verified_baseline(session.registry, recipe.workload, recipe.code_digest)


def keep_logs(session: Session, job: Job, logs: Path) -> None:
    """A run that did not finish gets no run folder, only its logs."""
    if logs.is_dir() and list_tree(logs).files:
        recipe = job.plan.recipe
        kept = (
            open_output_dir(session.output_dir) / "unfinished" / fresh_name(recipe.workload, recipe.profile)
        )
        shutil.copytree(logs, kept)
        say(f"The logs of the unfinished run are in {kept}.")

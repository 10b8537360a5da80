"""Run jobs to the end, on this machine or on the session's cluster."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mlperf_harness.errors import CheckError
from mlperf_harness.files.scratch import scratch
from mlperf_harness.result.output_dir import open_output_dir
from mlperf_harness.run.execute import Observation, execute, require_device
from mlperf_harness.runner.record import keep_logs, record_run
from mlperf_harness.runner.remote import execute_remotely
from mlperf_harness.runner.session import Done, Job, Session


def run_jobs(session: Session, jobs: Iterable[Job]) -> Iterator[Done]:
    """A workload that fails does not stop the others. A machine that cannot go on does.

    A cluster gives its results in the order in which they end.
    """
    open_output_dir(session.output_dir)
    _ = session.key  # a bad key or output folder should not cost a whole run
    if session.scheduler is None:
        yield from (_run_here(session, job) for job in jobs)
    elif jobs := list(jobs):
        yield from _run_remotely(session, session.scheduler, jobs)


def _run_here(session: Session, job: Job) -> Done:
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


def _run_remotely(session: Session, scheduler: str, jobs: Sequence[Job]) -> Iterator[Done]:
    for returned in execute_remotely(scheduler, [job.plan for job in jobs], session.setting):
        yield _conclude(session, jobs[returned.index], returned.outcome, returned.work)


def _conclude(session: Session, job: Job, outcome: Observation | CheckError, work: Path) -> Done:
    if isinstance(outcome, CheckError):
        _keep_logs(session, job, work)
        return Done(job, error=outcome)
    try:
        return record_run(session, job, outcome, work)
    except CheckError as error:
        return Done(job, error=error)


def _keep_logs(session: Session, job: Job, work: Path) -> None:
    with suppress(OSError):  # a full disk must not hide the first error
        keep_logs(session, job, work / "run/logs")

"""Run jobs to the end."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from mlperf_harness.errors import CheckError
from mlperf_harness.files.scratch import scratch
from mlperf_harness.result.output_dir import open_output_dir
from mlperf_harness.run.execute import execute, require_device
from mlperf_harness.runner.record import keep_logs, record_run
from mlperf_harness.runner.session import Done, Job, Session


def run_jobs(session: Session, jobs: Iterable[Job]) -> Iterator[Done]:
    """A workload that fails does not stop the others. A machine that cannot go on does."""
    open_output_dir(session.output_dir)
    _ = session.key  # a bad key or output folder should not cost a whole run
    for job in jobs:
        require_device(job.plan.recipe.device)
        try:
            with scratch() as work:
                try:
                    seen = execute(job.plan, session.engine, session.setting, work)
                except BaseException:
                    with suppress(OSError):  # a full disk must not hide the first error
                        keep_logs(session, job, work / "run/logs")
                    raise
                done = record_run(session, job, seen, work)
        except CheckError as error:
            done = Done(job, error=error)
        yield done

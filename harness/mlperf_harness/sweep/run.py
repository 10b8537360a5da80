"""Run the jobs of sweeps that the output folder does not yet hold."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from mlperf_harness.console import say
from mlperf_harness.errors import CheckError
from mlperf_harness.files.scratch import cache_lock
from mlperf_harness.model import value_digest
from mlperf_harness.render.numbers import seconds
from mlperf_harness.result.run import Run
from mlperf_harness.runner.jobs import run_jobs
from mlperf_harness.runner.lineage import with_lineage
from mlperf_harness.runner.session import Done, Job, Session
from mlperf_harness.sweep.axes import label
from mlperf_harness.sweep.earlier import earlier_runs, finished
from mlperf_harness.sweep.plan import Sweep


@dataclass
class Swept:
    outcomes: list[Done] = field(default_factory=list)
    """Of every job, and of any checkpoint's source that had to be run."""
    resumed: set[Job] = field(default_factory=set)
    runs: list[Run] = field(default_factory=list)
    """All that the output folder holds of these sweeps."""
    left_out: int = 0
    """Jobs for a GPU that is not there."""


def run_sweeps(session: Session, sweeps: Sequence[Sweep]) -> Swept:
    """Without a GPU, a sweep over both devices leaves out its GPU points, and one with no others is refused."""
    if any("cpu" not in sweep.bases for sweep in sweeps):
        session.require_device("cuda")
    swept = Swept()
    with ExitStack() as stack:
        for name in sorted(value_digest([str(session.output_dir.resolve()), sweep.id]) for sweep in sweeps):
            stack.enter_context(cache_lock(name, "running the same sweep"))
        # Workloads that take weights come second, and may find them among the runs of the first.
        for takes_weights in (False, True):
            stage = [sweep for sweep in sweeps if bool(sweep.workload.shared_checkpoint) == takes_weights]
            jobs = [job for sweep in stage for job in _unfinished(session, sweep, swept)]
            for count, done in enumerate(run_jobs(session, jobs), 1):
                say(f"[{count}/{len(jobs)}] {_describe(done.job)}: {_ending(done)}")
                swept.outcomes.append(done)
                swept.runs += [done.run] if done.run else []
    return swept


def _unfinished(session: Session, sweep: Sweep, swept: Swept) -> list[Job]:
    name = sweep.base.recipe.workload
    if sweep.workload.shared_checkpoint:
        try:
            bases = {d: with_lineage(session, p, swept.outcomes.append) for d, p in sweep.bases.items()}
        except CheckError as error:
            say(f"error: {error}")
            swept.outcomes += [Done(job, error=error) for job in sweep.jobs]
            return []
        sweep = replace(sweep, bases=bases)
    earlier = earlier_runs(session, sweep.base.recipe)
    done = finished(sweep.jobs, earlier)
    swept.runs += [run for run in earlier if run.report.sweep and run.report.sweep.sweep == sweep.id]
    swept.outcomes += [Done(job, run) for job, run in done.items()]
    swept.resumed.update(done)
    due = [job for job in sweep.jobs if job not in done]
    jobs = [job for job in due if job.plan.recipe.device == "cpu" or session.has_gpu]
    if left_out := len(due) - len(jobs):
        say(f"There is no GPU, so the points of {name} with device=cuda are left out.")
        swept.left_out += left_out
    say(f"Sweep {sweep.id} of {name}: {len(jobs):,} to run, and {len(done):,} already finished.")
    return jobs


def _describe(job: Job) -> str:
    assert job.sweep
    point = {**job.sweep.axes, "seed": job.plan.recipe.seed, "repetition": job.sweep.repetition}
    return f"{job.plan.recipe.workload} {label(point)}"


def _ending(done: Done) -> str:
    if done.run is None:
        return f"error: {done.error}"
    report = done.run.report
    took = seconds(report.performance.seconds)
    return f"passed in {took}" if report.passed else f"NOT PASSED in {took}. {' '.join(report.problems)}"

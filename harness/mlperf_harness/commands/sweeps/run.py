"""Run the jobs of sweeps that the output folder does not yet hold, or estimate how long they will take."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from mlperf_harness.commands.sweeps.axes import label
from mlperf_harness.commands.sweeps.plan import Sweep
from mlperf_harness.execution.jobs import run_jobs
from mlperf_harness.execution.session import Job, RunOutcome, Session
from mlperf_harness.execution.workloads import with_lineage
from mlperf_harness.formats.base import value_digest
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.report import SweepPoint
from mlperf_harness.formats.sweep import Estimate
from mlperf_harness.host.console import say
from mlperf_harness.host.keys import load_trust
from mlperf_harness.host.scratch import cache_lock
from mlperf_harness.results.render.numbers import seconds
from mlperf_harness.results.run import Run, earlier_folders, reusable_runs


def earlier_runs(session: Session, recipe: Recipe) -> list[Run]:
    """The output folder's intact runs of this workload and profile that a trusted key signed, newest first."""
    runs = reusable_runs(
        earlier_folders(session.output_dir, recipe), load_trust(key=session.key_source).names
    )
    return [
        run for run in runs if (run.recipe.workload, run.recipe.profile) == (recipe.workload, recipe.profile)
    ]


def _work(recipe: Recipe, *ignored: str) -> str:
    return value_digest(recipe.execution() | dict.fromkeys(ignored))


def finished(jobs: Sequence[Job], runs: Sequence[Run], *, any_checkpoint: bool = False) -> dict[Job, Run]:
    """Match each job with the earlier run that has already done it, if there is one.

    A run that missed its target is finished too: trying until it passes would bias the sample.
    """

    def slot(point: SweepPoint, recipe: Recipe) -> tuple[str, int, str]:
        return point.sweep, point.repetition, _work(recipe, *["checkpoint"] * any_checkpoint)

    slots = {slot(run.report.sweep, run.recipe): run for run in runs if run.report.sweep}
    found = {job: slots.get(slot(job.sweep, job.plan.recipe)) for job in jobs if job.sweep and slots}
    return {job: run for job, run in found.items() if run}


def estimates(session: Session, sweep: Sweep) -> dict[Job, Estimate]:
    runs = earlier_runs(session, sweep.base.recipe)
    done = finished(sweep.jobs, runs, any_checkpoint=True)  # a dry run trains no checkpoint
    times = defaultdict(list)
    for run in runs:
        times[_work(run.recipe, "seed", "checkpoint")].append(run.report.performance.seconds)
    profile = sweep.workload.profile(sweep.base.recipe.profile)
    if runs:
        typical = statistics.median(run.report.performance.seconds for run in runs)
        rough = Estimate(seconds=typical, source="earlier runs of other points")
    elif profile and profile.runtime_budget_seconds:
        rough = Estimate(seconds=profile.runtime_budget_seconds, source="the runtime budget")
    else:
        rough = Estimate(seconds=None, source="nothing")

    def estimate(job: Job) -> Estimate:
        if job in done:
            return Estimate(seconds=0, source="finished")
        own = times.get(_work(job.plan.recipe, "seed", "checkpoint")) if times else None
        return Estimate(seconds=statistics.median(own), source="earlier runs of the point") if own else rough

    return {job: estimate(job) for job in sweep.jobs}


@dataclass
class SweepOutcome:
    outcomes: list[RunOutcome] = field(default_factory=list)
    """Of every job, and of any checkpoint's source that had to be run."""
    resumed: set[Job] = field(default_factory=set)
    runs: list[Run] = field(default_factory=list)
    """All that the output folder holds of these sweeps."""
    left_out: int = 0
    """Jobs for a GPU that is not there."""


def run_sweeps(
    session: Session, sweeps: Sequence[Sweep], on_run: Callable[[RunOutcome], object] = lambda done: None
) -> SweepOutcome:
    """Run the jobs of some sweeps that are not yet finished.

    Without a GPU, a sweep over both devices leaves out its GPU points, and one that has only GPU points is refused.
    """
    if any("cpu" not in sweep.bases for sweep in sweeps):
        session.require_device("cuda")
    swept = SweepOutcome()
    with ExitStack() as stack:
        for name in sorted(value_digest([str(session.output_dir.resolve()), sweep.id]) for sweep in sweeps):
            stack.enter_context(cache_lock(name, "running the same sweep"))
        # Workloads that take weights come second, and may find them among the runs of the first.
        for takes_weights in (False, True):
            stage = [sweep for sweep in sweeps if bool(sweep.workload.shared_checkpoint) == takes_weights]
            jobs = [job for sweep in stage for job in _unfinished(session, sweep, swept)]
            for count, done in enumerate(run_jobs(session, jobs), 1):
                say(f"[{count}/{len(jobs)}] {_describe(done.job)}: {_ending(done)}")
                on_run(done)
                swept.outcomes.append(done)
                swept.runs += [done.run] if done.run else []
    return swept


def _unfinished(session: Session, sweep: Sweep, swept: SweepOutcome) -> list[Job]:
    name = sweep.base.recipe.workload
    if sweep.workload.shared_checkpoint:
        try:
            bases = {d: with_lineage(session, p, swept.outcomes.append) for d, p in sweep.bases.items()}
        except CheckError as error:
            say(f"error: {error}")
            swept.outcomes += [RunOutcome(job, error=error) for job in sweep.jobs]
            return []
        sweep = replace(sweep, bases=bases)
    earlier = earlier_runs(session, sweep.base.recipe)
    done = finished(sweep.jobs, earlier)
    swept.runs += [run for run in earlier if run.report.sweep and run.report.sweep.sweep == sweep.id]
    swept.outcomes += [RunOutcome(job, run) for job, run in done.items()]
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


def _ending(done: RunOutcome) -> str:
    if done.run is None:
        return f"error: {done.error}"
    report = done.run.report
    took = seconds(report.performance.seconds)
    return f"passed in {took}" if report.passed else f"NOT PASSED in {took}. {' '.join(report.problems)}"

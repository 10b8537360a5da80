"""The runs that an output folder already holds: which jobs they settle, and how long the rest may take."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from mlperf_harness.console import say
from mlperf_harness.errors import CheckError, HarnessError
from mlperf_harness.model import value_digest
from mlperf_harness.provenance.seal import check_seal
from mlperf_harness.provenance.trust import load_trust
from mlperf_harness.recipe.model import Recipe
from mlperf_harness.report.model import SweepPoint
from mlperf_harness.result.run import Run
from mlperf_harness.runner.session import Job, Session
from mlperf_harness.sweep.plan import Sweep


def earlier_runs(session: Session, recipe: Recipe) -> list[Run]:
    """Of this workload and profile, intact, and signed by a key that the user trusts."""
    trusted, runs = load_trust(key=session.key_source).names, []
    for folder in sorted(session.output_dir.glob(f"{recipe.workload}-{recipe.profile}-*/")):
        try:
            sealed, findings = check_seal(folder, folder.name)
            if sealed is None or sealed.kind != "run":
                raise CheckError(findings[-1].message)
            if sealed.signed.fingerprint not in trusted:
                raise CheckError(f"its signer, {sealed.signed.fingerprint}, is not trusted.")
            run = Run(folder.name, sealed)
            if (run.recipe.workload, run.report.profile) == (recipe.workload, recipe.profile):
                runs.append(run)
        except HarnessError as error:
            say(f"{folder} does not count as finished: {error.message}")
    return runs


def _work(recipe: Recipe, *ignored: str) -> str:
    return value_digest(recipe.execution() | dict.fromkeys(ignored))


def finished(jobs: Sequence[Job], runs: Sequence[Run], *, any_checkpoint: bool = False) -> dict[Job, Run]:
    """A run that missed its target is finished too: trying until it passes would bias the sample."""

    def slot(point: SweepPoint, recipe: Recipe) -> tuple[str, int, str]:
        return point.sweep, point.repetition, _work(recipe, *["checkpoint"] * any_checkpoint)

    slots = {slot(run.report.sweep, run.recipe): run for run in reversed(runs) if run.report.sweep}
    found = {job: slots.get(slot(job.sweep, job.plan.recipe)) for job in jobs if job.sweep and slots}
    return {job: run for job, run in found.items() if run}


@dataclass(frozen=True)
class Estimate:
    seconds: float | None
    source: Literal[
        "finished",
        "earlier runs of the point",
        "earlier runs of other points",
        "the runtime budget",
        "nothing",
    ]


def estimates(session: Session, sweep: Sweep) -> dict[Job, Estimate]:
    runs = earlier_runs(session, sweep.base.recipe)
    done = finished(sweep.jobs, runs, any_checkpoint=True)  # a dry run trains no checkpoint
    times = defaultdict(list)
    for run in runs:
        times[_work(run.recipe, "seed", "checkpoint")].append(run.report.performance.seconds)
    profile = sweep.workload.profile(sweep.base.recipe.profile)
    if runs:
        typical = statistics.median(run.report.performance.seconds for run in runs)
        rough = Estimate(typical, "earlier runs of other points")
    elif profile and profile.runtime_budget_seconds:
        rough = Estimate(profile.runtime_budget_seconds, "the runtime budget")
    else:
        rough = Estimate(None, "nothing")

    def estimate(job: Job) -> Estimate:
        if job in done:
            return Estimate(0, "finished")
        own = times.get(_work(job.plan.recipe, "seed", "checkpoint")) if times else None
        return Estimate(statistics.median(own), "earlier runs of the point") if own else rough

    return {job: estimate(job) for job in sweep.jobs}

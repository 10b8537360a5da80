"""Get a run for each seed that some tasks need, from the output folder or by running it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mlperf_harness.console import say
from mlperf_harness.errors import CheckError
from mlperf_harness.evidence.runs import functional_problems, own_run
from mlperf_harness.grade.rules import TARGET
from mlperf_harness.recipe.model import Recipe
from mlperf_harness.reference.tasks import Task
from mlperf_harness.result.run import Run
from mlperf_harness.runner.jobs import run_jobs
from mlperf_harness.runner.lineage import with_lineage
from mlperf_harness.runner.session import Job, Session


@dataclass
class Gathered:
    runs: dict[int, Run] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def gather(session: Session, tasks: Sequence[Task]) -> dict[str, Gathered]:
    """By workload. A check never reuses a run, since its whole point is to make one."""
    found = {task.protocol.workload: Gathered() for task in tasks}
    plans = []
    for task in (task for task in tasks if task.seeds):
        try:
            plan = with_lineage(session, task.protocol.plan, lambda done: None)
            plans += [(task, plan.changed(seed=seed)) for seed in task.seeds]
        except CheckError as error:
            found[task.protocol.workload].problems.append(error.message)
    jobs = []
    for task, plan in plans:
        if task.action != "check" and (run := _reusable(session, plan.recipe)):
            say(f"Seed {plan.recipe.seed} of {plan.recipe.workload} is taken from {run.folder}.")
            found[plan.recipe.workload].runs[plan.recipe.seed] = run
        else:
            jobs.append(Job(plan))
    for done in run_jobs(session, jobs) if jobs else ():
        recipe = done.job.plan.recipe
        if problem := _unfit(session, done.run) if done.run else str(done.error):
            found[recipe.workload].problems.append(f"Seed {recipe.seed}: {problem}")
        elif done.run:
            found[recipe.workload].runs[recipe.seed] = done.run
    return found


def _reusable(session: Session, recipe: Recipe) -> Run | None:
    wanted = (recipe.workload, recipe.profile, recipe.execution_digest, recipe.deterministic)
    for folder in sorted(session.output_dir.glob(f"{recipe.workload}-{recipe.profile}-*/"), reverse=True):
        if run := own_run(folder, session.key):
            found = run.recipe
            same = (found.workload, found.profile, found.execution_digest, found.deterministic) == wanted
            if same and not _unfit(session, run):
                return run
    return None


def _unfit(session: Session, run: Run) -> str:
    """Why a run cannot be evidence. Its target does not count, because the evidence is to set it."""
    graded = session.grader.grade(run)
    faults = [
        finding.message for finding in graded.findings if finding.blocking and finding.rule != TARGET.id
    ]
    faults += functional_problems(run.report)
    faults += functional_problems(graded.score) if graded.score else []
    return " ".join(dict.fromkeys(faults))

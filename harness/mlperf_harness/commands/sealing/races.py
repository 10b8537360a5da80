"""Settle a race between joblib's workers, which takes one variable and no change to the author's code."""

import re
from contextlib import ExitStack
from dataclasses import replace

from mlperf_harness.commands.reproduction.trials import Conditions, Trials
from mlperf_harness.commands.sealing.rerun import Rerun, check_by_rerun
from mlperf_harness.commands.sealing.subjects import InferredWorkload
from mlperf_harness.execution.downloads.recording import Permission
from mlperf_harness.execution.session import Session
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.host.console import say
from mlperf_harness.registry.carried import rerun_plan
from mlperf_harness.registry.inference.writing import write_registry
from mlperf_harness.registry.load import load_registry
from mlperf_harness.results.run import Run

_WORKERS = "JOBLIB_MULTIPROCESSING"
_USES_JOBLIB = re.compile(r"\b(joblib|n_jobs)\b")
_DELAYED_RUNS = 3


def sealed_without_race(
    subject: InferredWorkload, session: Session, failed: Rerun, allow_downloads: Permission
) -> tuple[Run, Rerun] | None:
    """Run again with joblib's tasks in order, if only a race kept the result from repeating.

    Returns the new run and its check, or None if that does not apply or does not help.
    """
    draft, kinds = subject.draft, {cause.kind for cause in failed.causes}
    is_race = kinds and kinds <= {"race", "race-or-addresses"}
    uses_joblib = any(map(_USES_JOBLIB.search, subject.project.needs.texts.values()))
    if not (is_race and uses_joblib) or _WORKERS in draft.env:
        return None
    draft.env[_WORKERS] = "0"
    draft.guess(f"A race changes the results, so {_WORKERS}=0 has joblib run its tasks one after another.")
    try:
        run = subject.signed_run(session, allow_downloads)
        session = replace(session, registry=load_registry(subject.home))
        rerun = check_by_rerun(session, run, wants_cause=False)
        if not rerun.problems and _repeats_under_delays(session, run):
            return run, rerun
    except CheckError as error:
        say(f"error: {error}")
    del draft.env[_WORKERS]
    draft.guess(f"That did not make it repeat, so {_WORKERS} is taken out again.")
    write_registry(draft, subject.home)
    return None


def _repeats_under_delays(session: Session, run: Run) -> bool:
    """This work is known to have raced, so one equal rerun could be luck."""
    plan, seconds = rerun_plan(run, session.registry), run.report.performance.seconds
    with ExitStack() as stack:
        trials = Trials(session, plan, seconds, run.report.deterministic_outputs, stack)
        delayed = (
            trials.run(Conditions(jitter=True), "with random delays, to see that the race is gone")
            for _ in range(_DELAYED_RUNS)
        )
        return not any(trials.differing(run, other) for other in delayed)

"""Say why a rerun's results differ from the original's, with further reruns where those can tell."""

import secrets
from collections.abc import Sequence
from contextlib import ExitStack

from mlperf_harness.commands.reproduction.diagnosis import find_causes, other_engine, wants_diagnosis
from mlperf_harness.commands.reproduction.trials import Conditions, Trials
from mlperf_harness.execution.session import Session
from mlperf_harness.formats.diagnosis import Diagnosis
from mlperf_harness.formats.errors import CheckError, HarnessError, MachineError
from mlperf_harness.formats.reproduction import Comparison
from mlperf_harness.host.console import say
from mlperf_harness.results.plan import Plan
from mlperf_harness.results.run import Run
from mlperf_harness.trust import repeats
from mlperf_harness.trust.outputs import listed
from mlperf_harness.trust.pairs import RunPair

_DAY = 86_400


def with_reason(
    session: Session, plan: Plan, runs: Sequence[Run], pair: RunPair, found: Comparison, choice: bool | None
) -> tuple[Comparison, HarnessError | None]:
    """Rerun a plan again if a yes hangs on it, or if the user wants a diagnosis.

    `runs` are the original and its rerun. The error is set if a rerun elsewhere could decide what is left open.
    A fault of this machine is raised if the verdict hangs on the rerun that it stopped.
    """
    original, rerun = runs
    same_recipe = original.recipe.execution_digest == rerun.recipe.execution_digest
    if not (same_recipe and (names := repeats.differences(pair))):
        return found, None
    seconds = rerun.report.performance.seconds
    is_at_stake = repeats.is_at_stake(pair, found)
    say(f"The rerun differs from the original in {listed(names)}.")
    if not is_at_stake and not (choice := wants_diagnosis(choice, seconds)):
        return found.replace(diagnosis=Diagnosis(runs=0)), None
    with ExitStack() as stack:
        watched = repeats.watched_outputs(pair)
        trials = Trials(session, plan, seconds, watched, stack, original.report.performance.seconds)
        engine = other_engine(session, original)
        try:
            varied = _what_varies(trials, pair, rerun, engine)
        except HarnessError as error:
            if is_at_stake and (not isinstance(error, CheckError) or error.uncertain):
                raise
            say(f"error: {error}")
            return _undecided(found, is_at_stake, "A further rerun, which was to show why, did not finish.")
        reruns = trials.count + 1
        if session.scheduler and repeats.unexplained(pair, varied):
            problem = "A cluster repeats these results, but cannot vary the clock. Reproduce it without --scheduler."
            return _undecided(found, is_at_stake, problem)
        causes = find_causes(trials, varied, engine) if varied and wants_diagnosis(choice, seconds) else ()
    diagnosis = Diagnosis(runs=trials.count, varied=tuple(sorted(varied)), causes=causes)
    sentences = [found.reason, *(cause.explanation for cause in causes)]
    if varied:
        sentences.insert(1, f"Reruns here differ from each other too, in {listed(sorted(varied))}.")
    found = found.replace(diagnosis=diagnosis, notes=(*(f"Remedy: {c.remedy}" for c in causes), *found.notes))
    if (refusal := repeats.refusal(pair, varied, reruns, engine)) is None:
        steady = (
            [] if varied else [f"{reruns} reruns here agree with each other, so no other cause was found."]
        )
        return found.replace(reason=" ".join([*sentences, *steady])), None
    verdict, rule, reason = refusal
    found = found.replace(reason=" ".join([*sentences, reason]))
    if not is_at_stake:
        return found, None
    return found.replace(verdict=verdict, rule=rule.id), MachineError(
        reason
    ) if rule is repeats.MACHINE else None


def awaits_diagnosis(result: Comparison) -> bool:
    """Whether a diagnosis could say more about a result than it says now."""
    found = result.diagnosis
    return found is not None and not found.causes and (not found.runs or bool(found.varied))


def _what_varies(trials: Trials, pair: RunPair, rerun: Run, engine: str | None) -> set[str]:
    """Rerun with everything changed at once, until the differences are explained or enough reruns agree."""
    varied: set[str] = set()
    while repeats.unexplained(pair, varied) and trials.count < repeats.reruns_needed(pair):
        conditions = Conditions(
            # Back, and into another year: a timed wait that we missed then ends early, and not never.
            clock_shift=-367 * _DAY - secrets.randbelow(300 * _DAY),
            # "Took 3 minutes" repeats on one machine. A fast clock may set off a timeout, so it is not tried first.
            clock_pace=trials.pace if trials.count == 1 else 1,
            jitter=True,
            pids=10 + secrets.randbelow(90),
            other_machine=True,
            other_allocator=trials.count % 2 == 0,
            engine=engine if trials.count == 1 else None,
        )
        varied |= trials.differing(rerun, trials.run(conditions, "to see whether the results repeat here"))
    return varied


def _undecided(found: Comparison, is_at_stake: bool, problem: str) -> tuple[Comparison, HarnessError | None]:
    reason = f"{found.reason} {problem}"
    if not is_at_stake:
        return found.replace(reason=reason), None
    reason += " That says nothing against the result."
    return found.replace(verdict="not-comparable", rule=repeats.REPEATS.id, reason=reason), MachineError(
        problem
    )

"""Find out why two runs of one plan differ: hold everything still, and then change one thing at a time."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace

from mlperf_harness.commands.reproduction.trials import (
    Conditions,
    Trials,
    differing,
    had_fixed_addresses,
    had_one_thread,
)
from mlperf_harness.containers.engine import open_engine
from mlperf_harness.execution.session import Session
from mlperf_harness.formats.diagnosis import Cause, CauseKind, Diagnosis
from mlperf_harness.formats.errors import CheckError, MachineError
from mlperf_harness.host.console import agrees, say
from mlperf_harness.results.plan import Plan
from mlperf_harness.results.render.numbers import seconds as as_seconds
from mlperf_harness.results.run import Run
from mlperf_harness.trust.outputs import listed
from mlperf_harness.trust.repeats import LOGGED_WEIGHTS

_USUAL_RUNS = 6
_HELD = Conditions(clock_start=1_600_000_000, clock_tick=1_000_000, fixed_addresses=True, pids=1)
# Each differs from _HELD in one thing. The two clocks share no digit of their dates, times or durations.
# Addresses come first: where they cannot be held still, any other change might seem to have their effect.
_CHANGES: Mapping[CauseKind, tuple[Conditions, str]] = {
    "addresses": (replace(_HELD, other_allocator=True), "other memory addresses"),
    "clock": (replace(_HELD, clock_start=1_555_555_555, clock_tick=1_700_003), "another clock"),
    "race": (replace(_HELD, jitter=True), "random delays to threads and processes"),
    "pids": (replace(_HELD, pids=37), "other process ids"),
    "machine": (replace(_HELD, other_machine=True), "another description of the machine"),
}
_UNDECLARE = "or move that value to an output that is not `deterministic`."
_WORDING: Mapping[CauseKind, tuple[str, str]] = {
    "clock": (
        "The clock changes {}.",
        "Seed from MLPERF_SEED and not from the time, and stop after a number of steps."
        f" Leave out dates and durations, {_UNDECLARE}",
    ),
    "addresses": (
        "Memory addresses change {}.",
        "Sort each set of objects by a key of their own, and write neither id() nor a default repr().",
    ),
    "race": (
        "A race between threads or processes changes {}.",
        "Collect results in the order in which the work was given out, give each worker its own generator, or use"
        " one worker.",
    ),
    "pids": ("Process ids change {}.", f"Use no process id in a seed, a name or a file, {_UNDECLARE}"),
    "machine": (
        "What the machine says about its kernel, CPU or memory changes {}.",
        f"Let no setting follow the machine. Leave out its description, {_UNDECLARE}",
    ),
    "engine": (
        "The engine changes {}.",
        "Rerun it with the original's --engine, and write no user id or mount.",
    ),
    "race-or-addresses": (
        "A race between threads or processes, or memory addresses, change {}.",
        "Sort each set of objects by a key of their own, and collect workers' results in a fixed order.",
    ),
    "entropy": (
        "An unseeded generator changes {}, since this recipe does not pin entropy.",
        "Seed each generator from MLPERF_SEED, or make the result again with portable numerics.",
    ),
    "gpu": (
        "The GPU changes {}.",
        "Ask the framework for deterministic algorithms, or rely on the metrics' tolerances.",
    ),
    "unknown": (
        "No change that was tried explains {}.",
        "Look for a rare race, and for the dates of files, the memory in use or the CPU's counters in the outputs.",
    ),
}


def wants_diagnosis(choice: bool | None, seconds: float) -> bool:
    """Follow the user's choice. If they made none, ask at a terminal. `seconds` is what one run took."""
    if choice is not None:
        return choice
    return agrees(
        f"Find the cause? It takes about {_USUAL_RUNS} more runs, or {as_seconds(_USUAL_RUNS * seconds)}."
    )


def diagnose(
    session: Session, plan: Plan, first: Run, second: Run, outputs: Collection[str] | None = None
) -> Diagnosis:
    """Say why two runs of a plan, both made on this machine, differ in some outputs and in their quality metrics.

    `outputs` are names in `first`. Without it, every output that differs is explained.
    """
    names = {*first.outputs, *second.outputs} if outputs is None else outputs
    with ExitStack() as stack:
        trials = Trials(session, plan, first.report.performance.seconds, names, stack)
        varied = differing(first, second, names)
        causes = find_causes(trials, varied, other_engine(session, first))
    return Diagnosis(runs=trials.count, varied=tuple(sorted(varied)), causes=causes)


def other_engine(session: Session, run: Run) -> str | None:
    """The engine that made a run, if it is not the session's, works here, and the user has not chosen one."""
    name = run.report.engine.name
    if session.scheduler is None and session.setting.engine == "auto" and name != session.engine.record.name:
        with suppress(MachineError):
            return open_engine(name).record.name
    return None


def find_causes(trials: Trials, varied: Iterable[str], engine: str | None = None) -> tuple[Cause, ...]:
    """A cause for each of the results that were seen to vary."""
    left, causes = set(varied), []
    if left and trials.session.scheduler:
        return (_cause("unknown", left).replace(remedy="Diagnose it without --scheduler."),)
    try:
        for cause in _search(trials, frozenset(left), engine) if left else ():
            causes.append(cause)
            left -= set(cause.results)
    except CheckError as error:
        say(f"error: {error}")
        stopped = f"A diagnostic run failed before it could explain {listed(sorted(left))}."
        return (*causes, _cause("unknown", left).replace(explanation=stopped))
    return (*causes, *([_cause("unknown", left)] if left else []))


def _search(trials: Trials, left: frozenset[str], engine: str | None) -> Iterator[Cause]:
    held = trials.run(_HELD, "with the clock and memory addresses held still")

    def moved(conditions: Conditions, purpose: str) -> frozenset[str]:
        return left & trials.differing(held, trials.run(conditions, purpose))

    restless = moved(_HELD, "the same again")
    left -= restless
    changes = list(_CHANGES.items())
    # A scripted clock moves so little that a rounded duration is zero under both.
    running = replace(_HELD, clock_tick=0, clock_shift=-400 * 86_400, clock_pace=trials.pace)
    changes.append(("clock", (running, "a clock that runs fast")))
    if engine:
        changes.append(("engine", (replace(_HELD, engine=engine), f"the engine {engine}")))
    for kind, (conditions, what) in changes:
        if left and (changed := moved(conditions, f"with {what}")):
            # A race could have changed them just then, and the two runs before agreed by chance.
            chance = changed & moved(_HELD, "with that change undone")
            restless, left = restless | chance, left - changed
            if changed - chance:
                yield _cause(kind, changed - chance)
    if restless:
        yield from _restless_causes(trials, restless)


def _restless_causes(trials: Trials, names: frozenset[str]) -> Iterator[Cause]:
    """These vary even with all held still that can be."""
    calm, purpose = replace(_HELD, in_turn=True), "with threads and processes taking turns on one core"
    first = trials.run(calm, purpose)
    still = names
    if not had_one_thread(first):
        still = frozenset[str]().union(
            *(trials.differing(first, trials.run(calm, purpose)) for _ in range(2))
        )
        if names - still:
            yield _cause("race", names - still)
    if still := names & still:
        cause = _cause(_likeliest(first), still)
        doubt = (
            ""
            if cause.kind == "unknown"
            else " That is the likeliest cause, since it could not be held still."
        )
        yield cause.replace(explanation=cause.explanation + doubt)


def _likeliest(calm: Run) -> CauseKind:
    """What a diagnostic run could not hold still."""
    if calm.recipe.device == "cuda":
        return "gpu"
    if calm.recipe.version == 1 or calm.recipe.numerics == "native":
        return "entropy"
    if had_one_thread(calm):
        return "unknown" if had_fixed_addresses(calm) else "addresses"
    return "race" if had_fixed_addresses(calm) else "race-or-addresses"


def _cause(kind: CauseKind, names: Iterable[str]) -> Cause:
    results = sorted(names, key=lambda name: (name == LOGGED_WEIGHTS, name))
    explanation, remedy = _WORDING[kind]
    return Cause(
        kind=kind, results=tuple(results), explanation=explanation.format(listed(results)), remedy=remedy
    )

"""Diagnostic runs: a plan run again under changed conditions, in a scratch folder that nobody else sees."""

import secrets
import struct
import time
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import astuple, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from mlperf_harness.containers.engine import Container, ContainerOutcome, Engine, Listener, open_engine
from mlperf_harness.execution.execute import execute
from mlperf_harness.execution.session import Session, execute_remotely, run_instances_remotely
from mlperf_harness.execution.stages import execute_stages
from mlperf_harness.formats.report import Observation
from mlperf_harness.host.console import say
from mlperf_harness.host.hashing import copy_file
from mlperf_harness.host.home import bundled_dir
from mlperf_harness.host.scratch import scratch
from mlperf_harness.results.contents.compare import compare_outputs
from mlperf_harness.results.derived import write_derived
from mlperf_harness.results.plan import Plan
from mlperf_harness.results.record import make_report, sign_run
from mlperf_harness.results.run import Run
from mlperf_harness.trust.names import wildcard_for
from mlperf_harness.trust.repeats import other_numbers
from mlperf_harness.trust.signatures import PrivateKey

_LIBRARY = "libdiagnosis.so"
_TIMES_AS_LONG, _SPARE_SECONDS = 10, 60
_LEAST_PACE, _MOST_PACE = 4, 64


@dataclass(frozen=True)
class Conditions:
    """What a diagnostic run changes. images/preload/diagnosis carries out all but the last."""

    clock_start: int = 0
    clock_tick: int = 0
    """If set, the clock starts at `clock_start` seconds, and moves by so many nanoseconds at each reading."""
    clock_shift: int = 0
    """Seconds to add to the real clock."""
    fixed_addresses: bool = False
    in_turn: bool = False
    """Whether all work is on one core, where each new thread or process gets a head start."""
    jitter: bool = False
    """Whether new threads and processes are delayed at random."""
    pids: int = 0
    """If set, the step starts at a fixed process id plus this."""
    other_machine: bool = False
    clock_pace: int = 1
    """How many times as fast the real clock runs, as it seems to on a slower machine."""
    other_allocator: bool = False
    """Whether Python's objects come from malloc, which changes even the last bits of their addresses."""
    engine: str | None = None


class _ConditionedEngine:
    """An engine like the one that it wraps, but for the conditions under which a step runs."""

    def __init__(self, engine: Engine, conditions: Conditions) -> None:
        self.engine, self.conditions = engine, conditions

    def __getattr__(self, name: str) -> Any:
        return getattr(self.engine, name)

    def run(self, container: Container, listener: Listener) -> ContainerOutcome:
        job = container.folder / "job"
        if not (job / "job.json").exists():  # it builds a layer, which real runs will use too
            return self.engine.run(container, listener)
        copy_file(bundled_dir() / f"images/preload/diagnosis/{container.image.platform}.so", job / _LIBRARY)
        # A file, since a longer variable would move Python's objects, and so change a second thing.
        (job / "conditions").write_bytes(struct.pack("<10q", *astuple(self.conditions)[:-1]))
        variables = {
            **container.variables,
            "LD_PRELOAD": f"/job/{_LIBRARY}:{container.variables.get('LD_PRELOAD', '')}".rstrip(":"),
            "MLPERF_FIRST_PROCESS": "1",
        }
        return self.engine.run(replace(container, variables=variables), listener)


@dataclass
class Trials:
    """Makes diagnostic runs of a plan, and compares them."""

    session: Session
    plan: Plan
    seconds: float
    """What an ordinary run of it took."""
    outputs: Collection[str]
    """The names of the outputs to compare."""
    stack: ExitStack
    """The runs are removed when it closes."""
    their_seconds: float = 0
    """What it took on another machine, if that run is the one to be explained."""
    count: int = field(default=0, init=False)

    @property
    def pace(self) -> int:
        """A pace of the clock at which the work seems to take clearly longer than it did anywhere."""
        return round(min(_LEAST_PACE * max(self.their_seconds / max(self.seconds, 1e-3), 1), _MOST_PACE))

    def run(self, conditions: Conditions, purpose: str) -> Run:
        """Raises a CheckError if the run fails. A cluster's workers repeat a run, but change no condition."""
        self.count += 1
        say(f"Diagnostic run {self.count}: {purpose}.")
        plan = self._bounded(conditions)
        if conditions.clock_pace > 1:  # one start for all steps, so that their times stay in order
            conditions = replace(conditions, clock_start=int(time.time()))
        work = self.stack.enter_context(scratch())
        seen = self._execute(plan, conditions, work)
        labels = {item.id: work / "labels" / item.id for item in plan.recipe.inputs if item.prepare}
        write_derived(plan.recipe, work / "run")
        report = make_report(plan.recipe, seen, work / "run", labels)
        return sign_run(
            work / "run", f"diagnostic run {self.count}", plan.recipe, report, PrivateKey.generate()
        )

    def differing(self, first: Run, second: Run) -> set[str]:
        """The compared outputs and the quality metrics in which two runs differ."""
        return differing(first, second, self.outputs)

    def _bounded(self, conditions: Conditions) -> Plan:
        recipe = self.plan.recipe
        longest = (
            _TIMES_AS_LONG * self.seconds * (recipe.threads if conditions.in_turn else 1) + _SPARE_SECONDS
        )
        limits = recipe.limits.replace(seconds=min(longest, recipe.limits.seconds or longest, 1e8))
        # The cause may lie in a `prepare` script. A new variable keeps the cache from standing in for it,
        # and keeps what it makes now from every real run.
        fresh = {"MLPERF_DIAGNOSIS": secrets.token_hex(8)} if any(i.prepare for i in recipe.inputs) else {}
        return self.plan.changed(limits=limits, env=recipe.env | fresh)

    def _execute(self, plan: Plan, conditions: Conditions, work: Path) -> Observation:
        session = self.session
        if session.scheduler is None:
            engine = open_engine(conditions.engine) if conditions.engine else session.engine
            return execute(plan, cast(Engine, _ConditionedEngine(engine, conditions)), session.setting, work)
        if plan.recipe.stages:
            runner = partial(run_instances_remotely, session.scheduler, session.setting)
            return execute_stages(plan, runner, session.setting.mirrors, work)
        for returned in execute_remotely(session.scheduler, [plan], session.setting):
            seen = returned.observation()
            for part in filter(Path.is_dir, (returned.work / "run", returned.work / "labels")):
                part.rename(work / part.name)
        return seen


def _was_told(run: Run, line: str) -> bool:
    logs = list(run.folder.glob("logs/**/*.stderr.log"))
    return bool(logs) and all(f"mlperf: {line}".encode() in log.read_bytes() for log in logs)


def had_fixed_addresses(run: Run) -> bool:
    """Whether a run that asked for them got them. An engine's seccomp filter may refuse."""
    return _was_told(run, "memory addresses are fixed")


def had_one_thread(run: Run) -> bool:
    """Whether a run that was made `in_turn` started no thread or process besides its first."""
    is_supervised = run.recipe.version > 1 and not run.recipe.image  # by the process that serves downloads
    return is_supervised and _was_told(run, "at most one more thread or process was started")


def differing(first: Run, second: Run, outputs: Collection[str]) -> set[str]:
    """Those of the named outputs, and the quality metrics, in which two runs differ. Timestamps become `*`."""
    patterns = sorted({*outputs, *map(wildcard_for, outputs)})
    compared = compare_outputs(first, second, patterns) if patterns else ()
    changed = {wildcard_for(output.name) for output in compared if not output.equal}
    return changed | other_numbers(first.report, second.report)

"""Run a signed run again as a reviewer would, under another engine or core count, and say what did not repeat."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from mlperf_harness.commands.reproduction.command import reproduce
from mlperf_harness.commands.reproduction.diagnosis import diagnose, wants_diagnosis
from mlperf_harness.containers.engine import open_engine
from mlperf_harness.execution.session import Session
from mlperf_harness.formats.diagnosis import Cause
from mlperf_harness.formats.errors import CheckError, InputError, MachineError
from mlperf_harness.formats.reproduction import Comparison, Verdict
from mlperf_harness.formats.workloads import EngineKind
from mlperf_harness.formats.workspace import UNTIMED
from mlperf_harness.host.console import say
from mlperf_harness.host.scratch import scratch
from mlperf_harness.registry.carried import rerun_plan
from mlperf_harness.results.run import Run
from mlperf_harness.results.signed_folder import check_seal
from mlperf_harness.trust.outputs import described

_DIAGNOSE_UNASKED_SECONDS = 60
_NO_TIME_LIMIT = 1e8


@dataclass(frozen=True)
class Rerun:
    verdict: Verdict
    conditions: str
    problems: tuple[str, ...] = ()
    """What did not repeat."""
    causes: tuple[Cause, ...] = ()


def check_by_rerun(session: Session, run: Run, wants_cause: bool | None) -> Rerun:
    """`wants_cause` says whether to diagnose a difference. If None, a short run is, and for a long one it asks."""
    engine, cores, conditions = _other_conditions(run.report.engine.name)
    say(f"Checking that it repeats, {conditions}.")
    kept = f"The first run is in {run.folder}. With --once, `seal` makes no second one."
    with scratch(session.output_dir) as work:
        with _on_cores(cores), _also_saying(kept):
            outcome = reproduce(
                run.folder,
                registry=session.registry.root,
                output_dir=work / "rerun",
                engine=engine,
                mirrors=session.setting.mirrors,
                key=session.key_source,
                time_limit=_NO_TIME_LIMIT,
                diagnose=False,
            )
        [result] = outcome.results
        if result.path is None:
            raise CheckError(result.reason, kept)
        rerun = _opened(result.path)
        varied = {output.name: described(output) for output in result.outputs if not output.equal}
        if not (problems := tuple(_problems(result, varied))):
            return Rerun(result.verdict, conditions)
        rerun = _opened(result.path.rename(session.output_dir / result.path.name))
    seconds, causes = run.report.performance.seconds, tuple[Cause, ...]()
    differs = varied or not all(metric.within for metric in result.metrics)
    if differs and wants_diagnosis(
        True if wants_cause is None and seconds < _DIAGNOSE_UNASKED_SECONDS else wants_cause, seconds
    ):
        causes = diagnose(session, rerun_plan(run, session.registry), run, rerun, varied).causes
    verdict: Verdict = "outside-tolerance" if result.passed else result.verdict
    return Rerun(verdict, conditions, problems, causes)


def _opened(folder: Path) -> Run:
    sealed, findings = check_seal(folder, folder.name)
    if sealed is None:
        raise CheckError(f"The rerun changed after it was signed: {findings[-1].message}")
    return Run(folder.name, sealed)


def _other_conditions(first: EngineKind) -> tuple[EngineKind, int | None, str]:
    """The engine, the number of cores, and both in words. Only the sandbox's processes inherit our cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    fewer = f"on {cores // 2} core{'s' if cores > 3 else ''} in place of {cores}"
    if first == "sandbox" and cores > 1:
        return first, cores // 2, fewer
    other: EngineKind = "docker" if first == "sandbox" else "sandbox"
    with suppress(MachineError):
        open_engine(other)
        if other == "sandbox" and cores > 1:
            return other, cores // 2, f"in the sandbox in place of {first}, {fewer}"
        return other, None, f"in {other} in place of {first}"
    return first, None, "under the same conditions, since this machine has no other engine"


@contextmanager
def _also_saying(remedy: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MachineError) as error:
        error.remedy = f"{error.remedy} {remedy}".strip()
        raise


@contextmanager
def _on_cores(count: int | None) -> Iterator[None]:
    if count is None:
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(before)[-count:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def _problems(result: Comparison, varied: dict[str, str]) -> Iterator[str]:
    for name, how in list(varied.items())[:10]:
        yield f"{name.removeprefix(f'{UNTIMED}/')} did not repeat. {how}".strip()
    if len(varied) > 10:
        yield f"Nor did {len(varied) - 10:,} more outputs."
    if not result.passed:
        yield " ".join([result.reason, *result.unmet])

"""Run a workload, and pin what it downloads."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mlperf_harness.execution.data import fetch_dataset
from mlperf_harness.execution.downloads.recorder import Recorder
from mlperf_harness.execution.execute import execute
from mlperf_harness.execution.jobs import conclude, run_jobs
from mlperf_harness.execution.session import Job, RunOutcome, Session
from mlperf_harness.execution.workloads import with_lineage
from mlperf_harness.formats.downloads import Download, download_files
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.formats.recipe import Input
from mlperf_harness.formats.report import Observation
from mlperf_harness.host.console import say
from mlperf_harness.host.fetch import Origins
from mlperf_harness.host.scratch import scratch
from mlperf_harness.registry.downloads import add_downloads, dataset_name, downloads_path, read_downloads
from mlperf_harness.results.output_dir import open_output_dir
from mlperf_harness.results.plan import Plan

Permission = bool | Callable[[Sequence[str]], bool]
"""A function is asked once, with the addresses, if a run fails after it was refused some."""

_MOST_RECORDINGS = 4


@dataclass(frozen=True)
class RecordedRun:
    outcome: RunOutcome
    """Its plan, and its signed recipe, hold the pins."""
    pins: tuple[Download, ...]
    """Those that are new. They have been added to the registry's lockfiles/WORKLOAD.downloads.yaml."""
    refused: tuple[str, ...]
    """The addresses that were refused for want of permission."""


def run_pinning(session: Session, plans: Sequence[Plan]) -> Iterator[RunOutcome]:
    """Run plans as `run_plans` does, and pin whatever they download."""
    for plan in plans:
        sources: list[RunOutcome] = []
        try:
            outcome = run_recording(session, with_lineage(session, plan, sources.append), True).outcome
        except CheckError as error:
            outcome = RunOutcome(Job(plan), error=error)
        yield from (*sources, outcome)


def run_recording(session: Session, plan: Plan, permission: Permission) -> RecordedRun:
    """Run a plan on this machine, as `run_jobs` does, and pin what it downloads if that is permitted."""
    if session.scheduler:
        raise InputError(
            "Downloads are pinned on this machine, and not on a cluster.",
            "Run once with --allow-downloads and without --scheduler.",
        )
    open_output_dir(session.output_dir)
    _ = session.key
    recorder = Recorder(session.setting.mirrors, is_allowed=permission is True)
    outcome = _record(session, plan, recorder)
    if outcome.error and recorder.wanted and callable(permission) and permission(list(recorder.wanted)):
        recorder.is_allowed, recorder.wanted = True, {}
        outcome = _record(session, plan, recorder)
    return RecordedRun(outcome, tuple(recorder.pins.values()), tuple(recorder.wanted))


def _record(session: Session, plan: Plan, recorder: Recorder) -> RunOutcome:
    for _ in range(_MOST_RECORDINGS):
        if outcome := _try_once(session, plan, recorder):
            return outcome
        if not recorder.was_late:
            say("Each stage's digest covers the pinned downloads, so the stages run again with them.")
            break
        say("The program did not wait for a download, so it runs again now that the file is at hand.")
    [outcome] = run_jobs(session, [Job(_pinned(session, plan, recorder), reuse=True)])
    return outcome


def _try_once(session: Session, plan: Plan, recorder: Recorder) -> RunOutcome | None:
    """The run that records is served as a rerun is, so it can stand as the original of the recipe with the pins.

    Returns None where it cannot.
    """
    recorder.was_late = False
    with scratch() as work:
        seen: Observation | BaseException
        try:
            seen = execute(plan, session.engine, replace(session.setting, recorder=recorder, jobs=1), work)
        except BaseException as error:
            seen = error
        final = _pinned(session, plan, recorder)
        if recorder.was_late and isinstance(seen, Observation | Exception):
            return None
        if recorder.pins and plan.recipe.stages and isinstance(seen, Observation):
            return None
        return conclude(session, Job(final), work, lambda: _adopted(seen, final, work))


def _pinned(session: Session, plan: Plan, recorder: Recorder) -> Plan:
    """Store the new pins in the registry, and return the plan that it now gives."""
    if not recorder.pins:
        return plan
    lockfiles, workload = session.registry.lockfiles, plan.recipe.workload
    add_downloads(lockfiles, workload, recorder.pins.values())
    stored = read_downloads(downloads_path(lockfiles, workload))
    item = Input(
        id=dataset_name(workload),
        dossier=stored.dossier(),
        files=download_files(stored.downloads),
        downloads=stored.downloads,
    )
    return plan.changed(inputs=(*(other for other in plan.recipe.inputs if not other.downloads), item))


def _adopted(seen: Observation | BaseException, plan: Plan, work: Path) -> Observation:
    if isinstance(seen, BaseException):
        raise seen
    if plan.recipe.stages:  # which pinned nothing new
        return seen
    (work / "run/recipe/recipe.json").write_bytes(plan.recipe.to_json())
    known = {record.id: record for record in seen.datasets}
    records = (
        fetch_dataset(item, Origins()) if item.downloads else known[item.id] for item in plan.recipe.inputs
    )
    return seen.replace(datasets=tuple(records))

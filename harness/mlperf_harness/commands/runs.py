"""`run`."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from mlperf_harness.commands.arguments import (
    AnyPath,
    EngineName,
    Names,
    Places,
    Seed,
    Threads,
    listed,
    verb_with_dry_run,
)
from mlperf_harness.commands.local_registry import registry_folder
from mlperf_harness.commands.sessions import DryRun, open_session
from mlperf_harness.commands.sweeps.plan import Sweep, parse_sweep_options, plan_sweeps
from mlperf_harness.execution.downloads.recording import run_pinning
from mlperf_harness.execution.forecast import make_forecast
from mlperf_harness.execution.session import RunOutcome, Session
from mlperf_harness.execution.workloads import plan_workloads, run_plans, with_sources
from mlperf_harness.formats.base import Model
from mlperf_harness.formats.claims import ClaimResult
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.report import Report, SweepPoint
from mlperf_harness.formats.scores import Quality
from mlperf_harness.formats.sweep import Estimate, SweepResult
from mlperf_harness.formats.workloads import DataMode, Device, Numerics, ProfileName
from mlperf_harness.host.console import human_bytes, say
from mlperf_harness.registry.plans import Overrides, workload_code
from mlperf_harness.results.pages.wording import incomparable
from mlperf_harness.results.plan import Plan
from mlperf_harness.trust.stages import Chain

AxisValue = int | float | bool | str
"""In this order, so that one of numpy's integers is taken for a number."""


class StageEntry(Model):
    """One instance of a stage."""

    name: str
    reused: bool
    seconds: float
    """What it took when it ran, even if that was in an earlier run."""


class RunEntry(Model):
    """One run. One that did not finish has no `path`, `quality`, `report` or `signer`."""

    workload: str
    profile: ProfileName
    path: Path | None
    unfinished: Path | None
    """The folder that keeps the logs and outputs of a run that started and did not finish."""
    passed: bool
    quality: Quality | None
    problems: tuple[str, ...]
    stages: tuple[StageEntry, ...] = ()
    claims: tuple[ClaimResult, ...] = ()
    report: Report | None = Field(exclude=True, repr=False)
    signer: str | None = Field(exclude=True, repr=False)


class Runs(Model):
    passed: bool
    runs: tuple[RunEntry, ...]


class SweepEntry(RunEntry):
    sweep: SweepPoint | None
    resumed: bool


class SweptRuns(Runs):
    runs: tuple[SweepEntry, ...]
    left_out: int
    """How many runs were left out for want of a GPU."""
    page: Path | None
    sweeps: tuple[SweepResult, ...]


class PlannedRun(Model):
    workload: str
    profile: ProfileName
    seed: int
    threads: int
    numerics: Numerics
    device: Device
    data_mode: DataMode


class PlannedStage(Model):
    workload: str
    stage: str
    instances: int
    reused: int
    """At least this many. More may be, if a stage before it runs and writes the same as before."""


class RunDryRun(DryRun):
    planned: tuple[PlannedRun, ...]
    stages: tuple[PlannedStage, ...] = ()


class PlannedSweepRun(PlannedRun):
    sweep: SweepPoint
    estimate: Estimate


class SweepDryRun(RunDryRun):
    planned: tuple[PlannedSweepRun, ...]
    expected_seconds: float | None
    estimated_from: dict[str, int]
    """For each source of an estimate, how many runs it was used for."""


def _no_bare_number(seeds: object) -> object:
    if isinstance(seeds, Integral):
        raise InputError(
            f"seeds={seeds} could mean a count or one seed.",
            f"Write seeds=range({seeds}) for that many seeds, or seed={seeds} for that one.",
        )
    return seeds


@verb_with_dry_run(Runs, RunDryRun)
def run(
    workloads: Names = (),
    *,
    suite: str | None = None,
    profile: ProfileName = "min",
    registry: AnyPath | None = None,
    output_dir: AnyPath = "results",
    engine: EngineName | None = None,
    seed: Seed | None = None,
    threads: Threads | None = None,
    numerics: Numerics | None = None,
    device: Device | None = None,
    sweep: Names | Mapping[str, Sequence[AxisValue] | AxisValue] = (),
    seeds: Annotated[str | Sequence[Seed] | None, BeforeValidator(_no_bare_number)] = None,
    repeat: Annotated[int, Field(ge=1)] | None = None,
    reuse: bool = True,
    jobs: Annotated[int, Field(ge=1)] | None = None,
    scheduler: str | None = None,
    mirrors: Places = (),
    allow_downloads: bool = False,
    key: AnyPath | None = None,
    dry_run: bool = False,
    on_run: Callable[[RunEntry], object] | None = None,
) -> Runs | RunDryRun:
    """Run workloads in isolated containers, then score, sign and verify each result.

    `sweep` is `"lr=0.1,0.2"` or `{"lr": [0.1, 0.2]}`. A sweep returns `SweptRuns`, and resumes when it
    is called again. `on_run` is called with each run as soon as it has ended.
    """
    registry = registry_folder(registry, workloads, suite)
    session = open_session(registry, output_dir, engine, mirrors, key, scheduler=scheduler)
    session = replace(session, setting=replace(session.setting, jobs=jobs))
    names, notify = session.registry.select(listed(workloads), suite), on_run or (lambda entry: None)
    axes = sweep if isinstance(sweep, Mapping) else listed(sweep)
    options = parse_sweep_options(axes, seeds, repeat, Overrides(seed, threads, numerics, device))
    if not dry_run and "cuda" in options.axes.get("device", (device,)):
        session.require_device("cuda")
    if sweeps := plan_sweeps(session.registry, names, profile, options):
        if allow_downloads:
            raise InputError(
                "A sweep pins no downloads.", "First pin them in single runs with --allow-downloads."
            )
        show_code(session, [planned.base for planned in sweeps], every_file=dry_run)
        return _sweep_dry_run(session, sweeps) if dry_run else _sweep(session, sweeps, notify)
    plans = plan_workloads(session.registry, names, profile, options.pinned)
    show_code(session, plans, every_file=dry_run)
    if dry_run:
        plans = with_sources(session.registry, plans)
        planned = tuple(PlannedRun(**_settings(plan.recipe)) for plan in plans)
        stages = tuple(stage for plan in plans for stage in _planned_stages(session, plan.recipe, reuse))
        return RunDryRun(planned=planned, stages=stages, **dict(make_forecast(plans, session.setting)))
    entries = []
    for done in run_pinning(session, plans) if allow_downloads else run_plans(session, plans, reuse=reuse):
        if done.run is None:
            say(f"error: {done.error}")
        entries.append(_entry(done))
        notify(entries[-1])
    return Runs(passed=all(entry.passed for entry in entries), runs=tuple(entries))


def show_code(session: Session, plans: Sequence[Plan], *, every_file: bool) -> None:
    """Say which of an author's files go into the run and which stay out, before they are signed and shared."""

    for warning in incomparable(plan.recipe for plan in plans):
        say(warning)
    for recipe in (plan.recipe for plan in plans if plan.recipe.writable_code):
        if recipe.device == "cuda":
            say(f"{recipe.workload} gets the GPU, and must use it itself: MLPERF_DEVICE tells it to.")
        code = workload_code(session.registry, recipe.workload, [item.id for item in recipe.inputs])
        names = sorted(code.sources)
        shown = names if every_file or len(names) <= 20 else [*names[:20], "... (--dry-run lists all)"]
        say(f"Sealing the code of {recipe.workload}, {human_bytes(code.bytes)}: {', '.join(shown)}")
        if code.left_out:
            say(f"Left out: {', '.join(f'{name} ({why})' for name, why in code.left_out.items())}")


def _entry(done: RunOutcome) -> RunEntry:
    recipe, made = done.job.plan.recipe, done.run
    return RunEntry(
        workload=recipe.workload,
        profile=recipe.profile,
        path=made.folder.absolute() if made else None,
        unfinished=done.unfinished,
        passed=done.passed,
        quality=made.report.quality if made else None,
        problems=made.report.problems if made else (str(done.error),),
        stages=tuple(
            StageEntry(name=step.name, reused=step.stage.reused, seconds=step.seconds)
            for step in (made.report.steps if made else ())
            if step.stage
        ),
        claims=made.report.claims if made else (),
        report=made.report if made else None,
        signer=made.sealed.signed.fingerprint if made else None,
    )


def _planned_stages(session: Session, recipe: Recipe, reuse: bool) -> Iterator[PlannedStage]:
    if not recipe.stages:
        return
    chain = Chain(recipe)
    at_hand = session.stage_store(recipe).at_hand(chain) if reuse and session.output_dir.is_dir() else set()
    reused = Counter(chain.instances[name].stage for name in at_hand)
    for stage, count in Counter(instance.stage for instance in chain.to_run).items():
        yield PlannedStage(workload=recipe.workload, stage=stage, instances=count, reused=reused[stage])


def _settings(recipe: Recipe) -> dict[str, Any]:
    return {name: getattr(recipe, name) for name in PlannedRun.model_fields}


def _sweep(session: Session, sweeps: Sequence[Sweep], notify: Callable[[RunEntry], object]) -> SweptRuns:
    from mlperf_harness.commands.sweeps.export import write_report
    from mlperf_harness.commands.sweeps.run import run_sweeps
    from mlperf_harness.commands.sweeps.summary import sweep_report

    def entry(done: RunOutcome, resumed: bool = False) -> SweepEntry:
        return SweepEntry(**dict(_entry(done)), sweep=done.job.sweep, resumed=resumed)

    swept = run_sweeps(session, sweeps, lambda done: notify(entry(done)))
    report = sweep_report(swept.runs)
    return SweptRuns(
        passed=all(done.passed for done in swept.outcomes),
        runs=tuple(entry(done, done.job in swept.resumed) for done in swept.outcomes),
        left_out=swept.left_out,
        page=write_report(report, session.output_dir) if swept.runs else None,
        sweeps=report.sweeps,
    )


def _sweep_dry_run(session: Session, sweeps: Sequence[Sweep]) -> SweepDryRun:
    """GPU points are listed even without a GPU, since the plan may be for another machine."""
    from mlperf_harness.commands.sweeps.run import estimates

    expected = {job: estimate for sweep in sweeps for job, estimate in estimates(session, sweep).items()}
    sources = Counter[str](estimate.source for estimate in expected.values())
    total = None if "nothing" in sources else sum(estimate.seconds or 0 for estimate in expected.values())
    # Points differ in their needs only by device, and by the disk that a sized dataset takes.
    needs = {(j.plan.recipe.workload, j.plan.recipe.device, j.plan.recipe.limits.disk): j for j in expected}
    plans = with_sources(session.registry, [job.plan for job in needs.values()])
    return SweepDryRun(
        planned=tuple(
            PlannedSweepRun(**_settings(job.plan.recipe), sweep=job.sweep, estimate=estimate)
            for job, estimate in expected.items()
            if job.sweep
        ),
        expected_seconds=total,
        estimated_from=sources,
        **dict(make_forecast(plans, session.setting)),
    )

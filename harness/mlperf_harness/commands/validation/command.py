"""`validate`."""

from mlperf_harness.commands.arguments import AnyPath, EngineName, Names, Places, listed, verb_with_dry_run
from mlperf_harness.commands.local_registry import registry_folder
from mlperf_harness.commands.sessions import DryRun, open_session
from mlperf_harness.commands.validation import validator
from mlperf_harness.commands.validation.presets import Preset, cases, has_spread
from mlperf_harness.commands.validation.summary import Validation
from mlperf_harness.execution.forecast import make_forecast
from mlperf_harness.execution.workloads import with_sources
from mlperf_harness.formats.base import Model
from mlperf_harness.formats.spreads import RUNS
from mlperf_harness.formats.workloads import ProfileName
from mlperf_harness.host.console import say
from mlperf_harness.registry.plans import plan_workload


class PlannedCase(Model):
    workload: str
    profile: ProfileName
    runs: int


class ValidationDryRun(DryRun):
    planned: tuple[PlannedCase, ...]


@verb_with_dry_run(Validation, ValidationDryRun)
def validate(
    preset: Preset,
    *,
    workloads: Names = (),
    suite: str | None = None,
    registry: AnyPath | None = None,
    output_dir: AnyPath = "results",
    engine: EngineName | None = None,
    mirrors: Places = (),
    key: AnyPath | None = None,
    scheduler: str | None = None,
    dry_run: bool = False,
) -> Validation | ValidationDryRun:
    """Run a preset of workloads, then verify and grade each result. Call it again to resume it."""
    registry = registry_folder(registry, workloads, suite)
    session = open_session(registry, output_dir, engine, mirrors, key, scheduler=scheduler)
    wanted = cases(session.registry, preset, listed(workloads), suite)
    if dry_run:
        plans = [plan_workload(session.registry, *case) for case in wanted]
        plans = [needed for plan in plans for needed in with_sources(session.registry, [plan])]
        planned = tuple(
            PlannedCase(
                workload=case[0],
                profile=case[1],
                runs=RUNS if has_spread(session.registry, preset, case) else 1,
            )
            for case in wanted
        )
        return ValidationDryRun(planned=planned, **dict(make_forecast(plans, session.setting)))
    result = validator.validate(session, preset, wanted)
    if workloads or suite:
        say("Only the selected workloads were validated.")
    say(f"The summary is in {session.output_dir / f'validation-{preset}'}.html, .csv and .json.")
    return result

"""`mlperf validate`."""

from typing import Annotated

from typer import Argument

from mlperf_harness.cli import options as o
from mlperf_harness.cli.checks import exit_code, finish_check
from mlperf_harness.cli.forecast import finish_forecast
from mlperf_harness.cli.output import print_table, print_text
from mlperf_harness.cli.session import open_session
from mlperf_harness.commands.validation.presets import Preset, cases
from mlperf_harness.host.console import say


def validate(
    preset: Annotated[
        Preset,
        Argument(
            help="smoke: starters at min. coverage: all at min. max: all at max. release: both, and the wheel."
        ),
    ],
    workloads: o.Workloads = None,
    suite: o.Suite = None,
    registry: o.RegistryDir = None,
    output_dir: o.OutputDir = o.RESULTS,
    engine: o.EngineName = "auto",
    mirrors: o.Mirrors = None,
    key: o.KeyFile = None,
    scheduler: o.Scheduler = None,
    dry_run: o.DryRun = False,
    output_format: o.Format = "table",
) -> None:
    """Run a preset of workloads, then verify and grade each result. Run it again to resume it.

    Example: `mlperf validate smoke`
    """
    from mlperf_harness.commands.validation.validator import validate
    from mlperf_harness.execution.workloads import with_sources
    from mlperf_harness.registry.plans import plan_workload
    from mlperf_harness.results.render.numbers import seconds

    session = open_session(registry, output_dir, engine, mirrors, key, scheduler=scheduler)
    wanted = cases(session.registry, preset, workloads or (), suite)
    if dry_run:
        if output_format == "table":
            print_table(["workload", "profile"], wanted)
        plans = [plan_workload(session.registry, *case) for case in wanted]
        plans = [needed for plan in plans for needed in with_sources(session.registry, [plan])]
        planned = [{"workload": name, "profile": profile} for name, profile in wanted]
        finish_forecast(plans, session.setting, output_format, planned=planned)
    result = validate(session, preset, wanted)
    if workloads or suite:
        say("Only the selected workloads were validated.")
    say(f"The summary is in {output_dir / f'validation-{preset}'}.html, .csv and .json.")
    if output_format == "table":
        rows = [
            [r.workload, r.profile, seconds(r.seconds), "passed" if r.passed else "FAILED"]
            for r in result.runs
        ]
        print_table(["workload", "profile", "time", "result"], rows)
        for finding in (f for f in result.findings if f.path == "wheel" and f.status == "pass"):
            print_text(finding.message)
        print_text()
    finish_check(result, output_format, show_passes=False, failure_code=exit_code(result))

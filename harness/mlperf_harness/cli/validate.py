"""`mlperf validate`."""

from typing import Annotated

from typer import Argument

import mlperf_harness as api
from mlperf_harness.cli import options as o
from mlperf_harness.cli.checks import exit_code, finish_check
from mlperf_harness.cli.forecast import finish_dry_run
from mlperf_harness.cli.output import print_table, print_text
from mlperf_harness.commands.validation.presets import Preset


def validate(
    preset: Annotated[
        Preset,
        Argument(
            help="smoke: starters at min. coverage: all at min. max: all at max. "
            "release: both, the spread of each performance-bearing workload, and the wheel."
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
    from mlperf_harness.commands.validation.command import ValidationDryRun
    from mlperf_harness.results.render.numbers import seconds

    result = api.validate(
        preset,
        workloads=workloads or (),
        suite=suite,
        registry=registry,
        output_dir=output_dir,
        engine=engine,
        mirrors=mirrors or (),
        key=key,
        scheduler=scheduler,
        dry_run=dry_run,
    )
    if isinstance(result, ValidationDryRun):
        if output_format == "table":
            planned = [[case.workload, case.profile, case.runs] for case in result.planned]
            print_table(["workload", "profile", "runs"], planned)
        finish_dry_run(result, output_format)
    if output_format == "table":
        rows = [
            [r.workload, r.profile, seconds(r.seconds), "passed" if r.passed else "FAILED"]
            for r in result.runs
        ]
        print_table(["workload", "profile", "time", "result"], rows)
        for finding in (finding for finding in result.findings if finding.status == "pass"):
            if finding.rule in ("validate.spread", "validate.wheel"):
                print_text(f"{finding.path}: {finding.message}")
        print_text()
    finish_check(result, output_format, show_passes=False, failure_code=exit_code(result))

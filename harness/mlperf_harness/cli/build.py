"""`mlperf build`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import mlperf_harness as api
from mlperf_harness.cli import options as o
from mlperf_harness.cli.forecast import finish_dry_run
from mlperf_harness.cli.output import print_json, print_table


def build(
    workloads: o.Workloads = None,
    suite: o.Suite = None,
    profile: o.Profile = "min",
    registry: o.RegistryDir = None,
    engine: o.EngineName = "auto",
    device: o.DeviceName = None,
    platform: o.PlatformName = None,
    export: Annotated[
        Path | None, Option("--export", metavar="FILE", help="Write an archive for `docker load` or skopeo.")
    ] = None,
    dry_run: o.DryRun = False,
    output_format: o.Format = "table",
) -> None:
    """Build each workload's image from its lock and code, with no Dockerfile and no registry.

    Example: `mlperf build -w resnet-fashion-train --export resnet.tar`
    """
    from mlperf_harness.commands.preparation import BuildDryRun

    built = api.build(
        workloads or (),
        suite=suite,
        profile=profile,
        registry=registry,
        engine=engine,
        device=device,
        platform=platform,
        export=export,
        dry_run=dry_run,
    )
    if output_format == "json":
        print_json(built)
    elif isinstance(built, BuildDryRun):
        finish_dry_run(built.forecast, output_format)
    else:
        print_table([], [[image.workload, image.digest] for image in built.images])

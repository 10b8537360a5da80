"""`mlperf build`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from mlperf_harness.cli import options as o
from mlperf_harness.cli.output import print_json, print_table
from mlperf_harness.cli.session import open_session
from mlperf_harness.formats.errors import InputError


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
    from mlperf_harness.cli.forecast import finish_forecast
    from mlperf_harness.containers.archive import export_images
    from mlperf_harness.execution.build import build_plan
    from mlperf_harness.execution.forecast import make_forecast
    from mlperf_harness.formats.image import Image
    from mlperf_harness.registry.plans import plan_workload

    session = open_session(registry, engine=engine, platform=platform)
    names = session.registry.select(workloads or (), suite)
    if export and (len(names) > 1 or session.registry.workload(names[0]).image):
        raise InputError("--export takes one workload that is built from a lock.", "Name it with -w.")
    plans = [plan_workload(session.registry, name, profile, device or "cpu") for name in names]
    if dry_run:
        unbuilt = [plan.changed(inputs=()) for plan in plans]
        if output_format == "table":
            finish_forecast(unbuilt, session.setting, output_format)
        forecast = make_forecast(unbuilt, session.setting)
        costs = {image.workload: dict(image) for image in forecast.images}  # one for each environment
        planned = [{"workload": name, "digest": None, **costs.get(name, {})} for name in names]
        print_json({"dry_run": True, **dict(forecast), "images": planned})
        return
    images = []
    for name, plan in zip(names, plans, strict=True):
        built = build_plan(plan, session.engine, platform)
        tag = built.image.tag if isinstance(built.image, Image) else built.image.reference
        images.append({"workload": name, **dict(built.record), "tag": tag})
        if export and isinstance(built.image, Image):
            export_images([built.image], export)
    if output_format == "json":
        print_json({"images": images, "export": export})
    else:
        print_table([], [[image["workload"], image["digest"]] for image in images])

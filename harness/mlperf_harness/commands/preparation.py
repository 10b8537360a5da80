"""`fetch` and `build`: get a run's data and its image ready beforehand."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from mlperf_harness.commands.arguments import (
    AnyPath,
    EngineName,
    Names,
    Places,
    chosen_mirrors,
    listed,
    optional_path,
    verb,
    verb_with_dry_run,
)
from mlperf_harness.commands.local_registry import registry_folder
from mlperf_harness.commands.sessions import open_session
from mlperf_harness.containers.archive import export_images
from mlperf_harness.execution.build import build_plan
from mlperf_harness.execution.forecast import DatasetForecast, Forecast, forecast_dataset, make_forecast
from mlperf_harness.formats.base import Model, optional
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.image import Image
from mlperf_harness.formats.recipe import Platform
from mlperf_harness.formats.report import ImageRecord
from mlperf_harness.formats.workloads import Device, ProfileName
from mlperf_harness.host.fetch import Origins, cache_input
from mlperf_harness.registry.load import load_registry
from mlperf_harness.registry.locks import pinned_input
from mlperf_harness.registry.plans import needed_datasets, plan_workload


class FetchedData(Model):
    dry_run: bool
    datasets: tuple[DatasetForecast, ...]
    download_bytes: int
    """What is still to download."""


@verb
def fetch(
    workloads: Names = (),
    *,
    suite: str | None = None,
    profile: ProfileName = "min",
    datasets: Names = (),
    registry: AnyPath | None = None,
    mirrors: Places = (),
    dry_run: bool = False,
) -> FetchedData:
    """Download the data that workloads need, and check it against its hashes."""
    loaded, places = (
        load_registry(registry_folder(registry, workloads, suite, *listed(datasets))),
        chosen_mirrors(mirrors),
    )
    names = list(listed(datasets))
    if workloads or suite or not names:
        names += needed_datasets(loaded, loaded.select(listed(workloads), suite), profile)
    found = []
    for pinned in (pinned_input(loaded, name) for name in dict.fromkeys(names)):
        if not dry_run:
            cache_input(pinned.input, Origins(places, pinned.local))
        found.append(forecast_dataset(pinned.input, Origins(places, pinned.local)))
    download = sum(file.download_bytes for dataset in found for file in dataset.files)
    return FetchedData(dry_run=dry_run, datasets=tuple(found), download_bytes=download)


class _OfWorkload(Model):
    workload: str


class WorkloadImage(ImageRecord, _OfWorkload):
    tag: str


class BuiltImages(Model):
    images: tuple[WorkloadImage, ...]
    export: Path | None


class PlannedImage(Model):
    """Of the workloads that share an environment, only the first states what building it costs."""

    workload: str
    digest: None = None
    state: str | None = optional(None)
    download_bytes: int | None = optional(None)
    disk_bytes: int | None = optional(None)
    addresses: tuple[str, ...] | None = optional(None)


class BuildDryRun(Model):
    dry_run: Literal[True] = True
    datasets: tuple[()] = ()
    images: tuple[PlannedImage, ...]
    download_bytes: int
    disk_bytes: int
    forecast: Forecast = Field(exclude=True, repr=False)


@verb_with_dry_run(BuiltImages, BuildDryRun)
def build(
    workloads: Names = (),
    *,
    suite: str | None = None,
    profile: ProfileName = "min",
    registry: AnyPath | None = None,
    engine: EngineName | None = None,
    device: Device | None = None,
    platform: Platform | None = None,
    export: AnyPath | None = None,
    dry_run: bool = False,
) -> BuiltImages | BuildDryRun:
    """Build each workload's image from its lock and code, with no Dockerfile and no registry."""
    registry = registry_folder(registry, workloads, suite)
    session, export = open_session(registry, engine=engine, platform=platform), optional_path(export)
    names = session.registry.select(listed(workloads), suite)
    if export and (len(names) > 1 or session.registry.workload(names[0]).image):
        raise InputError("--export takes one workload that is built from a lock.", "Name it with -w.")
    plans = [plan_workload(session.registry, name, profile, device or "cpu") for name in names]
    if dry_run:
        forecast = make_forecast([plan.changed(inputs=()) for plan in plans], session.setting)
        costs = {image.workload: PlannedImage(**dict(image)) for image in forecast.images}
        return BuildDryRun(
            images=tuple(costs.get(name, PlannedImage(workload=name)) for name in names),
            download_bytes=forecast.download_bytes,
            disk_bytes=forecast.disk_bytes,
            forecast=forecast,
        )
    images = []
    for name, plan in zip(names, plans, strict=True):
        built, *_ = (build_plan(one, session.engine, platform) for one in plan.environments())
        tag = built.image.tag if isinstance(built.image, Image) else built.image.reference
        images.append(WorkloadImage(workload=name, tag=tag, **dict(built.record)))
        if export and isinstance(built.image, Image):
            export_images([built.image], export)
    return BuiltImages(images=tuple(images), export=export)

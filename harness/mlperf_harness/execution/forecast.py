"""What running some plans would download and use, found without the network."""

from collections.abc import Sequence
from pathlib import Path

from mlperf_harness.containers.packages import known_layer
from mlperf_harness.execution.execute import RunSettings
from mlperf_harness.formats.base import Model
from mlperf_harness.formats.datasets import DataFile, Dossier
from mlperf_harness.formats.recipe import Input, Platform
from mlperf_harness.host.addresses import shown_url
from mlperf_harness.host.fetch import Origins, places
from mlperf_harness.host.fingerprint import host_platform
from mlperf_harness.host.folders import cached_folder
from mlperf_harness.host.store import DATA, PACKAGES
from mlperf_harness.results.plan import Plan


class FileForecast(Model):
    name: str
    sha256: str
    bytes: int
    state: str
    """`cached`, `local`, `download` or `unavailable`."""
    download_bytes: int
    """Where a source states no size of its own, that of the content."""
    addresses: tuple[str, ...]
    """In the order in which they would be tried."""


class DatasetForecast(Dossier):
    id: str
    files: tuple[FileForecast, ...]


class ImageForecast(Model):
    workload: str
    state: str
    download_bytes: int
    disk_bytes: int
    addresses: tuple[str, ...]


class Forecast(Model):
    datasets: tuple[DatasetForecast, ...]
    images: tuple[ImageForecast, ...]
    download_bytes: int
    disk_bytes: int


def forecast_dataset(item: Input, origins: Origins) -> DatasetForecast:
    files = tuple(_file(item.id, file, origins) for file in item.files)
    return DatasetForecast(id=item.id, files=files, **dict(item.dossier))


def _file(dataset: str, file: DataFile, origins: Origins) -> FileForecast:
    is_cached = (file.folder and cached_folder(file).is_dir()) or DATA.checked(file.sha256)
    found = [] if is_cached else places(dataset, file, origins)
    state, download = "cached" if is_cached else "unavailable", 0
    if found and isinstance(found[0].where, Path):
        state = "local"
    elif found:
        state, download = "download", (found[0].source and found[0].source.download_bytes) or file.bytes
    addresses = tuple(shown_url(str(place.where)) for place in found)
    return FileForecast(
        name=file.name,
        sha256=file.sha256,
        bytes=file.bytes,
        state=state,
        download_bytes=download,
        addresses=addresses,
    )


def make_forecast(plans: Sequence[Plan], setting: RunSettings) -> Forecast:
    platform = setting.platform or host_platform()
    inputs = {
        item: Origins(setting.mirrors, plan.local_data) for plan in plans for item in plan.recipe.inputs
    }
    datasets = tuple(forecast_dataset(item, origins) for item, origins in inputs.items())
    every = [one for plan in plans for one in plan.environments()]
    environments = {plan.recipe.image or plan.recipe.locks.get(platform): plan for plan in reversed(every)}
    counted: set[str] = set()
    images = tuple(_image(plan, platform, counted) for plan in reversed(environments.values()))
    files = {file.sha256: file for dataset in datasets for file in dataset.files}.values()
    return Forecast(
        datasets=datasets,
        images=images,
        download_bytes=sum(file.download_bytes for file in files)
        + sum(image.download_bytes for image in images),
        disk_bytes=sum(file.bytes for file in files if file.state != "cached")
        + sum(image.disk_bytes for image in images)
        + max((plan.recipe.limits.disk for plan in plans), default=0),
    )


def _image(plan: Plan, platform: Platform, counted: set[str]) -> ImageForecast:
    from mlperf_harness.containers.indexes import conda_channel, pypi_index

    empty = ImageForecast(
        workload=plan.recipe.workload, state="cached", download_bytes=0, disk_bytes=0, addresses=()
    )
    if plan.recipe.image:
        return empty.replace(state="pulled if absent, size unknown", addresses=(plan.recipe.image,))
    if (lock := plan.lock(platform)) is None:
        return empty.replace(state=f"no lock for {platform}")
    if known_layer(lock.digest, plan.recipe.layer_format):
        return empty
    missing = [
        p
        for p in lock.packages
        if p.origin != "built" and p.sha256 not in counted and not PACKAGES.has(p.sha256)
    ]
    counted |= {package.sha256 for package in missing}
    download = sum(package.bytes for package in missing)
    origins = sorted({package.origin for package in missing})
    return empty.replace(
        state="build",
        download_bytes=download,
        # Format 1 keeps a tar and an unpacked copy. Later formats keep one copy, or less if it is shared.
        disk_bytes=download + lock.layer_bytes * (2 if plan.recipe.layer_format == 1 else 1),
        addresses=tuple(
            shown_url(conda_channel() if origin == "conda-forge" else pypi_index()) for origin in origins
        ),
    )

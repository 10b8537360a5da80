"""Decide which data and images a package carries, and fetch or build them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from mlperf_harness.containers.archive import export_images
from mlperf_harness.containers.bubblewrap import pinned_lock
from mlperf_harness.containers.builders import require_format
from mlperf_harness.containers.packages import package_layer
from mlperf_harness.containers.unpacked import is_intact_layer
from mlperf_harness.execution.build import build_plan
from mlperf_harness.execution.session import Session
from mlperf_harness.formats.base import Model
from mlperf_harness.formats.datasets import DataFile
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.image import Image
from mlperf_harness.formats.recipe import Input
from mlperf_harness.formats.statement import INPUTS
from mlperf_harness.host.fetch import Origins, fetch_input
from mlperf_harness.host.folders import cached_folder, folder_files
from mlperf_harness.host.store import DATA
from mlperf_harness.registry.carried import rerun_plan
from mlperf_harness.registry.load import Registry
from mlperf_harness.results.run import Run
from mlperf_harness.trust.stages import built_images


class OmittedInput(Model):
    name: str
    reason: str
    obtainable: bool
    """Whether a reviewer can fetch it without the author."""
    private: bool = False
    """Whether the public cannot have it, so that the package was searched for a sample of it."""
    copies: tuple[str, ...] = ()
    """The carried files that hold all or a part of it, and that the author accepted."""

    @property
    def explanation(self) -> str:
        copies = (
            f", but there is a copy of all or a part of it in {', '.join(self.copies)}" if self.copies else ""
        )
        return f"{self.reason}{copies}"


def has_address(item: Input) -> bool:
    return all(
        file.requested or any(source.url.startswith("https://") for source in file.sources)
        for file in item.files
    )


def is_private(item: Input) -> bool:
    """Whether what a run made from this data may hold something that the public cannot have."""
    is_restricted = item.dossier.public_release_status == "restricted-needs-approval"
    return is_restricted or not (has_address(item) or item.dossier.may_redistribute)


def lineage(run: Run, prefix: str = "") -> Iterator[tuple[str, Run]]:
    """A run and those that its checkpoint comes from, each with its path in the first one's folder."""
    yield prefix, run
    if run.upstream:
        yield from lineage(run.upstream, f"{prefix}recipe/upstream/")


def at_hand(files: Sequence[DataFile], run: Run, registry: Registry) -> dict[str, Path]:
    """Those of a run's data files that are on this machine, by name. Nothing is downloaded."""
    if files and files[0].folder:
        folder = cached_folder(files[0])
        folder = (
            folder if folder.is_dir() else rerun_plan(run, registry).local_data.get(files[0].sha256, folder)
        )
        if folder.is_dir():
            return {name: folder / name for name in folder_files(folder)}
    cached = {file.sha256: DATA.path(file.sha256) for file in files if DATA.has(file.sha256)}
    paths = (
        cached
        if all(f.sha256 in cached for f in files)
        else {**rerun_plan(run, registry).local_data, **cached}
    )
    return {file.name: paths[file.sha256] for file in files if file.sha256 in paths}


def choose_data(runs: Sequence[Run], with_data: bool) -> tuple[dict[Input, Run], list[OmittedInput]]:
    """Decide which data a package carries, and list what it leaves out.

    Data that may be passed on goes in if it was asked for, or if it has no address to be fetched from.
    """
    carried, left_out = {}, []
    users = {item: run for run in runs for item in run.recipe.inputs}
    for item, run in users.items():
        if item.dossier.may_redistribute and (with_data or not has_address(item)):
            carried[item] = run
        else:
            status = item.dossier.public_release_status or "not declared redistributable"
            reason = "--with-data was not given" if item.dossier.may_redistribute else f"it is {status}"
            left_out.append(
                OmittedInput(
                    name=item.id, reason=reason, obtainable=has_address(item), private=is_private(item)
                )
            )
    for image in sorted({run.recipe.image for run in runs if run.recipe.image}):
        left_out.append(OmittedInput(name=image, reason="it is an existing image", obtainable="@" in image))
    return carried, left_out


def data_files(carried: dict[Input, Run], session: Session) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for item, run in carried.items():
        fetch_input(item, Origins(session.setting.mirrors, rerun_plan(run, session.registry).local_data))
        files |= {f"{INPUTS}/{file.sha256}": DATA.path(file.sha256) for file in item.files}
    return files


def write_images(runs: Sequence[Run], session: Session, target: Path) -> bool:
    """Write the runs' images into one archive, and return whether there were any.

    The archive also holds the sandbox's own bubblewrap, which a machine with no network could not fetch either.
    """
    images: dict[Image, None] = {}
    for run, recipe, recorded in ((one, *used) for one in runs for used in built_images(one.signed)):
        require_format(recipe.layer_format)
        image = Image(recorded.platform, recorded.layers, recipe.layer_format)
        if image not in images and not all(map(is_intact_layer, image.layers)):
            plan = rerun_plan(run, session.registry)
            plan = plan.of_stage(recipe) if run.recipe.stages else plan
            rebuilt = build_plan(plan, session.engine, recorded.platform).record
            if rebuilt.digest != recorded.digest:
                raise CheckError(
                    f"{run.path} ran in the image {recorded.digest}, and its recipe builds {rebuilt.digest}."
                )
        images[image] = None
    for lock in filter(None, map(pinned_lock, sorted({image.platform for image in images}))):
        images[Image(lock.platform, (package_layer(lock, None),))] = None
    if images:
        export_images(list(images), target)
    return bool(images)

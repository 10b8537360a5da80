"""Build an image from a lock and code, and hand it to an engine."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mlperf_harness.containers.archive import import_layer
from mlperf_harness.containers.engine import Container, Engine
from mlperf_harness.containers.layers import LayerLostError, new_layer, write_code_layer
from mlperf_harness.containers.outputs import checked_outputs
from mlperf_harness.containers.packages import derived_layer, package_layer
from mlperf_harness.containers.step import lay_out, run_container
from mlperf_harness.formats.errors import InputError, MachineError, OfflineError
from mlperf_harness.formats.image import BYTECODE, ExistingImage, Image
from mlperf_harness.formats.lock import LAYER_FORMAT, Lock
from mlperf_harness.formats.recipe import Platform, Recipe
from mlperf_harness.formats.report import ImageRecord
from mlperf_harness.formats.workloads import Limits
from mlperf_harness.host.console import say
from mlperf_harness.host.files import read_model
from mlperf_harness.host.hashing import copy_file
from mlperf_harness.host.home import bundled_dir
from mlperf_harness.host.scratch import scratch
from mlperf_harness.results.plan import Plan, write_recipe


@dataclass(frozen=True)
class BuiltImage:
    image: Image | ExistingImage
    record: ImageRecord
    lock: Lock | None = None


def recipe_lock(recipe: Recipe, folder: Path, platform: Platform) -> Lock:
    if platform not in recipe.locks:
        raise MachineError(
            f"{recipe.workload} has no lock for {platform}, only for {' and '.join(recipe.locks)}.",
            f"Ask for emulation with --platform {next(iter(recipe.locks))}.",
        )
    return read_model(Lock, folder / "locks" / f"{platform}.json")


def build_image(plan: Plan, folder: Path, engine: Engine, platform: Platform) -> BuiltImage:
    """`folder` is the recipe's, as `write_recipe` checked it."""
    recipe, emulated = plan.recipe, platform != engine.platform
    if recipe.image:
        existing = ExistingImage(platform, recipe.image)
        engine.load(existing)
        return BuiltImage(existing, ImageRecord(digest=existing.digest, platform=platform, origin="existing"))
    if recipe.layer_format != LAYER_FORMAT:
        raise InputError(
            f"The recipe uses layer format {recipe.layer_format}, which this version cannot build.",
            "Upgrade mlperf-edu-harness.",
        )
    lock = recipe_lock(recipe, folder, platform)
    lost = 0
    while True:
        try:
            packages, origin = _packages(lock, folder / "wheels", plan)
            layers = (
                packages,
                bytecode_layer(packages, engine, platform),
                write_code_layer(recipe.code, folder / "code"),
            )
            image = Image(platform, layers)
            engine.load(image)
            break
        except LayerLostError:  # the damaged layer is now out of the cache, and will be made again
            if (lost := lost + 1) > 2:
                raise
    record = ImageRecord(
        digest=image.digest, platform=platform, layers=layers, origin=origin, emulated=emulated
    )
    return BuiltImage(image, record, lock)


def build_plan(plan: Plan, engine: Engine, platform: Platform | None = None) -> BuiltImage:
    with scratch() as work:
        write_recipe(plan, work / "recipe")
        return build_image(plan, work / "recipe", engine, platform or engine.platform)


def _packages(lock: Lock, wheels: Path, plan: Plan) -> tuple[str, Literal["built", "package"]]:
    """Rebuilding shows that a layer is its lock's packages, so a carried one is the second choice.

    An author can make a package look missing, but cannot take the reviewer's network away.
    """
    try:
        return package_layer(lock, wheels), "built"
    except MachineError as error:
        if plan.image_archives and not plan.trusts_archives and not isinstance(error, OfflineError):
            raise MachineError(
                error.message, "To take the author's word for that layer, pass --trust-image."
            ) from error
        expected = lock.layer
        if not expected or not any(import_layer(archive, expected) for archive in plan.image_archives):
            raise
        say("The lock's packages cannot be fetched, so the package's own copy of their layer is used.")
        return expected, "package"


def bytecode_layer(packages: str, engine: Engine, platform: Platform) -> str:
    def derive() -> str:
        base = Image(platform, (packages,))
        engine.load(base)
        with scratch() as folder, new_layer() as layer:
            lay_out(folder, {})
            copy_file(bundled_dir() / "images/launcher/bytecode.py", folder / "job/bytecode.py")
            command = ("python", "-S", "/job/bytecode.py")
            container = Container(base, command, {}, "/out", folder, Limits(seconds=7200))
            run_container(engine, container, "Compiling bytecode", folder / "logs", "bytecode")
            layer.folder(BYTECODE[1:])
            for name, status in checked_outputs(folder / "out", most=250_000).files.items():
                with (folder / "out" / name).open("rb") as content:
                    layer.file(f"{BYTECODE[1:]}/{name}", content, status.st_size)
        return layer.digest

    digest = derived_layer(f"bytecode-{packages}", derive)
    if engine.record.name == "docker":  # so that each workload's image then costs only its top layer
        engine.load(Image(platform, (packages, digest)))
    return digest

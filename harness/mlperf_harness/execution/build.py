"""Build an image from a lock and code, and hand it to an engine."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mlperf_harness.containers.activation import activated
from mlperf_harness.containers.archive import import_layer
from mlperf_harness.containers.builders import builder, require_format
from mlperf_harness.containers.engine import Engine
from mlperf_harness.containers.layers import LayerLostError, write_code_layer
from mlperf_harness.containers.packages import derived_layer, package_layer
from mlperf_harness.formats.errors import CheckError, MachineError, OfflineError
from mlperf_harness.formats.image import ExistingImage, Image
from mlperf_harness.formats.lock import Lock
from mlperf_harness.formats.recipe import Platform, Recipe
from mlperf_harness.formats.report import ImageRecord
from mlperf_harness.host.console import say
from mlperf_harness.host.files import read_model
from mlperf_harness.host.scratch import scratch
from mlperf_harness.host.trim import trim_cache_if_grown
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
    """Build a plan's image, or load the existing one that it names.

    `folder` holds the recipe's files, as `write_recipe` copied and checked them.
    """
    recipe, emulated = plan.recipe, platform != engine.platform
    if recipe.image:
        existing = ExistingImage(platform, recipe.image)
        engine.load(existing)
        return BuiltImage(existing, ImageRecord(digest=existing.digest, platform=platform, origin="existing"))
    require_format(recipe.layer_format)
    lock = recipe_lock(recipe, folder, platform)
    lost = 0
    while True:
        try:
            packages, origin = _packages(lock, folder / "wheels", plan)
            code = write_code_layer(recipe.code, folder / "code")
            try:
                layers = (packages, _bytecode(lock, packages, engine, recipe.layer_format), code)
                image = activated(Image(platform, layers, recipe.layer_format), engine)
            except CheckError as error:  # these containers run none of the workload's code
                error.uncertain = True
                raise
            engine.load(image)
            break
        except LayerLostError:  # the damaged layer is now out of the cache, and will be made again
            if (lost := lost + 1) > 2:
                raise
    trim_cache_if_grown()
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
        return package_layer(lock, wheels, plan.recipe.layer_format), "built"
    except MachineError as error:
        if plan.image_archives and not plan.trusts_archives and not isinstance(error, OfflineError):
            raise MachineError(
                error.message, "To take the author's word for that layer, pass --trust-image."
            ) from error
        expected = lock.layers.get(plan.recipe.layer_format)
        if not expected or not any(import_layer(archive, expected) for archive in plan.image_archives):
            raise
        say("The lock's packages cannot be fetched, so the package's own copy of their layer is used.")
        return expected, "package"


def _bytecode(lock: Lock, packages: str, engine: Engine, layer_format: int) -> str:
    def derive() -> str:
        return builder(layer_format).write_bytecode_layer(lock, packages, engine)

    # From format 2 on the lock chooses the interpreter, so one lock's bytecode must not stand in for another's.
    source = packages if layer_format == 1 else f"{lock.digest}-of-{packages}"
    return derived_layer(f"bytecode-{source}", layer_format, derive)

"""A dataset's cached `prepare` step, which splits it into train/, heldout/ and labels/."""

from collections.abc import Callable
from pathlib import Path

from mlperf_harness.containers.engine import Engine
from mlperf_harness.containers.outputs import checked_outputs
from mlperf_harness.containers.step import lay_out, run_container
from mlperf_harness.execution.build import BuiltImage
from mlperf_harness.execution.data import with_data_folders
from mlperf_harness.execution.job import step_container
from mlperf_harness.formats.base import value_digest
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.image import CODE
from mlperf_harness.formats.lock import Lock
from mlperf_harness.formats.recipe import Input, Recipe
from mlperf_harness.formats.workloads import Step
from mlperf_harness.host.files import list_tree
from mlperf_harness.host.hashing import blake3_file
from mlperf_harness.host.scratch import CachedFolders, scratch
from mlperf_harness.host.store import DATA

PARTS = ("train", "heldout", "labels")


def _digest(parts: Path) -> str:
    tree = list_tree(parts)
    return value_digest([{name: blake3_file(parts / name) for name in tree.files}, tree.irregular])


PREPARED = CachedFolders("prepared", _digest)


def prepared(recipe: Recipe, item: Input, lock: Lock | None, make: Callable[[Path], None]) -> Path:
    """The split dataset, rehashed just now. `make` fills a folder with it if the cache cannot.

    The key covers all code that could have run, so one recipe can never plant labels for another.
    """
    environment = [lock.digest, lock.layers] if lock else recipe.image
    key = value_digest(
        [
            recipe.version,
            recipe.layer_format,
            environment,
            recipe.code_digest,
            recipe.env,
            item.identity(),
            recipe.prepare_params,
        ]
    )
    return PREPARED.get(key, f"prepared copy of {item.id}", make)


def run_prepare(
    recipe: Recipe, item: Input, built: BuiltImage, engine: Engine, logs: Path | None, target: Path
) -> None:
    """Run a dataset's `prepare` script in a container, and move what it wrote to `target`.

    The dataset's files must be in the cache.
    """
    step = Step(name="prepare", command=("python", f"{CODE}/{item.prepare}"))
    fixed = recipe.replace(
        inputs=(item,), params=recipe.prepare_params, seed=0, threads=1, numerics="portable", device="cpu"
    )
    with scratch() as folder:
        files = () if item.folder else item.files
        lay_out(folder, {f"{item.id}/{file.name}": DATA.path(file.sha256) for file in files})
        container = step_container(fixed, step, built, engine, folder)
        container = with_data_folders(container, [item], in_working_copy=False)
        run_container(
            engine, container, f"Preparing {item.id}", logs or folder / "logs", f"prepare-{item.id}"
        )
        names = checked_outputs(folder / "out").files
        if stray := [name for name in names if name.partition("/")[0] not in PARTS or "/" not in name]:
            raise CheckError(f"{item.prepare} wrote {stray[0]!r}, outside train/, heldout/ and labels/.")
        (folder / "out").rename(target)

"""`unpack`: turn a package back into a project, and check that it gives the package's recipes."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mlperf_harness.commands.arguments import AnyPath, Names, as_path, verb
from mlperf_harness.commands.packages.contents import lineage
from mlperf_harness.commands.reproduction.guard import safe_plan
from mlperf_harness.commands.reproduction.limits import ReviewerLimits
from mlperf_harness.commands.reproduction.registries import Registries
from mlperf_harness.commands.review.opening import one_run_each
from mlperf_harness.commands.review.project import Project
from mlperf_harness.formats.base import Model
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.host.console import say
from mlperf_harness.host.scratch import remove_tree, scratch
from mlperf_harness.registry.load import Registry, load_registry
from mlperf_harness.registry.plans import plan_workload
from mlperf_harness.results.plan import Plan, write_recipe
from mlperf_harness.results.run import Run


class UnpackedWorkload(Model):
    name: str
    command: str
    """The command line that runs it."""
    differences: tuple[str, ...]
    """The parts of the package's recipe that the project does not give back. Normally there are none."""


class UnpackedProject(Model):
    path: Path
    workloads: tuple[UnpackedWorkload, ...]


@verb
def unpack(
    path: AnyPath,
    folder: AnyPath,
    *,
    workloads: Names = (),
    points: Names = (),
    signers: Names = (),
    digest: str | None = None,
) -> UnpackedProject:
    """Turn a package back into a project that you can edit and run. It runs nothing, and overwrites nothing."""
    root = as_path(folder)
    _require_unused(root)
    with one_run_each(path, digest, signers, workloads, points) as runs:
        runs = [*runs, *(source for run in runs for _, source in lineage(run))]
        plans = _plans(runs)
        blake3 = {
            file.sha256: file.blake3 for run in runs for data in run.report.datasets for file in data.files
        }
        with _made(root):
            try:
                Project(root, plans, blake3).write()
            except (FileExistsError, NotADirectoryError, IsADirectoryError) as error:
                raise InputError(f"Two of its files would both be {error.filename} on this disk.") from error
            registry = load_registry(root)
            unpacked = tuple(_checked(registry, plan.recipe, root) for plan in plans)
    for name, dataset in registry.datasets.items():
        if dataset.path and not (root / dataset.path).exists():
            say(f"The package does not carry the dataset {name}. Put it at {root / dataset.path}.")
    return UnpackedProject(path=root.absolute(), workloads=unpacked)


def _require_unused(root: Path) -> None:
    if os.path.lexists(root) and (not root.is_dir() or any(root.iterdir())):
        raise InputError(f"{root} exists, and is not an empty folder.", "Name a new one.")


@contextmanager
def _made(root: Path) -> Iterator[None]:
    """Leave nothing of a project that could not be finished."""
    _require_unused(root)
    existed = root.exists()
    root.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        for path in list(root.iterdir()) if existed else [root]:
            remove_tree(path) if path.is_dir() else path.unlink()
        raise


def _plans(runs: Sequence[Run]) -> list[Plan]:
    """The first plan of each workload, with only the addresses that a rerun may use."""
    registries, plans = Registries(load_registry()), {}
    for run in runs:
        if run.recipe.workload not in plans:
            plan = safe_plan(run, registries, ReviewerLimits(here=False)).changed(limits=run.recipe.limits)
            with scratch() as work:
                write_recipe(
                    plan, work / "recipe"
                )  # which fails unless each file is the one that the recipe names
            plans[run.recipe.workload] = plan
    return list(plans.values())


def _checked(registry: Registry, original: Recipe, root: Path) -> UnpackedWorkload:
    """Plan the workload as `run` would, and compare."""
    recipe = plan_workload(registry, original.workload, "min", original.device).recipe
    recipe = recipe.replace(checkpoint=original.checkpoint)  # a run of its source supplies that
    differences = recipe.as_version(original.version).differs_from(original)
    differences += [
        name for name in ("metrics", "claims") if getattr(recipe, name) != getattr(original, name)
    ]
    if recipe.version != original.version:
        differences.append("recipe version")
    words = ["mlperf", "run", "--registry", str(root), "-w", original.workload]
    words += ["--device", original.device] if original.device != "cpu" else []
    return UnpackedWorkload(name=original.workload, command=shlex.join(words), differences=tuple(differences))

"""The `recipe/` folder of a run: recipe.json, code/, locks/, wheels/ and upstream/."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.lock import Lock
from mlperf_harness.formats.recipe import Checkpoint, Platform, Recipe
from mlperf_harness.host.files import list_tree, read_model
from mlperf_harness.host.hashing import copy_file
from mlperf_harness.trust.runs import pinned_files
from mlperf_harness.trust.stages import stage_recipe


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    files: Mapping[str, Path]
    """Where each file of the recipe's folder is now."""
    local_data: Mapping[str, Path] = field(default_factory=dict)
    """Data files that are at hand, by SHA-256."""
    image_archives: tuple[Path, ...] = ()
    trusts_archives: bool = False
    """Whether their package layer may stand in for packages that a reachable channel does not serve."""
    unused_code: frozenset[str] = frozenset()
    """Modules in the workload's code folders that no step imports, and that the recipe therefore lacks."""
    left_out_models: Mapping[str, str] = field(default_factory=dict)
    """Checkpoints that were not sealed: each one's path from the registry, by its name in the code."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """Why each file or folder that an author might have expected in the code is not there."""

    def changed(self, **changes: Any) -> "Plan":
        return replace(self, recipe=self.recipe.replace(**changes))

    def with_checkpoint(self, checkpoint: Checkpoint, source_run: Path) -> "Plan":
        upstream = {f"upstream/{name}": source_run / name for name in list_tree(source_run).files}
        return replace(self.changed(checkpoint=checkpoint), files={**self.files, **upstream})

    def of_stage(self, recipe: Recipe) -> "Plan":
        """The plan of one of this plan's stages, whose recipe is given, with only the files that it needs."""
        own = {f"locks/{platform}.json": stage_lock(digest) for platform, digest in recipe.locks.items()}
        names = [
            *(f"code/{name}" for name in recipe.code),
            *(n for n in self.files if n.startswith("wheels/")),
        ]
        files = {name: self.files[name] for name in names if name in self.files}
        files |= {name: path for name in own if (path := self.files.get(own[name]) or self.files.get(name))}
        return replace(self, recipe=recipe, files=files)

    def environments(self) -> list["Plan"]:
        """This plan, and that of each stage which has an environment of its own."""
        used = {name.partition("/")[0] for name in self.recipe.step_names()}
        own = (name for name, stage in self.recipe.stages.items() if stage.locks and name in used)
        return [self, *(self.of_stage(stage_recipe(self.recipe, name)) for name in own)]

    def lock(self, platform: Platform) -> Lock | None:
        path = self.files.get(f"locks/{platform}.json")
        return read_model(Lock, path) if path and platform in self.recipe.locks else None


def stage_lock(digest: str) -> str:
    """Where a recipe's folder has a lock that only some stages use."""
    return f"locks/{digest.removeprefix('sha256:')}.json"


def write_recipe(plan: Plan, folder: Path) -> None:
    """Copy a plan's files and check the copies, which are the bytes that the run then uses."""
    folder.mkdir(parents=True)
    copied = {name: copy_file(source, folder / name).sha256 for name, source in plan.files.items()}
    for name, expected in pinned_files(plan.recipe).items():
        if copied.get(name) != expected:
            raise CheckError(
                f"{name} is not the file that the recipe names: its SHA-256 is"
                f" {copied.get(name, 'missing')}, and should be {expected}."
            )
    for platform, digest in plan.recipe.locks.items():
        lock = (
            read_model(Lock, folder / f"locks/{platform}.json")
            if f"locks/{platform}.json" in copied
            else None
        )
        if lock is None or lock.digest != digest or lock.platform != platform:
            raise CheckError(f"The lock for {platform} is not the one that the recipe names.")
    (folder / "recipe.json").write_bytes(plan.recipe.to_json())


def stored_plan(recipe: Recipe, folder: Path) -> Plan:
    return Plan(recipe, {name: folder / name for name in list_tree(folder).files if name != "recipe.json"})

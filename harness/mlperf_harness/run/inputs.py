"""What a step may read."""

from collections.abc import Mapping
from pathlib import Path

from mlperf_harness.data.store import DATA
from mlperf_harness.files.tree import list_tree
from mlperf_harness.recipe.model import HubModel, Recipe
from mlperf_harness.registry.workloads import Step
from mlperf_harness.run.job import HUB_FOLDER


def step_inputs(
    recipe: Recipe, step: Step, prepared: Mapping[str, Path], run: Path, given: Path | None
) -> dict[str, Path]:
    """Files by their path below /inputs. Of a prepared dataset, never the raw files or the labels."""
    found: dict[str, Path] = {}
    for item in recipe.inputs:
        if item.id in prepared:
            names = (
                name for name in list_tree(prepared[item.id]).files if name.partition("/")[0] in step.reads
            )
            found |= {f"{item.id}/{name}": prepared[item.id] / name for name in names}
            continue
        homes = [item.id, *([f"{_hub_folder(item.hub)}/snapshots/{item.hub.commit}"] if item.hub else [])]
        found |= {f"{home}/{file.name}": DATA.path(file.sha256) for home in homes for file in item.files}
    for outputs in filter(None, (given, run / "outputs")):
        found |= {f"outputs/{name}": outputs / name for name in list_tree(outputs).files}
    for name in recipe.checkpoint.files if recipe.checkpoint else ():
        found[f"checkpoint/{name}"] = run / "recipe/upstream/outputs" / name
    return found


def add_hub_references(recipe: Recipe, inputs: Path) -> None:
    """Complete Hugging Face's cache layout, so that `from_pretrained(name)` finds the pinned commit."""
    for hub in filter(None, (item.hub for item in recipe.inputs)):
        for revision in ("main", hub.revision):
            reference = inputs / _hub_folder(hub) / "refs" / revision
            reference.parent.mkdir(parents=True, exist_ok=True)
            reference.write_text(hub.commit)


def _hub_folder(hub: HubModel) -> str:
    return f"{HUB_FOLDER}/models--{hub.repository.replace('/', '--')}"

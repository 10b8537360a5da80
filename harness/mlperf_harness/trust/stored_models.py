"""Tell stored models from code, since old weights can stand in for the training that a run claims."""

from mlperf_harness.formats.recipe import Recipe

_MODEL_TYPES = (".ckpt", ".pt", ".pth", ".safetensors", ".h5", ".keras", ".onnx", ".joblib", ".pkl")
_MODEL_FOLDERS = ("checkpoint", "checkpoints", "ckpt", "ckpts")
_SOURCE_TYPES = (".py", ".sh", ".r", ".ipynb")


def is_checkpoint(name: str) -> bool:
    """Whether a file looks like stored weights, by its type or its folder. A source file never does."""
    *folders, file = name.lower().split("/")
    if file.endswith(_SOURCE_TYPES):
        return False
    return file.endswith(_MODEL_TYPES) or any(folder in _MODEL_FOLDERS for folder in folders)


def stored_models(recipe: Recipe) -> list[str]:
    """The models that a run is given, and so does not have to train."""
    found = [f"{name} (sealed as code)" for name in recipe.code if is_checkpoint(name)]
    for item in recipe.inputs:
        paths = [
            item.at if item.at and item.single_file else f"{item.at or item.id}/{file.name}"
            for file in item.files
        ]
        if item.hub or item.dossier.kind == "model":
            found.append(item.hub.repository if item.hub else item.id)
        else:
            found += [f"{path} (dataset {item.id})" for path in paths if is_checkpoint(path)]
    if recipe.checkpoint:
        found += [f"{name} (from {recipe.checkpoint.workload})" for name in recipe.checkpoint.files]
    return found

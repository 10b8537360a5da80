"""Tell stored models from code, since old weights can stand in for the training that a run claims."""

import re

from mlperf_harness.formats.datasets import is_dataset_repository
from mlperf_harness.formats.recipe import Recipe

_MODEL_FILE = re.compile(
    r"""\.(
        pt | pth | ptl | t7 | ckpt | safetensors | gguf | ggml | nemo | distcp       # torch and its kin
      | h5 | hdf5 | keras | tflite | pb | data-\d+-of-\d+ | ckpt[-.]?\d*\.(index|meta) | ckpt-\d+  # TensorFlow
      | onnx | mlmodel | caffemodel | pdparams | pdopt | params | weights | chkpt | checkpoint
      | pkl | pickle | joblib | dill | cloudpickle | skops | sav                     # pickled objects
      | model | bst | ubj | cbm | lgb | pmml | ftz | bson | jld2 | eqx
    )(\.(tar|gz|bz2|xz|zip|zst|lz4|z|bak|old|orig|tmp|best|last|latest|final|\d+))*$""",
    re.VERBOSE,
)
# These types hold data as often as weights, so their name or folder must say which.
_CONTAINER_FILE = re.compile(r"\.(bin|npy|npz|msgpack|mat|rds|rda|rdata|qs|p|pk|dat|tar|tgz|zip|tar\.gz)$")
_MODEL_WORD = re.compile(
    r"(?<![a-z])(models?|weights?|checkpoints?|ckpts?|params|state.?dict)(?![a-z])|(^|/)(best|last)\.[^/]*$"
)
_MODEL_FOLDER = re.compile(
    r"(.*[-_.])?(checkpoints?|ckpts?|chkpts?)([-_.].*|\d+)?"
    r"|(model[-_]?)?weights|pre[-_]?trained|(saved|trained|pre[-_]?trained)[-_]?(models?|weights)"
)
_CHECKPOINT_STEM = re.compile(
    r"(checkpoint|ckpt)([-_]?\d+)?(\.(json|txt))?"
    r"|(xgb|xgboost|lgbm?|lightgbm)[-_]model\.(json|txt)"
    r"|(best|final|last|trained)[-_]model|(model|snapshot)_(iter|epoch)_\d+"
)
_SOURCE_FILE = re.compile(
    r""".*\.(
        py | pyi | pyx | pxd | ipynb | r | rmd | qmd | jl | m | lua | pl | rb | js | ts | java | scala | go | rs
      | c | h | cc | cpp | cxx | hpp | cu | cuh | f | f90 | stan | sql | proto | sh | bash | zsh | bat | ps1
      | slurm | sbatch | mk | cmake | smk | nf | yaml | yml | toml | ini | cfg | conf | gin | jsonnet | prototxt
      | md | rst | tex | bib | html | dvc
    )
    | (makefile|dockerfile|snakefile)([-_.].*)?
    | \.(git\w+|keep)""",
    re.VERBOSE,
)
_DOCUMENT = re.compile(r"(readme|licen[cs]e|notice|requirements|cmakelists)([-_.].*)?")
_TOKENIZERS = {"tokenizer.model", "spiece.model", "sentencepiece.bpe.model"}
_MOST_NAMED = 3
"""Of one dataset. Thousands of pickled samples must not crowd out the one real model."""
# In a folder of data, these are data. A script that reads all the files there would silently miss them.
_DATA_FOLDERS = {"data", "dataset", "datasets"}
_DATA_FILE = re.compile(r"\.(pkl|pickle|h5|hdf5|sav)(\.gz)?$")
_CONFIG_FOLDERS = {"conf", "config", "configs", "cfg"}


def is_source(name: str) -> bool:
    """Whether a file is a program, a setting or a document that a person wrote, going by its name."""
    file = name.lower().rpartition("/")[2]
    if _DOCUMENT.fullmatch(file):  # but license_plate_detector.pt is a model
        return not (_MODEL_FILE.search(file) or _CONTAINER_FILE.search(file))
    return bool(_SOURCE_FILE.fullmatch(file))


def is_checkpoint_folder(name: str) -> bool:
    return bool(_MODEL_FOLDER.fullmatch(name.lower()))


def is_checkpoint(name: str) -> bool:
    """Whether a file looks like stored weights, by its type or its folder. A source file never does."""
    *folders, file = name.lower().split("/")
    if is_source(file) or file in _TOKENIZERS:
        return False
    if _DATA_FOLDERS.intersection(folders) and _DATA_FILE.search(file):
        return bool(_MODEL_WORD.search(name.lower())) or any(map(is_checkpoint_folder, folders))
    if _MODEL_FILE.search(file) or (_CONTAINER_FILE.search(file) and _MODEL_WORD.search(name.lower())):
        return True
    if _CONFIG_FOLDERS.intersection(folders) or re.fullmatch(r"(.*[-_])?config\.json", file):
        return False
    return bool(_CHECKPOINT_STEM.fullmatch(file)) or any(map(is_checkpoint_folder, folders))


def stored_models(recipe: Recipe) -> list[str]:
    """The models that a run is given, and so does not have to train."""
    found = [f"{name} (sealed as code)" for name in recipe.code if is_checkpoint(name)]
    for item in recipe.inputs:
        names = item.folder.models if item.folder else [file.name for file in item.files]
        paths = [
            item.at if item.at and item.single_file else f"{item.at or item.id}/{name}" for name in names
        ]
        models = [
            path
            for path, name in zip(paths, names, strict=True)
            if is_checkpoint(path) or is_checkpoint(name)
        ]
        if (item.hub and not is_dataset_repository(item.hub.repository)) or item.dossier.kind == "model":
            found.append(item.hub.repository if item.hub else item.id)
        elif len(models) > _MOST_NAMED:
            found.append(f"{models[0]} and others like it (dataset {item.id})")
        else:
            found += [f"{path} (dataset {item.id})" for path in models]
    if recipe.checkpoint:
        found += [f"{name} (from {recipe.checkpoint.workload})" for name in recipe.checkpoint.files]
    return found

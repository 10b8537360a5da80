"""The host's half of the file protocol: a step's job file, variables and command."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

import psutil

from mlperf_harness.containers.engine import DRIVER_LIBRARIES, Container, Engine
from mlperf_harness.execution.build import BuiltImage
from mlperf_harness.formats.base import as_word
from mlperf_harness.formats.image import BYTECODE, CODE, VARIABLES, ExistingImage, Image
from mlperf_harness.formats.lock import Lock
from mlperf_harness.formats.recipe import HubModel, Recipe
from mlperf_harness.formats.workloads import Limits, Step
from mlperf_harness.host.files import list_tree
from mlperf_harness.host.hashing import copy_file
from mlperf_harness.host.home import bundled_dir
from mlperf_harness.host.store import DATA

HUB_FOLDER = "huggingface"

_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LOKY_MAX_CPU_COUNT")


def step_container(recipe: Recipe, step: Step, built: BuiltImage, engine: Engine, folder: Path) -> Container:
    """Write the job into `folder`, which `lay_out` has made."""
    limits = Limits(**dict(recipe.limits.filled(psutil.virtual_memory().total)))
    job = {
        "protocol": 1,
        "step": step.name,
        "seed": recipe.seed,
        "threads": recipe.threads,
        "numerics": recipe.numerics,
        "device": recipe.device,
        "params": recipe.params,
        "datasets": {item.id: f"/inputs/{item.id}" for item in recipe.inputs},
        "earlier_outputs": "/inputs/outputs",
        "checkpoint": "/inputs/checkpoint",
        "output": "/out",
        "enforced_memory_bytes": limits.memory if engine.record.enforced.memory == "kernel" else None,
    }
    (folder / "job/job.json").write_text(json.dumps(job))
    command = tuple(_fill(word, recipe) for word in step.command)
    if isinstance(built.image, Image):
        copy_file(bundled_dir() / "images/launcher/launch.py", folder / "job/launch.py")
        command = (
            "/opt/env/bin/python",
            "-IS",
            "-X",
            f"pycache_prefix={BYTECODE}",
            "/job/launch.py",
            *command,
        )
    return Container(
        image=built.image,
        command=command,
        variables=_variables(recipe, built),
        working_folder="/out" if recipe.writable_code else CODE,
        folder=folder,
        limits=limits,
        gpu=recipe.device == "cuda",
    )


def _fill(word: str, recipe: Recipe) -> str:
    """Other braces, such as a shell's `${HOME}`, are left as they are."""
    values = recipe.params | {"seed": recipe.seed, "threads": recipe.threads, "device": recipe.device}
    return re.sub(r"(?<!\$)\{(\w+)\}", lambda m: as_word(values[m[1]]) if m[1] in values else m[0], word)


def _variables(recipe: Recipe, built: BuiltImage) -> dict[str, str]:
    image = built.image
    variables = {"GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": f"/inputs/{HUB_FOLDER}"}
    if isinstance(image, ExistingImage):
        variables |= {
            name: VARIABLES[name] for name in ("HOME", "USER", "PYTHONHASHSEED", "PYTHONUNBUFFERED")
        }
    elif recipe.device == "cuda":
        variables["LD_LIBRARY_PATH"] = f"{VARIABLES['LD_LIBRARY_PATH']}:{DRIVER_LIBRARIES}"
    if not recipe.writable_code:
        variables["PYTHONPATH"] = CODE
    variables |= {name: _fill(value, recipe) for name, value in recipe.env.items()}
    # What follows is what the report states, so a workload's own `env` cannot contradict it.
    variables |= dict.fromkeys((*_THREAD_COUNTS, "MLPERF_THREADS"), str(recipe.threads))
    variables |= {
        "MLPERF_JOB": "/job/job.json",
        "MLPERF_SEED": str(recipe.seed),
        "MLPERF_DEVICE": recipe.device,
    }
    if recipe.numerics == "portable" and image.platform == "linux-64":
        variables |= portable_variables(built.lock)
    if recipe.device == "cuda":
        variables |= {"CUBLAS_WORKSPACE_CONFIG": ":4096:8", "NVIDIA_TF32_OVERRIDE": "0"}
    return variables


_AVX512_FROM_NUMPY_2_4 = "X86_V4 AVX512_ICL AVX512_SPR"
_AVX512_BEFORE = "AVX512F AVX512CD AVX512_SKX AVX512_CLX AVX512_CNL AVX512_ICL"


def portable_variables(lock: Lock | None) -> dict[str, str]:
    """Each library gets the kernels that all those CPUs have. `lock` is None for an existing image."""
    return {
        "ATEN_CPU_CAPABILITY": "avx2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "OPENBLAS_CORETYPE": "Haswell",
        "OPENBLAS_L2_SIZE": "256",  # OpenBLAS blocks its matrix products by the cache size
        "MKL_CBWR": "COMPATIBLE",
        "NPY_DISABLE_CPU_FEATURES": _numpy_features(lock),
    }


def _numpy_features(lock: Lock | None) -> str:
    """numpy renamed its features in 2.4, and prints a warning about each name that it does not know."""
    versions = [package.version for package in lock.packages if package.name == "numpy"] if lock else []
    if not versions:
        return f"{_AVX512_BEFORE} {_AVX512_FROM_NUMPY_2_4}"
    release = tuple(map(int, re.findall(r"\d{1,9}", versions[0])[:2]))
    return _AVX512_FROM_NUMPY_2_4 if release >= (2, 4) else _AVX512_BEFORE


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

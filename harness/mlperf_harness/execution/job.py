"""The host's half of the file protocol: a step's job file, variables and command, by the recipe's version."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import psutil

from mlperf_harness.containers.engine import DRIVER_LIBRARIES, Container, Engine
from mlperf_harness.execution.build import BuiltImage
from mlperf_harness.execution.pins import pin_machine
from mlperf_harness.formats.base import as_word
from mlperf_harness.formats.datasets import is_dataset_repository
from mlperf_harness.formats.image import BYTECODE, CODE, VARIABLES, ExistingImage, Image
from mlperf_harness.formats.lock import Lock
from mlperf_harness.formats.recipe import HubModel, Recipe
from mlperf_harness.formats.workloads import Limits, Step
from mlperf_harness.host.files import list_tree
from mlperf_harness.host.hashing import copy_file
from mlperf_harness.host.home import bundled_dir
from mlperf_harness.host.store import DATA
from mlperf_harness.trust.agreement import is_portable

HUB_FOLDER = "huggingface"

_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LOKY_MAX_CPU_COUNT")


def step_container(
    recipe: Recipe, step: Step, built: BuiltImage, engine: Engine, folder: Path, name: str | None = None
) -> Container:
    """Write the job into `folder`, which `lay_out` has made.

    `name` is the step's unless it is given. It and the seed are all that a pinned container's entropy follows.
    """
    limits = Limits(**dict(recipe.limits.filled(psutil.virtual_memory().total)))
    setup = SETUPS[recipe.version]
    job = {
        "protocol": 1,
        "step": step.name,
        "seed": recipe.seed,
        "threads": recipe.threads,
        "numerics": recipe.numerics,
        "device": recipe.device,
        "params": recipe.params,
        "datasets": {item.id: f"/inputs/{item.id}" for item in recipe.inputs if not item.downloads},
        "earlier_outputs": "/inputs/outputs",
        "checkpoint": "/inputs/checkpoint",
        "output": "/out",
        "enforced_memory_bytes": limits.memory if engine.record.enforced.memory == "kernel" else None,
    }
    (folder / "job/job.json").write_text(json.dumps(job))
    command = tuple(_fill(word, recipe) for word in step.command)
    if isinstance(built.image, Image):
        copy_file(bundled_dir() / setup.launcher, folder / "job/launch.py")
        command = (
            "/opt/env/bin/python",
            "-IS",
            "-X",
            f"pycache_prefix={BYTECODE}",
            "/job/launch.py",
            *command,
        )
    variables = setup.variables(recipe, built)
    if setup.pins and is_pinned(recipe):
        variables = setup.pins(recipe, built, folder, name or step.name) | variables
    if setup.library:
        library = bundled_dir() / setup.library.format(platform=built.image.platform)
        copy_file(library, folder / "job/libmlperf.so")
        variables["LD_PRELOAD"] = ":".join(filter(None, [variables.get("LD_PRELOAD"), "/job/libmlperf.so"]))
    packages = built.lock.packages if built.lock else ()
    if setup.make and recipe.writable_code and any(package.name == "make" for package in packages):
        copy_file(bundled_dir() / setup.make, folder / "job/bin/make")
        (folder / "job/bin/make").chmod(0o755)
        variables["PATH"] = f"/job/bin:{variables.get('PATH', VARIABLES['PATH'])}"
    return Container(
        image=built.image,
        command=command,
        variables=variables,
        working_folder="/out" if recipe.writable_code else CODE,
        folder=folder,
        limits=limits,
        gpu=recipe.device == "cuda",
    )


def _fill(word: str, recipe: Recipe) -> str:
    """Other braces, such as a shell's `${HOME}`, are left as they are."""
    values = recipe.params | {"seed": recipe.seed, "threads": recipe.threads, "device": recipe.device}
    return re.sub(r"(?<!\$)\{(\w+)\}", lambda m: as_word(values[m[1]]) if m[1] in values else m[0], word)


def _variables_1(recipe: Recipe, built: BuiltImage) -> dict[str, str]:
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
    if is_portable(recipe.numerics, image.platform):
        variables |= portable_variables(built.lock)
    if recipe.device == "cuda":
        variables |= {"CUBLAS_WORKSPACE_CONFIG": ":4096:8", "NVIDIA_TF32_OVERRIDE": "0"}
    return variables


_AVX512_FROM_NUMPY_2_4 = "X86_V4 AVX512_ICL AVX512_SPR"
_AVX512_BEFORE = "AVX512F AVX512CD AVX512_SKX AVX512_CLX AVX512_CNL AVX512_ICL"


def portable_variables(lock: Lock | None) -> dict[str, str]:
    """The variables that restrict each library to the kernels that all x86-64 CPUs with AVX2 have.

    `lock` is None for an existing image.
    """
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


@dataclass(frozen=True)
class Setup:
    """All that a container gets from the harness, besides its image. Paths are below `bundled_dir()`."""

    launcher: str
    variables: Callable[[Recipe, BuiltImage], dict[str, str]]
    """They include those that choose each library's numerics."""
    library: str | None = None
    """What every process loads first. It fails a script that hides a crash, and notes how files are opened."""
    pins: Callable[[Recipe, BuiltImage, Path, str], dict[str, str]] | None = None
    """What pins the machine under portable numerics. The recipe's own variables win over those that it returns."""
    make: str | None = None
    """The program that stands in for `make`."""
    refuses_old_state: bool = False
    """Whether a step fails that reads a sealed file of its working copy and then rewrites it."""


SETUPS = {
    1: Setup("images/launcher/launch.py", _variables_1),
    2: Setup(
        "images/launcher/launch.py",
        _variables_1,
        library="images/preload/{platform}.so",
        pins=pin_machine,
        make="images/launcher/make.py",
        refuses_old_state=True,
    ),
}
"""By the recipe's version. A rerun must get what its original got, so nothing that a released version's
entry names may change its behaviour: give the new version a function or a file of its own."""


def is_pinned(recipe: Recipe) -> bool:
    """Whether its steps get their entropy, cores and folders' order from the recipe."""
    return bool(SETUPS[recipe.version].pins) and recipe.numerics == "portable"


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
        if item.folder or item.downloads:  # it is mounted whole, or served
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
    kind = "" if is_dataset_repository(hub.repository) else "models--"
    return f"{HUB_FOLDER}/{kind}{hub.repository.replace('/', '--')}"

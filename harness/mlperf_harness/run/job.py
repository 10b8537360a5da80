"""The host's half of the file protocol: a step's job file, variables and command."""

import json
import re
from pathlib import Path

from mlperf_harness.engine.base import DRIVER_LIBRARIES, Container, Engine
from mlperf_harness.files.hashing import copy_file
from mlperf_harness.home import bundled_dir
from mlperf_harness.image.model import BYTECODE, CODE, VARIABLES, ExistingImage, Image
from mlperf_harness.model import as_word
from mlperf_harness.recipe.model import Recipe
from mlperf_harness.registry.workloads import Step
from mlperf_harness.run.build import Built
from mlperf_harness.run.numerics import portable_variables

HUB_FOLDER = "huggingface"

_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LOKY_MAX_CPU_COUNT")


def step_container(recipe: Recipe, step: Step, built: Built, engine: Engine, folder: Path) -> Container:
    """Write the job into `folder`, which `lay_out` has made."""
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
        "enforced_memory_bytes": recipe.limits.memory if engine.record.enforced.memory == "kernel" else None,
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
        limits=recipe.limits,
        gpu=recipe.device == "cuda",
    )


def _fill(word: str, recipe: Recipe) -> str:
    """Other braces, such as a shell's `${HOME}`, are left as they are."""
    values = recipe.params | {"seed": recipe.seed, "threads": recipe.threads, "device": recipe.device}
    return re.sub(r"(?<!\$)\{(\w+)\}", lambda m: as_word(values[m[1]]) if m[1] in values else m[0], word)


def _variables(recipe: Recipe, built: Built) -> dict[str, str]:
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

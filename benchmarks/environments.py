"""What a torch environment costs in time and disk, from `lock` to the end of `import torch`, beside micromamba.

Each side starts with an empty cache of its own, and then makes environments with one more small package.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import docker

from measure import MLPERF, delete_files, report, report_ratio, seconds_of

PACKAGES = ("python=3.12", "pytorch=*=cpu_generic*", "numpy")
SCRIPT = "import torch"
# The same command, as it was before environments shared their packages.
WITH_FORMAT_1 = (
    *(sys.executable, "-c"),
    "import runpy, mlperf_harness.formats.lock as lock; lock.LAYER_FORMAT = 1; runpy.run_module('mlperf_harness')",
)


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def disk(folder: Path) -> int:
    """du counts a file with several hard links once."""
    return int(subprocess.check_output(["du", "-s", "--block-size=1", folder]).split()[0])


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cost(label: str, home: Path, work: Callable[[Path], float]) -> Cost:
    home.mkdir(exist_ok=True)
    os.sync()  # so that the other side's writes are not charged to this one
    before, cpu = disk(home), cpu_seconds()
    seconds = work(home)
    cpu, megabytes = cpu_seconds() - cpu, (disk(home) - before) / 10**6
    print(
        f"{label}: {seconds:.1f} s, {cpu:.1f} s of CPU outside containers, {megabytes:,.0f} MB",
        file=sys.stderr,
    )
    return Cost(seconds, megabytes)


def micromamba(extra: Sequence[str], home: Path) -> float:
    prefix = home / "-".join(["env", *extra])
    variables = os.environ | {
        "MAMBA_ROOT_PREFIX": f"{home}/root",
        "XDG_CACHE_HOME": str(home),
        "HOME": str(home),
    }
    create = ["micromamba", "create", "--yes", "--no-rc", "--channel=conda-forge", f"--prefix={prefix}"]
    seconds = seconds_of([*create, *PACKAGES, *extra], variables)
    return seconds + seconds_of([prefix / "bin/python", "-c", SCRIPT], variables)


def ours(command: Sequence[str], engine: str, extra: Sequence[str], home: Path) -> float:
    project = home / "-".join(["project", *extra])
    project.mkdir()
    spec = {"dependencies": [*PACKAGES, *extra], "platforms": ["linux-64"]}
    workload = {"environment": "environment.yml", "command": "python main.py"}
    (project / "environment.yml").write_text(json.dumps(spec))
    (project / "workloads.yaml").write_text(json.dumps({"workloads": {"probe": workload}}))
    (project / "main.py").write_text(SCRIPT)
    variables = os.environ | {"XDG_CACHE_HOME": f"{home}/cache", "XDG_CONFIG_HOME": f"{home}/config"}
    run = ["run", "--registry", project, "--engine", engine, "--output-dir", home / "results"]
    seconds = seconds_of([*command, "lock", "--registry", project], variables)
    return seconds + seconds_of([*command, *run], variables)


def docker_images() -> dict[str, int]:
    return {
        str(image.id): image.attrs["Size"] for image in docker.from_env().images.list("localhost/mlperf-edu")
    }


with tempfile.TemporaryDirectory() as temporary:
    mamba, new, old = (Path(temporary, name) for name in ("micromamba", "format-2", "format-1"))
    baseline = cost("micromamba, first", mamba, partial(micromamba, []))
    first = cost("Format 2, first", new, partial(ours, MLPERF, "sandbox", []))
    before = cost("Format 1, first", old, partial(ours, WITH_FORMAT_1, "sandbox", []))
    report_ratio("A first torch environment, disk", first.megabytes, baseline.megabytes, "MB", 1.1)
    report_ratio(
        "A first torch environment, time against layer format 1", first.seconds, before.seconds, "s", 1
    )

    for engine, extra, share, most in (("sandbox", "tqdm", 0.5, 60), ("docker", "toolz", 1, 100)):
        baseline = cost(f"micromamba with {extra}", mamba, partial(micromamba, [extra]))
        known = docker_images()
        added = cost(f"Format 2 with {extra}, {engine}", new, partial(ours, MLPERF, engine, [extra]))
        loaded = sum(
            size for name, size in docker_images().items() if name not in known and engine == "docker"
        )
        megabytes, what = added.megabytes + loaded / 10**6, f"One more small package, {engine}"
        report_ratio(f"{what}, time", added.seconds, baseline.seconds, "s", share)
        measured = f"{megabytes:.0f} MB (micromamba: {baseline.megabytes:.0f} MB)"
        report(f"{what}, disk", measured, f"at most {most} MB", megabytes <= most)
    delete_files(Path(temporary))

"""A cold build and load into Docker, against `micromamba create` and `docker build` of the same packages.

To start cold, it removes the harness's images from Docker. The next run loads them again.
"""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from measure import MLPERF, report_ratio, seconds_of
from mlperf_harness.containers.docker import DockerEngine
from mlperf_harness.registry.load import load_registry
from mlperf_harness.registry.plans import plan_workload

WORKLOAD, TAG = "resnet-fashion-train", "localhost/mlperf-edu-baseline"
DOCKERFILE = "FROM scratch\nCOPY env /opt/env\nCOPY env/x86_64-conda-linux-gnu/sysroot/lib64 /lib64\n"


def megabytes(tag: str) -> float:
    return int(subprocess.check_output(["docker", "image", "inspect", "--format={{.Size}}", tag])) / 10**6


lock = plan_workload(load_registry(), WORKLOAD, "min").lock("linux-64")
assert lock
specs = [
    "==".join(package.file.rsplit("-", 2)[:2])
    + "="
    + package.file.rsplit("-", 1)[1].split(".conda")[0].split(".tar")[0]
    for package in lock.packages
]
with tempfile.TemporaryDirectory() as temporary:
    work = Path(temporary)
    (work / "context").mkdir()
    (work / "context/Dockerfile").write_text(DOCKERFILE)
    variables = os.environ | {
        "MAMBA_ROOT_PREFIX": f"{work}/mamba",
        "XDG_CACHE_HOME": f"{work}/cache",
        "HOME": temporary,
    }
    create = [
        "micromamba",
        "create",
        "--yes",
        "--no-rc",
        "--channel=conda-forge",
        "--relocate-prefix=/opt/env",
    ]
    baseline = seconds_of([*create, f"--prefix={work}/context/env", *specs], variables)
    baseline += seconds_of(
        ["docker", "build", "--no-cache", f"--tag={TAG}", work / "context"],
        os.environ | {"DOCKER_BUILDKIT": "0"},
    )
    baseline_size = megabytes(TAG)
    seconds_of(["docker", "image", "rm", TAG])

    DockerEngine().prune()
    os.sync()  # so that the baseline's writes are not charged to us
    started = time.perf_counter()
    command = [*MLPERF, "build", "-w", WORKLOAD, "--engine", "docker", "--format", "json"]
    built = json.loads(subprocess.check_output(command, env=os.environ | {"XDG_CACHE_HOME": f"{work}/cache"}))
    ours = time.perf_counter() - started

report_ratio("Cold image build and load, time", ours, baseline, "s", 0.75)
report_ratio(
    "Cold image build and load, size", megabytes(built["images"][0]["tag"]), baseline_size, "MB", 0.65
)

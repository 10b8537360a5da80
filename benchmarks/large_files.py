"""Hashing speed, heap use on large inputs and outputs, and growth with the number of files."""

import json
import os
import shutil
import tempfile
import time
from pathlib import Path

from measure import MLPERF, report, report_ratio, seconds_and_heap, seconds_of, side_by_side
from mlperf_harness.host.hashing import blake3_file
from mlperf_harness.host.home import bundled_dir

MOST_HEAP = 300 * 10**6
WRITER = """
import os, sys
for number in range(int(sys.argv[1])):
    with open(f"{number}.bin", "wb") as file:
        file.writelines(os.urandom(1000) for _ in range(int(sys.argv[2])))
"""


def registry(folder: Path, files: int = 1, kilobytes: int = 1, datasets: tuple[str, ...] = ()) -> Path:
    shutil.copytree(bundled_dir() / "tests/environment", folder)
    (folder / "main.py").write_text(WRITER)
    workload = {
        "environment": "environment.yml",
        "command": f"python main.py {files} {kilobytes}",
        "datasets": datasets,
    }
    (folder / "workloads.yaml").write_text(json.dumps({"workloads": {"writer": workload}}))
    return folder


def hashing(work: Path) -> None:
    block = os.urandom(10**7)
    with (work / "dataset").open("wb") as file:
        file.writelines([block] * 200)

    def ours() -> float:
        started = time.perf_counter()
        blake3_file(work / "dataset")
        return time.perf_counter() - started

    seconds, baseline = side_by_side(3, ours, lambda: seconds_of(["sha256sum", work / "dataset"]))
    report_ratio(
        "Checking a 2 GB dataset, against sha256sum", 2 / seconds, 2 / baseline, "GB/s", 4, at_most=False
    )


def report_heap(what: str, *command: object) -> None:
    seconds, heap = seconds_and_heap([*MLPERF, *command])
    report(what, f"{heap / 10**6:.0f} MB of heap, {seconds:.1f} s", "under 300 MB", heap < MOST_HEAP)


def large_input(work: Path) -> None:
    with (work / "sparse").open("wb") as file:
        file.truncate(10**10)
    folder = registry(work / "registry", datasets=("large",))
    (folder / "datasets.yaml").write_text("datasets: {large: {path: ../sparse}}")
    report_heap("Pinning a 10 GB input", "lock", "--registry", folder)


def large_output(work: Path) -> None:
    seconds_of(
        [
            *MLPERF,
            "run",
            "--registry",
            registry(work / "registry", 1, 2 * 10**6),
            "--output-dir",
            work / "results",
        ]
    )
    report_heap("Packaging a 2 GB output", "package", work / "results", "-o", work / "large.zip")
    report_heap("Verifying that package", "verify", work / "large.zip")


def growth(work: Path) -> None:
    def whole_job(files: int) -> float:
        results, folder = work / f"results-{files}", registry(work / f"registry-{files}", files, 50)
        commands: list[list[object]] = [["run", "--registry", folder, "--output-dir", results]]
        commands += [["package", results, "-o", work / f"{files}.zip"], ["verify", work / f"{files}.zip"]]
        return sum(seconds_of([*MLPERF, *command]) for command in commands)

    report_ratio(
        "Run, package and verify 10,000 outputs, against 1,000", whole_job(10_000), whole_job(1000), "s", 12
    )


for benchmark in (hashing, large_input, large_output, growth):
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["XDG_CONFIG_HOME"] = temporary
        benchmark(Path(temporary))

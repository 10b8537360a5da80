"""Time `mlperf grade` on 200 packages, start-up included, and measure its peak memory.

Each package holds one real `min` run of the ResNet, signed afresh by another key. So every package is
graded in full, and every one is then found to be a copy of the others.
"""

import io
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stderr
from pathlib import Path

from measure import MLPERF, report
from mlperf_harness.commands.packages.package import PackageOptions, package_runs
from mlperf_harness.execution.execute import RunSettings
from mlperf_harness.execution.session import Session
from mlperf_harness.registry.load import load_registry
from mlperf_harness.results.find import find_results

PACKAGES, MOST_SECONDS, MOST_BYTES = 200, 20.0, 300 * 10**6


def make_class(work: Path) -> None:
    run = [*MLPERF, "run", "-w", "resnet-fashion-train", "--output-dir", str(work / "run")]
    subprocess.run(run, check=True, stdout=sys.stderr)
    session, found = Session(load_registry(), work, RunSettings()), find_results(work / "run")
    with redirect_stderr(io.StringIO()):
        for student in range(PACKAGES):
            package_runs(found, session, PackageOptions(work / f"class/{student}.zip", anonymous=True))


def grade(work: Path) -> tuple[float, int]:
    """Seconds, and the peak resident bytes of the one process."""
    command = [*MLPERF, "grade", str(work / "class"), "--output-dir", str(work / "grades")]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        usage = os.wait4(process.pid, 0)[2]
    seconds = time.perf_counter() - started
    results = json.loads((work / "grades/grades.json").read_bytes())["results"]
    scored = {r["signer"] for r in results if r["value"] and r["failed_rules"] == ["grade.copy"]}
    if len(scored) != PACKAGES:
        sys.exit(f"Only {len(scored)} of {PACKAGES} packages were graded as expected.")
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CONFIG_HOME"] = f"{folder}/config"  # so that it makes no key of yours
        make_class(Path(folder))
        seconds, peak = grade(Path(folder))
    report(
        f"Grading {PACKAGES} packages, time",
        f"{seconds:.1f} s",
        f"under {MOST_SECONDS:g} s",
        seconds < MOST_SECONDS,
    )
    report(
        f"Grading {PACKAGES} packages, memory",
        f"{peak / 1e6:.0f} MB",
        f"under {MOST_BYTES / 1e6:g} MB",
        peak < MOST_BYTES,
    )


if __name__ == "__main__":
    main()

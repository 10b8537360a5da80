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

from mlperf_harness.package.seal import Wishes, package_runs
from mlperf_harness.registry.load import load_registry
from mlperf_harness.result.find import find_results
from mlperf_harness.run.execute import Setting
from mlperf_harness.runner.session import Session

PACKAGES, MOST_SECONDS, MOST_BYTES = 200, 20.0, 300 * 10**6
COMMAND = [sys.executable, "-m", "mlperf_harness"]


def make_class(work: Path) -> None:
    run = [*COMMAND, "run", "-w", "resnet-fashion-train", "--output-dir", str(work / "run")]
    subprocess.run(run, check=True, stdout=sys.stderr)
    session, found = Session(load_registry(), work, Setting()), find_results(work / "run")
    with redirect_stderr(io.StringIO()):
        for student in range(PACKAGES):
            package_runs(found, session, Wishes(work / f"class/{student}.zip", anonymous=True))


def grade(work: Path) -> tuple[float, int]:
    """Seconds, and the peak resident bytes of the one process."""
    command = [*COMMAND, "grade", str(work / "class"), "--output-dir", str(work / "grades")]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        usage = os.wait4(process.pid, 0)[2]
    seconds = time.perf_counter() - started
    results = json.loads((work / "grades/grades.json").read_bytes())["results"]
    scored = {r["signer"] for r in results if r["value"] and r["failed_rules"] == ["grade.copy"]}
    if len(scored) != PACKAGES:
        sys.exit(f"Only {len(scored)} of {PACKAGES} packages were graded as expected.")
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CONFIG_HOME"] = f"{folder}/config"  # so that it makes no key of yours
        make_class(Path(folder))
        seconds, peak = grade(Path(folder))
    met = {"time": seconds < MOST_SECONDS, "peak memory": peak < MOST_BYTES}
    shown = {
        "time": f"{seconds:.1f} s | under {MOST_SECONDS:g} s",
        "peak memory": f"{peak / 1e6:.0f} MB | under {MOST_BYTES / 1e6:g} MB",
    }
    for what, text in shown.items():
        print(f"grade, {PACKAGES} packages, {what} | {text} | {'met' if met[what] else 'MISSED'}")
    return 0 if all(met.values()) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Time planning a sweep of 1,000 points and reporting on 1,000 signed runs, start-up included.

The runs are copies of one real `min` run of the ResNet. Each gets one point's recipe and a made-up time,
and is signed afresh, so `report` verifies and reads all of them as it would a real sweep's.
"""

import json
import os
import random
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

from measure import MLPERF, report, seconds_of
from mlperf_harness.commands.sweeps.plan import parse_sweep_options, plan_sweeps
from mlperf_harness.registry.load import load_registry
from mlperf_harness.registry.plans import Overrides
from mlperf_harness.results.find import distinct_runs, open_results
from mlperf_harness.results.record import sign_run
from mlperf_harness.trust.signatures import PrivateKey

WORKLOAD, POINTS, PLANNING_SECONDS, REPORTING_SECONDS, REPEATS = "resnet-fashion-train", 1000, 2, 10, 3
AXES = [f"{name}={','.join(map(str, range(1, 11)))}" for name in ("width", "epochs", "batch_size")]


def make_runs(work: Path) -> None:
    seconds_of([*MLPERF, "run", "-w", WORKLOAD, "--output-dir", work / "real"])
    (sweep,) = plan_sweeps(
        load_registry(), [WORKLOAD], "min", parse_sweep_options(AXES, None, None, Overrides())
    )
    key, chance = PrivateKey.generate(), random.Random(0)
    with open_results(work / "real") as results:
        (real,) = distinct_runs(results)
    for index, job in enumerate(sweep.jobs):
        recipe, folder = job.plan.recipe, work / f"sweep/{index}"
        shutil.copytree(real.folder, folder)
        changed = real.report.replace(
            sweep=job.sweep,
            params=recipe.params,
            execution_digest=recipe.execution_digest,
            performance=real.report.performance.replace(seconds=chance.uniform(5, 50)),
        )
        sign_run(folder, folder.name, recipe, changed, key)


def measure(what: str, command: list[str], most_seconds: float) -> None:
    seconds = statistics.median(seconds_of(command) for _ in range(REPEATS))
    report(f"Sweep: {what}", f"{seconds:.2f} s", f"under {most_seconds} s", seconds < most_seconds)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CONFIG_HOME"] = f"{folder}/config"  # so that it makes no key of yours
        plan = [*MLPERF, "run", "-w", WORKLOAD, "--dry-run", "--output-dir", f"{folder}/none"]
        plan += [f"--sweep={axis}" for axis in AXES]
        draw = [*MLPERF, "report", f"{folder}/sweep"]
        make_runs(Path(folder))
        planned, drawn = (json.loads(subprocess.check_output([*c, "--format=json"])) for c in (plan, draw))
        if (len(planned["planned"]), len(drawn["sweeps"][0]["points"])) != (POINTS, POINTS):
            raise SystemExit(f"The plan or the report does not have {POINTS} points.")
        measure(f"planning {POINTS:,} points", plan, PLANNING_SECONDS)
        measure(f"reporting on {POINTS:,} signed runs", [*draw, "--format=html"], REPORTING_SECONDS)


if __name__ == "__main__":
    main()

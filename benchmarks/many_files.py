"""Pinning a dataset of 200,000 small files and running on it, against `cp -r`. A number as argument replaces that."""

import json
import os
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

from measure import MLPERF, delete_files, report, report_ratio, seconds_and_heap, seconds_of

COUNT = int(sys.argv[1]) if sys.argv[1:] else 200_000
SMALL_ENVIRONMENT = Path(__file__).parents[1] / "tests/environment"

with tempfile.TemporaryDirectory() as temporary:
    work = Path(temporary)
    os.environ["XDG_CACHE_HOME"] = f"{work}/cache"
    project = Path(shutil.copytree(SMALL_ENVIRONMENT, work / "project"))
    workload = {"environment": "environment.yml", "command": "date +%s.%N", "datasets": ["photos"]}
    (project / "workloads.yaml").write_text(json.dumps({"workloads": {"probe": workload | {"datasets": []}}}))
    seconds_of([*MLPERF, "build", "--registry", project, "--engine", "sandbox"])
    (project / "workloads.yaml").write_text(json.dumps({"workloads": {"probe": workload}}))
    (project / "datasets.yaml").write_text("datasets: {photos: {path: photos}}")
    chance = random.Random(0)
    for number in range(COUNT):
        if number % 1000 == 0:
            (folder := project / f"photos/class-{number // 1000}").mkdir(parents=True)
        (folder / f"{number}.png").write_bytes(chance.randbytes(chance.randint(200, 2000)))

    os.sync()
    baseline = seconds_of(["cp", "-r", project / "photos", work / "copy"])
    os.sync()
    run = [*MLPERF, "run", "--registry", project, "--engine", "sandbox", "--output-dir", work / "results"]
    began = time.time()
    pin, first = seconds_and_heap([*MLPERF, "lock", "--registry", project]), seconds_and_heap(run)
    started = float(next(work.glob("results/*/logs/run.stdout.log")).read_text()) - began
    again = seconds_and_heap(run)
    sizes = [
        path.stat().st_size
        for path in (project / "lockfiles/photos.data.json", *work.glob("results/*/report.json"))
    ]
    delete_files(work)

what, heap = f"{COUNT:,} files", max(pin[1], first[1], again[1]) / 10**6
report_ratio(f"{what}, from `lock` to the start of the first step", started, baseline, "s", 3)
report_ratio(f"{what}, a whole later run", again[0], baseline, "s", 3)
report(f"{what}, memory", f"{heap:.0f} MB of heap", "under 300 MB", heap < 300)
report(f"{what}, lock and report", f"{sizes[0]:,} and {sizes[1]:,} bytes", "under 100 kB", max(sizes) < 10**5)

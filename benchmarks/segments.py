"""Time a training of 20 segments of 10 s against the same in one container, and a sample of 3 against a full rerun.

Each epoch rewrites 16 MiB of weights and then waits, so the differences are the harness's own cost. A script that
imports torch pays for that import in each segment too. Two arguments set another number of segments and of seconds.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from measure import MLPERF, report_ratio, seconds_of

SMALL_ENVIRONMENT = Path(__file__).parents[1] / "tests/environment"
TRAIN = """
import hashlib, sys, time
from pathlib import Path
state = Path("checkpoints")
state.mkdir(exist_ok=True)
done = int((state / "epoch").read_text()) if (state / "epoch").exists() else 0
weights = (state / "weights").read_bytes() if done else b""
for epoch in range(done + 1, int(sys.argv[1]) + 1):
    end = time.monotonic() + float(sys.argv[2])
    weights = hashlib.shake_128(weights).digest(16 * 2**20)
    (state / "weights").write_bytes(weights)
    (state / "epoch").write_text(str(epoch))
    time.sleep(max(0, end - time.monotonic()))
"""


def run_seconds(folder: Path, stage: dict[str, object]) -> float:
    """The workload takes every core, so that a replay's segments run one after another."""
    shutil.copytree(SMALL_ENVIRONMENT, folder)
    (folder / "train.py").write_text(TRAIN)
    workload = {
        "environment": "environment.yml",
        "stages": {"train": {"code": ["train.py"], **stage}},
        "deterministic": ["checkpoints"],
        "profiles": {"min": {"threads": os.cpu_count()}},
    }
    (folder / "workloads.yaml").write_text(json.dumps({"workloads": {"long": workload}}))
    return seconds_of([*MLPERF, "run", "--registry", folder, "--output-dir", folder / "results"])


def measure(work: Path, count: int, seconds: float) -> None:
    def unsegmented(epochs: int) -> dict[str, object]:
        return {"command": f"python train.py {epochs} {seconds}", "outputs": ["checkpoints"]}

    run_seconds(work / "warm-up", unsegmented(1))
    whole = run_seconds(work / "whole", unsegmented(count))
    stage = {"command": f"python train.py {{segment}} {seconds}", "segments": count, "state": "checkpoints"}
    cut = run_seconds(work / "cut", stage)
    ends = [
        next(work.glob(f"{name}/results/long-*/outputs/checkpoints/weights")) for name in ("whole", "cut")
    ]
    if ends[0].read_bytes() != ends[1].read_bytes():
        raise SystemExit("The segmented training did not end with the weights of the unsegmented one.")
    report_ratio(f"Segments: {count} of {seconds:g} s, against one container", cut, whole, "s", 1.25)
    reproduce = [*MLPERF, "reproduce", work / "cut/results", "--output-dir", work / "review"]
    sample, full = seconds_of([*reproduce, "--sample", 3]), seconds_of(reproduce)
    report_ratio(f"Segments: a sample of 3 in {count}, against a full rerun", sample, full, "s", 0.2)


if __name__ == "__main__":
    count, seconds = sys.argv[1:] or ("20", "10")
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["XDG_CONFIG_HOME"] = f"{temporary}/config"  # no key of yours
        measure(Path(temporary), int(count), float(seconds))

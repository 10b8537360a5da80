"""Rerun a pipeline of ten trainings and a plot beside DVC, and time 1,000 instances against 100.

DVC runs the same scripts on the host, in a git repository. It is installed for the occasion, unless the variable DVC
names its program.
"""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from uv import find_uv_bin

from measure import MLPERF, report_ratio, seconds_of, side_by_side

DVC_VERSION, REPEATS = "3.68.0", 7
SMALL_ENVIRONMENT = Path(__file__).parents[1] / "tests/environment"
TRAIN = """
import json, os, random, sys
random.seed(sys.argv[1])
os.makedirs(f"runs/{sys.argv[1]}")
open(f"runs/{sys.argv[1]}/weights", "wb").write(random.randbytes(int(sys.argv[2])))
json.dump({"accuracy": random.random()}, open(f"runs/{sys.argv[1]}/scores.json", "w"))
"""
PLOT = """
import glob, json
rows = [json.load(open(name))["accuracy"] for name in sorted(glob.glob("runs/*/scores.json"))]
open("curve.txt", "w").write(f"{title} {rows}")
"""
EDITS = itertools.count()


def edit_plot(folder: Path) -> None:
    (folder / "plot.py").write_text(f"title = {next(EDITS)}{PLOT}")


def our_project(folder: Path, seeds: int, size: int) -> list[object]:
    """Write the pipeline, and return the command that runs it."""
    shutil.copytree(SMALL_ENVIRONMENT, folder)
    (folder / "train.py").write_text(TRAIN)
    edit_plot(folder)
    train = {
        "foreach": {"seed": list(range(seeds))},
        "code": ["train.py"],
        "command": f"python train.py {{seed}} {size}",
        "outputs": ["runs/{seed}"],
        "metrics": {"accuracy": {"scorer": "json", "file": "runs/{seed}/scores.json", "key": "accuracy"}},
    }
    plot = {"needs": ["train"], "code": ["plot.py"], "command": "python plot.py", "outputs": ["curve.txt"]}
    claims = {"mean": {"metric": "accuracy", "is": "0.5", "within": "0.4"}, "curve": {"output": "curve.txt"}}
    workload = {"environment": "environment.yml", "stages": {"train": train, "plot": plot}, "claims": claims}
    (folder / "workloads.yaml").write_text(json.dumps({"workloads": {"paper": workload}}))
    return [*MLPERF, "run", "--registry", folder, "--engine", "sandbox", "--output-dir", folder / "results"]


def dvc_project(folder: Path, seeds: int, size: int) -> list[object]:
    if not (program := os.environ.get("DVC")):
        uv, environment = find_uv_bin(), folder.with_name("dvc-environment")
        seconds_of([uv, "venv", "--python", sys.executable, environment])
        seconds_of(
            [uv, "pip", "install", "--compile-bytecode", "--python", environment, f"dvc=={DVC_VERSION}"]
        )
        program = str(environment / "bin/dvc")
    seconds_of(["git", "init", folder])
    (folder / "train.py").write_text(TRAIN)
    edit_plot(folder)
    train = {
        "cmd": f"{sys.executable} train.py ${{item}} {size}",
        "deps": ["train.py"],
        "outs": ["runs/${item}"],
    }
    plot = {"cmd": f"{sys.executable} plot.py", "deps": ["plot.py", "runs"], "outs": ["curve.txt"]}
    stages = {"train": {"foreach": list(range(seeds)), "do": train}, "plot": plot}
    (folder / "dvc.yaml").write_text(json.dumps({"stages": stages}))
    settings = (["core.check_update", "false"], ["core.site_cache_dir", folder.with_name("dvc-state")])
    for words in (["init"], *(["config", *setting] for setting in settings)):
        seconds_of([program, "--cd", folder, *words])
    return [program, "--cd", folder, "repro"]


def executed(command: list[object]) -> list[str]:
    [run] = json.loads(
        subprocess.check_output([*map(str, command), "--format=json"], stderr=subprocess.DEVNULL)
    )["runs"]
    return [stage["name"] for stage in run["stages"] if not stage["reused"]]


def beside_dvc(work: Path) -> None:
    ours, theirs = our_project(work / "ours", 10, 2**20), dvc_project(work / "theirs", 10, 2**20)
    seconds_of(theirs)
    first, second = executed(ours), executed(ours)
    edit_plot(work / "ours")
    if (len(first), second, executed(ours)) != (11, [], ["plot"]):
        raise SystemExit("The pipeline did not run all of its instances, then none, and then only the plot.")

    def with_new_plot(folder: Path, command: list[object]) -> float:
        edit_plot(folder)
        return seconds_of(command)

    unchanged = side_by_side(REPEATS, lambda: seconds_of(ours), lambda: seconds_of(theirs))
    report_ratio("Stages: a rerun with nothing changed, against DVC", unchanged[0], unchanged[1], "s", 1)
    replotted = side_by_side(
        REPEATS, lambda: with_new_plot(work / "ours", ours), lambda: with_new_plot(work / "theirs", theirs)
    )
    report_ratio(
        "Stages: a rerun with only the plot changed, against DVC", replotted[0], replotted[1], "s", 1
    )


def growth(work: Path) -> None:
    commands = [our_project(work / str(count), count, 1024) for count in (1000, 100)]
    for what in ("running", "reusing"):
        many, few = map(seconds_of, commands)
        report_ratio(f"Stages: {what} 1,000 instances, against 100", many, few, "s", 12)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        os.environ |= {
            "XDG_CONFIG_HOME": f"{temporary}/config",
            "DVC_NO_ANALYTICS": "1",
        }  # and no key of yours
        beside_dvc(Path(temporary))
        growth(Path(temporary))

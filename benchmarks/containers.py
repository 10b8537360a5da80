"""What the harness, a container and portable numerics each cost, on resnet-fashion-train at `min`."""

import json
import os
import subprocess
import time
from pathlib import Path

from measure import MLPERF, report_ratio, seconds_of, side_by_side
from mlperf_harness.containers.docker import DockerEngine
from mlperf_harness.containers.engine import Container
from mlperf_harness.containers.step import lay_out
from mlperf_harness.containers.unpacked import unpacked
from mlperf_harness.execution.build import build_plan
from mlperf_harness.execution.execute import RunSettings, execute
from mlperf_harness.execution.job import step_container, step_inputs
from mlperf_harness.execution.session import Session
from mlperf_harness.formats.events import Point, parse_event
from mlperf_harness.formats.image import Image
from mlperf_harness.host.scratch import remove_tree, scratch
from mlperf_harness.registry.load import load_registry
from mlperf_harness.registry.plans import plan_workload
from mlperf_harness.results.run import read_events

WORKLOAD = "resnet-fashion-train"
registry, docker = load_registry(), DockerEngine()
plan = plan_workload(registry, WORKLOAD, "min")
longer = plan.changed(params=plan.recipe.params | {"epochs": 14}, steps=plan.recipe.steps[:1])
built = build_plan(plan, docker)
image = built.image
assert isinstance(image, Image)
labels = Session(registry, Path(), RunSettings("docker")).grader.held_out_labels(plan)
prepared = {name: folder.parent for name, folder in labels.items()}


def bare_docker() -> float:
    """The same steps, image, inputs and variables. Only `docker run` itself is timed."""
    assert isinstance(image, Image)
    with scratch() as run:
        (run / "outputs").mkdir()
        seconds = 0.0
        for step in plan.recipe.steps:
            (folder := run / step.name).mkdir()
            lay_out(folder, step_inputs(plan.recipe, step, prepared, run, None))
            container = step_container(plan.recipe, step, built, docker, folder)
            options = [f"--volume={folder / name}:/{name}" for name in ("job", "inputs", "out")]
            options += [f"--env={name}={value}" for name, value in container.variables.items()]
            seconds += seconds_of(
                ["docker", "run", "--rm", "--network=none", *options, image.tag, *step.command]
            )
            remove_tree(run / "outputs")
            (folder / "out").rename(run / "outputs")
        return seconds


def whole_command(engine: str) -> float:
    with scratch() as work:
        return seconds_of([*MLPERF, "run", "-w", WORKLOAD, "--engine", engine, "--output-dir", work])


def steady_rate(arrivals: list[tuple[float, float]]) -> float:
    """Steps a second, from the times at which the learning curve's points arrived, past its first fifth."""
    (first_step, first_time), (last_step, last_time) = arrivals[len(arrivals) // 5], arrivals[-1]
    return (last_step - first_step) / (last_time - first_time)


def training_in_docker(numerics: str) -> float:
    with scratch() as work:
        execute(longer.changed(numerics=numerics), docker, RunSettings(), work)
        events = read_events(work / "run/logs/train.events.jsonl")
        return steady_rate([(event.x, event.at) for event in events if isinstance(event, Point)])


def training_on_host() -> float:
    """The image's own files, run as an ordinary process."""
    assert isinstance(image, Image)
    packages, code = unpacked(image.layers[0]) / "opt/env", unpacked(image.layers[2]) / "opt/code"
    with scratch() as folder:
        step = longer.recipe.steps[0]
        (folder / "outputs").mkdir()
        lay_out(folder, step_inputs(longer.recipe, step, prepared, folder, None))
        container: Container = step_container(longer.recipe, step, built, docker, folder)
        job = json.loads((folder / "job/job.json").read_text())
        job |= {
            "output": f"{folder}/out",
            "datasets": {name: f"{folder}{path}" for name, path in job["datasets"].items()},
        }
        (folder / "job/job.json").write_text(json.dumps(job))
        variables = {
            "MLPERF_JOB": f"{folder}/job/job.json",
            "PYTHONPATH": str(code),
            "PYTHONDONTWRITEBYTECODE": "1",
            "LD_PRELOAD": "",  # the baseline is an ordinary process, without the harness's library
        }
        command = [f"{packages}/bin/python", *step.command[1:]]
        with subprocess.Popen(
            command, env={**container.variables, **variables}, stdout=subprocess.PIPE
        ) as process:
            events = [(parse_event(line), time.monotonic()) for line in process.stdout or ()]
    return steady_rate([(event.x, at) for event, at in events if isinstance(event, Point)])


with scratch() as config:
    os.environ["XDG_CONFIG_HOME"] = str(config)
    whole_command("sandbox")  # to warm the cache
    bare, in_docker, in_sandbox = side_by_side(
        5, bare_docker, lambda: whole_command("docker"), lambda: whole_command("sandbox")
    )
report_ratio("Warm run with Docker, against bare docker run", in_docker, bare, "s", 1.25)
report_ratio("Warm run with the sandbox, against bare docker run", in_sandbox, bare, "s", 1.1)
host, portable, native = side_by_side(
    5, training_on_host, lambda: training_in_docker("portable"), lambda: training_in_docker("native")
)
report_ratio(
    "Training throughput in Docker, against the host", portable, host, "steps/s", 0.97, at_most=False
)
report_ratio(
    "Training step with portable numerics, against native", 1000 / portable, 1000 / native, "ms", 1.2
)

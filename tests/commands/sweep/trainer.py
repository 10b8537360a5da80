"""A workload whose weights depend on its parameters and its seed, and ways to look at its sweeps."""

import hashlib
import io
import os
import subprocess
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from unittest.mock import patch

from mlperf_harness.cli.main import invoke
from mlperf_harness.formats.machine import Machine
from mlperf_harness.results.record import sign_run
from mlperf_harness.trust.signatures import PrivateKey
from support import COMMAND, Answer, copy_run, environment, open_run, small_registry

SCRIPT = """
    import json, random, time
    job = json.load(open("/job/job.json"))
    params = job["params"]
    assert params["width"] != 13, "an unlucky width"
    time.sleep(params["pause"])
    chance = random.Random(f"{job['seed']} {params['width']} {params['rate']}")
    open("weights.bin", "wb").write(chance.randbytes(64))
    json.dump({"accuracy": 1 - 1 / params["width"] - job["seed"] / 100}, open("metrics.json", "w"))
"""
PARAMS = {"width": 2, "rate": 0.1, "pause": 0.0, "fused": True, "name": "plain"}


def trainer(folder, pro=None, script=SCRIPT, **entry):
    defaults = {
        "profiles": {
            "min": {"params": PARAMS, "threads": 1},
            "max": {"params": PARAMS, "threads": 1},
            "pro": pro or {"axes": {"width": [2, 4]}, "repeat": 2, "runtime_budget_seconds": 10},
        },
        "metrics": {
            "accuracy": {"scorer": "json", "file": "metrics.json", "key": "accuracy", "at_least": 0.3}
        },
        "quality_target": {"metric": "accuracy"},
        "deterministic": ["weights.bin"],
    }
    return small_registry(folder, script, **defaults | entry)


def runs_in(folder):
    return [open_run(path) for path in sorted(folder.glob("probe-*"))]


def weights(folder):
    """Sorted, with one entry for each run, so that a duplicate shows."""
    return sorted(
        (
            *run.report.sweep.axes.values(),
            run.report.seed,
            run.report.sweep.repetition,
            run.outputs["weights.bin"],
        )
        for run in runs_in(folder)
    )


def call(*arguments, env=None):
    """The real command in this process, which saves a second of start-up. None removes a variable."""
    out, err = io.StringIO(), io.StringIO()
    with (
        redirect_stdout(out),
        redirect_stderr(err),
        patch.dict(os.environ, environment(**env or {}), clear=True),
    ):
        code = invoke(list(map(str, arguments)))
    return Answer(code, out.getvalue(), err.getvalue())


def start(*arguments, env=None):
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        env=environment(**env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def until(condition, what, command=None):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert command is None or command.poll() is None, command.communicate()
        assert time.monotonic() < deadline, f"never saw {what}"
        time.sleep(0.05)
    return found


def variant(run, parent, seconds, *, host=None, recipe=None, weights=None, **changes):
    """A signed copy of a one-step run, as if it had taken that long, on a host that differs so."""
    folder = copy_run(run.folder, parent)
    if weights:
        (folder / "outputs/weights.bin").write_text(weights)
        changes["deterministic_outputs"] = {"weights.bin": hashlib.sha256(weights.encode()).hexdigest()}
    machine = Machine.of([run.report.machine.hosts[0].replace(**host or {})])
    recipe = run.recipe.replace(**recipe or {})
    report = run.report.replace(
        machine=machine,
        steps=(run.report.steps[0].replace(seconds=seconds, host=machine.hosts[0].id),),
        performance=run.report.performance.replace(seconds=seconds),
        **{name: getattr(recipe, name) for name in ("seed", "threads", "execution_digest")} | changes,
    )
    return replace(
        sign_run(folder, folder.name, recipe, report, PrivateKey.generate()), path=folder.parent.name
    )

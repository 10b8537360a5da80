"""What the pinned machine costs the suite's training, and what logging its weights costs a torch script."""

import json
from dataclasses import replace
from pathlib import Path

from measure import report, report_ratio, side_by_side
from mlperf_harness.containers.engine import TRACE
from mlperf_harness.containers.sandbox import SandboxEngine
from mlperf_harness.containers.step import lay_out, run_container
from mlperf_harness.execution.build import build_plan
from mlperf_harness.execution.execute import RunSettings
from mlperf_harness.execution.job import step_container, step_inputs
from mlperf_harness.execution.session import Session
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.host.scratch import scratch
from mlperf_harness.registry.load import load_registry
from mlperf_harness.registry.plans import plan_workload

TRAINING = """
import json, runpy, time
runpy.run_module("resnet_fashion_train.train", run_name="__main__")
json.dump([time.process_time()], open("/out/seconds.json", "w"))
"""
# The hook is timed where it runs, since two whole runs differ by more than 1% anyway.
SCRIPT = """
import json, time, torch
from torch import nn
from torch.optim.optimizer import _global_optimizer_post_hooks as hooks
((key, hook),) = hooks.items()
def timed(*arguments):
    global spent
    started = time.thread_time()
    hook(*arguments)
    spent += time.thread_time() - started
hooks[key] = timed
model, x, steps = MODEL
optimizer, spent, started = torch.optim.SGD(model.parameters(), lr=1e-3), 0, time.thread_time()
for _ in range(steps):
    optimizer.zero_grad()
    model(x).square().mean().backward()
    optimizer.step()
json.dump([spent, time.thread_time() - started], open("/out/seconds.json", "w"))
"""
MODELS = {
    "a small network": "nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10)), torch.ones(64, 784), 5000",
    "17M weights at batch 8": "nn.Sequential(*[nn.Linear(2048, 2048) for _ in range(4)]), torch.ones(8, 2048), 100",
}

registry, engine = load_registry(), SandboxEngine()
plan = plan_workload(registry, "resnet-fashion-train", "min")
built = build_plan(plan, engine)
labels = Session(registry, Path(), RunSettings("sandbox")).grader.held_out_labels(plan)
prepared = {name: folder.parent for name, folder in labels.items()}


def seconds_in(recipe: Recipe, script: str, preloads: bool = True) -> list[float]:
    """Run a script as the training step, on one thread, so that no time goes to threads that spin."""
    recipe = recipe.replace(threads=1)
    step = recipe.steps[0].replace(command=("python", "-c", script))
    with scratch() as folder:
        (folder / "outputs").mkdir()
        lay_out(folder, step_inputs(recipe, step, prepared, folder, None))
        (folder / TRACE).mkdir()
        container = step_container(recipe, step, built, engine, folder)
        if not preloads:
            container = replace(container, variables={**container.variables, "LD_PRELOAD": ""})
        run_container(engine, container, "Training", folder / "logs", "train")
        return list(json.loads((folder / "out/seconds.json").read_text()))


def share_of_digests(model: str) -> float:
    # Without the suite's code, which logs its own digests, the recipe is like an author's.
    spent, total = seconds_in(plan.recipe.replace(code={}), SCRIPT.replace("MODEL", model))
    return spent / (total - spent)


# At `min` itself, most of the time goes to importing torch.
longer = plan.recipe.replace(params=plan.recipe.params | {"epochs": 14})
with_pins, without = side_by_side(
    9, lambda: seconds_in(longer, TRAINING)[0], lambda: seconds_in(longer, TRAINING, False)[0]
)
report_ratio("Training with the pins, against no preloaded library", with_pins, without, "CPU seconds", 1.02)
for name, model in MODELS.items():
    share = share_of_digests(model)
    report(f"Digests of weights in training {name}", f"{share:.2%}", "under 1%", share < 0.01)

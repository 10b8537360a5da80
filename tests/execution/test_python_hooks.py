"""An unedited torch script logs its weights, and an unedited matplotlib script repeats its figures."""

import json
import runpy
import shutil
import sys

import pytest

from mlperf_harness.containers.weights import logged_weights
from support import ROOT, mlperf, read_json, run_folder, small_registry

TRAIN = """
import os, torch
print("customised:", os.environ.get("CUSTOMISED"), end="")
model = torch.nn.Sequential(torch.nn.Linear(300, 33), torch.nn.Linear(33, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(1, 301):
    optimizer.zero_grad()
    model(torch.randn(4, 300)).square().mean().backward()
    if step == 200 and os.path.exists("/.dockerenv"):  # stands for whatever differs between two machines
        with torch.no_grad():
            model[0].weight[5, 5] += 1e-6
    optimizer.step()
print("; done")
torch.save(model.state_dict(), "model.pt")
"""


def in_environment(folder, environment, lockfiles, script, **entry):
    (folder / "code").mkdir(parents=True)
    (folder / "code/main.py").write_text(script)
    workload = {"environment": str(environment), "code": "code", "command": "python main.py", **entry}
    registry = {"lockfiles": str(lockfiles), "workloads": {"probe": workload}}
    (folder / "workloads.yaml").write_text(json.dumps(registry))
    return folder


@pytest.mark.slow
def test_an_unedited_torch_script_tells_when_its_weights_diverged(need_engine, tmp_path):
    registry = in_environment(
        *(tmp_path / "paper", ROOT / "images/environments/torch.yml", ROOT / "lockfiles", TRAIN),
        env={"PYTHONPATH": "/out"},
        deterministic=["model.pt"],
    )
    (registry / "code/sitecustomize.py").write_text("import os; os.environ['CUSTOMISED'] = 'yes'")
    options = ("--registry", registry, "--output-dir", tmp_path / "results", "--engine")
    first, second = (run_folder(*options, need_engine(name)) for name in ("sandbox", "docker"))
    logged = [record["step"] for record in read_json(first / "report.json")["weights"]]
    assert logged == [1, 10, 100, 250]
    assert (first / "logs/run.stdout.log").read_text() == "customised: yes; done\n"
    assert [path.name for path in (first / "outputs").iterdir()] == ["model.pt"]
    (result,) = mlperf("compare", first, second, "--format", "json").json["results"]
    assert result["first_diverging_step"] == 250


def test_a_script_that_prints_its_own_digests_gets_no_others(tmp_path):
    script = """
        import os
        open("/job/trace/weights", "w").write("1 0123456789abcdef\\n")
        if os.environ["MLPERF_SEED"] == "1":
            print('{"mlperf": "weights", "step": 7, "digest": "own"}')
    """
    options = ("--registry", small_registry(tmp_path / "code", script), "--output-dir", tmp_path / "results")
    reports = [read_json(run_folder(*options, "--seed", seed) / "report.json") for seed in (0, 1)]
    assert [[record["step"] for record in report["weights"]] for report in reports] == [[1], [7]]


def test_the_order_in_which_processes_log_makes_no_difference(tmp_path):
    path = tmp_path / "job/trace/weights"
    path.parent.mkdir(parents=True)

    def read(*lines):
        path.write_text("".join(f"{step} {digit * 16}\n" for step, digit in lines) + "3 torn")
        return [(event.step, event.digest) for event in logged_weights(tmp_path)]

    first = read((1, "a"), (2, "b"), (1, "c"), (2, "d"))
    assert [step for step, _ in first] == [1, 2]
    assert read((1, "c"), (2, "d"), (1, "a"), (2, "b")) == first
    changed = read((1, "a"), (2, "b"), (1, "c"), (2, "e"))
    assert (changed[0] == first[0], changed[1] == first[1]) == (True, False)
    path.rename(tmp_path / "private")
    path.symlink_to(tmp_path / "private")
    assert logged_weights(tmp_path) == []


def test_a_long_training_logs_few_steps(monkeypatch):
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    following = runpy.run_path(str(ROOT / "images/launcher/python_hooks.py"))["following"]
    steps = [1]
    while steps[-1] < 10**6:
        steps.append(following(steps[-1]))
    assert steps[:6] == [1, 10, 100, 250, 500, 750]
    assert (len(steps), steps[-1] - steps[-2]) == (223, 10**4)


@pytest.mark.slow
def test_figures_have_the_same_bytes_whatever_the_engine_time_or_seed(need_engine, tmp_path):
    script = """
import matplotlib.pyplot as plt
plt.style.use("default")
plt.plot([3, 1, 2], marker="o")
for kind in ("png", "pdf", "eps", "svg"):
    plt.savefig(f"figure.{kind}")
"""
    registry = small_registry(tmp_path / "paper", script, deterministic=["figure.*"])
    shutil.copytree(
        ROOT / "tests/environment-with-numpy",
        registry,
        dirs_exist_ok=True,
        ignore=lambda *_: ["workloads.yaml"],
    )
    options = ("--registry", registry, "--output-dir", tmp_path / "results")
    first, second = (
        read_json(run_folder(*options, "--engine", need_engine(name), "--seed", seed) / "report.json")
        for seed, name in enumerate(("sandbox", "docker"))
    )
    assert len(first["deterministic_outputs"]) == 4
    assert first["deterministic_outputs"] == second["deterministic_outputs"]

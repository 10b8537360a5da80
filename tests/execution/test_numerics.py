"""Portable numerics give one set of bits on every x86-64 CPU with AVX2, and on every engine."""

import json
import shutil

from mlperf_harness.execution.job import portable_variables
from support import ROOT, mlperf, read_json, run_folder

TRAIN = """
import hashlib, sys, torch
torch.manual_seed(0)
torch.set_num_threads(2)
model = torch.nn.Sequential(
    torch.nn.Conv2d(1, 16, 3), torch.nn.BatchNorm2d(16), torch.nn.GELU(), torch.nn.Flatten(),
    torch.nn.Linear(16 * 10 * 10, 384), torch.nn.LayerNorm(384), torch.nn.Linear(384, 10),
)
for _ in range(3):
    torch.nn.functional.cross_entropy(model(torch.randn(32, 1, 12, 12)), torch.arange(32) % 10).backward()
    with torch.no_grad():
        for weight in model.parameters():
            weight -= 0.1 * weight.grad
digest = hashlib.sha256(b"".join(weight.detach().numpy().tobytes() for weight in model.parameters()))
open(f"/out/{sys.argv[1]}", "w").write(digest.hexdigest())
"""


def test_an_emulated_haswell_trains_the_same_weights(tool, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/train.py").write_text(TRAIN)
    shutil.copy(tool("qemu-x86_64-static"), tmp_path / "code/qemu")
    unset = "import os, sys; [os.environ.pop(name) for name in sys.argv[1:]]; os.execvp('./qemu', {})"
    older = ["qemu", "-cpu", "Nehalem", "/opt/env/bin/python", "train.py", "control"]
    steps = [
        {"name": "native", "command": "python train.py native"},
        {"name": "haswell", "command": "./qemu -cpu Haswell /opt/env/bin/python train.py haswell"},
        {"name": "control", "command": ["python", "-c", unset.format(older), *portable_variables(None)]},
    ]
    environment = str(ROOT / "images/environments/torch.yml")
    workload = {"environment": environment, "code": "code", "steps": steps, "profiles": {"min": {}}}
    registry = {"lockfiles": str(ROOT / "lockfiles"), "workloads": {"probe": workload}}
    (tmp_path / "workloads.yaml").write_text(json.dumps(registry))
    outputs = run_folder("--registry", tmp_path, "--output-dir", tmp_path / "results") / "outputs"
    native, haswell, control = ((outputs / step["name"]).read_text() for step in steps)
    assert haswell == native
    assert control != native, "without portable numerics, another CPU should give other bits"


def test_both_engines_train_the_same_weights(need_engine, min_run, tmp_path):
    need_engine("sandbox")
    first = min_run("resnet-fashion-train")
    second = run_folder(
        "-w", "resnet-fashion-train", "--engine", need_engine("docker"), "--output-dir", tmp_path
    )
    assert [read_json(run / "report.json")["engine"]["name"] for run in (first, second)] == [
        "sandbox",
        "docker",
    ]
    assert (first / "outputs/model.safetensors").read_bytes() == (
        second / "outputs/model.safetensors"
    ).read_bytes()
    (result,) = mlperf("compare", first, second, "--format", "json").ok().json["results"]
    assert (result["verdict"], [d["what"] for d in result["despite"]]) == ("identical", ["engine"])

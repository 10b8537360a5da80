"""No test needs a GPU. A stand-in for nvidia-smi says whether the machine has one."""

import os

import pytest

from commands.sweep.trainer import call, runs_in, trainer

BOTH = {"axes": {"device": ["cpu", "cuda"]}}


@pytest.fixture
def run(tmp_path):
    def run(registry, *options, gpus="", **env):
        (tmp_path / "bin").mkdir(exist_ok=True)
        (tmp_path / "bin/nvidia-smi").write_text(f"#!/bin/sh\necho '{gpus}'\n")
        (tmp_path / "bin/nvidia-smi").chmod(0o755)
        env["PATH"] = f"{tmp_path / 'bin'}:{os.environ['PATH']}"
        command = ["run", "--registry", registry, "--output-dir", tmp_path / "out", "--format", "json"]
        return call(*command, *options, env=env)

    return run


@pytest.mark.parametrize(
    "options", [["--device", "cuda"], ["--sweep", "device=cpu,cuda"], ["--profile", "pro"]]
)
def test_without_a_gpu_cuda_exits_3_before_any_download(run, tmp_path, options):
    registry = trainer(tmp_path / "r", pro={"axes": {"device": ["cuda"]}}, cuda_environment="environment.yml")
    answer = run(registry, *options, XDG_CACHE_HOME=tmp_path / "cache")
    assert (answer.code, "NVIDIA GPU" in answer.err) == (3, True)
    assert not (tmp_path / "cache").exists()
    assert not (tmp_path / "out").exists()


def test_without_a_gpu_a_declared_device_axis_leaves_out_its_gpu_points_and_says_so(run, tmp_path):
    answer = run(
        trainer(tmp_path / "r", pro=BOTH, cuda_environment="environment.yml"), "--profile", "pro"
    ).ok()
    assert (answer.json["left_out"], "device=cuda are left out" in answer.err) == (1, True)
    assert [found.report.device for found in runs_in(tmp_path / "out")] == ["cpu"]


def test_an_environment_without_cuda_does_not_pass_for_a_gpu_run(run, tmp_path):
    answer = run(trainer(tmp_path / "r"), "--device", "cuda", gpus="0, GPU-a, Test GPU, 570.1, 1024")
    assert (answer.code, "holds no CUDA library" in answer.err) == (2, True)

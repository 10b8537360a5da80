"""Each check of these workloads passes on a real run at `min`, and fails on broken output."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from support import copy_registry, edit_yaml, mlperf, open_run, read_json, rescore

# For each workload, the checks that read an array, and the array that each one judges.
ARRAY_CHECKS = {
    "resnet-fashion-train": {"top1": "predictions.npy"},
    "mobilenet-fashion-train": {"top1": "predictions.npy"},
    "resnet-cifar100-train": {"top1": "predictions.npy"},
    "anomaly-ae-train": {"auroc": "scores.npy"},
    "dlrm-movielens-train": {"roc_auc": "scores.npy"},
    "pruning": {
        f"{form}_top1": f"{form}-predictions.npy" for form in ("dense", "structured", "unstructured")
    },
    "quantization": {"int8_top1": "int8-predictions.npy", "agreement": "int8-predictions.npy"},
    "distributed-training": {"top1": "predictions.npy", "one_process_error": "train-change.npy"},
    "kernels": {f"{kernel}_error": f"{kernel}.npy" for kernel in ("matmul", "convolution", "attention")},
    "memory-hierarchy": {"chase_agreement": "latency-found.npy", "stream_agreement": "bandwidth-found.npy"},
}
BREAKAGES = {
    "empty": lambda array: array[:0],
    "constant": lambda array: np.full_like(array, array.flat[0]),
    "shuffled": lambda array: np.random.default_rng(0).permutation(array.ravel()).reshape(array.shape),
}


def failed(score):
    missed = {score.quality.metric} if score.quality.passed is False else set()
    return missed | {metric.name for metric in score.metrics if not metric.passed}


@pytest.fixture
def outputs_of(min_run, tmp_path):
    return lambda workload: Path(shutil.copytree(min_run(workload) / "outputs", tmp_path / "outputs"))


@pytest.mark.parametrize("workload", ARRAY_CHECKS)
def test_an_honest_run_passes_and_fills_every_plot(min_run, outputs_of, workload):
    folder = min_run(workload)
    assert rescore(folder, outputs_of(workload)).problems == ()
    report = read_json(folder / "report.json")
    assert report["data_mode"] in ("micro-shard", "synthetic")
    assert {plot["name"] for plot in report["plots"]} == set(open_run(folder).recipe.series)


@pytest.mark.parametrize("breakage", BREAKAGES)
@pytest.mark.parametrize("workload", ARRAY_CHECKS)
def test_a_broken_array_fails_its_check(min_run, outputs_of, workload, breakage):
    outputs, checks = outputs_of(workload), ARRAY_CHECKS[workload]
    for name in set(checks.values()):
        np.save(outputs / name, BREAKAGES[breakage](np.load(outputs / name)))
    assert failed(rescore(min_run(workload), outputs)) >= set(checks)


@pytest.mark.parametrize(
    ("workload", "check", "source", "replaced"),
    [
        ("anomaly-ae-train", "gain_over_untrained", "scores.npy", "untrained-scores.npy"),
        ("pruning", "structured_size", "unstructured.safetensors", "structured.safetensors"),
        ("quantization", "size_ratio", "float32.safetensors", "int8.safetensors"),
    ],
)
def test_doing_no_better_than_the_control_fails(min_run, outputs_of, workload, check, source, replaced):
    outputs = outputs_of(workload)
    shutil.copyfile(outputs / source, outputs / replaced)
    assert failed(rescore(min_run(workload), outputs)) == {check}


def test_real_runs_with_wrong_weights_fail(tmp_path):
    untrained = {"learning_rate": 0}
    faults = {
        "mobilenet-fashion-train": (untrained, {"top1"}),
        "anomaly-ae-train": (untrained, {"auroc", "gain_over_untrained"}),
        "dlrm-movielens-train": (untrained, {"roc_auc"}),
        "pruning": ({"sparsity": 0.99}, {"zero_share"}),
        "quantization": ({"weight_bits": 2}, {"agreement"}),
        "distributed-training": ({}, {"one_process_error", "ranks"}),
    }

    def plant(document):
        for workload, (params, _) in faults.items():
            document["workloads"][workload]["profiles"]["min"]["params"].update(params)

    registry = copy_registry(tmp_path)
    edit_yaml(registry / "workloads.yaml", plant)
    script = tmp_path / "images/distributed_training/train.py"
    silent = script.read_text().replace("distributed.all_reduce(weights.grad)", "pass")
    script.write_text(silent.replace('emit("rank", rank=rank)', 'emit("rank", rank=0)'))

    selection = [word for workload in faults for word in ("-w", workload)]
    answer = mlperf(
        "run", *selection, "--registry", registry, "--output-dir", tmp_path / "results", "--format", "json"
    )
    assert answer.code == 1, answer.err
    folders = {run["workload"]: Path(run["path"]) for run in answer.json["runs"] if not run["passed"]}
    assert set(folders) == set(faults)
    for workload, (_, checks) in faults.items():
        report = read_json(folders[workload] / "report.json")
        named = {
            check for check in checks if any(problem.startswith(check) for problem in report["problems"])
        }
        assert named == checks, report["problems"]

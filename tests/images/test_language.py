"""The language workloads at `min`: real runs pass, and each check fails on broken output."""

import shutil

import numpy as np
import pytest

from mlperf_harness.registry.load import load_registry
from mlperf_harness.results.scoring.judge import measure
from mlperf_harness.results.scoring.raw import RawOutputs
from support import TEST_REGISTRY, mlperf, open_run, rescore

WORKLOADS = (
    "nanogpt-train",
    "nanogpt-prefill",
    "nanogpt-decode",
    "nanogpt-serve",
    "smollm2-decode",
    "smollm2-serve",
    "lora",
    "speculative-decoding",
    "agent-orchestration",
)


def empty(array):
    return array[:0]


def constant(array):
    return np.zeros_like(array)


def shortened(array):
    return array[:-1]


def higher_losses(losses):
    return losses + 2.5


def slightly_wrong(logits):
    return logits * 1.001


def other_answers(array):
    """Each row gets what belongs to another."""
    return np.roll(array, 1, axis=0)


def one_tensor_changed(digests):
    digests[-1] = digests[0]
    return digests


def twice_as_fast(log):
    return log * [1, 0.5, 0.5, 0.5, 1]


# The workload, the metric that must fail, the output that is broken, and the ways to break it.
CHECKS = [
    ("nanogpt-train", "loss", "losses.npy", [shortened, higher_losses]),
    ("nanogpt-prefill", "logit_error", "logits.npy", [slightly_wrong, other_answers]),
    ("nanogpt-prefill", "tokens_per_second", "queries.npy", [shortened, twice_as_fast]),
    ("nanogpt-decode", "token_agreement", "tokens.npy", [other_answers]),
    ("nanogpt-decode", "latency_p90", "queries.npy", [shortened, twice_as_fast]),
    ("nanogpt-serve", "token_agreement", "tokens.npy", [other_answers]),
    ("nanogpt-serve", "highest_rate", "queries.npy", [shortened, twice_as_fast]),
    ("smollm2-decode", "perplexity", "losses.npy", [higher_losses]),
    ("smollm2-decode", "token_agreement", "tokens.npy", [other_answers]),
    ("smollm2-serve", "perplexity", "losses.npy", [higher_losses]),
    ("smollm2-serve", "token_agreement", "tokens.npy", [other_answers]),
    ("smollm2-serve", "highest_rate", "queries.npy", [shortened, twice_as_fast]),
    ("lora", "loss_drop", "losses.npy", [shortened, higher_losses]),
    ("lora", "base_unchanged", "base_after_training.npy", [one_tensor_changed]),
    ("speculative-decoding", "token_agreement", "tokens.npy", [other_answers]),
    ("speculative-decoding", "acceptance_rate", "accepted.npy", []),
    ("agent-orchestration", "batched_agreement", "batched_tokens.npy", [other_answers]),
    ("agent-orchestration", "retrieval_accuracy", "serial_notes.npy", [other_answers]),
]


@pytest.fixture
def outputs_of(min_run, tmp_path):
    return lambda workload: shutil.copytree(
        min_run(workload) / "outputs", tmp_path / "outputs", copy_function=shutil.copyfile
    )


def failed_metrics(score):
    missed_target = {score.quality.metric} if score.quality.passed is False else set()
    return missed_target | {metric.name for metric in score.metrics if not metric.passed}


@pytest.mark.parametrize("workload", WORKLOADS)
def test_real_outputs_pass_and_every_bound_has_a_broken_case(min_run, outputs_of, workload):
    score = rescore(min_run(workload), outputs_of(workload))
    assert score.passed
    bounded = {m.name for m in score.metrics if (m.at_least, m.at_most) != (None, None)}
    assert bounded | {score.quality.metric} <= {metric for name, metric, *_ in CHECKS if name == workload}


@pytest.mark.parametrize(
    ("workload", "metric", "file", "break_it"),
    [(*check, way) for *check, ways in CHECKS for way in (empty, constant, *ways)],
)
def test_broken_output_fails_its_check(min_run, outputs_of, workload, metric, file, break_it):
    outputs = outputs_of(workload)
    np.save(outputs / file, break_it(np.load(outputs / file)))
    assert metric in failed_metrics(rescore(min_run(workload), outputs))


def test_adapters_that_change_nothing_fail(min_run, outputs_of):
    outputs = outputs_of("lora")
    shutil.copyfile(outputs / "base_losses.npy", outputs / "losses.npy")
    assert failed_metrics(rescore(min_run("lora"), outputs)) == {"loss_drop"}


def test_model_that_always_says_one_token_fails_though_its_check_agrees(min_run, outputs_of):
    outputs = outputs_of("nanogpt-decode")
    for name in ("tokens.npy", "uncached_tokens.npy"):
        np.save(outputs / name, constant(np.load(outputs / name)))
    assert failed_metrics(rescore(min_run("nanogpt-decode"), outputs)) == {"token_agreement"}


@pytest.mark.parametrize("workload", ["smollm2-decode", "smollm2-serve"])
def test_random_weights_miss_the_perplexity_bound_of_max(min_run, workload):
    metric = load_registry(TEST_REGISTRY).workload(workload).metrics["perplexity"]
    measured = measure("perplexity", metric, RawOutputs(min_run(workload) / "outputs", {}, ()))
    assert "above the bound" in measured.problem


@pytest.mark.parametrize("workload", ["nanogpt-serve", "smollm2-serve"])
def test_server_searches_for_the_bound_that_the_host_judges(min_run, workload):
    recipe = open_run(min_run(workload)).recipe
    assert recipe.params["bound_ms"] == recipe.metrics["highest_rate"].options["bound_ms"]


def test_agent_solves_several_full_batches_of_different_tasks(min_run):
    run = min_run("agent-orchestration")
    notes = np.load(run / "outputs/batched_notes.npy")
    assert len(np.unique(notes, axis=0)) == len(notes) == 3 * open_run(run).recipe.params["batch_size"]


def test_random_weights_miss_the_agents_accuracy_bound_of_max(min_run):
    metric = load_registry(TEST_REGISTRY).workload("agent-orchestration").metrics["answer_accuracy"]
    run = min_run("agent-orchestration")
    measured = {m.name: m.value for m in rescore(run, run / "outputs").metrics}
    assert measured["answer_accuracy"] < metric.at_least


def test_training_logs_its_weights_from_the_first_step_to_the_last(min_run):
    run = open_run(min_run("nanogpt-train"))
    logged = {e.step: e.digest for e in run.raw({}).steps[0].events if e.mlperf == "weights"}
    assert (min(logged), max(logged)) == (0, run.recipe.params["steps"])
    assert len(set(logged.values())) == len(logged) > 10


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        pytest.param("    return model.to(", "    return GPT(model.shape).to(", id="untrained weights"),
        pytest.param("model(tokens, cache)", "model(tokens)", id="forgotten cache"),
    ],
)
def test_decoder_with_a_real_fault_fails_the_run(min_run, tmp_path, good, bad):
    for name in ("registry", "images", "lockfiles"):
        shutil.copytree(TEST_REGISTRY.parent / name, tmp_path / name, ignore=shutil.ignore_patterns(".*"))
    code = tmp_path / "images/nanogpt_inference/serving.py"
    assert good in code.read_text()
    code.write_text(code.read_text().replace(good, bad))
    source = min_run("nanogpt-train")
    shutil.copytree(source, tmp_path / "results" / source.name)  # so that it is not trained again

    answer = mlperf("run", "-w", "nanogpt-decode", "--registry", "registry", cwd=tmp_path)
    assert answer.code == 1
    assert "below the bound of 0.998" in " ".join((answer.out + answer.err).split())

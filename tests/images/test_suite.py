"""The whole suite at `min`, and the lineage of its checkpoints."""

import shutil
from pathlib import Path

import pytest

from mlperf_harness.host.keys import signing_key
from mlperf_harness.registry.load import load_registry
from support import ROOT, edit_yaml, mlperf, open_run, read_json, run_folder, sign_afresh, small_registry

REGISTRY = load_registry()
TIMED_TO_TARGET = [name for name, entry in REGISTRY.workloads.items() if "time_to_train" in entry.metrics]


@pytest.mark.parametrize("name", REGISTRY.workloads)
def test_each_workload_passes_at_min_on_labelled_data_that_needs_no_download(min_run, name):
    run = open_run(min_run(name))
    assert run.report.passed
    assert read_json(run.folder / "grade.json")["passed"]
    assert run.report.data_mode not in ("real", "unspecified")
    assert not [source for item in run.recipe.inputs for file in item.files for source in file.sources]
    assert [plot.name for plot in run.report.plots] == list(run.recipe.series)


def test_a_report_carries_its_checkpoints_lineage(min_run):
    run = open_run(min_run("nanogpt-decode"))
    lineage, source = run.report.checkpoint_provenance, run.upstream
    assert (
        run.report.shared_checkpoint
        == run.report.quality_dependency
        == lineage.source_workload
        == "nanogpt-train"
    )
    assert lineage.source_statement_digest == source.sealed.signed.digest
    assert lineage.source_quality_value == source.report.quality.value
    assert lineage.verified_baseline.metric == lineage.source_quality_metric


def test_ranks_map_to_one_host_whose_memory_counts_once(min_run):
    report = open_run(min_run("distributed-training")).report
    (host,) = report.machine.hosts
    assert {(step.host, rank) for step in report.steps for rank in step.ranks} == {(host.id, 0), (host.id, 1)}
    assert report.machine.totals.memory_bytes == host.memory_bytes


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """A run of `user`, which takes the weights of `probe`."""
    home = tmp_path_factory.mktemp("lineage")
    registry = small_registry(
        home / "registry",
        "open('model.safetensors', 'w').write('trained')",
        deterministic=["model.safetensors"],
    )
    user = {
        "environment": "environment.yml",
        "command": "sh -c 'tr a-z A-Z </inputs/checkpoint/model.safetensors >used'",
    }
    user |= {"shared_checkpoint": {"workload": "probe"}, "deterministic": ["used"]}
    edit_yaml(registry / "workloads.yaml", lambda document: document["workloads"].update(user=user))
    answer = mlperf(
        "run", "-w", "user", "--registry", registry, "--output-dir", home / "results", "--format", "json"
    )
    assert [run["workload"] for run in answer.ok().json["runs"]] == ["probe", "user"]
    return registry, home / "results"


@pytest.mark.parametrize("forgery", ["edited", "signed by a stranger", "signed by the user"])
def test_a_swapped_or_edited_checkpoint_is_refused(pair, tmp_path, forgery):
    results = shutil.copytree(pair[1], tmp_path / "results")
    (source,) = results.glob("probe-*")
    (source / "outputs/model.safetensors").write_text("swapped")
    if forgery != "edited":
        sign_afresh(source, signing_key(None) if forgery == "signed by the user" else None)
    answer = mlperf(
        "run", "-w", "user", "--registry", pair[0], "--output-dir", results, "--format", "json"
    ).ok()
    assert f"The earlier run {source} is refused" in answer.err
    assert Path(answer.json["runs"][-1]["path"], "outputs/used").read_text() == "TRAINED"


def test_an_intact_source_is_reused_and_travels_in_the_package(pair, tmp_path):
    results = shutil.copytree(pair[1], tmp_path / "results")
    folder = run_folder("-w", "user", "--registry", pair[0], "--output-dir", results)
    assert len(list(results.glob("probe-*"))) == 1
    mlperf("package", folder, "-o", tmp_path / "p.zip").ok()
    mlperf("reproduce", tmp_path / "p.zip", "--require", "identical", cwd=tmp_path).ok()
    (folder / "recipe/upstream/outputs/model.safetensors").write_text("swapped")
    refused = mlperf("reproduce", sign_afresh(folder), "--format", "json", cwd=tmp_path)
    assert (refused.code, refused.json["results"][0]["verdict"]) == (1, "not-comparable")


@pytest.mark.parametrize("name", TIMED_TO_TARGET)
def test_a_training_is_timed_to_an_early_checkpoint_and_hashes_outside_its_spans(min_run, name):
    run = open_run(min_run(name))
    kept = [Path(file) for file in run.report.deterministic_outputs if file.startswith("checkpoints/")]
    assert sorted(file.suffix for file in kept) == [".npy"] * 7 + [".safetensors"] * 7
    is_timed, seconds = False, 0
    for event in run.raw({}).steps[0].events:
        if event.mlperf in ("begin", "end") and event.span == "train":
            is_timed = event.mlperf == "begin"
            seconds += 0 if is_timed else event.seconds
        assert not (is_timed and event.mlperf == "weights")
    assert 0 < run.report.performance.metrics["time_to_train"] < seconds


def test_the_gpt_ends_with_the_same_weights_when_it_is_trained_in_segments(min_run, tmp_path):
    example = ROOT / "examples/segments-nanogpt"
    segmented = open_run(run_folder("--registry", example, "--output-dir", tmp_path))
    whole = open_run(min_run("nanogpt-train"))
    assert len(segmented.report.steps) == 4
    for name in ("model.safetensors", "losses.npy"):
        assert segmented.outputs[name] == whole.outputs[name]
    ours = load_registry(example).workload("nanogpt-segments").profiles["max"].params
    assert ours == REGISTRY.workload("nanogpt-train").profiles["max"].params | {"keep_checkpoints": False}


def test_a_students_loop_may_skip_steps_and_stop_early(tmp_path):
    for name in ("registry", "images", "lockfiles"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns(".*"))
    script = tmp_path / "images/anomaly_ae_train/train.py"
    loop = "for step in monitor.timed_steps():\n"
    edited = f"{loop}    if step < 10:\n        continue\n    if step == len(batches) - 2:\n        break\n"
    script.write_text(script.read_text().replace(loop, edited + "    print('a step')\n"))
    folder = run_folder(
        "-w", "anomaly-ae-train", "--registry", tmp_path / "registry", "--output-dir", tmp_path
    )
    run = open_run(folder)
    spans = [event for event in run.inspected.events["train"] if event.mlperf in ("begin", "end")]
    assert [event.mlperf for event in spans] == ["begin", "end"] * (len(spans) // 2)
    steps = 10 + (folder / "logs/train.stdout.log").read_text().count("a step") + 1
    assert sum(event.items for event in spans[1::2]) == steps * run.recipe.params["batch_size"]

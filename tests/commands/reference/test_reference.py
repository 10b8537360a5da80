import shutil

import pytest

from commands.reference.quick_suite import SEEDS, VALUES, call, change, copy_suite, public_suite
from mlperf_harness.commands.references import compare
from mlperf_harness.host.hashing import sha256_file
from mlperf_harness.host.keys import signing_key
from mlperf_harness.registry.evidence import load_evidence, verified_baseline
from mlperf_harness.registry.load import load_registry
from mlperf_harness.registry.protocol import read_protocol
from mlperf_harness.results.signed_folder import seal_folder
from support import edit_json, sign_afresh


@pytest.fixture
def suite(tmp_path, tmp_path_factory):
    return copy_suite(public_suite(tmp_path_factory)[0], tmp_path)


def reference(suite, *more):
    return call(
        "reference", "--registry", suite, "--output-dir", suite.parent / "runs", "--format=json", *more
    )


def runs(suite):
    return sorted(suite.parent.glob("runs/probe-*"))


def contents(folder):
    return {file: sha256_file(file) for file in folder.rglob("*") if file.is_file()}


def baseline(suite, name="probe"):
    return verified_baseline(load_registry(suite), name)


def test_the_baseline_comes_from_runs_made_before_any_target_was_set(suite):
    found = baseline(suite)
    assert (list(found.seeds), list(found.values), found.value) == (SEEDS, VALUES, VALUES[1])
    assert "ssh-ed25519" in (suite / "allowed_signers").read_text()
    assert not any(b"PRIVATE KEY" in file.read_bytes() for file in contents(suite))


def test_it_resumes_from_its_own_intact_runs_and_from_no_others(suite, tmp_path_factory):
    shutil.copytree(public_suite(tmp_path_factory)[1], suite.parent / "runs")
    damaged, foreign, _ = runs(suite)
    (damaged / "outputs/model.txt").write_text("0")
    sign_afresh(foreign)
    change(suite, {"probe.quality_target.value": 0.999})  # a target that every run misses is no obstacle
    assert reference(suite).ok().json["references"][0]["baseline"]["values"] == VALUES
    assert len(runs(suite)) == 5


@pytest.mark.parametrize(
    "fault", [{"probe.profiles.max.params.crash_at_seed": 1}, {"probe.metrics.top1.at_least": 0.948}]
)
def test_one_seed_that_crashes_or_fails_a_check_leaves_the_old_evidence(suite, fault):
    change(suite, fault)
    before = contents(suite)
    answer = reference(suite)
    assert (answer.code, answer.failures, contents(suite)) == (1, {"reference.stored"}, before)


def test_fresh_evidence_costs_no_run(suite):
    assert reference(suite, "--stale").ok().json["references"][0]["action"] == "keep"
    assert not runs(suite)


def test_a_harmless_edit_carries_over_after_one_run_and_cannot_be_claimed_without_it(suite):
    (suite / "main.py").write_text((suite / "main.py").read_text() + "# a comment\n")
    assert baseline(suite) is None
    planned = reference(suite, "--stale", "--dry-run").ok().json["planned"][0]
    assert (planned["action"], planned["seeds"], runs(suite)) == ("carry-over", [2], [])
    assert reference(suite, "--stale").ok().json["references"][0]["action"] == "carry-over"
    assert (len(runs(suite)), list(baseline(suite).values)) == (1, VALUES)

    folder = suite / "evidence/probe"
    shutil.copytree(folder / "seed-2", folder / "carried-over", dirs_exist_ok=True)
    seal_folder(folder, "evidence", signing_key(None), {})
    assert baseline(suite) is None


def test_an_edit_that_changes_the_bits_reruns_every_seed(suite):
    change(suite, {"probe.profiles.max.params.error": 60})
    found = reference(suite, "--stale").ok().json["references"][0]
    assert (found["action"], len(runs(suite))) == ("measure", 3)
    assert found["baseline"]["values"] == pytest.approx([value - 0.01 for value in VALUES])


def test_a_check_reruns_one_seed_each_time_and_writes_nothing(suite, tmp_path_factory):
    shutil.copytree(public_suite(tmp_path_factory)[1], suite.parent / "runs")
    before = contents(suite)
    assert reference(suite, "--check").ok().json["findings"][0]["values"] == {"identical": True}
    assert (len(runs(suite)), contents(suite)) == (4, before)


def test_a_check_catches_evidence_that_an_enrolled_key_made_up(suite):
    folder = suite / "evidence/probe"
    edit_json(
        folder / "seed-2/report.json", lambda r: r["deterministic_outputs"].update({"model.txt": "0" * 64})
    )
    sign_afresh(folder / "seed-2")
    seal_folder(folder, "evidence", signing_key(None), {})
    answer = reference(suite, "--check")
    assert (answer.code, answer.failures) == (1, {"reference.reproduces"})
    assert "model.txt" in answer.out


def test_a_check_of_stale_or_absent_evidence_is_no_yes(suite):
    change(suite, {"probe.profiles.max.threads": 1})
    assert reference(suite, "--check").failures == {"reference.reproduces"}
    shutil.rmtree(suite / "evidence")
    assert reference(suite, "--check").failures == {"reference.reproduces"}
    assert not runs(suite)


@pytest.mark.parametrize(("drift", "status"), [(0.001, "warn"), (0.1, "fail")])
def test_another_platform_is_held_to_the_tolerance_and_told_so(suite, drift, status):
    registry = load_registry(suite)
    stored = load_evidence(registry, "probe").reports[2]
    other = "linux-aarch64" if stored.image.platform == "linux-64" else "linux-64"
    rerun = stored.replace(
        image=stored.image.replace(platform=other),
        deterministic_outputs={"model.txt": "0" * 64},
        metrics=(stored.metrics[0].replace(value=VALUES[2] - drift),),
    )
    finding = compare(read_protocol(registry, "probe"), stored, rerun)
    assert (finding.status, "tolerance" in finding.message) == (status, True)


def test_evidence_on_a_checkpoint_goes_stale_with_its_source(suite):
    protocol = load_registry(suite).workloads["probe"].quality_target.reference_protocol
    change(suite, {"server.quality_target": {"metric": "top1", "reference_protocol": protocol.model_dump()}})
    reference(suite, "-w", "server").ok()
    assert baseline(suite, "server").value == VALUES[0]
    change(suite, {"probe.profiles.max.params.error": 60})
    assert baseline(suite, "server") is None


@pytest.mark.parametrize(
    ("changes", "arguments", "cause"),
    [
        ({}, ["-w", "server"], "reference_protocol"),
        ({}, ["--stale", "--check"], "only one"),
        ({"probe.quality_target.reference_protocol.seeds": [0, 0, 1]}, [], "repeats a seed"),
        ({"probe.quality_target.reference_protocol.aggregation": "best"}, [], "median, mean"),
        ({"probe.public.status": "experimental"}, [], "No workload"),
    ],
)
def test_a_protocol_that_cannot_be_run_is_refused_at_once(suite, changes, arguments, cause):
    change(suite, changes)
    answer = reference(suite, *arguments)
    assert (answer.code, cause in answer.err, runs(suite)) == (2, True, [])


def test_a_check_passes_over_the_time_inside_an_output_and_no_more(suite):
    stamp = (
        "import gzip\ngzip.GzipFile(f'/out/{step}.gz', 'wb', mtime=time.time_ns() % 2**32).write(b'same')\n"
    )
    (suite / "main.py").write_text((suite / "main.py").read_text() + stamp)
    change(suite, {"probe.deterministic": ["model.txt", "train.gz"]})
    reference(suite, "-w", "probe").ok()
    (finding,) = reference(suite, "-w", "probe", "--check").ok().json["findings"]
    assert "differ only in metadata" in finding["message"]

    registry = load_registry(suite)
    stored = load_evidence(registry, "probe").reports[SEEDS[0]]
    other = stored.replace(
        deterministic_outputs=stored.deterministic_outputs | {"train.gz": "0" * 64},
        content_digests={"train.gz": "0" * 64},
    )
    assert "The bits differ in: train.gz." in compare(read_protocol(registry, "probe"), stored, other).message

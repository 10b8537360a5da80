"""Each forgery is made on a real run, as carefully as a forger would, and signed with a valid key."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from commands.grade.forging import forge, score
from commands.reference.quick_suite import APPROVAL, REMOVE, call, change, copy_suite, public_suite
from mlperf_harness.execution.execute import RunSettings
from mlperf_harness.execution.grader import Grader
from mlperf_harness.host.hashing import sha256_file
from mlperf_harness.registry.load import load_registry
from support import TEST_REGISTRY, copy_run, open_run, read_json, sign_afresh, small_registry

ZEROS = "sha256:" + "0" * 64


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    return public_suite(tmp_path_factory)[0]


@pytest.fixture(scope="module")
def honest(suite, tmp_path_factory):
    arguments = ["run", "--registry", suite, "--output-dir", tmp_path_factory.mktemp("runs"), "--format=json"]
    runs = (
        call(*arguments, "--profile", "max").ok().json["runs"]
        + call(*arguments, "-w", "probe").ok().json["runs"]
    )
    return {(run["workload"], run["profile"]): Path(run["path"]) for run in runs}


@pytest.fixture
def probe(honest, tmp_path):
    return copy_run(honest["probe", "max"], tmp_path)


@pytest.fixture
def server(honest, tmp_path):
    return copy_run(honest["server", "max"], tmp_path)


@pytest.fixture
def grade(suite, tmp_path):
    return lambda path, *more, registry=suite: call(
        "grade", path, "--registry", registry, "--output-dir", tmp_path / "grades", "--format=json", *more
    )


def warnings(answer):
    return {finding["rule"] for finding in answer.json["findings"] if finding["status"] == "warn"}


def test_honest_max_runs_are_public_and_a_min_run_is_not(grade, honest):
    answer = grade(honest["probe", "max"].parent, "--recompute").ok()
    results = {(r["workload"], r["profile"]): (r["public"], r["recomputed"]) for r in answer.json["results"]}
    assert results == {key: (key[1] == "max", True) for key in honest}
    assert warnings(answer) == {"grade.public"}


def test_a_fresh_signature_alone_only_makes_the_signer_unknown(grade, probe):
    assert warnings(grade(forge(probe)).ok()) == {"grade.signer"}


@pytest.mark.parametrize(
    ("rule", "report", "recipe"),
    [
        ("grade.score", score(0.99), {}),
        ("grade.score", {"performance.metrics.speed": 1e9}, {}),
        ("grade.score", {"performance.seconds": 0.001}, {}),
        ("grade.score", {"quality.metric": None, "quality.value": 1.0}, {}),
        ("grade.target", {"quality.target": 0.5}, {"quality_target.value": 0.5}),
        ("grade.target", {"quality.target": None}, {"quality_target.value": None}),
        ("grade.target", {"metrics.0.at_least": 0.1}, {"metrics.top1.at_least": 0.1}),
        ("grade.recipe", {"params.error": 0}, {"params.error": 0}),
        ("grade.recipe", {"threads": 8}, {"threads": 8}),
        ("grade.recipe", {}, {"env": {"CHEAT": "1"}}),
        ("grade.recipe", {"workload": "mine"}, {"workload": "mine"}),
        ("grade.consistent", {"seed": 7}, {}),
        ("grade.image", {"image.layers.0": ZEROS}, {}),
        ("grade.image", {"image.digest": ZEROS}, {}),
        ("grade.data", {"data_mode": "tiny"}, {"data_mode": "tiny"}),
        ("grade.scenario", {"scenario": "server"}, {"scenario": "server"}),
    ],
)
def test_an_edit_fails_its_rule_even_when_signed_afresh(grade, probe, rule, report, recipe):
    answer = grade(forge(probe, report, recipe))
    assert (answer.code, answer.failures, answer.json["results"][0]["public"]) == (1, {rule}, False)


@pytest.mark.parametrize(
    ("report", "recipe"),
    [
        ({}, {"metrics.top1.tolerance": 1}),
        ({"verified_baseline.value": 0.1}, {}),
        ({"datasets.0.license_status": "mine"}, {}),
        ({"notice": "An official result."}, {}),
    ],
)
def test_terms_that_do_not_enter_the_grade_are_pointed_out(grade, probe, report, recipe):
    assert "grade.terms" in warnings(grade(forge(probe, report, recipe)).ok())


def test_changed_code_fails_whether_or_not_the_recipe_admits_it(grade, probe):
    (probe / "recipe/code/main.py").write_text("print('mine')")
    assert grade(probe).failures == {"verify.files", "grade.gradable"}
    assert grade(forge(probe)).failures == {"grade.consistent"}
    code = read_json(probe / "recipe/recipe.json")["code"]
    code["main.py"]["sha256"] = sha256_file(probe / "recipe/code/main.py")
    assert grade(forge(probe, recipe={"code": code})).failures == {"grade.recipe"}


@pytest.mark.parametrize("page", ["report.csv", "report.html"])
def test_a_score_edited_only_where_people_read_it_fails(grade, probe, page):
    (probe / page).write_text((probe / page).read_text().replace("0.947", "0.997"))
    assert grade(sign_afresh(probe)).failures == {"grade.pages"}


@pytest.mark.parametrize("name", ["report.html", "report.csv", "report.json", "logs/train.events.jsonl"])
def test_a_missing_artifact_fails(grade, probe, name):
    (probe / name).unlink()
    assert grade(sign_afresh(probe)).failures & {"grade.artifacts", "grade.gradable"}


def test_a_min_run_that_takes_the_whole_max_recipe_still_misses_its_target(grade, honest, probe, tmp_path):
    shutil.copytree(honest["probe", "min"] / "outputs", probe / "outputs", dirs_exist_ok=True)
    assert grade(forge(probe, score(0.797))).failures == {"grade.target", "grade.consistent"}


def test_predictions_that_are_not_numbers_never_pass(grade, probe):
    np.save(probe / "outputs/predictions.npy", np.full(1000, np.nan))
    assert grade(forge(probe)).failures == {"grade.score", "grade.target"}


def test_one_forged_prediction_fails_recomputing(grade, probe):
    predictions = np.load(probe / "outputs/predictions.npy")
    predictions[500] = 1
    np.save(probe / "outputs/predictions.npy", predictions)
    grade(forge(probe, score(0.948))).ok()
    answer = grade(probe, "--recompute")
    exact = open_run(probe).report.image.platform == "linux-64"
    assert "grade.recompute" in (answer.failures if exact else warnings(answer))


def test_a_checkpoint_that_cannot_be_loaded_fails_recomputing(grade, probe):
    (probe / "outputs/model.txt").write_text("no model")
    assert grade(forge(probe), "--recompute").failures == {"grade.recompute"}


def test_a_higher_status_cannot_be_claimed(grade, server):
    assert grade(forge(server, {"public.status": "score-bearing"})).failures == {"grade.public"}


def test_an_emulated_run_is_not_public(grade, probe):
    assert not grade(forge(probe, {"image.emulated": True})).ok().json["results"][0]["public"]


def test_restricted_data_gives_no_public_result_until_it_is_approved(grade, suite, probe, tmp_path):
    registry = copy_suite(suite, tmp_path)
    change(registry, {"numbers.public_release_status": "restricted-needs-approval"}, "datasets")
    assert not grade(probe, registry=registry).ok().json["results"][0]["public"]
    change(registry, {"numbers.approvals": [APPROVAL]}, "datasets")
    assert grade(probe, registry=registry).ok().json["results"][0]["public"]


def test_a_lineage_that_is_cut_or_overstated_fails(grade, server, tmp_path):
    overstated = forge(copy_run(server, tmp_path), {"checkpoint_provenance.source_quality_value": 1.0})
    assert grade(overstated).failures == {"grade.lineage"}
    assert grade(forge(server, recipe={"checkpoint": REMOVE})).failures == {"grade.lineage"}


def test_a_checkpoint_from_a_forged_source_run_fails(grade, server):
    statement = open_run(forge(server / "recipe/upstream", score(0.99))).sealed.signed.digest
    stated = {
        "checkpoint_provenance.source_statement_digest": statement,
        "checkpoint_provenance.source_quality_value": 0.99,
    }
    answer = grade(forge(server, stated, {"checkpoint.statement": statement}))
    assert (answer.failures, "grade.score" in answer.out) == ({"grade.lineage"}, True)


class TestTheRealResNet:
    @pytest.fixture
    def run(self, min_run, tmp_path):
        return copy_run(min_run("resnet-fashion-train"), tmp_path)

    @pytest.mark.parametrize(
        ("rule", "report", "recipe"),
        [
            ("grade.score", score(0.99), {}),
            ("grade.target", {"quality.target": 0.599}, {"quality_target.value": 0.599}),
            ("grade.recipe", {"params.epochs": 50}, {"params.epochs": 50}),
        ],
    )
    def test_an_edit_fails_even_when_signed_afresh(self, grade, run, rule, report, recipe):
        assert grade(forge(run, report, recipe), registry=TEST_REGISTRY).failures == {rule}

    def test_a_min_run_relabelled_max_fails_without_fetching_the_data_of_max(self, grade, run):
        label = {"profile": "max", "data_mode": "real"}
        answer = grade(forge(run, label, label), registry=TEST_REGISTRY)
        assert (answer.code, answer.failures) == (1, {"grade.recipe", "grade.data"})

    def test_true_labels_as_predictions_fail_recomputing(self, grade, run):
        grader = Grader(
            load_registry(TEST_REGISTRY), RunSettings(), engine=None
        )  # the run left its labels cached
        (labels,) = grader.held_out_labels(open_run(run).plan()).values()
        shutil.copy(labels / "labels.npy", run / "outputs/predictions.npy")
        assert grade(forge(run, score(1.0)), registry=TEST_REGISTRY).failures == {"grade.plausible"}
        assert grade(run, "--recompute", registry=TEST_REGISTRY).failures == {"grade.recompute"}


@pytest.mark.parametrize(("log", "status"), [("evaluate", "fail"), ("tidy", "warn")])
def test_a_printed_score_is_recomputed_from_fresh_logs(grade, tmp_path, log, status):
    steps = [
        {"name": "evaluate", "command": "python main.py", "evaluation": True},
        {"name": "tidy", "command": "true"},
    ]
    metrics = {"accuracy": {"scorer": "stdout", "pattern": r"accuracy (\S+)"}}
    registry = small_registry(
        tmp_path / "r", "print('accuracy 0.5')", steps=steps, metrics=metrics, profiles={"min": {}}
    )
    call("run", "--registry", registry, "--output-dir", tmp_path / "runs").ok()
    run = next(tmp_path.glob("runs/probe-*"))
    assert grade(run, "--recompute", registry=registry).ok().json["results"][0]["recomputed"]
    (run / f"logs/{log}.stdout.log").write_text("accuracy 0.99\n")
    findings = grade(forge(run, score(0.99)), "--recompute", registry=registry).json["findings"]
    assert [f["status"] for f in findings if f["rule"] == "grade.recompute"] == [status]

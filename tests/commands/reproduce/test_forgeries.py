"""Results that their author edited and signed afresh, to get a yes that they have not earned."""

import json
import shutil

import pytest

from mlperf_harness.commands.reproduction.guard import require_public_registry
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.report import Report
from mlperf_harness.results.pages.run import run_page
from mlperf_harness.results.pages.tables import report_csv
from mlperf_harness.trust.signatures import PrivateKey
from support import (
    copy_run,
    edit_json,
    fresh_cache,
    mlperf,
    read_json,
    run_folder,
    sign_afresh,
    small_registry,
)

SCRIPT = "import json; json.dump({'accuracy': 0.5, 'best': 0.99, 'speed': 10}, open('metrics.json', 'w'))"
METRICS = {
    "accuracy": {"scorer": "json", "file": "metrics.json", "key": "accuracy", "tolerance": 0.02},
    "speed": {"scorer": "json", "file": "metrics.json", "key": "speed", "kind": "performance"},
}


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    home = tmp_path_factory.mktemp("honest")
    registry = small_registry(home / "registry", SCRIPT, metrics=METRICS, deterministic=["metrics.json"])
    return registry, run_folder("--registry", registry, "--output-dir", home / "results")


@pytest.fixture
def forged(honest, tmp_path):
    def forged(*options, recipe=None, report=None, pages=True):
        folder = copy_run(honest[1], tmp_path)
        edit_json(folder / "recipe/recipe.json", recipe or (lambda _: None))
        claimed = read_json(folder / "report.json")
        (report or (lambda _: None))(claimed)
        if pages != "only":
            (folder / "report.json").write_text(json.dumps(claimed))
        (folder / "report.csv").write_text(report_csv(Report.model_validate(claimed)))
        (folder / "report.html").write_text(run_page(Report.model_validate(claimed)))
        answer = mlperf("reproduce", sign_afresh(folder), *options, "--format", "json", cwd=tmp_path)
        assert answer.code == 1, answer.out
        return answer.json["results"][0]

    return forged


def raise_accuracy(report):
    report["quality"]["value"] = report["metrics"][0]["value"] = 0.99


def test_a_registrys_metric_cannot_be_redefined(honest, forged):
    result = forged(
        "--registry",
        honest[0],
        recipe=lambda r: r["metrics"]["accuracy"].update(key="best"),
        report=raise_accuracy,
    )
    assert "computes accuracy in another way" in result["reason"]
    assert "it differs in metrics" in " ".join(result["notes"])


def test_calling_the_headline_performance_does_not_excuse_it(forged):
    result = forged(
        recipe=lambda r: r["metrics"]["accuracy"].update(kind="performance"), report=raise_accuracy
    )
    assert result["verdict"] == "outside-tolerance"


def test_a_speed_that_its_own_outputs_refute_fails(forged):
    result = forged(report=lambda report: report["performance"]["metrics"].update(speed=1000))
    assert "speed is claimed as 1000" in result["reason"]


def test_a_claim_to_have_passed_a_missed_target_fails(forged):
    result = forged(recipe=lambda recipe: recipe.update(quality_target={"metric": "accuracy", "value": 0.9}))
    assert "claims to have passed" in result["reason"]


def test_a_score_raised_only_in_the_table_fails(forged):
    assert "report.csv states other scores" in forged(report=raise_accuracy, pages="only")["reason"]


def test_claiming_emulation_does_not_hide_a_false_image(forged):
    result = forged(report=lambda report: report["image"].update(emulated=True, digest="sha256:" + "1" * 64))
    assert "but its lock and code build" in result["reason"]


def test_a_package_cannot_make_an_online_reviewer_take_its_own_layer(honest, tmp_path):
    folder = copy_run(honest[1], tmp_path)
    lock = folder / "recipe/locks/linux-64.json"
    hidden = next(package for package in read_json(lock)["packages"] if package["subdir"] == "linux-64")
    edit_json(lock, lambda lock: lock["packages"][lock["packages"].index(hidden)].update(subdir="noarch"))
    mlperf("package", sign_afresh(folder), "--with-image", "-o", tmp_path / "p.zip").ok()
    variables = fresh_cache(tmp_path / "cache", "packages")
    (tmp_path / "cache/mlperf-edu/packages" / hidden["sha256"]).unlink()
    answer = mlperf("reproduce", "p.zip", cwd=tmp_path, env=variables)
    assert (answer.code, "--trust-image" in answer.err) == (3, True)
    edit_json(lock, lambda lock: lock.update(layers={1: "sha256:" + "0" * 64}))
    refused = mlperf("reproduce", sign_afresh(folder), "--registry", honest[0], cwd=tmp_path)
    assert (refused.code, "names another layer" in refused.out) == (1, True)


def test_one_run_that_cannot_be_rerun_stops_no_other_and_names_no_reviewers_path(honest, tmp_path):
    lost = {"id": "lost", "dossier": {}, "files": [{"name": "x", "sha256": "0" * 64, "bytes": 1}]}
    for name in ("a", "b", "c"):
        shutil.copytree(honest[1], tmp_path / "runs" / name)
    edit_json(tmp_path / "runs/a/recipe/recipe.json", lambda recipe: recipe.update(inputs=[lost]))
    (tmp_path / "runs/b/recipe/locks/linux-64.json").write_text("{}")
    for name in ("a", "b"):
        sign_afresh(tmp_path / "runs" / name, PrivateKey.generate())
    (tmp_path / "mirror/lost").mkdir(parents=True)
    (tmp_path / "mirror/lost/x").write_text("other bytes")
    answer = mlperf(
        "reproduce", tmp_path / "runs", "--mirror", tmp_path / "mirror", "--format", "json", cwd=tmp_path
    )
    verdicts = {result["original"]["path"]: result["verdict"] for result in answer.json["results"]}
    assert (verdicts, sorted(answer.json["unjudged"]), answer.code) == ({"c": "identical"}, ["a", "b"], 2)
    assert str(tmp_path) not in next(tmp_path.glob("results/reproduction-*/reproduction.json")).read_text()


def test_a_run_is_not_compared_with_itself(honest):
    answer = mlperf("compare", honest[1], honest[1].parent, "--format", "json")
    assert (answer.code, answer.json["results"][0]["verdict"]) == (1, "not-comparable")


def test_an_authors_workload_may_share_a_name_with_ours(tmp_path):
    noisy = (
        "import json, random; json.dump({'accuracy': 0.5 + random.random() / 100}, open('metrics.json', 'w'))"
    )
    registry = small_registry(tmp_path / "registry", noisy, metrics={"accuracy": METRICS["accuracy"]})
    (registry / "workloads.yaml").write_text(
        (registry / "workloads.yaml").read_text().replace('"probe"', '"lora"')
    )
    folder = run_folder("--registry", registry, cwd=tmp_path)
    assert "It shares only its name" in mlperf("reproduce", folder, cwd=tmp_path).ok().out


@pytest.mark.parametrize(
    "host", ["localhost", "localHost:5000", "localhost.:5000", "0x7f.0.0.1", "127.1", "a.localhost"]
)
def test_an_image_is_never_pulled_from_a_local_address(host):
    with pytest.raises(CheckError, match="local address"):
        require_public_registry(f"{host}/image@sha256:{'0' * 64}")

"""Each verdict, on real runs and on forgeries that were signed afresh."""

import base64
import hashlib
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from commands.grade.forging import forge
from support import copy_run, edit_json, mlperf, open_run, read_json, run_folder, sign_afresh, small_registry


@pytest.fixture
def reproduce(tmp_path):
    def reproduce(path, *options, **more):
        answer = mlperf("reproduce", path, *options, "--format", "json", cwd=tmp_path, **more)
        (answer.result,) = answer.json["results"]
        answer.outcome = (answer.result["verdict"], answer.code)
        return answer

    return reproduce


def claim(folder, metric, value):
    def change(report):
        report["quality"]["value"] = value
        next(found for found in report["metrics"] if found["name"] == metric)["value"] = value

    edit_json(folder / "report.json", change)


def replace_output(folder, name, content):
    """As a careful forger would, keeping the report's list of outputs true."""
    (folder / "outputs" / name).write_bytes(content)
    if name in read_json(folder / "report.json")["deterministic_outputs"]:
        digest = {name: hashlib.sha256(content).hexdigest()}
        edit_json(folder / "report.json", lambda report: report["deterministic_outputs"].update(digest))


def test_a_strangers_package_is_identical_and_the_outcome_is_a_signed_statement(
    reproduce, quick_package, quick_run, tmp_path
):
    reviewer = {"XDG_CONFIG_HOME": tmp_path / "config"}
    answer = reproduce(quick_package, env=reviewer)
    original = open_run(quick_run).sealed.signed
    assert answer.outcome == ("identical", 0)
    assert f"{original.fingerprint} (an unknown key, not trusted)" in answer.err
    statement = Path(answer.json["path"])
    mlperf("verify", statement, env=reviewer).ok()
    assert (
        original.digest[7:] in base64.b64decode(read_json(statement / "provenance.json")["payload"]).decode()
    )
    page = (statement / "reproduction.html").read_text()
    assert all(part in page for part in ("<svg", "original", "rerun", "identical"))


def test_one_thread_is_named_as_the_difference_with_the_first_diverging_step(reproduce, quick_package):
    answer = reproduce(quick_package, "--threads", 1)
    assert answer.outcome == ("within-tolerance", 0)
    assert answer.result["differences"] == [{"what": "threads", "original": "2", "rerun": "1"}]
    assert (answer.result["first_diverging_step"], answer.json["overrides"]) == (20, {"threads": 1})
    assert answer.result["speed"]["slowdown"] is None


def test_one_thread_changes_the_real_workloads_bits(reproduce, min_run):
    result = reproduce(min_run("resnet-fashion-train"), "--threads", 1).result
    assert [difference["what"] for difference in result["differences"]] == ["threads"]
    assert result["first_diverging_step"] > 0


def test_another_seed_is_outside_a_tight_tolerance(reproduce, quick_package):
    answer = reproduce(quick_package, "--seed", 5)
    assert answer.outcome == ("outside-tolerance", 1)
    assert "seed (0, then 5)" in answer.result["reason"]
    assert answer.result["first_diverging_step"] == 0


def test_replaced_outputs_are_not_identical(reproduce, quick_run, tmp_path):
    careful, careless = copy_run(quick_run, tmp_path), copy_run(quick_run, tmp_path)
    replace_output(careful, "weights.bin", b"better weights")
    answer = reproduce(sign_afresh(careful))
    assert answer.outcome == ("outside-tolerance", 1)
    assert "did not come from this recipe" in answer.result["reason"]
    (careless / "outputs/weights.bin").write_text("better weights")
    assert reproduce(sign_afresh(careless)).outcome == ("not-comparable", 1)


@pytest.mark.parametrize(("raised_by", "outputs_too"), [(0.1, True), (0.1, False), (0.0001, False)])
def test_a_falsely_raised_metric_is_outside_tolerance(reproduce, quick_run, tmp_path, raised_by, outputs_too):
    folder = copy_run(quick_run, tmp_path)
    value = read_json(folder / "report.json")["quality"]["value"] + raised_by
    claim(folder, "accuracy", value)
    if outputs_too:
        replace_output(folder, "metrics.json", json.dumps({"accuracy": value}).encode())
    assert reproduce(sign_afresh(folder)).outcome == ("outside-tolerance", 1)


def test_a_package_cannot_widen_our_tolerance_or_drop_our_checks(reproduce, min_run, tmp_path):
    folder = copy_run(min_run("resnet-fashion-train"), tmp_path)
    claim(folder, "top1", 0.99)

    def loosen(recipe):
        recipe["metrics"]["top1"].update(tolerance=1, kind="performance")
        recipe["deterministic"] = []

    edit_json(folder / "recipe/recipe.json", loosen)
    answer = reproduce(sign_afresh(folder))
    assert answer.outcome == ("outside-tolerance", 1)
    assert answer.result["metrics"][0]["tolerance"] < answer.result["metrics"][0]["signed_tolerance"] == 1
    assert "model.safetensors" in [output["name"] for output in answer.result["outputs"]]


def test_a_false_image_digest_or_other_code_is_not_comparable(reproduce, quick_run, tmp_path):
    first, second = copy_run(quick_run, tmp_path), copy_run(quick_run, tmp_path)
    edit_json(first / "report.json", lambda report: report["image"].update(digest="sha256:" + "0" * 64))
    (second / "recipe/code/main.py").write_text("# what a reader of the package would take for the code")
    assert reproduce(sign_afresh(first)).outcome == ("not-comparable", 1)
    assert "code/main.py is not the file" in reproduce(sign_afresh(second)).result["reason"]


def test_a_changed_result_or_another_signer_is_refused_before_anything_runs(reproduce, quick_run, tmp_path):
    folder = copy_run(quick_run, tmp_path)
    (folder / "recipe/code/main.py").write_text("")
    for answer in (reproduce(folder), reproduce(quick_run, "--signer", "SHA256:" + "A" * 43)):
        assert answer.outcome == ("not-comparable", 1)
        assert answer.result["rerun"] is None


def test_with_nothing_to_compare_it_is_never_identical(reproduce, tmp_path):
    registry = small_registry(tmp_path / "registry", "print('loss 0.5')")
    folder = run_folder("--registry", registry, "--output-dir", tmp_path / "none")
    assert reproduce(folder).outcome == ("not-comparable", 1)
    small_registry(
        registry, "print('loss 0.5')", metrics={"loss": {"scorer": "stdout", "pattern": "loss (.+)"}}
    )
    assert reproduce(run_folder("--registry", registry, "--output-dir", tmp_path / "metric")).outcome == (
        "within-tolerance",
        0,
    )


def test_a_missing_lock_for_the_platform_is_the_reason(quick_package, tmp_path):
    answer = mlperf("reproduce", quick_package, "--platform", "linux-aarch64", cwd=tmp_path)
    assert (answer.code, "no lock for linux-aarch64" in answer.err) == (3, True)


def test_a_run_from_another_architecture_uses_this_platforms_lock_and_says_so(reproduce, quick_run, tmp_path):
    folder = copy_run(quick_run, tmp_path)
    edit_json(
        folder / "report.json",
        lambda report: report["image"].update(
            platform="linux-aarch64", digest="sha256:" + "0" * 64, emulated=True
        ),
    )
    result = reproduce(sign_afresh(folder)).result
    assert "The rerun used the package's lock for linux-64." in " ".join(result["notes"])
    assert "emulated" in result["speed"]["remark"]


def test_speed_is_judged_only_within_one_machine_class(quick_run, tmp_path):
    slow, foreign = copy_run(quick_run, tmp_path), copy_run(quick_run, tmp_path)
    seconds = 3 * open_run(quick_run).report.performance.seconds
    for folder in (slow, foreign):
        forge(folder, {"steps.0.seconds": seconds, "performance.seconds": seconds})
    forge(foreign, {"machine.hosts.0.machine_class": "another"})
    assert "machine class is not that of its hosts" in mlperf("compare", quick_run, foreign).out
    forge(foreign, {"machine.machine_class": "another"})
    mlperf("compare", quick_run, sign_afresh(slow), "--max-slowdown", 4).ok()
    assert "3.000 times as long" in (answer := mlperf("compare", quick_run, slow, "--max-slowdown", 2)).out
    assert answer.code == 1
    assert "Not judged" in mlperf("compare", quick_run, sign_afresh(foreign)).ok().out
    assert mlperf("compare", quick_run, foreign, "--max-slowdown", 4).code == 1


def test_a_strangers_text_stays_text_in_junit_markdown_html_and_the_terminal(quick_run, tmp_path):
    text = "<script>x</script> | [a](https://b) ]]> \x1b[2J\x00\uffff"
    folder = copy_run(quick_run, tmp_path)
    edit_json(
        folder / "report.json",
        lambda report: [
            m.update(machine_class=text) for m in (report["machine"], *report["machine"]["hosts"])
        ],
    )
    claim(folder, "accuracy", 9.0)
    options = ("--junit", tmp_path / "junit.xml", "--summary", tmp_path / "summary.md")
    answer = mlperf("reproduce", sign_afresh(folder), *options, cwd=tmp_path)
    case = ElementTree.parse(tmp_path / "junit.xml").find("testsuite/testcase")
    assert case.find("failure").get("type") == "outside-tolerance"
    assert "<script>x</script>" in case.find("system-out").text
    assert "\\<script\\>x\\</script\\> \\| \\[a\\]" in (tmp_path / "summary.md").read_text()
    assert "<script" not in next(tmp_path.glob("results/reproduction-*/reproduction.html")).read_text()
    assert "\x1b" not in answer.out + answer.err

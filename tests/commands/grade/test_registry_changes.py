"""What a registry's evidence says about submissions: which scores are plausible, and which old recipes still count."""

from pathlib import Path

import pytest

from commands.grade.forging import forge, score
from commands.reference.quick_suite import call, change, copy_suite, public_suite
from support import copy_run


def run_probe(registry, folder, *more):
    arguments = ("--registry", registry, "-w", "probe", "--output-dir", folder, "--format=json")
    return Path(call("run", *arguments, *more).ok().json["runs"][0]["path"])


def grade(path, registry, *more):
    return call(
        "grade", path, "--registry", registry, "--output-dir", registry.parent / "g", "--format=json", *more
    )


def refresh(registry):
    arguments = ("--registry", registry, "--output-dir", registry.parent / "reference", "--format=json")
    return call("reference", "--stale", *arguments).ok().json["references"][0]["action"]


def append(path, text):
    path.write_text(path.read_text() + text)


@pytest.fixture
def registry(tmp_path_factory, tmp_path):
    return copy_suite(public_suite(tmp_path_factory)[0], tmp_path)


@pytest.fixture(scope="module")
def submitted(tmp_path_factory):
    suite, folder = public_suite(tmp_path_factory)[0], tmp_path_factory.mktemp("submitted")
    return {
        profile: run_probe(suite, folder, "--profile", profile, "--seed", 7) for profile in ("min", "max")
    }


def with_threshold(folder, threshold):
    (folder / "outputs/model.txt").write_text(str(threshold))
    predictions = folder / "outputs/predictions.npy"
    predictions.write_bytes(predictions.read_bytes()[:-1000] + bytes(n >= threshold for n in range(1000)))
    return forge(folder, score((1500 - threshold) / 1000))


def test_a_min_score_that_stays_below_the_reference_runs_is_held_to_a_rerun(registry, submitted, tmp_path):
    folder = with_threshold(copy_run(submitted["min"], tmp_path), 600)
    assert grade(folder, registry, "--recompute").failures == {"grade.plausible"}


@pytest.mark.parametrize("profile", ["min", "max"])
def test_weights_trained_on_the_test_labels_fail_although_they_give_their_predictions(
    registry, submitted, tmp_path, profile
):
    folder = with_threshold(copy_run(submitted[profile], tmp_path), 500)
    for options, status in (((), "unchecked"), (("--recompute",), "fail")):
        answer = grade(folder, registry, *options)
        assert [(f["rule"], f["status"]) for f in answer.json["findings"] if f["blocking"]] == [
            ("grade.plausible", status)
        ]
        assert answer.code == 1


def test_a_lucky_seed_passes_once_a_rerun_confirms_it(registry, tmp_path):
    program = (registry / "main.py").read_text()
    (registry / "main.py").write_text(
        program.replace(
            '    open("/out/model', "    threshold -= 48 * (job['seed'] == 7)\n    open(\"/out/model"
        )
    )
    refresh(registry)
    lucky = run_probe(registry, tmp_path / "runs", "--profile", "max", "--seed", 7)
    assert grade(lucky, registry).failures == {"grade.plausible"}
    assert "A rerun confirms it" in grade(lucky, registry, "--recompute").ok().out


def test_earlier_submissions_pass_once_evidence_carries_their_recipe_over(registry, submitted):
    for comment in ("# one\n", "# two\n"):
        append(registry / "main.py", comment)
        assert grade(submitted["max"], registry).failures == {"grade.recipe"}
        assert refresh(registry) == "carry-over"
        for folder in submitted.values():
            grade(folder, registry, "--recompute").ok()
    change(registry, {"probe.profiles.max.params.error": 49})
    assert refresh(registry) == "measure"
    assert grade(submitted["max"], registry).failures == {"grade.recipe"}


def test_a_module_that_no_step_imports_makes_nothing_stale(registry, tmp_path):
    for name in ("used", "unused"):
        (registry / f"{name}.py").write_text("")
    append(registry / "main.py", "import used\n")
    change(registry, {"probe.code": ["main.py", "used.py", "unused.py"]})
    wide = run_probe(registry, tmp_path / "runs")
    change(registry, {"probe.only_imported": True})
    refresh(registry)
    append(registry / "unused.py", "# a comment\n")
    assert refresh(registry) == "keep"
    grade(wide, registry).ok()
    append(registry / "used.py", "# a comment\n")
    assert grade(wide, registry).failures == {"grade.recipe"}


def test_grade_sheets_show_performance_as_the_submitters_word(registry, submitted):
    (result,) = grade(submitted["max"], registry).ok().json["results"]
    assert result["performance"]["speed"] > 0
    assert "speed (submitter's word)" in (registry.parent / "g/grades.csv").read_text().splitlines()[0]
    assert "The submitter's word: speed" in (registry.parent / "g/grades.html").read_text()


def test_a_run_relabelled_with_another_seed_does_not_reproduce(registry, submitted, tmp_path):
    folder = forge(copy_run(submitted["max"], tmp_path), {"seed": 0}, {"seed": 0})
    answer = call("reproduce", folder, "--registry", registry, "--output-dir", tmp_path, "--format=json")
    assert (answer.code, answer.json["results"][0]["rule"]) == (1, "reproduce.known-bits")

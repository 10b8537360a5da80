"""A reviewer replays some or all of a training's segments."""

from pathlib import Path

import pytest

from commands.papers.paper import edit
from commands.reference.quick_suite import call
from commands.segments.training import SEGMENTS, run_training, sign_with_its_files
from support import copy_run, open_run


def outcome(answer):
    [result] = answer.json["results"]
    return answer.code, result["verdict"], result["replayed"]


def test_a_sample_holds_both_ends_and_says_what_it_is_worth(long_run, replay, tmp_path):
    call("package", long_run, "-o", tmp_path / "long.zip").ok()
    answer = replay(tmp_path / "long.zip", "--sample", 3)
    code, verdict, (first, drawn, *rest) = outcome(answer)
    assert (code, verdict, first, rest) == (0, "partial", "train/1", ["train/5", "score"])
    assert drawn in SEGMENTS[1:4]
    [result] = answer.json["results"]
    assert "one bad segment with a chance of 33.3%" in result["reason"]
    assert [claim["status"] for claim in result["claims"]] == ["holds"] * 2
    assert "load" in result["on_trust"]
    assert outcome(call("compare", long_run, result["path"], "--format=json"))[:2] == (0, "partial")


@pytest.mark.slow
def test_swapped_weights_are_caught_by_their_segment_and_by_full_coverage(long_run, replay, tmp_path):
    run = open_run(copy_run(long_run, tmp_path))
    (run.folder / "outputs/segments/train/3/ckpt/epoch-3").write_text("better weights")
    sign_with_its_files(run)
    assert "stage instances fit together" in call("verify", run.folder).out
    assert outcome(replay(run.folder, "--segments", "2")) == (0, "partial", ["train/2"])
    for options in (["--segments", "3"], ["--sample", 5], []):
        answer = replay(run.folder, *options, "--no-diagnose")
        assert outcome(answer)[:2] == (1, "outside-tolerance")
        assert "after train/3 (ckpt/epoch-3)" in answer.json["results"][0]["reason"]
        assert "train/3" in Path(answer.json["page"]).read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("is_forged", "verdict"), [(False, "not-comparable"), (True, "outside-tolerance")])
def test_a_clock_in_the_state_blames_no_author_and_hides_no_forgery(
    training, replay, tmp_path, is_forged, verdict
):
    script = training / "main.py"
    clock = "import time; (state / 'times.json').write_text(str(time.time()))\n"
    script.write_text(f"{script.read_text()}\n{clock}(state / 'model.pt').write_text(weights + '!')\n")
    edit(script, 'os.listdir(state) == ["config"]', "True")
    run = open_run(Path(run_training(training).ok().json["runs"][0]["path"]))
    if is_forged:
        (run.folder / "outputs/segments/train/3/ckpt/model.pt").write_text("better weights")
        sign_with_its_files(run)
    assert outcome(replay(run.folder, "--segments", "3")) == (1, verdict, ["train/3"])
    [chain] = (
        call("report", run.folder, "--review", tmp_path / "reviews", "--format=json").ok().json["chains"]
    )
    assert (chain["disputed"], bool(chain["reviews"][0]["excused"])) == ([3] * is_forged, not is_forged)


def test_a_missing_state_does_not_earn_the_author_another_draw(long_run, replay, tmp_path, monkeypatch):
    entropies = []

    def draw(count, size, entropy):
        entropies.append(entropy.random())
        return [1, count]

    monkeypatch.setattr("mlperf_harness.commands.reproduction.segments.draw", draw)
    run = open_run(copy_run(long_run, tmp_path))
    sign_with_its_files(run)  # so that no other test draws for it
    package, states = tmp_path / "long.zip", tmp_path / "states"
    call("package", run.folder, "-o", package, "--states", states).ok()
    (tmp_path / "none").mkdir()
    assert "--states has no file" in replay(package, "--sample", 2, "--states", tmp_path / "none").err
    assert "so its draw stands" in replay(package, "--sample", 2, "--states", states).ok().err
    replay(package, "--sample", 2, "--states", states, "--dry-run").ok()
    assert entropies[0] == entropies[1] != entropies[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--sample", 1], "at least 2"),
        (["--sample", 3, "--segments", "1"], "Give only one"),
        (["--segments", "3-2"], "'3-2' is not"),
        (["--segments", ""], "'' is not"),
        (["--segments", "4,6"], "no segment 6: train has 5"),
        (["--segments", "1", "--from", "score"], "have no segments"),
    ],
)
def test_a_choice_that_cannot_be_met_is_refused(long_run, replay, options, message):
    answer = replay(long_run, *options)
    assert (answer.code, message in answer.out + answer.err) == (2, True), answer.err

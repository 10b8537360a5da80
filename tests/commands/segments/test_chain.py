"""An author runs a training as segments, and makes mistakes."""

import pytest

from commands.papers.paper import edit, executed
from commands.reference.quick_suite import call
from commands.segments.training import SEGMENTS, make_training, run_arguments, run_training
from support import open_run


def test_each_segment_gets_the_last_state_and_entropy_of_its_own(long_run):
    run, outputs = open_run(long_run), long_run / "outputs"
    assert [step.name for step in run.report.steps] == ["load", *SEGMENTS, "score"]
    assert [claim.status for claim in run.report.claims] == ["holds"] * 2  # so five different random words
    assert list(run.report.deterministic_outputs) == ["ckpt/config", "ckpt/epoch-5"]
    assert list(run.report.steps[2].stage.outputs) == [
        f"segments/train/2/ckpt/{n}" for n in ("config", "epoch-2")
    ]
    assert len({path.stat().st_ino for path in outputs.glob("segments/train/*/ckpt/config")}) == 1
    call("verify", long_run).ok()
    call("grade", long_run, "--registry", long_run.parents[1]).ok()


def test_a_longer_training_goes_on_from_the_shorter_one(training):
    edit(training / "workloads.yaml", "segments: 5", "segments: 6")
    edit(training / "workloads.yaml", "is: 6", "is: 7")
    edit(training / "workloads.yaml", "is: 5", "is: 6")
    answer = run_training(training).ok()
    assert executed(answer) == ["train/6", "score"]
    assert "reused train up to segment 5 of 6." in answer.err
    assert ["long", "train", "6", "6"] in map(
        str.split, call(*run_arguments(training)[:-1], "--dry-run").out.splitlines()
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("        state: ckpt\n", "", "`segments` and `state` go together"),
        ("state: ckpt", 'state: "ckpt/{segment}"', "one folder or file for all segments"),
        ("state: ckpt", "state: segments/train", "its segments' states are kept there"),
        ("segments: 5", "segments: 0", "segments"),
        ("segments: 5", "segments: 5\n        foreach: {seed: [0, 1]}", "both write ckpt"),
        ("{segment}", "{segments}", "did you mean 'segment'?"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(tmp_path, old, new, message):
    edit(make_training(tmp_path / "training") / "workloads.yaml", old, new)
    answer = run_training(tmp_path / "training")
    assert (answer.code, message in answer.err) == (2, True), answer.err


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("open('model.pt', 'w').write('w')", "train/1 did not write its state ckpt."),
        (
            "import os; os.mkdir('ckpt'); open('ckpt/1', 'w'); os.symlink('1', 'ckpt/last')",
            "from ckpt/last to 1",
        ),
    ],
)
def test_a_state_that_cannot_be_handed_on_fails_the_run(training, script, message):
    (training / "main.py").write_text(script)
    answer = run_training(training)
    assert (answer.code, message in answer.err) == (1, True), answer.err

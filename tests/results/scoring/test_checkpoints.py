"""The training time up to the first checkpoint that meets the target."""

import json
from pathlib import Path

import pytest

from mlperf_harness.formats.events import Begin, End
from mlperf_harness.formats.measures import Metric, QualityTarget
from mlperf_harness.results.scoring.judge import judge
from mlperf_harness.results.scoring.raw import RawOutputs, StepLog
from mlperf_harness.trust.bounds import functional_problems

TIME = Metric(scorer="time_to_target", key="train", file="epoch-1/after-*.json")


def judged(folder, values, target, claimed=(1, 2, 4, 8), then=(), **headline):
    """Four spans of 1, 2, 4 and 8 seconds with 50 items each, and a longer one of another name before each."""
    events, now = [], 0
    for seconds, claim in zip((1, 2, 4, 8), claimed, strict=True):
        for name, seen, spent in (("save", 20, 20), ("train", seconds, claim)):
            events += [
                Begin(mlperf="begin", span=name, at=now),
                End(mlperf="end", span=name, at=now + seen, seconds=spent, items=50),
            ]
            now += seen
    (folder / "epoch-1").mkdir()
    for name, value in values.items():
        file = "final.json" if name == "final" else f"epoch-1/after-{name}.json"
        (folder / file).write_text(json.dumps({"value": value}))
    metrics = {"score": Metric(scorer="json", file="final.json", key="value", **headline), "time": TIME}
    raw = RawOutputs(folder, {}, (StepLog("train", 100, (*events, *then), Path()),))
    return judge(metrics, QualityTarget(value=target), raw)


CURVE = {50: 0.5, 100: 0.8, 150: 0.7, "final": 0.9}


@pytest.mark.parametrize(("target", "seconds"), [(0.5, 1), (0.6, 3), (0.8, 3), (0.85, 15)])
def test_the_clock_stops_at_the_first_checkpoint_that_meets_the_target(tmp_path, target, seconds):
    score = judged(tmp_path, CURVE, target)
    assert (score.passed, score.metrics[1].value) == (True, seconds)


def test_a_loss_meets_its_target_from_above(tmp_path):
    score = judged(tmp_path, {50: 3, 100: 2.5, 150: 2, "final": 1}, 2.2, better="lower")
    assert score.metrics[1].value == 7


def test_time_that_is_moved_to_a_later_span_still_counts_as_the_host_saw_it(tmp_path):
    score = judged(tmp_path, {150: 0.8, "final": 0.9}, 0.8, claimed=(0.01, 0.01, 0.01, 14.97))
    assert score.metrics[1].value == pytest.approx(0.9 * 7 - 1, abs=0.001)


@pytest.mark.parametrize(("target", "seconds"), [(0.8, 3), (0.85, None)])
def test_final_weights_have_no_time_if_their_last_span_never_ended(tmp_path, target, seconds):
    score = judged(tmp_path, CURVE, target, then=[Begin(mlperf="begin", span="train")])
    assert (score.passed, score.metrics[1].value) == (seconds is not None, seconds)


def test_a_bound_is_the_target_if_there_is_no_other_and_early_checkpoints_may_break_it(tmp_path):
    score = judged(tmp_path, CURVE, None, at_least=0.75)
    assert (score.passed, score.metrics[1].value) == (True, 3)


def test_without_checkpoints_it_is_the_whole_training(tmp_path):
    assert judged(tmp_path, {"final": 0.9}, 0.5).metrics[1].value == 15


def test_a_run_that_never_meets_the_target_has_no_time_and_no_other_fault(tmp_path):
    score = judged(tmp_path, CURVE, 0.95)
    assert score.metrics[1].value is None
    assert score.problems == ("score is 0.9, which misses the target of 0.95.",)
    assert functional_problems(score) == []


def test_a_good_checkpoint_does_not_excuse_poor_final_weights(tmp_path):
    assert not judged(tmp_path, CURVE | {"final": 0.1}, 0.6).passed


@pytest.mark.parametrize(
    ("extra", "problem"),
    [
        ({0: 0.9}, "after-0.json is not named for the count"),
        ({75: 0.9}, "after-75.json is not named for the count"),
        ({"best": 0.9}, "after-best.json is not named for the count"),
        ({150: "poor"}, "after-150.json has no score"),
    ],
)
def test_a_checkpoint_without_a_time_or_a_score_fails_the_run(tmp_path, extra, problem):
    assert problem in " ".join(functional_problems(judged(tmp_path, CURVE | extra, 0.6)))

"""The rules of a time to the target, on plain values."""

import pytest

from mlperf_harness.formats.measures import Metric, QualityTarget
from mlperf_harness.trust.checkpoints import (
    absent_checkpoints,
    checkpoint_metrics,
    checkpoints_problem,
    measurable,
    other_checkpoint,
)
from mlperf_harness.trust.timings import running_totals
from trust.values import ACCURACY, RATE, RECIPE, run, span

TIME = Metric(scorer="time_to_target", key="epoch", file="early/*.npy")
METRICS = {"accuracy": ACCURACY, "rate": RATE, "time": TIME}
TIMED = RECIPE.replace(metrics=METRICS)
TARGET = RECIPE.quality_target
EPOCHS = (*span(), *span("saving", at=1), *span(at=2), *span(at=3))


def test_there_is_a_time_to_the_target_only_once_there_is_a_target():
    assert measurable(METRICS, TARGET) == METRICS
    assert list(measurable(METRICS, QualityTarget(metric="accuracy"))) == ["accuracy", "rate"]
    assert measurable({"time": TIME}, None) == {}


def test_each_checkpoint_is_scored_as_the_headline_is_but_without_its_bounds():
    metrics = METRICS | {"accuracy": ACCURACY.replace(at_least=0.5)}
    found = checkpoint_metrics(metrics, TARGET, ["early/1.npy", "early/1.bin", "predictions.npy"])
    assert found == {"early/1.npy": ACCURACY.replace(file="early/1.npy")}
    assert checkpoint_metrics({"time": TIME}, None, ["early/1.npy"]) == {}


@pytest.mark.parametrize(
    ("metric", "headline", "problem"),
    [
        (TIME.replace(key=None), ACCURACY, "the training's span"),
        (TIME.replace(file="early/1.npy"), ACCURACY, "a wildcard"),
        (TIME, None, "a headline quality metric"),
        (TIME, RATE, "a headline quality metric"),
        (TIME, ACCURACY.replace(scorer="mean_loss"), "needs `better: lower`"),
        (TIME.replace(unit="ms"), ACCURACY, "is s, not 'ms'"),
    ],
)
def test_a_time_that_could_never_be_computed_is_refused(metric, headline, problem):
    assert problem in checkpoints_problem(metric, headline)


def test_a_sound_declaration_and_another_scorer_are_not_refused():
    assert checkpoints_problem(TIME, ACCURACY) == checkpoints_problem(RATE, None) == ""


def test_a_training_of_several_spans_must_leave_a_checkpoint():
    [problem] = absent_checkpoints(METRICS, ["predictions.npy"], [EPOCHS])
    assert problem.startswith("time: no output matches early/*.npy")
    assert not list(absent_checkpoints(METRICS, ["early/1.npy"], [EPOCHS]))
    assert not list(absent_checkpoints(METRICS, [], [span()]))


def test_the_time_so_far_adds_up_over_steps_and_leaves_out_other_spans():
    assert list(running_totals([EPOCHS, span()], "epoch")) == [(100, 1), (200, 2), (300, 3), (400, 4)]


def test_time_that_was_moved_to_a_later_span_is_raised_to_what_the_host_saw():
    events = (*span(seen=10, claims=0.1), *span(at=10, seen=10, claims=19.9))
    (_, early), (_, whole) = running_totals([events], "epoch")
    assert (early, whole) == pytest.approx((8, 20), abs=0.01)  # the slack is a tenth, and one second


def test_two_runs_must_meet_the_target_at_the_same_place():
    early, late = (run(TIMED, events=EPOCHS, time=seconds) for seconds in (1.0, 3.0))
    assert list(other_checkpoint(early, late)) == [
        "time ends after span 1 (100 items), and the rerun met the target after span 3 (300 items)."
    ]
    assert not list(other_checkpoint(late, late))
    assert not list(other_checkpoint(early, run(TIMED, events=EPOCHS, time=None)))
    harder = TIMED.replace(quality_target=TARGET.replace(value=0.85))
    assert not list(other_checkpoint(early, run(harder, events=EPOCHS, time=3.0)))

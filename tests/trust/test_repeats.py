"""When a difference is held against a result, and when it is not."""

from dataclasses import replace

import pytest

from mlperf_harness.formats.reproduction import Difference
from mlperf_harness.trust import repeats
from mlperf_harness.trust.grading import unreferenced
from mlperf_harness.trust.pairs import RunPair
from mlperf_harness.trust.registered import Registered, RegistryMatch
from trust.values import BASELINE, LOSS, OUTPUTS, RECIPE, edited, on_cpu, run, with_metrics

FORGED = OUTPUTS | {"weights.bin": "padded weights"}
NO_MODEL = {"predictions.npy": "predictions", "log.txt": "times"}
STEPS = ({"step": 1, "digest": "a"},)


def pair(recipe=RECIPE, original=FORGED, rerun=OUTPUTS, accuracy=0.91):
    first = run(recipe, outputs=original, accuracy=accuracy)
    return RunPair(first, run(recipe, outputs=rerun, seconds=11.0), RegistryMatch())


def test_only_reruns_that_agree_on_an_equal_cpu_suggest_another_origin():
    verdict, rule, reason = repeats.refusal(pair(), (), 3)
    assert (verdict, rule.id) == ("outside-tolerance", "reproduce.repeats")
    assert "3 reruns here agree with each other on accuracy, weights.bin" in reason
    assert "did not come from this recipe" in reason


def test_another_cpu_is_named_as_the_cause_that_is_left_and_is_still_no_yes():
    found = pair()
    verdict, rule, reason = repeats.refusal(
        replace(found, original=on_cpu(found.original, model="Xeon")), (), 3
    )
    assert (verdict, rule.id) == ("not-comparable", "reproduce.machine")
    assert ("Xeon" in reason, "did not come" in reason) == (True, False)


def test_an_engine_is_left_as_a_cause_until_it_has_been_tried():
    found = pair()
    docker = edited(found.original, engine=found.original.report.engine.replace(name="docker"))
    found = replace(found, original=docker)
    assert "--engine docker would tell" in repeats.refusal(found, (), 3)[2]
    assert repeats.refusal(found, (), 3, "docker")[1].id == "reproduce.repeats"


def test_nothing_is_held_against_a_result_outside_the_promise():
    found = pair(RECIPE.replace(numerics="native"))
    assert repeats.refusal(found, (), 3) is None
    assert "not promised here, because native numerics" in repeats.explanation(found, (), None)


def test_a_score_that_is_equal_by_chance_is_not_held_against_a_model_that_varies():
    assert repeats.refusal(pair(), {"weights.bin"}, 3) is None
    without_model = pair(RECIPE.replace(deterministic=()), NO_MODEL, NO_MODEL)
    assert repeats.refusal(without_model, {"predictions.npy"}, 3) is None
    assert repeats.reruns_needed(without_model) > repeats.reruns_needed(pair())


def test_a_log_that_varies_excuses_nothing_else_if_the_model_repeats():
    recipe = RECIPE.replace(deterministic=("log.txt",))
    forged = pair(recipe, FORGED | {"log.txt": "then"}, OUTPUTS | {"log.txt": "now"})
    assert repeats.unexplained(forged, {"log.txt"}) == ["accuracy"]
    honest = pair(recipe, OUTPUTS | {"log.txt": "then"}, OUTPUTS | {"log.txt": "now"}, accuracy=0.9)
    assert repeats.refusal(honest, {"log.txt"}, 2) is None


def test_logged_weights_stand_for_a_model_that_is_not_saved():
    found = pair(RECIPE.replace(deterministic=("log.txt",)), NO_MODEL, NO_MODEL)
    found = replace(found, rerun=edited(found.rerun, weights=STEPS))
    assert repeats.unexplained(found, {"log.txt"}) == ["accuracy"]
    assert not repeats.unexplained(found, {repeats.LOGGED_WEIGHTS})


def test_models_and_raw_predictions_are_watched_although_nobody_declares_them():
    written = OUTPUTS | {"metrics.json": "a loss and a time", "log.txt": "times"}
    found = pair(with_metrics(loss=LOSS).replace(deterministic=()), written, written)
    assert repeats.watched_outputs(found) == ["predictions.npy", "weights.bin"]


@pytest.mark.parametrize(
    ("other", "names"),
    [
        (run(rate=5.0), set()),
        (run(accuracy=0.8), {"accuracy"}),
        (edited(run(), weights=STEPS), {repeats.LOGGED_WEIGHTS}),
    ],
)
def test_reruns_are_compared_by_quality_metrics_and_logged_weights(other, names):
    assert repeats.other_numbers(run().report, other.report) == names


def test_two_runs_alone_name_what_differs_and_blame_nobody():
    assert repeats.explanation(pair(original=OUTPUTS, accuracy=0.9), (), None) == ""
    assert repeats.explanation(pair(), (), 20) == (
        "The bits of weights.bin differ. The weights first differ at logged step 20."
    )
    setup = [Difference(what=what, original="0", rerun="1") for what in ("seed", "engine")]
    reseeded = replace(pair(original=OUTPUTS), rerun=run(RECIPE.replace(seed=1)))
    assert repeats.explanation(reseeded, setup, None) == "The runs differ in: seed (0, then 1)."


def test_min_is_held_to_the_reference_runs_and_to_a_rerun():
    small = RECIPE.replace(profile="min", params={"epochs": 1})
    assert Registered(small, baseline=BASELINE, reference=RECIPE).baseline_for(small) == BASELINE
    assert unreferenced(small, BASELINE)
    assert not any([unreferenced(small, None), unreferenced(RECIPE, BASELINE)])

"""A claim raised inside its tolerance, with each of the edits that might hide it."""

from mlperf_harness.trust.registered import RegistryMatch
from mlperf_harness.trust.verdicts import RunPair, caveats, decide
from trust.values import ACCURACY, OUTPUTS, RECIPE, edited, run, with_metrics

RAISED = OUTPUTS | {"predictions.npy": "better predictions"}


def pair(recipe, original):
    return RunPair(original, run(recipe, seconds=11.0), RegistryMatch())


def test_editing_the_scored_file_does_not_hide_that_the_weights_are_equal():
    recipe = RECIPE.replace(deterministic=tuple(OUTPUTS))
    verdict, rule, reason = decide(pair(recipe, run(recipe, outputs=RAISED, accuracy=0.91)))
    assert (verdict, rule.id) == ("outside-tolerance", "reproduce.same-score")
    assert reason.startswith("Apart from predictions.npy, the deterministic outputs are the same")


def test_a_scored_file_that_is_the_only_deterministic_output_goes_by_the_tolerance():
    recipe = RECIPE.replace(deterministic=("predictions.npy",))
    assert decide(pair(recipe, run(recipe, outputs=RAISED, accuracy=0.91)))[0] == "within-tolerance"


def test_equal_weights_are_pointed_out_even_if_nobody_calls_them_deterministic():
    recipe, note = (
        RECIPE.replace(deterministic=()),
        "A quality metric differs, although both runs wrote the same",
    )
    assert f"{note} weights.bin." in caveats(pair(recipe, run(recipe, outputs=RAISED, accuracy=0.91)))
    other_weights = run(recipe, outputs=RAISED | {"weights.bin": "other"}, accuracy=0.91)
    assert not any(found.startswith(note) for found in caveats(pair(recipe, other_weights)))


def test_a_report_cannot_keep_a_headline_that_its_recipe_calls_performance():
    recipe = with_metrics(accuracy=ACCURACY.replace(kind="performance")).replace(quality_target=None)
    original = run(recipe, accuracy=0.999)
    forged = edited(original, quality=original.report.quality.replace(metric="accuracy", value=0.999))
    assert decide(pair(recipe, forged))[1].id == "reproduce.consistent"


def test_a_headline_that_is_performance_is_said_to_be_unchecked():
    recipe = with_metrics(accuracy=ACCURACY.replace(kind="performance"))
    notes = " ".join(caveats(pair(recipe, run(recipe, accuracy=0.999))))
    assert "accuracy, was NOT CHECKED" in notes
    assert "0.9 against the claimed 0.999" in notes

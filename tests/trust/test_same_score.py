"""A claim raised inside its tolerance, with each of the edits that might hide it."""

import pytest

from mlperf_harness.trust.caveats import caveats
from mlperf_harness.trust.pairs import RunPair
from mlperf_harness.trust.registered import Registered, RegistryMatch, match
from mlperf_harness.trust.verdicts import decide
from trust.values import (
    ACCURACY,
    BASELINE,
    ENTRY,
    EVALUATE,
    LOSS,
    OUTPUTS,
    RATE,
    RECIPE,
    code,
    edited,
    run,
    span,
    with_files,
    with_metrics,
)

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


def test_equal_labels_beside_other_predictions_go_by_the_tolerance():
    recipe, labels = RECIPE.replace(deterministic=("labels.npy", "predictions.npy")), {"labels.npy": "labels"}
    original = run(recipe, outputs=RAISED | labels, accuracy=0.91)
    rerun = run(recipe, outputs=OUTPUTS | labels, seconds=11.0)
    assert decide(RunPair(original, rerun, RegistryMatch()))[0] == "within-tolerance"


@pytest.mark.parametrize(
    ("key", "content", "rule"),
    [
        ("loss", "same", "reproduce.claims"),
        ("loss", "other", "reproduce.something"),
        ("best", "same", "reproduce.pair"),
    ],
)
def test_compare_refutes_two_values_that_were_read_alike_from_equal_files(key, content, rule):
    def stating(key, content, **values):
        recipe = with_metrics(loss=LOSS.replace(key=key)).replace(deterministic=())
        made = run(recipe, outputs=OUTPUTS | {"metrics.json": content}, **values)
        return edited(
            made, metrics=tuple(m.replace(self_reported=m.name == "loss") for m in made.report.metrics)
        )

    original, rerun = stating(key, content, loss=0.45), stating("loss", "same", seconds=11.0)
    assert decide(RunPair(original, rerun, RegistryMatch()))[1].id == rule


def test_a_training_that_does_not_repeat_may_stop_at_another_step():
    recipe = with_metrics(rate=RATE).replace(deterministic=())
    for accuracy, verdict in ((0.91, "within-tolerance"), (0.9, "outside-tolerance")):
        assert decide(pair(recipe, run(recipe, events=span(items=90), accuracy=accuracy)))[0] == verdict


@pytest.mark.parametrize(
    ("seen", "claims", "doubted"), [(0.5, 4.5, True), (0.9, 1e-5, True), (0.3, 0.01, False), (4, 3.9, False)]
)
def test_a_timer_that_the_hosts_clock_contradicts_is_pointed_out(seen, claims, doubted):
    recipe = with_metrics(rate=RATE)
    rerun = run(
        recipe, seconds=11.0, events=span(seen=seen, claims=claims) + span("unscored", seen=0.1, claims=5)
    )
    notes = [
        note for note in caveats(RunPair(run(recipe), rerun, RegistryMatch())) if "this host saw" in note
    ]
    assert len(notes) == doubted


@pytest.mark.parametrize(
    ("baseline", "ours", "rerun_threads", "rule"),
    [
        (BASELINE, RECIPE, 2, "reproduce.known-bits"),
        (None, RECIPE, 2, "reproduce.something"),
        (BASELINE, RECIPE.replace(params={"epochs": 99}), 2, "reproduce.something"),
        (BASELINE, RECIPE, 1, "reproduce.something"),
    ],
)
def test_a_registrys_own_recipe_with_reference_runs_must_give_the_same_bits(
    baseline, ours, rerun_threads, rule
):
    original = run(
        RECIPE.replace(threads=2), outputs=RAISED | {"weights.bin": "padded weights"}, accuracy=0.91
    )
    found = match(original.recipe, [(ENTRY, Registered(ours.replace(threads=2), baseline=baseline))])
    assert (
        decide(RunPair(original, run(RECIPE.replace(threads=rerun_threads), seconds=11.0), found))[1].id
        == rule
    )


@pytest.mark.parametrize(
    ("changes", "held"),
    [
        ({"threads": 3}, True),
        ({"env": {"ANY": "1"}}, True),
        ({"params": {"unused": 1}}, True),
        ({"code": RECIPE.code | code({"sitecustomize.py": "noise"})}, True),
        ({"code": code({"train.py": "another script"})}, False),
        ({"steps": (EVALUATE,)}, False),
        ({"schema_": "mlperf-edu/recipe/1"}, True),
        ({"schema_": "mlperf-edu/recipe/1", "threads": 3}, False),
    ],
)
def test_adding_to_a_registrys_recipe_does_not_excuse_other_bits(changes, held):
    recipe = RECIPE.replace(**changes)
    original = run(recipe, outputs=RAISED | {"weights.bin": "padded weights"}, accuracy=0.91)
    found = match(recipe, [(ENTRY, Registered(RECIPE, baseline=BASELINE))])
    rule = decide(RunPair(original, run(recipe, seconds=11.0), found))[1]
    assert rule.id == ("reproduce.known-bits" if held else "reproduce.something")


def test_a_report_cannot_state_another_machine_class_than_its_hosts_have():
    original = run()
    forged = edited(original, machine=original.report.machine.replace(machine_class="a small board"))
    assert "machine class is not that of its hosts" in decide(pair(RECIPE, forged))[2]


def test_two_runs_that_define_a_metric_differently_are_no_pair():
    other = with_metrics(accuracy=ACCURACY.replace(labels="other.npy"))
    assert decide(pair(RECIPE, run(other)))[2] == "The two runs compute accuracy in different ways."


def test_wheels_that_the_author_built_are_pointed_out():
    original = with_files(run(), {"recipe/wheels/own.whl": "0" * 64})
    assert "recipe/wheels/own.whl" in " ".join(caveats(pair(RECIPE, original)))

"""What a verdict makes of the files that a rerun was given."""

import pytest

from mlperf_harness.trust.caveats import caveats
from mlperf_harness.trust.pairs import RunPair
from mlperf_harness.trust.registered import RegistryMatch
from mlperf_harness.trust.verdicts import decide
from trust.values import LOSS, OUTPUTS, RECIPE, code, dataset, edited, run

KEPT = RECIPE.replace(
    code=code({"train.py": "the script", "best.json": "old scores", "expected.bin": "trained weights"}),
    metrics={"loss": LOSS},
    quality_target=None,
)
SCORES = OUTPUTS | {"metrics.json": "old scores"}


def noting(signed, **notes):
    return edited(signed, steps=[signed.report.steps[0].replace(**notes)])


def pair(recipe=KEPT, outputs=SCORES, **notes):
    rerun = noting(run(recipe, outputs=outputs, seconds=11.0), **notes)
    return RunPair(run(recipe, outputs=outputs), rerun, RegistryMatch())


@pytest.mark.parametrize(
    ("runs", "rule"),
    [
        (pair(files_read=["best.json"]), "measured"),
        (pair(outputs=SCORES | {"metrics.json": "the data digits.csv"}), "measured"),
        (pair(outputs=SCORES | {"metrics.json": "unpacked"}, predating=["metrics.json"]), "measured"),
        (pair(files_read=["best.json"], recomputed=["metrics.json"]), "something"),
        (pair(KEPT.replace(writable_code=True)), "measured"),
        (pair(KEPT.replace(writable_code=True), recomputed=["metrics.json"]), "something"),
        (pair(), "something"),
        (pair(files_read=["expected.bin"]), "something"),
        (
            pair(
                KEPT.replace(metrics={"accuracy": RECIPE.metrics["accuracy"], "loss": LOSS}),
                files_read=["best.json"],
            ),
            "something",
        ),
        (pair(files_read=["best.json"], recomputed=["weights.bin"]), "bits"),
        (
            pair(
                KEPT.replace(deterministic=("env.txt",)),
                SCORES | {"env.txt": "3.12"},
                files_read=["best.json"],
            ),
            "measured",
        ),
    ],
)
def test_a_headline_that_is_a_copy_of_what_was_read_shows_nothing_without_a_trained_model(runs, rule):
    verdicts = {"measured": "not-comparable", "something": "within-tolerance", "bits": "identical"}
    verdict, decided, _ = decide(runs)
    assert (verdict, decided.id) == (verdicts[rule], f"reproduce.{rule}")


def test_a_recomputed_output_is_still_no_evidence_if_it_equals_data():
    runs = pair(outputs=SCORES | {"weights.bin": "the data digits.csv"}, recomputed=["weights.bin"])
    assert runs.evidence == []


def test_only_the_reruns_word_counts():
    runs = pair()
    original = noting(runs.original, files_read=["best.json"], recomputed=["weights.bin"])
    forged = RunPair(original, runs.rerun, runs.registry)
    assert (forged.evidence, list(caveats(forged))) == ([], list(caveats(runs)))


def test_the_files_that_were_read_are_named_and_the_rest_counted():
    note = next(caveats(pair(files_read=list("fedcba"), more_files_read=10)))
    assert note.endswith("may hold earlier results: a, b, c, d, e and 11 more.")


def test_data_that_was_rewritten_is_named():
    inputs = [
        dataset("state", ["state.json"], at="state.json", single_file=True, writable=True),
        dataset("runs", ["1.json", "2.json"], at="runs", writable=True),
        dataset("linked", ["a.json"], at="linked"),
    ]
    outputs = SCORES | dict.fromkeys(["state.json", "runs/1.json", "runs/3.json", "linked/a.json"], "new")
    assert next(caveats(pair(KEPT.replace(inputs=inputs), outputs))).endswith(": runs/1.json, state.json.")


def test_many_files_of_one_kind_do_not_crowd_out_another():
    note = next(caveats(pair(files_read=[*(f"data/{n}.csv" for n in range(6)), "runs/model.json"])))
    assert "data/0.csv, runs/model.json, data/1.csv" in note

"""How closely a grader holds the scores of early checkpoints to its own."""

import pytest

from mlperf_harness.formats.report import Baseline
from mlperf_harness.formats.scores import Measurement
from mlperf_harness.trust import grading
from trust.values import RECIPE, run

BASELINE = Baseline(
    profile="max", metric="accuracy", aggregation="mean", value=0.9, seeds=(0,), values=(0.9,)
)


def early(value):
    return [
        Measurement(name="1.npy", value=value, passed=True, kind="quality", better="higher", tolerance=0.02)
    ]


@pytest.mark.parametrize(
    ("exact", "ours", "fails"),
    [(True, 0.8, False), (True, 0.799, True), (False, 0.78, False), (False, 0.779, True)],
)
def test_recomputed_predictions_agree_exactly_where_bits_are_promised(exact, ours, fails):
    assert bool(grading.other_checkpoints(grading.RECOMPUTE, run(), early(0.8), early(ours), exact)) is fails


@pytest.mark.parametrize(
    ("numerics", "theirs", "fails"), [("portable", 0.8, True), ("native", 0.8, False), ("native", 0.95, True)]
)
def test_a_rerun_with_other_kernels_refutes_only_a_checkpoint_that_beats_the_reference(
    numerics, theirs, fails
):
    submitted = run(RECIPE.replace(numerics=numerics))
    found = grading.unconfirmed_checkpoint(submitted, early(theirs), BASELINE, submitted.report, early(0.5))
    assert bool(found) is fails

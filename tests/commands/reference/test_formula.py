import math
import random
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mlperf_harness.registry.protocol import derive


def test_the_documented_example_gives_the_documented_target():
    derived = derive([0.9052, 0.9071, 0.9038, 0.9064, 0.9049], "higher")
    assert (derived.target, derived.tolerance) == (0.895, 0.011)


@pytest.mark.parametrize("count", [3, 4, 5, 6, 7, 8, 9, 10, 20])
def test_the_margin_is_students_prediction_bound_rounded_outwards(count):
    values = [2 + 0.01 * math.sin(index) for index in range(count)]
    margin = stats.t.ppf(0.999, count - 1) * statistics.stdev(values) * math.sqrt(1 + 1 / count)
    derived = derive(values, "lower")
    assert margin * 0.9999 <= derived.tolerance <= margin * 1.1
    assert margin * 0.9999 <= derived.target - statistics.fmean(values) <= margin * 1.1


def test_an_honest_run_on_a_new_seed_almost_never_misses():
    chance = random.Random(0)
    draws = ([chance.gauss(0.9, 0.002) for _ in range(6)] for _ in range(3000))
    assert sum(last < derive(five, "higher").target for *five, last in draws) <= 9


def test_runs_that_tie_still_leave_a_margin():
    derived = derive([0.9] * 5, "higher")
    assert (derived.target, derived.tolerance) == (0.8991, 0.0009)


@given(st.lists(st.floats(-1e9, 1e9), min_size=3, max_size=40), st.sampled_from(["higher", "lower"]))
def test_every_reference_run_meets_what_the_formula_gives(values, better):
    derived = derive(values, better)
    assert derived.target <= min(values) if better == "higher" else derived.target >= max(values)
    assert derived.tolerance >= (max(values) - min(values)) * (1 - 1e-9)

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mlperf_harness.commands.sweeps.statistics import FEWEST_FOR_A_DIFFERENCE, ratio, summarise


def timings(n, seed, scale=1.0):
    return list(scale * np.random.default_rng(seed).lognormal(0, 0.1, n))


def scipy_distribution(samples, statistic):
    found = stats.bootstrap(samples, statistic, method="percentile", rng=np.random.default_rng(7))
    return found.bootstrap_distribution


def assert_ends_agree(found, distribution):
    """Two bootstraps draw differently, so each end must lie within half a percentile of SciPy's."""
    for end, level in ((found.low, 0.025), (found.high, 0.975)):
        below, above = np.quantile(distribution, [level - 0.005, level + 0.005])
        assert below - 1e-12 <= end <= above + 1e-12


@pytest.mark.parametrize("n", [3, 4, 5, 6, 9, 10, 30, 101])
def test_median_and_variation_agree_with_scipy(n):
    values = timings(n, seed=n)
    summary = summarise(values)
    assert summary.median == pytest.approx(stats.scoreatpercentile(values, 50))
    assert summary.variation == pytest.approx(stats.variation(values, ddof=1))


@pytest.mark.parametrize("n", [*range(3, 31), 101, 10_000])
def test_the_interval_is_the_narrowest_pair_of_order_statistics_with_95_percent_and_states_its_confidence(n):
    summary = summarise([float(rank) for rank in range(1, n + 1)])

    def coverage(low):
        """The true median lies between two ranks if that many values, each by a fair coin, fall below it."""
        return stats.binom.cdf(n - low, n, 0.5) - stats.binom.cdf(low - 1, n, 0.5)

    assert summary.low + summary.high == n + 1
    assert summary.confidence == pytest.approx(coverage(summary.low))
    assert coverage(summary.low + 1) < 0.95
    assert summary.confidence >= 0.95 if n >= 6 else summary.low == 1


@pytest.mark.parametrize(("n", "m"), [(5, 5), (6, 11), (40, 40)])
def test_interval_of_a_ratio_agrees_with_scipy(n, m):
    first, second = timings(n, 1), timings(m, 2, scale=1.2)

    def statistic(a, b, axis):
        return np.median(b, axis=axis) / np.median(a, axis=axis)

    assert_ends_agree(ratio(first, second), scipy_distribution((first, second), statistic))


@pytest.mark.parametrize("n", [3, 4, 5, 6, 7, 10])
def test_intervals_hold_the_true_median_about_as_often_as_they_claim(n):
    summaries = [summarise(timings(n, seed)) for seed in range(600)]
    held = np.mean([summary.low <= 1 <= summary.high for summary in summaries])
    assert held >= summaries[0].confidence - 0.04


def test_equal_speeds_are_seldom_called_different_and_half_as_long_again_nearly_always():
    n = FEWEST_FOR_A_DIFFERENCE
    same, slower = (
        np.mean([ratio(timings(n, 2 * i), timings(n, 2 * i + 1, scale)).real for i in range(600)])
        for scale in (1, 1.5)
    )
    assert same <= 0.05
    assert slower >= 0.95


@pytest.mark.parametrize("n", range(1, FEWEST_FOR_A_DIFFERENCE))
def test_too_few_repetitions_never_make_a_difference_real(n):
    found = ratio(timings(n, 1), timings(50, 2, scale=100))
    assert found.value > 50
    assert (found.real, found.low) == (False, None)


def test_one_or_two_values_get_no_interval():
    assert (summarise([2.0]).variation, summarise([2.0]).low, summarise([2.0, 3.0]).low) == (None, None, None)


def test_a_ratio_needs_positive_values():
    assert ratio([0.0] * 5, [1.0] * 5) is None
    assert ratio([], [1.0]) is None


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=3, max_size=12), st.randoms())
def test_any_finite_values_give_a_finite_summary_whatever_their_order(values, chance):
    summary = summarise(values)
    assert summary.low <= summary.median <= summary.high
    assert summary.variation is None or math.isfinite(summary.variation)
    assert summarise(chance.sample(values, len(values))) == summary

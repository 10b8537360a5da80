"""Medians with exact intervals, and ratios of medians with seeded bootstrap intervals."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mlperf_harness.formats.sweep import Ratio, Summary

CONFIDENCE = 0.95
NOISY_ABOVE = 0.05
FEWEST_FOR_AN_INTERVAL = 3
FEWEST_FOR_A_DIFFERENCE = 5
"""On each side. With fewer, equal speeds give an interval that excludes 1 more often than once in 20."""
_RESAMPLES = 9999


def summarise(values: Sequence[float]) -> Summary:
    """The median, spread and interval of a sample. It must have at least one value, all finite, in any order."""
    ordered, n = np.sort(np.asarray(values, dtype=float)), len(values)
    summary = Summary(
        n=n, median=median(values), least=ordered[0], most=ordered[-1], variation=_variation(ordered)
    )
    if n < FEWEST_FOR_AN_INTERVAL:
        return summary
    outside, confidence = _median_interval(n)
    return summary.replace(low=ordered[outside], high=ordered[-1 - outside], confidence=confidence)


@lru_cache(maxsize=64)
def _median_interval(n: int) -> tuple[int, float]:
    """How many of n sorted values to leave out at each end, and the confidence of the interval that remains.

    Each value falls below the true median as a fair coin falls heads. With k left out at each end, the
    interval misses if at most k values fall on one side. This takes the largest k that keeps 95%, or the
    whole range if even that has less.
    """
    outside, ways, misses = 0, 1, 1  # `ways` is n choose `outside`, and `misses` the sum of those so far
    while True:
        ways = ways * (n - outside) // (outside + 1)
        if 1 - 2 * (misses + ways) / 2**n < CONFIDENCE:
            return outside, 1 - 2 * misses / 2**n
        outside, misses = outside + 1, misses + ways


def ratio(first: Sequence[float], second: Sequence[float]) -> Ratio | None:
    """The second sample's median over the first's, with an interval if both samples are large enough.

    None unless both have values, all positive and of a size that can be divided.
    """
    if not first or not second or not all(1e-150 < value < 1e150 for value in (*first, *second)):
        return None
    value = median(second) / median(first)
    if min(len(first), len(second)) < FEWEST_FOR_A_DIFFERENCE:
        return Ratio(value=value)
    before, after = (_resampled_medians(np.sort(side), seed) for seed, side in enumerate((first, second)))
    low, high = _interval(after / before)
    return Ratio(value=value, low=low, high=high, real=not low <= 1 <= high)


def median(values: Sequence[float]) -> float:
    """The median. Halving the middle values before adding them keeps the sum of two huge ones finite."""
    ordered = sorted(values)
    return ordered[(len(values) - 1) // 2] / 2 + ordered[len(values) // 2] / 2


def _variation(ordered: NDArray[np.float64]) -> float | None:
    if len(ordered) < 2:
        return None
    if ordered[0] == ordered[-1]:
        return 0.0
    scaled = ordered / np.abs(ordered).max()
    return float(scaled.std(ddof=1) / mean) if (mean := abs(scaled.mean())) > 1e-12 else None


def _interval(resampled: NDArray[np.float64]) -> tuple[float, float]:
    ordered, outside = np.sort(resampled), int(_RESAMPLES * (1 - CONFIDENCE) / 2)
    return float(ordered[outside]), float(ordered[-1 - outside])


def _resampled_medians(ordered: NDArray[np.float64], seed: int) -> NDArray[np.float64]:
    lower, upper = _middle_ranks(len(ordered), seed)
    return ordered[lower] / 2 + ordered[upper] / 2


@lru_cache(maxsize=64)
def _middle_ranks(n: int, seed: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The ranks, in the sample, of each resample's two middle values. They are one if n is odd.

    A resample picks its ranks by n uniform draws, of which the k-th smallest is Beta(k, n + 1 - k). Drawing
    just that one and the next gives the ordinary bootstrap's medians, at a cost that does not grow with n.
    """
    chance, k = np.random.default_rng(seed), (n + 1) // 2
    lower = chance.beta(k, n + 1 - k, _RESAMPLES)
    upper = lower if n % 2 else lower + (1 - lower) * chance.beta(1, n - k, _RESAMPLES)
    return np.minimum(lower * n, n - 1).astype(np.intp), np.minimum(upper * n, n - 1).astype(np.intp)

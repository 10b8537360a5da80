"""The target and the tolerance that follow from reference runs. docs/rules.md explains the formula."""

import math
import statistics
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

from mlperf_harness.model import Model
from mlperf_harness.registry.measures import Direction

# The 99.9th percentile of Student's t, by the number of runs. A number between two takes the wider.
_T = {3: 22.327, 4: 10.215, 5: 7.173, 6: 5.893, 7: 5.208, 8: 4.785, 9: 4.501, 10: 4.297, 20: 3.579}
FEWEST_RUNS = min(_T)
# A few runs can tie by chance, on a metric that counts examples.
_LEAST_MARGIN = 0.001


class Derived(Model):
    mean: float
    standard_deviation: float
    target: float
    tolerance: float


def derive(values: Sequence[float], better: Direction) -> Derived:
    """The one-sided 99.9% prediction bound for one more seed, rounded outwards."""
    count, mean, deviation = len(values), statistics.fmean(values), statistics.stdev(values)
    quantile = _T[max(runs for runs in _T if runs <= count)]
    bound = quantile * deviation * math.sqrt(1 + 1 / count)
    margin = _decimal(max(bound, _LEAST_MARGIN * abs(mean), max(values) - min(values)))
    unit = Decimal(1).scaleb(margin.adjusted() - 1)  # of the margin's second significant digit
    if better == "higher":
        target = (_decimal(mean) - margin).quantize(unit, ROUND_FLOOR)
    else:
        target = (_decimal(mean) + margin).quantize(unit, ROUND_CEILING)
    tolerance = margin.quantize(unit, ROUND_CEILING)
    return Derived(mean=mean, standard_deviation=deviation, target=float(target), tolerance=float(tolerance))


def _decimal(value: float) -> Decimal:
    """Without the last bits, so that 0.9 is not rounded up as 0.90000000000000002."""
    return Decimal(f"{value:.14g}")

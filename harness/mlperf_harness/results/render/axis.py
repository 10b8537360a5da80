"""A chart's axis: its range, its ticks, and where a value falls on it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from mlperf_harness.results.render.numbers import number

# Beyond these, the arithmetic of ticks would overflow or underflow.
_LARGEST, _SMALLEST = 1e300, 1e-300
_PREFIXES = ("", "k", "M", "G", "T")
_BINARY_PREFIXES = ("", "Ki", "Mi", "Gi", "Ti")


@dataclass(frozen=True)
class Axis:
    label: str
    scale: Literal["linear", "log"] = "linear"
    from_zero: bool = False
    """Whether a linear axis includes zero."""

    def can_show(self, value: float) -> bool:
        return _SMALLEST <= value <= _LARGEST if self.scale == "log" else abs(value) <= _LARGEST


@dataclass(frozen=True)
class Ruler:
    """An axis fitted to values. On a log axis, `low` and `high` are exponents."""

    log: bool
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]

    def fraction(self, value: float) -> float:
        """Where a value lies along the axis, from 0 to 1. A value outside the range is put at the edge."""
        place = math.log10(max(value, _SMALLEST)) if self.log else value
        return min(1.0, max(0.0, (place - self.low) / (self.high - self.low)))


def fit(axis: Axis, values: Sequence[float]) -> Ruler:
    """Choose the range and the ticks of an axis.

    There must be at least one value, and the axis must be able to show each.
    """
    if axis.scale == "log":
        return _log_ruler(values)
    values = [*values, 0] if axis.from_zero else values
    low, high = min(values), max(values)
    if high - low <= max(abs(high) * 1e-9, _SMALLEST):
        margin = abs(high) / 10 if abs(high) > _SMALLEST else 1
        low, high = low if low == 0 else low - margin, high + margin
    margin = (high - low) * 0.04
    low, high = max(low - margin, 0) if low >= 0 else low - margin, high + margin
    whole = all(value == int(value) for value in values)
    return Ruler(False, low, high, _labelled(_even_ticks(low, high, whole)))


def _even_ticks(low: float, high: float, whole: bool = False) -> list[float]:
    rough = (high - low) / 6
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power >= rough)
    step = max(step, 1) if whole else step
    return [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _log_ruler(values: Sequence[float]) -> Ruler:
    first, last = math.log10(min(values)), math.log10(max(values))
    margin = (last - first) * 0.04 if last - first > 1e-6 else 0.5
    low, high = first - margin, min(last + margin, 308)
    # Batch sizes and working sets double, and read best on an axis that does too.
    twos = [value for value in values if math.frexp(value)[0] == 0.5 and 1 <= value < 2**50]
    if len(set(twos)) >= 3 and len(twos) >= 0.4 * len(values):
        powers = [power for power in range(50) if low <= power * math.log10(2) <= high]
        stride = math.ceil(len(powers) / 6)
        ticks = [(2.0**p, f"{2 ** (p % 10)}{_BINARY_PREFIXES[p // 10]}") for p in powers if p % stride == 0]
        return Ruler(True, low, high, tuple(ticks))
    stride = math.ceil((high - low) / 6)
    decades = [power for power in range(math.floor(low), math.floor(high) + 1) if power % stride == 0]
    factors = (1,) if high - low > 2.2 else (1, 2, 5)
    round_values = [
        f * 10.0**power for power in decades for f in factors if low <= power + math.log10(f) <= high
    ]
    if len(round_values) < 2:
        round_values = _even_ticks(10**low, 10**high)
    return Ruler(True, low, high, _labelled([value for value in round_values if value > 0]))


def _labelled(ticks: Sequence[float]) -> tuple[tuple[float, str], ...]:
    if max(map(abs, ticks), default=0) < 1e4:
        return tuple((tick, number(tick, 12)) for tick in ticks)
    return tuple((tick, _short(tick)) for tick in ticks)


def _short(value: float) -> str:
    if not 1000 <= abs(value) < 9.99e14:
        return number(value, 12)
    thousands = int(math.log10(abs(value))) // 3
    return number(value / 1000**thousands, 12) + _PREFIXES[thousands]

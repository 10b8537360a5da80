"""Numbers as people read them. Files for programs keep every digit instead."""

import math

from mlperf_harness.host.console import human_bytes

MISSING = "n/a"


def number(value: float | None, digits: int = 4) -> str:
    """Format a value to `digits` significant digits, keeping all whole ones: 0.9052, 12,346, 1.5e-7."""
    if value is None or not math.isfinite(value):
        return MISSING if value is None else str(value)
    rounded = abs(float(f"{value:.{digits}g}"))
    if 1000 <= rounded < 1e12:
        decimals = digits - len(str(int(rounded)))
        return f"{value:,.{decimals}f}".rstrip("0").rstrip(".") if decimals > 0 else f"{value:,.0f}"
    mantissa, _, exponent = f"{value + 0.0:.{digits}g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def against(value: float | None, *bounds: float | None) -> str:
    """Format a value with as many digits as it takes to show on which side of each bound it lies."""
    others = [bound for bound in bounds if bound is not None and bound != value]
    for digits in range(4, 17):
        if all(number(value, digits) != number(bound, digits) for bound in others):
            return number(value, digits)
    return number(value, 17)


def size(count: float | None) -> str:
    return MISSING if count is None else human_bytes(count)


def seconds(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return number(value)
    if value >= 120:
        minutes, rest = divmod(round(value), 60)
        parts = (
            [(minutes, "min"), (rest, "s")] if minutes < 60 else [(minutes // 60, "h"), (minutes % 60, "min")]
        )
        return " ".join(f"{number(count)} {unit}" for count, unit in parts if count)
    for unit, scale in (("µs", 1e6), ("ms", 1e3)):
        if 0 < abs(value) * scale < 999.5:
            return f"{number(value * scale, 3)} {unit}"
    return f"{number(value, 3)} s"

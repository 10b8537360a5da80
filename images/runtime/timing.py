"""Time a short piece of work by repeating it."""

import statistics
import timeit
from collections.abc import Callable

from runtime.job import span


def seconds_per_call(name: str, work: Callable[[], object], budget: float, items: float = 1) -> float:
    """The median time of `work`, repeated for about `budget` seconds in a span, with `items` a call."""
    once = min(timeit.repeat(work, number=1, repeat=2))  # also warms the caches and picks the kernels
    calls = max(3, int(budget / once))
    with span(name, items=items * calls):
        times = timeit.repeat(work, number=1, repeat=calls)
    return statistics.median(times)

"""The load generator: it sends numbered queries to a system, and logs when each was due and answered.

It computes no result: the host takes percentiles and rates from the log. See docs/scenarios.md.
"""

import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from runtime.job import emit

System = Callable[[range], Iterable[int]]
"""Answers a batch of queries. Whenever tokens are ready, it yields how many each query got."""

Log = NDArray[np.float64]
"""A row for each query. Times are in seconds from the start of its trial."""
TRIAL, SCHEDULED, FIRST_TOKEN, FINISHED, TOKENS = range(5)

WARM_UP_BATCHES = 3

AIM = 0.9
"""The server's search steers the slowest answer to this share of the bound, so that most trials meet it."""
DAMPING = 0.3
"""Near capacity, 1% more load adds 3% or more to the latency. The rate therefore moves by this power."""
RETREAT = 0.85
"""A trial beyond the planned ones has at most this share of the last one's rate."""


def single_stream(system: System, path: Path, queries: int) -> None:
    """Each query is due when the one before it ends."""
    _warm_up(system, batch_size=1)
    log = _trial(system, path, np.zeros(queries), batch_size=1)
    log[1:, SCHEDULED] = log[:-1, FINISHED]
    np.save(path, log)


def offline(system: System, path: Path, queries: int, batch_size: int) -> None:
    """All queries are due at once."""
    _warm_up(system, min(batch_size, queries))
    np.save(path, _trial(system, path, np.zeros(queries), batch_size))


def server(
    system: System,
    path: Path,
    *,
    bound: float,
    first_load: float,
    lowest_rate: float,
    trials: int,
    queries: int,
    seconds: float,
    batch_size: int,
    seed: int,
) -> None:
    """Search for the rate of Poisson arrivals at which the slowest answer takes just under `bound` seconds.

    The first trial offers the share `first_load` of a rough estimate of that rate. Each trial lasts at least
    `queries` and `seconds`. If none of the `trials` meets the bound, more follow, down to `lowest_rate`.
    """
    if min(bound, first_load, lowest_rate, trials, queries, batch_size) <= 0:
        raise SystemExit("The server's bound, first load, lowest rate and counts must all be above 0.")
    rate = first_load * _estimate_rate(system, bound, min(batch_size, queries))
    logs: list[Log] = []
    bound_was_met = False
    while True:
        rate = max(rate, lowest_rate)
        log = _trial(system, path, _arrivals(rate, max(queries, round(rate * seconds)), seed), batch_size)
        log[:, TRIAL] = len(logs)
        logs.append(log)
        slowest = float(np.max(log[:, FINISHED] - log[:, SCHEDULED]))
        bound_was_met = bound_was_met or slowest <= bound
        step = (AIM * bound / slowest) ** DAMPING
        if len(logs) >= trials:
            if bound_was_met or rate == lowest_rate:
                break
            step = min(step, RETREAT)
        rate *= step
    np.save(path, np.concatenate(logs))


def _estimate_rate(system: System, bound: float, batch_size: int) -> float:
    """Time batches of halving sizes, and return the most queries a second that any fast enough one serves.

    A query may wait for one batch and then be part of the next, so a batch may take half of the bound.
    This is also the server's warm-up.
    """
    sum(system(range(batch_size)))
    rates = [0.0]
    while batch_size:
        started = time.perf_counter()
        sum(system(range(batch_size)))
        took = time.perf_counter() - started
        if took <= bound / 2:
            rates.append(batch_size / took)
        batch_size //= 2
    return max(rates)


def _arrivals(rate: float, queries: int, seed: int) -> NDArray[np.float64]:
    """Poisson arrival times at exactly `rate`. Every rate has the same bursts, so that trials compare."""
    times = np.cumsum(np.random.default_rng(seed).exponential(size=queries))
    return times * (queries / rate / float(times[-1]))


def _warm_up(system: System, batch_size: int) -> None:
    """The first calls pay for page faults and thread pools, which a running service paid long ago."""
    for _ in range(WARM_UP_BATCHES):
        sum(system(range(batch_size)))


def _trial(system: System, path: Path, schedule: NDArray[np.float64], batch_size: int) -> Log:
    """Whenever the system is free, it gets the queries that are waiting, up to `batch_size` of them.

    The schedule is fixed beforehand. A system that stalls cannot slow the arrivals: they queue up,
    and each one's wait is part of its latency.
    """
    log = np.zeros((len(schedule), 5))
    log[:, SCHEDULED] = schedule
    emit("begin", span=path.stem)
    origin = time.perf_counter()
    served = 0
    while served < len(schedule):
        now = time.perf_counter() - origin
        arrived = int(np.searchsorted(schedule, now, side="right"))
        if arrived == served:
            time.sleep(schedule[served] - now)
            continue
        batch = range(served, min(arrived, served + batch_size))
        first_token, tokens = 0.0, 0
        for count in system(batch):
            first_token = first_token or time.perf_counter() - origin
            tokens += count
        log[batch.start : batch.stop, FIRST_TOKEN:] = first_token, time.perf_counter() - origin, tokens
        served = batch.stop
    # The host holds the log to this span, and the span to its own clock.
    emit("end", span=path.stem, seconds=log[-1, FINISHED], items=len(log))
    return log

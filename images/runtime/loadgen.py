"""The load generator: it sends numbered queries to a system, and logs when each was due and answered.

It computes no result: the host takes percentiles and rates from the log. See docs/scenarios.md.
"""

import time
from collections.abc import Callable, Iterable, Sequence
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
    rates: Sequence[float],
    queries: int,
    seconds: float,
    batch_size: int,
    give_up_latency: float,
    seed: int,
) -> None:
    """One trial of Poisson arrivals at each of the rising `rates`, of at least `queries` and `seconds`.

    Once the median latency passes `give_up_latency`, the system is swamped and higher rates are skipped.
    """
    _warm_up(system, min(batch_size, queries))
    random = np.random.default_rng(seed)
    logs = []
    for trial, rate in enumerate(rates):
        gaps = random.exponential(1 / rate, max(queries, round(rate * seconds)))
        log = _trial(system, path, np.cumsum(gaps), batch_size)
        log[:, TRIAL] = trial
        logs.append(log)
        if np.median(log[:, FINISHED] - log[:, SCHEDULED]) > give_up_latency:
            break
    np.save(path, np.concatenate(logs))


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

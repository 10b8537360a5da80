"""Stream through working sets of growing size, and chase pointers around them, on one thread."""

import numpy as np
from numpy.typing import NDArray

from runtime.job import point, progress, read_job
from runtime.timing import seconds_per_call

HOPS = 2**15  # loads in one timed call, enough to hide the cost of calling from Python
STREAMED = 2**25  # likewise, the fewest bytes in one timed call

job = read_job()
random = np.random.default_rng(job.seed)
budget = job.params["timing_seconds"]
Checks = tuple[NDArray[np.int64], NDArray[np.int64]]  # what the timed code gave, and what it should give


def bandwidth(size: int, span: str) -> Checks:
    """Find the largest word, over and over. Loads are independent, so the CPU overlaps and prefetches."""
    words = random.integers(2**30, size=size // 4, dtype=np.int32)
    planted = 2**30 + random.integers(2**30)
    words[random.integers(len(words))] = planted
    passes = np.broadcast_to(words, (max(1, STREAMED // size), len(words)))  # one array, seen many times
    largest, gigabytes = np.zeros(len(passes), np.int32), passes.nbytes / 1e9
    seconds = seconds_per_call(span, lambda: passes.max(axis=1, out=largest), budget, items=gigabytes)
    point("bandwidth", size, gigabytes / seconds)
    return largest[-1:].astype(np.int64), np.array([planted])


def latency(size: int, span: str) -> Checks:
    """Follow a cycle in which each word holds the next one's place. No load starts before the last ends."""
    order = np.arange(0, size // 8, job.params["stride_bytes"] // 8)
    if job.params["shuffle"]:  # or the prefetcher guesses the next address
        random.shuffle(order)
    table = np.full(size // 8, -1)
    table[order] = np.roll(order, -1)
    trail = np.full(HOPS + 1, order[0])

    def chase() -> None:
        # The output is the indices shifted by one, which makes numpy's C loop do
        # `trail[i + 1] = table[trail[i]]`. The host's check fails if numpy ever stops doing so.
        trail[0] = trail[-1]
        table.take(trail[:-1], out=trail[1:], mode="clip")

    for _ in range(min(len(order) // HOPS, 32)):  # let the caches settle on this cycle
        chase()
    point("latency", size, 1e9 * seconds_per_call(span, chase, budget, items=HOPS) / HOPS)

    trail[-1] = order[0]  # once more from a known start, since the number of timed calls varies
    chase()
    hops = np.linspace(1, HOPS, 64, dtype=np.int64)
    return trail[hops], order[hops % len(order)]


sizes = [2**power for power in range(13, 21 + int(np.log2(job.params["largest_mebibytes"])))]
for probe in (bandwidth, latency):
    name, checks = probe.__name__, []
    for done, size in enumerate(sizes, 1):
        label = {sizes[0]: "smallest", sizes[-1]: "largest"}.get(size, size)
        checks.append(probe(size, f"{name}-{label}"))
        progress(done, len(sizes), f"{name} at {size // 1024} KiB")
    found, expected = zip(*checks, strict=True)
    np.save(job.output / f"{name}-found.npy", np.stack(found))
    np.save(job.output / f"{name}-expected.npy", np.stack(expected))

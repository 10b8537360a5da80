"""Can this disk keep accelerators busy? The reads are real, and the compute is a sleep.

The harness sets `files` so that the dataset is at least five times the memory limit. The page cache
counts towards that limit, so it can hold a fifth of the data at most.

    mlperf run -w storage-io --profile max
"""

import json
import random
import resource
import signal
import sys
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from runtime.job import Job, point, progress, read_job, span
from storage_io import dataset

MIB = 2**20
PREFETCH_STEPS = 4


def load(job: Job, order: list[Path], per_step: int) -> Iterator[dict[Path, int]]:
    """Each step's files with their checksums. Threads read ahead while the accelerators compute."""
    direct = job.memory_limit is None
    ahead: deque[dict[Path, Future[int]]] = deque()
    with ThreadPoolExecutor(job.params["accelerators"] * job.params["read_threads"]) as readers:
        for first in range(0, len(order) - per_step + 1, per_step):  # a last, partial step is dropped
            paths = order[first : first + per_step]
            ahead.append(
                {p: readers.submit(dataset.read, p, job.params["record_bytes"], direct) for p in paths}
            )
            if len(ahead) > PREFETCH_STEPS:
                yield {path: read.result() for path, read in ahead.popleft().items()}
        for step in ahead:
            yield {path: read.result() for path, read in step.items()}


def train(job: Job, checksums: dict[Path, int]) -> dict[str, float]:
    per_step = job.params["accelerators"] * job.params["batch_size"]
    steps, compute = len(checksums) // per_step, job.params["compute_seconds"]
    step_mib, epochs = per_step * job.params["record_bytes"] / MIB, job.params["epochs"]
    window = max(1, steps // 40)
    order, shuffler = list(checksums), random.Random(job.seed)
    wrong, elapsed = 0, 0.0
    blocks_before = resource.getrusage(resource.RUSAGE_SELF).ru_inblock

    for epoch in range(epochs):
        shuffler.shuffle(order)
        ends = []
        with span("epoch", items=steps * step_mib):
            for step, batch in enumerate(load(job, order, per_step)):
                wrong += sum(checksum != checksums[path] for path, checksum in batch.items())
                # Data-parallel accelerators step together, so one sleep stands for them all.
                time.sleep(compute)
                ends.append(time.perf_counter())
                if step and step % window == 0:
                    busy = 100 * window * compute / (ends[step] - ends[step - window])
                    point("utilisation", step, busy, group=f"epoch {epoch + 1}")
                    progress(epoch * steps + step, epochs * steps, f"utilisation {busy:.0f}%")
        elapsed += ends[-1] - ends[0]  # without the first step, which nothing was read ahead for

    from_disk_mib = (resource.getrusage(resource.RUSAGE_SELF).ru_inblock - blocks_before) * 512 / MIB
    return {
        "utilisation_percent": 100 * epochs * (steps - 1) * compute / elapsed,
        "from_disk_percent": 100 * from_disk_mib / (epochs * steps * step_mib),
        "files_read": epochs * steps * per_step,
        "files_wrong": wrong,
    }


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))  # so that the dataset is removed
    job = read_job()
    files, record_bytes = job.params["files"], job.params["record_bytes"]
    size = files * record_bytes
    dataset.check_disk(job.output, files, record_bytes)
    if job.memory_limit is None:
        print("No memory limit is enforced here, so reads bypass the page cache (O_DIRECT).", flush=True)
    else:
        print(f"The dataset is {size / job.memory_limit:.1f} times the enforced memory limit.", flush=True)

    progress(0, 1, f"writing {files:,} files, {size / MIB:,.0f} MiB")
    with dataset.written(job.output / "dataset", files, record_bytes, job.seed) as checksums:
        results = train(job, checksums)
    results |= {"dataset_mib": size / MIB, "page_cache_bypassed": int(job.memory_limit is None)}
    (job.output / "storage.json").write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()

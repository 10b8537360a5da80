"""The job that the host hands to a step, and the events that the step prints back."""

import json
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Job:
    seed: int
    threads: int
    device: str
    params: dict[str, Any]
    datasets: list[Path]
    """In the registry's order. A prepared one holds the parts that this step may read."""
    earlier: Path
    """The outputs of this run's earlier steps."""
    checkpoint: Path
    """The files taken from the source workload's run."""
    output: Path
    memory_limit: int | None
    """In bytes, if the kernel enforces one."""


def read_job() -> Job:
    job = json.loads(Path(os.environ["MLPERF_JOB"]).read_text())
    return Job(
        seed=job["seed"],
        threads=job["threads"],
        device=job["device"],
        params=job["params"],
        datasets=[Path(path) for path in job["datasets"].values()],
        earlier=Path(job["earlier_outputs"]),
        checkpoint=Path(job["checkpoint"]),
        output=Path(job["output"]),
        memory_limit=job["enforced_memory_bytes"],
    )


def emit(kind: str, **fields: object) -> None:
    """One write, so that the lines of several processes never mix."""
    os.write(1, json.dumps({"mlperf": kind, **fields}).encode() + b"\n")


def progress(done: float, total: float, remark: str = "") -> None:
    emit("progress", done=done, total=total, remark=remark)


def point(series: str, x: float, y: float, group: str = "") -> None:
    """A point of a plot that the workload's entry declares under `series`."""
    if math.isfinite(x) and math.isfinite(y):
        emit("point", series=series, group=group, x=x, y=y)


@dataclass
class Tally:
    """The items of a span, for work that counts them as it goes."""

    items: float


@contextmanager
def span(name: str, items: float = 0) -> Iterator[Tally]:
    """Time some work. The host checks the claim against when the two lines reached it."""
    emit("begin", span=name)
    tally, started = Tally(items), time.perf_counter()
    yield tally
    emit("end", span=name, seconds=time.perf_counter() - started, items=tally.items)

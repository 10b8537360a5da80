"""Timing, and the one form in which every benchmark reports."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

MLPERF = (sys.executable, "-m", "mlperf_harness")


def seconds_of(command: Sequence[object], variables: Mapping[str, str] | None = None) -> float:
    started = time.perf_counter()
    finished = subprocess.run(
        list(map(str, command)), env=variables, capture_output=True, text=True, check=False
    )
    if finished.returncode:
        raise SystemExit(
            f"{' '.join(map(str, command))} failed:\n{finished.stdout[-2000:]}{finished.stderr[-2000:]}"
        )
    return time.perf_counter() - started


def seconds_and_heap(command: Sequence[object]) -> tuple[float, int]:
    """The heap is the command's own anonymous memory, sampled every 10 ms. Mapped files do not count."""
    started, peak = time.perf_counter(), 0
    with psutil.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                memory = process.memory_info()
                peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.01)
    if process.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed.")
    return time.perf_counter() - started, peak


def delete_files(folder: Path) -> None:
    """Deleting a file can wait a millisecond for the disk, so this deletes many at a time."""
    subprocess.run(
        ["sh", "-c", 'find "$0" -type f -print0 | xargs -0 -n 500 -P 16 rm -f', folder], check=True
    )


def side_by_side(repeats: int, *contenders: Callable[[], float]) -> list[float]:
    """Medians. The contenders take turns, so that a busy moment costs them all alike."""
    rounds = [[contender() for contender in contenders] for _ in range(repeats)]
    return [statistics.median(values) for values in zip(*rounds, strict=True)]


def report(what: str, measured: str, reach: str, met: bool) -> None:
    print(f"{what} | {measured} | {reach} | {'met' if met else 'MISSED'}", flush=True)


def report_ratio(
    what: str, ours: float, baseline: float, unit: str, bound: float, *, at_most: bool = True
) -> None:
    ratio = ours / baseline
    measured = f"{ratio:.2f}x ({ours:,.2f} against {baseline:,.2f} {unit})"
    report(
        what,
        measured,
        f"at {'most' if at_most else 'least'} {bound:g}x",
        ratio <= bound if at_most else ratio >= bound,
    )

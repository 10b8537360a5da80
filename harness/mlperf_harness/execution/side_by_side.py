"""Run independent containers at the same time, as far as this machine has cores and memory for them."""

import threading
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import TypeVar

import psutil

from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.recipe import Recipe

T = TypeVar("T")
R = TypeVar("R")


def room_for(recipe: Recipe, jobs: int | None) -> int:
    """How many of a recipe's containers run at once. `jobs` is the user's own choice."""
    if jobs or recipe.device == "cuda":
        return jobs or 1
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1
    by_memory = psutil.virtual_memory().total // recipe.limits.memory if recipe.limits.memory else cores
    return max(1, min(cores // recipe.threads, by_memory))


def side_by_side(
    waiting: deque[T], run: Callable[[T, threading.Event], R], at_once: int
) -> Generator[tuple[T, R | CheckError], None, None]:
    """Take tasks off a queue, which the caller may empty, and yield each with its result or failure as it ends.

    `run` must end its container soon after the event is set, which happens when the caller is interrupted.
    """
    stop = threading.Event()

    def attempt(task: T) -> R | CheckError:
        try:
            return run(task, stop)
        except CheckError as error:
            return error

    if min(at_once, len(waiting)) <= 1:  # in this thread, which alone can show a progress bar
        while waiting:
            task = waiting.popleft()
            yield task, attempt(task)
        return
    running: dict[Future[R | CheckError], T] = {}
    with ThreadPoolExecutor(at_once) as pool:
        try:
            while waiting or running:
                while waiting and len(running) < at_once:
                    task = waiting.popleft()
                    running[pool.submit(attempt, task)] = task
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()
        finally:
            stop.set()

"""Messages and progress. They go to the logger `mlperf_harness`, unless a program asks for standard error."""

import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LOG_INTERVAL = 10.0
_on_stderr = False
_bars: list["Progress"] = []

Advance = Callable[[float, float | None, str], None]
"""Called with the amount done, the total if known, and a short remark."""


def printable(text: str) -> str:
    """Show control characters as escapes, so that other people's text cannot drive the terminal."""
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], text)


@contextmanager
def on_stderr() -> Iterator[None]:
    """For our own programs: print messages, and show progress as a live bar in a terminal."""
    global _on_stderr  # not a context variable, which the threads that download would not see
    before, _on_stderr = _on_stderr, True
    try:
        yield
    finally:
        _on_stderr = before


def say(message: str) -> None:
    if _on_stderr:
        print(f"{printable(message)}\n", end="", file=sys.stderr, flush=True)  # whole, among threads
    else:
        import logging

        logging.getLogger("mlperf_harness").info("%s", printable(message))


def agrees(question: str) -> bool:
    """Ask for a yes or a no. Unless one of our own programs runs at a terminal, the answer is no."""
    if not (_on_stderr and sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def human_bytes(count: float) -> str:
    for unit, size in (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count:.0f} B"


@contextmanager
def progress(label: str) -> Iterator[Advance]:
    """Report a long task. One that ends without an error leaves a line with its time."""
    started = time.monotonic()
    is_live = _on_stderr and sys.stderr.isatty() and threading.current_thread() is threading.main_thread()
    with (_bar if is_live else _lines)(printable(label)) as advance:
        yield advance
    say(f"{label}: done in {time.monotonic() - started:.1f} s")


@contextmanager
def bars_paused() -> Iterator[None]:
    """Leave the terminal to another program."""
    for bar in _bars:
        bar.stop()
    try:
        yield
    finally:
        for bar in _bars:
            bar.start()


@contextmanager
def _lines(label: str) -> Iterator[Advance]:
    last = time.monotonic()

    def advance(done: float, total: float | None, remark: str) -> None:
        nonlocal last
        if time.monotonic() - last >= _LOG_INTERVAL:
            last = time.monotonic()
            say(" ".join(filter(None, [f"{label}:", f"{done / total:.0%}" if total else "", remark])))

    yield advance


@contextmanager
def _bar(label: str) -> Iterator[Advance]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[remark]}", markup=False),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(label, total=None, remark="")
        _bars.append(bar)
        try:
            yield lambda done, total, remark: bar.update(
                task, completed=done, total=total, remark=printable(remark)
            )
        finally:
            _bars.remove(bar)

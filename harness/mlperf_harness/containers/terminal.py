"""Connect our input and output to a container, in any engine. `images/launcher/terminal.py` is the other half."""

import os
import select
import sys
import termios
import threading
import tty
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from mlperf_harness.containers.engine import Container, ContainerOutcome, Engine, Listener
from mlperf_harness.host.console import bars_paused
from mlperf_harness.host.hashing import copy_file
from mlperf_harness.host.home import bundled_dir

RELAY = ("/opt/env/bin/python", "-IS", "/job/terminal.py")
"""The command of a container that is to be attached, after the launcher's own words."""
_INTERACTIVE = {
    "TERM": "xterm-256color",
    "PS1": "mlperf:\\w$ ",
    # By that trap, the preloaded library fails a script that goes on after a crash. A person may well go on.
    "PROMPT_COMMAND": "trap - ERR",
}


def has_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stdout.isatty())


def run_attached(
    engine: Engine, container: Container, command: Sequence[str], listener: Listener
) -> ContainerOutcome:
    """Run `command` in a container whose own command ends with `RELAY`."""
    copy_file(bundled_dir() / "images/launcher/terminal.py", container.folder / "job/terminal.py")
    is_terminal = has_terminal()
    container = replace(
        container,
        command=(*container.command, "terminal" if is_terminal else "pipe", *command),
        variables={**container.variables, **(_INTERACTIVE if is_terminal else {})},
    )
    screen = _Screen(is_terminal)
    with (
        bars_paused(),
        _raw_terminal() if is_terminal else nullcontext(),
        _relaying_input(container.folder / "job/input", is_terminal),
    ):
        return engine.run(container, replace(listener, stdout=screen.stdout, stderr=screen.stderr))


class _Screen:
    def __init__(self, is_terminal: bool) -> None:
        self._is_terminal, self._has_started = is_terminal, False

    def stdout(self, chunk: bytes) -> None:
        if not self._has_started:  # the first line is the launcher's
            _, newline, chunk = chunk.partition(b"\n")
            self._has_started = bool(newline)
        sys.stdout.buffer.write(chunk.replace(b"\0", b"") if self._is_terminal else chunk)
        sys.stdout.buffer.flush()

    def stderr(self, chunk: bytes) -> None:
        sys.stderr.buffer.write(chunk)
        sys.stderr.buffer.flush()


@contextmanager
def _raw_terminal() -> Iterator[None]:
    """Each key goes to the container as it is typed, Ctrl-C too."""
    before = termios.tcgetattr(sys.stdin)
    tty.setraw(sys.stdin, termios.TCSADRAIN)
    try:
        yield
    finally:
        with suppress(termios.error):  # it was closed
            termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)


@contextmanager
def _relaying_input(path: Path, is_terminal: bool) -> Iterator[None]:
    stopped = threading.Event()
    with path.open("w", buffering=1) as messages:
        relay = threading.Thread(target=_relay, args=(messages, is_terminal, stopped), daemon=True)
        relay.start()
        try:
            yield
        finally:
            stopped.set()
            relay.join()


def _relay(messages: IO[str], is_terminal: bool, stopped: threading.Event) -> None:
    size = None
    with suppress(OSError, ValueError, TypeError):  # there is no input, or no more
        while not stopped.is_set():
            if is_terminal and (now := os.get_terminal_size(sys.stdin.fileno())) != size:
                size = now
                print("size", size.lines, size.columns, file=messages)
            if select.select([sys.stdin], [], [], 0.1)[0]:
                if not (data := os.read(sys.stdin.fileno(), 2**16)):
                    break
                print("data", data.hex(), file=messages)
    print("end", file=messages)

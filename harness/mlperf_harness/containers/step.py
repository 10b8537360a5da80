"""Run one container, keep its logs and events, and name the way in which it failed."""

import json
import os
import re
import signal
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import psutil
from pydantic import ValidationError

from mlperf_harness.containers.engine import Container, ContainerOutcome, Engine, Listener
from mlperf_harness.containers.logs import BoundedLog, Notice
from mlperf_harness.containers.outputs import link_or_copy
from mlperf_harness.containers.ulimits import reached_ulimit
from mlperf_harness.containers.weights import logged_weights
from mlperf_harness.formats import limits
from mlperf_harness.formats.errors import CheckError, HarnessError, LimitError, MachineError
from mlperf_harness.formats.events import MARKER, Event, Progress, Rank, Weights, parse_event
from mlperf_harness.formats.machine import Allowance
from mlperf_harness.host.console import Advance, human_bytes, progress

_LONGEST_EVENT = 2**16
_TAIL_LINES = 15
_FROM_OUTSIDE = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGKILL, signal.SIGILL)
"""An administrator, a batch system or the kernel may send these. SIGILL comes from a CPU that lacks an instruction."""
_MACHINE_WORDS = re.compile(
    rb"MemoryError|bad_alloc|(Cannot|can't) allocate memory|cannot allocate vector"
    rb"|Stale file handle|Input/output error|CUDA (error|driver|out of memory)|CU(DNN|BLAS)_STATUS_"
)
"""What a program prints when the machine's memory, disk or GPU lets it down. Our own memory limit kills instead."""


@dataclass(frozen=True)
class StepOutcome:
    outcome: ContainerOutcome
    allowance: Allowance | None
    ranks: tuple[int, ...]


def lay_out(folder: Path, inputs: Mapping[str, Path]) -> None:
    """Make a container's three folders. It sees the named inputs, and nothing else of the cache."""
    for name in ("job", "inputs", "out"):
        (folder / name).mkdir()
    for name, source in inputs.items():
        link_or_copy(source, folder / "inputs" / name)


def run_container(
    engine: Engine,
    container: Container,
    label: str,
    logs: Path,
    name: str,
    notice: Notice | None = None,
    stop: Callable[[], bool] = lambda: False,
) -> StepOutcome:
    """Run a container to its end, and raise an error if it fails.

    Logs go to `logs/<name>.*`, whatever happens. `notice` picks what to keep of a long log.
    """
    (logs / name).parent.mkdir(parents=True, exist_ok=True)
    with progress(label) as advance, ExitStack() as stack:
        log = _Log(stack, logs, name, advance, notice)
        listener = Listener(
            log.stdout, log.stderr, lambda: stop() or log.overflowed or _is_full(container.folder)
        )
        outcome = engine.run(container, listener)
        log.flush()
        log.add_weights(container.folder)
        if outcome.exit_code or outcome.ending != "exited" or log.overflowed:
            raise _failure(engine, container, label, outcome, log)
    return StepOutcome(outcome, log.allowance, tuple(sorted(log.ranks)))


def _failure(
    engine: Engine, container: Container, label: str, outcome: ContainerOutcome, log: "_Log"
) -> HarnessError:
    """The error of a failed container, which is a MachineError if this machine is known to be the cause."""
    plain = re.sub(r"\x1b\[[\d;]*m", "", log.tail.decode(errors="replace"))  # without colours
    tail = "".join(f"\n  | {line}" for line in plain.splitlines()[-_TAIL_LINES:])
    exited = outcome.ending == "exited" and not log.overflowed
    if _is_full(container.folder) or (exited and b"isk quota exceeded" in log.tail):
        return MachineError(f"{label} failed: the disk is full.", "Free some space: `mlperf cache prune`.")
    if b"xec format error" in log.tail and container.image.platform != engine.platform:
        return MachineError(
            f"This machine cannot emulate {container.image.platform}.",
            "Install qemu-user-static with binfmt support, or leave out --platform.",
        )
    if exited and (ulimit := reached_ulimit(outcome.scarce, outcome.exit_code, log.tail)):
        return MachineError(
            f"{label} failed under this machine's limit on {ulimit}.{tail}",
            "Raise that limit. If a login node sets it, use a batch job.",
        )
    message = f"{label} {_explain(outcome, container, log.overflowed)}.{tail}"
    uncertain = exited and bool(_signal_from_outside(outcome) or _MACHINE_WORDS.search(log.tail))
    if limit := _limit_reached(outcome):
        return LimitError(message, limit=limit, uncertain=uncertain)
    return CheckError(message, uncertain=uncertain)


def _is_full(folder: Path) -> bool:
    space = os.statvfs(folder)
    return space.f_bavail * space.f_frsize < 64 * limits.MIB


def _signal_from_outside(outcome: ContainerOutcome) -> signal.Signals | None:
    return signal.Signals(outcome.exit_code - 128) if outcome.exit_code - 128 in _FROM_OUTSIDE else None


def _limit_reached(outcome: ContainerOutcome) -> str | None:
    if outcome.ending == "exited" and outcome.exit_code == 137:
        return "memory"
    limit = {"timed out": "seconds", "out of memory": "memory", "too many processes": "processes"}
    return limit.get(outcome.ending)


def _explain(outcome: ContainerOutcome, container: Container, overflowed: bool) -> str:
    bounds = container.limits
    if overflowed:
        return f"printed more than the limit of {human_bytes(limits.LOG_BYTES)} or {limits.EVENTS:,} events"
    if outcome.ending == "timed out":
        return f"timed out after {bounds.seconds:g} s; `limits.seconds` sets that limit"
    if outcome.ending == "out of memory" and bounds.memory >= psutil.virtual_memory().total:
        return "ran out of memory: it had all that this machine could give"
    if outcome.ending == "out of memory":
        return f"ran out of memory at {human_bytes(bounds.memory)}; `limits.memory` sets that limit"
    if outcome.ending == "too many processes":
        return (
            f"started more than {bounds.processes} processes and threads; `limits.processes` sets that limit"
        )
    if outcome.exit_code == 137:
        return (
            f"was killed, most likely for running out of memory (its limit is {human_bytes(bounds.memory)})"
        )
    if outcome.ending == "exited" and (ended_by := _signal_from_outside(outcome)):
        return f"failed with exit code {outcome.exit_code}, which stands for {ended_by.name}"
    return f"failed with exit code {outcome.exit_code}"


class _Log:
    """Sorts a container's output into log text, events, and the launcher's first line."""

    def __init__(
        self, stack: ExitStack, logs: Path, name: str, advance: Advance, notice: Notice | None
    ) -> None:
        out, err, self._events = (
            stack.enter_context((logs / f"{name}.{kind}").open("wb"))
            for kind in ("stdout.log", "stderr.log", "events.jsonl")
        )
        self._out, self._err = BoundedLog(out, notice), BoundedLog(err, deepcopy(notice))
        for finish in (self._out.close, self._err.close, self.flush):  # the last one runs first
            stack.callback(finish)
        self._advance = advance
        self._started = time.monotonic()
        self._pending = b""
        self._first_line = True
        self._has_weights = False
        self._event_bytes = self._event_count = 0
        self.tail = b""
        self.allowance: Allowance | None = None
        self.ranks: set[int] = set()

    @property
    def overflowed(self) -> bool:
        return self._event_bytes > limits.LOG_BYTES or self._event_count > limits.EVENTS

    def stderr(self, chunk: bytes) -> None:
        self._err.write(chunk)
        self.tail = (self.tail + chunk)[-4000:]

    def stdout(self, chunk: bytes) -> None:
        if self.overflowed:
            return
        lines, newline, self._pending = (self._pending + chunk).rpartition(b"\n")
        if self._first_line or MARKER in lines:
            for line in lines.split(b"\n") if newline else ():
                self._line(line)
        else:
            self._text(lines + newline)
        if len(self._pending) > _LONGEST_EVENT:
            self.flush()

    def flush(self) -> None:
        self._text(self._pending)
        self._pending = b""

    def add_weights(self, folder: Path) -> None:
        """Add the digests that were taken without the script's doing, unless it printed its own."""
        for event in () if self._has_weights else logged_weights(folder):
            self._event(event)

    def _text(self, text: bytes) -> None:
        self._out.write(text)
        self.tail = (self.tail + text)[-4000:]

    def _line(self, line: bytes) -> None:
        first, self._first_line = self._first_line, False
        if first and line.startswith(b'{"allowance":'):
            with suppress(ValueError, ValidationError):
                self.allowance = Allowance.model_validate(json.loads(line)["allowance"])
                return
        # An event may share its line with a progress bar, or with what another worker printed.
        text, *pieces = line.split(MARKER)
        for piece in pieces:
            end = piece.rfind(b"}") + 1
            # A quoted one is only being talked about, as by `set -x`.
            if not text.endswith((b"'", b'"')) and (event := parse_event(MARKER + piece[:end])):
                self._event(event)
                text += piece[end:]
            else:
                text += MARKER + piece
        if text.strip() or not pieces:
            self._text(text + b"\n")

    def _event(self, event: Event) -> None:
        if isinstance(event, Progress):
            self._advance(event.done, event.total, event.remark[:80])
        else:
            self._event_count += 1
            stamped = event.model_copy(update={"at": round(time.monotonic() - self._started, 4)})
            self._event_bytes += self._events.write(stamped.model_dump_json().encode() + b"\n")
            self._has_weights |= isinstance(event, Weights)
            if isinstance(event, Rank):
                self.ranks.add(event.rank)

"""The files of a segment's state: what is handed on, what cannot be, and how they are kept."""

import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from mlperf_harness.containers.outputs import StepOutputs, link_or_copy
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.stages import Instance
from mlperf_harness.trust.runs import matching


def untouched_state(out: Path, state: str | None, written: StepOutputs) -> list[str]:
    """The files that a segment found in its state and left as they were. They are handed on with the new ones."""
    inside = matching(dict.fromkeys(written.untouched, ""), [state] if state else [])
    for name in inside:
        (out / name).chmod(0o644)
    return list(inside)


def refuse_links(label: str, instance: Instance, links: Mapping[str, str]) -> None:
    """The next segment would not find a link, and a script that resumes from one would quietly start afresh."""
    if instance.state and not instance.is_final and (found := matching(links, [instance.state])):
        name = min(found)
        raise CheckError(
            f"{label} left a link in its state, from {name} to {found[name]}, and no link is handed on.",
            "Let the script save a file there, or resume from the file itself.",
        )


@contextmanager
def keeping_first(instance: Instance) -> Iterator[None]:
    """Let one Ctrl-C or SIGTERM wait until a finished segment is kept. A second one acts at once.

    A large state takes a while to hash and flush, just when its author sees that the segment is done.
    """
    if not instance.segment or threading.current_thread() is not threading.main_thread():
        yield
        return
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    usual = {number: handler for number in stops if callable(handler := signal.getsignal(number))}
    waiting: list[int] = []

    def restore() -> None:
        while usual:
            signal.signal(*usual.popitem())

    def hold(number: int, _: object) -> None:
        waiting.append(number)
        restore()

    for number in list(usual):
        signal.signal(number, hold)
    try:
        yield
    finally:
        restore()
        if waiting:
            signal.raise_signal(waiting[0])


class SharedStates:
    """Makes hard links of equal files in states, since a script may keep every earlier checkpoint in its folder."""

    def __init__(self) -> None:
        self._stored: dict[str, Path] = {}

    def add(self, instance: Instance, sha256: str, path: Path) -> None:
        if not instance.is_final:
            self._stored.setdefault(sha256, path)

    def share(self, instance: Instance, folder: Path, written: Mapping[str, str]) -> None:
        """A last segment keeps its own copies, which are the outputs that its author goes on to use."""
        for name, sha256 in () if instance.is_final else matching(written, instance.declared()).items():
            if sha256 in self._stored and not self._stored[sha256].samefile(folder / name):
                (folder / name).unlink()
                link_or_copy(self._stored[sha256], folder / name)

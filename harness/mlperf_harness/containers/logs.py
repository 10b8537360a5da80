"""Write a container's output to log files, and shorten a long one without losing what is scored."""

from collections.abc import Callable, Hashable, Iterable
from typing import IO

from mlperf_harness.formats import limits

Notice = Callable[[bytes], Iterable[Hashable]]
"""Given a stretch of a log, names what is worth keeping in it. The last stretch with each name is kept."""

_BLOCK = 64 * limits.KIB
_HEAD, _TAIL = limits.LOG_BYTES // 4, limits.LOG_BYTES // 2
# It has no digit, so that no metric's pattern finds a number in it.
_GAP = b"\n[mlperf: the log was too long, so a part of it is left out here]\n"


class BoundedLog:
    """Writes the start of a log at once, and holds back the rest until it is known what must stay."""

    def __init__(self, file: IO[bytes], notice: Notice | None = None) -> None:
        self._file, self._notice = file, notice
        self._pending, self._previous = bytearray(), b""
        self._count = self._written = self._tail_bytes = 0
        self._tail_start: int | None = None
        """The number of the oldest block that still belongs to the end of the log."""
        self._first_held = 0
        self._held: dict[int, bytes] = {}
        self._noticed: dict[Hashable, int] = {}
        self._spared: set[int] = set()

    def write(self, text: bytes) -> None:
        if self._tail_start is None:
            self._file.write(text)
            self._written += len(text)
        self._pending += text
        while len(self._pending) >= _BLOCK:
            # A block ends where a line does, or where a progress bar redraws one.
            end = max(self._pending.rfind(b"\n", 0, _BLOCK), self._pending.rfind(b"\r", 0, _BLOCK)) + 1
            self._add_block(end or _BLOCK)
        if self._tail_start is None and self._written >= _HEAD:
            self._add_block(len(self._pending))
            self._tail_start = self._first_held = self._count

    def _add_block(self, size: int) -> None:
        block = bytes(self._pending[:size])
        del self._pending[:size]
        # With the block before it, for what lies across the two.
        for name in self._notice(self._previous + block) if self._notice else ():
            self._noticed[name] = self._count
        if self._tail_start is not None:
            self._held[self._count] = block
            self._tail_bytes += size
            while self._tail_bytes > _TAIL:
                self._tail_bytes -= len(self._held[self._tail_start])
                self._spared.add(self._tail_start)
                self._tail_start += 1
            wanted = {number - back for number in self._noticed.values() for back in (0, 1)}
            for number in self._spared - wanted:
                del self._held[number]
            self._spared &= wanted
        self._previous, self._count = block, self._count + 1

    def close(self) -> None:
        if self._tail_start is None:
            return
        expected = self._first_held
        for number, block in self._held.items():
            self._file.write(block if number == expected else _GAP + block)
            expected = number + 1
        self._file.write(self._pending)

"""Search a file of any size or kind for a pattern, in linear time and little memory."""

import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import re2

from mlperf_harness.formats.limits import GIB, MIB
from mlperf_harness.host.console import human_bytes, say
from mlperf_harness.results.bag import Content

if TYPE_CHECKING:
    Pattern = re2._Regexp[bytes]

BLOCK = 4 * MIB
_LONGEST_MATCH = 2**16
"""Blocks overlap by this much, so a match that is no longer is found whole wherever it lies."""
_MOST_UNPACKED = GIB
_UTF_16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_DAMAGED = (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
"""What unpacking a damaged or encrypted archive raises. All before the damage is still searched."""


@dataclass(frozen=True)
class Hit:
    file: str
    """Inside an archive, such as `logs.zip/first.log`."""
    line: int
    """0 for a match in the file's name."""
    text: bytes

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


def any_of(patterns: Iterable[bytes]) -> "Pattern":
    """Compile one pattern that matches any of these. RE2 looks for them all in one pass, and never backtracks."""
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1  # type: ignore[attr-defined]  # the stubs lack it
    options.max_mem = 256 * MIB
    options.never_capture, options.log_errors = True, False
    return re2.compile(b"|".join(b"(?:" + pattern + b")" for pattern in patterns), options)


def literal(text: bytes) -> bytes:
    """The pattern that matches exactly this text."""
    return b"".join(b"\\x%02x" % byte for byte in text)


def parts(name: str, content: Content) -> Iterator[tuple[str, Iterator[bytes]]]:
    """The blocks of a file's own bytes, and then of what it unpacks to, if it is a gzip file or a zip archive."""
    with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
        start = file.read(4)
        file.seek(0)
        yield name, iter(partial(file.read, BLOCK), b"")
        file.seek(0)
        if start.startswith(b"\x1f\x8b"):
            yield name, _unpacked(partial(gzip.GzipFile, fileobj=file))
        elif start == b"PK\x03\x04":
            with suppress(*_DAMAGED), zipfile.ZipFile(file) as archive:
                # A member that is only stored, as in a torch checkpoint, was among the file's own bytes.
                for member in (m for m in archive.infolist() if m.compress_type != zipfile.ZIP_STORED):
                    yield f"{name}/{member.filename}", _unpacked(partial(archive.open, member))


def _unpacked(opener: Callable[[], Any]) -> Iterator[bytes]:
    block = bytearray()
    with suppress(*_DAMAGED), opener() as stream:
        while piece := stream.read1(BLOCK):
            block += piece
            if len(block) >= BLOCK:
                yield bytes(block)
                block.clear()
    if block:
        yield bytes(block)


def search(name: str, content: Content, pattern: "Pattern") -> Iterator[Hit]:
    """Every match in a file and its name, overlapping ones included.

    Only what an archive unpacks to is limited, and reaching that limit is said.
    """
    left = _MOST_UNPACKED

    def limited(blocks: Iterator[bytes]) -> Iterator[bytes]:
        nonlocal left
        while left > 0 and (block := next(blocks, None)):
            left -= len(block)
            yield block

    yield from (Hit(name, 0, text) for _, text in _matches(iter([os.fsencode(name)]), pattern))
    for number, (part, blocks) in enumerate(parts(name, content)):
        for line, text in _matches(_narrowed(limited(blocks) if number else blocks), pattern):
            yield Hit(part, line, text)
        if left <= 0:
            say(f"Only the first {human_bytes(_MOST_UNPACKED)} of what {name} unpacks to was searched.")
            return


def _narrowed(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Without its zero bytes, the ASCII of a file that Windows saved as UTF-16 reads as it would in UTF-8."""
    first = next(blocks, b"")
    for block in chain([first], blocks):
        yield block.replace(b"\0", b"") if first.startswith(_UTF_16_MARKS) else block


def _matches(blocks: Iterator[bytes], pattern: "Pattern") -> Iterator[tuple[int, bytes]]:
    window, start, line = next(blocks, b""), 0, 1
    while window:
        following, counted = next(blocks, None), 0
        # A match that starts near the end may be cut short, so it is left to the next window.
        end = len(window) if following is None else max(start, len(window) - _LONGEST_MATCH)
        while (match := pattern.search(window, start)) and match.start() < end:
            line += window.count(b"\n", counted, match.start())
            counted, start = match.start(), match.start() + 1
            yield line, match.group()
        if following is None:
            return
        kept = max(counted, end - 1)  # one byte more, which tells whether a word starts at `end`
        line += window.count(b"\n", counted, kept)
        window, start = window[kept:] + following, end - kept

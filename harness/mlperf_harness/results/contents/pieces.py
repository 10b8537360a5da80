"""The pieces into which a reader cuts a file, and the limits within which it does so.

A reader yields content as bytes, known metadata as `Metadata`, and each file inside an archive as a `Member`. Whatever
it does not recognise it yields as content, so that nothing can hide in a part that nobody reads.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from mlperf_harness.formats.limits import GIB, MIB

MEMBER_BYTES = 256 * MIB  # one compressed member, unpacked
MEMBERS = 100_000
ARCHIVE_DEPTH = 4
PARSED_BYTES = 64 * MIB  # text, JSON, CSV, SVG, a notebook, or the index of a checkpoint
PIXELS = 40_000_000
MEMORY_BYTES = 2 * GIB
FILE_SECONDS = 30  # of CPU time, to decide on two files and again to find where they differ
TOTAL_SECONDS = 300


class MalformedError(ValueError):
    """A file is not what it seemed to be. It is then compared as plain bytes."""


class LimitError(Exception):
    """A file is past a limit, which the message names."""


@dataclass(frozen=True)
class Metadata:
    kind: str
    """How a verdict names it."""
    value: bytes | memoryview


@dataclass(frozen=True)
class Member:
    name: str
    """Empty for the one file inside a compressed stream."""
    load: Callable[[], memoryview]


Piece = bytes | memoryview | Metadata | Member
Reader = Callable[[memoryview], Iterator[Piece]]
Span = tuple[int, int, str]
"""The start, the end and the kind of some metadata."""

ISO_TIME = rb"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?(?:Z|[-+]\d\d:?\d\d)?)?"


def require(condition: object) -> None:
    if not condition:
        raise MalformedError


def parsed(data: memoryview) -> bytes:
    """The bytes of a file that is about to be parsed as a whole."""
    if len(data) > PARSED_BYTES:
        raise LimitError(f"it is larger than the limit of {PARSED_BYTES // MIB} MiB for its kind")
    return bytes(data)


def spans(pattern: bytes, data: bytes | memoryview, kind: str, start: int, end: int) -> Iterator[Span]:
    """Where the first group of a pattern matches, between two places."""
    return ((*found.span(1), kind) for found in re.compile(pattern).finditer(data, start, end))


def cut(data: bytes | memoryview, metadata: Iterable[Span]) -> Iterator[Piece]:
    """Yield all of `data`, with these spans of it as metadata."""
    done = 0
    for start, end, kind in sorted(metadata):
        require(start >= done)
        yield data[done:start]
        yield Metadata(kind, data[start:end])
        done = end
    yield data[done:]


def same_bytes(first: memoryview, second: memoryview) -> bool:
    blocks = (slice(start, start + MIB) for start in range(0, len(first), MIB))
    return len(first) == len(second) and all(bytes(first[at]) == bytes(second[at]) for at in blocks)

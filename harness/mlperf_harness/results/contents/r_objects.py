"""A reader of R's serialised objects, as `saveRDS` and `save` write them. It builds no object and runs nothing.

Its only metadata is the five numbers of a `proc_time`, which is what `proc.time` and `system.time` return. caret and
others keep some in each model. Every other byte is content.
"""

import math
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

from mlperf_harness.results.contents.pieces import Piece, Span, cut, require

START = rb"(?:RDX[23]\n)?X\n\0\0\0[\2\3]"

# The types, by the numbers of R's own format.
_SYMBOL, _PAIRS, _ENVIRONMENT, _CALL, _TEXT, _REALS, _TEXTS = 1, 2, 4, 6, 9, 14, 16
_BYTECODE, _POINTER, _WEAK_REFERENCE, _S4, _COMPACT, _NULL, _REFERENCE = 21, 22, 23, 25, 238, 254, 255
_CHAINS = (_PAIRS, 3, 5, _CALL, 17)  # also closures, promises and `...`
_BUILT_IN = (7, 8)
_LISTS = (19, 20)
_NAMED_ENVIRONMENTS = (247, 248, 249)
_CONSTANTS = (241, 242, 250, 251, 252, 253, _NULL)
_ELEMENT_BYTES = {10: 4, 13: 4, _REALS: 8, 15: 16, 24: 1}
# Bytecode writes the calls among its constants in a form of its own.
_CELLS_WITH_ATTRIBUTES, _SHARED_CELL_USE, _SHARED_CELL = (239, 240), 243, 244
_CELLS = (_PAIRS, _CALL, *_CELLS_WITH_ATTRIBUTES, _SHARED_CELL)
_HAS_ATTRIBUTES, _HAS_TAG = 1 << 9, 1 << 10

_TIMES = (b"user.self", b"sys.self", b"elapsed", b"user.child", b"sys.child")
_TIMING = {(b"names", _TIMES), (b"class", (b"proc_time",))}

_Gist = bytes | tuple["_Gist", ...] | None
"""As much of an object as shows a timing: a name or a text, a few texts, or a few pairs of a tag and a value."""


def r_file(data: memoryview) -> Iterator[Piece]:
    if not re.search(b"proc_time", data):  # which spares a large table the walk
        yield data
        return
    walk = _Walk(data, at=7 if data[0] == ord("R") else 2)
    version, _, _ = walk.integer(), walk.integer(), walk.integer()
    if version == 3:
        walk.take(walk.integer())  # the name of the writer's encoding
    walk.item()
    yield from cut(data, walk.timings)


@dataclass
class _Walk:
    """Each step reads at least four bytes, so no file takes longer than its size allows."""

    data: memoryview
    at: int
    timings: list[Span] = field(default_factory=list)
    referable: list[_Gist] = field(default_factory=list)
    """The symbols and environments so far. A second use of one gives only its number."""

    def take(self, count: int) -> memoryview:
        require(0 <= count <= len(self.data) - self.at)
        self.at += count
        return self.data[self.at - count : self.at]

    def integer(self) -> int:
        return int.from_bytes(self.take(4), signed=True)

    def length(self) -> int:
        length = self.integer()
        require(length >= -1)
        return int.from_bytes(self.take(8)) if length == -1 else length

    def items(self, count: int) -> _Gist:
        if count <= len(_TIMES):
            return tuple([self.item() for _ in range(count)])
        for _ in range(count):
            self.item()
        return None

    def item(self, flags: int | None = None) -> _Gist:
        flags = self.integer() if flags is None else flags
        kind = flags & 255
        if kind in _CHAINS:
            return self._chain(flags)
        if kind == _REFERENCE:
            number = flags >> 8 or self.integer()
            require(number > 0)
            return self.referable[number - 1]
        if kind == _SYMBOL:
            self.referable.append(self.item())
            return self.referable[-1]
        if kind == _ENVIRONMENT:
            self.referable.append(None)
            self.integer()  # whether it is locked
            self.items(4)
        elif kind in _NAMED_ENVIRONMENTS:
            require(self.integer() == 0)
            self.items(self.length())
            self.referable.append(None)
        elif kind == _COMPACT:
            self.items(3)
        elif kind not in _CONSTANTS:
            return self._value(flags)
        return None

    def _chain(self, flags: int) -> _Gist:
        pairs: list[_Gist] = []
        while flags & 255 in _CHAINS:
            if flags & _HAS_ATTRIBUTES:
                self.item()
            tag = self.item() if flags & _HAS_TAG else None
            value, flags = self.item(), self.integer()
            if len(pairs) <= len(_TIMING):
                pairs.append((tag, value))
        self.item(flags)
        return tuple(pairs)

    def _value(self, flags: int) -> _Gist:
        """An object whose attributes follow its content."""
        kind, reals = flags & 255, memoryview(b"")
        gist: _Gist = None
        if kind == _TEXT:
            length = self.integer()
            gist = None if length == -1 else bytes(self.take(length)[:16])
        elif kind == _TEXTS:
            gist = self.items(self.length())
        elif kind in _LISTS:
            self.items(self.length())
        elif kind == _REALS:
            reals = self.take(self.length() * _ELEMENT_BYTES[kind])
        elif kind in _ELEMENT_BYTES:
            self.take(self.length() * _ELEMENT_BYTES[kind])
        elif kind in _BUILT_IN:
            self.take(self.integer())
        elif kind == _BYTECODE:
            self.integer()  # how many cells are shared
            self._bytecode()
        elif kind in (_POINTER, _WEAK_REFERENCE):
            self.referable.append(None)
            self.items(2 if kind == _POINTER else 0)
        else:
            require(kind == _S4)
        end = self.at
        attributes = self.item() if flags & _HAS_ATTRIBUTES else None
        if _is_timing(reals, attributes):
            self.timings.append((end - len(reals), end, "R's timings (proc_time)"))
        return gist

    def _bytecode(self) -> None:
        self.item()
        for _ in range(self.length()):
            if (kind := self.integer()) == _BYTECODE:
                self._bytecode()
            else:
                self._constant(kind)

    def _constant(self, kind: int) -> None:
        while kind in _CELLS:
            if kind == _SHARED_CELL:
                _, kind = self.integer(), self.integer()
            self.items(2 if kind in _CELLS_WITH_ATTRIBUTES else 1)  # its tag comes last
            self._constant(self.integer())
            kind = self.integer()
        if kind == _SHARED_CELL_USE:
            self.integer()
        else:
            self.item()


def _is_timing(reals: memoryview, attributes: _Gist) -> bool:
    """Whether a vector has just the attributes of a `proc_time`, and values that can be durations."""
    if len(reals) != 8 * len(_TIMES) or not isinstance(attributes, tuple):
        return False
    if len(attributes) != len(_TIMING) or not all(pair in attributes for pair in _TIMING):
        return False
    return all(0 <= seconds < math.inf for (seconds,) in struct.iter_unpack(">d", reals))

"""Readers of the checkpoints of torch before 1.9, which names each storage by its address in memory.

Both give the members that a newer checkpoint has, with the storages numbered in the order of their first use. The
pickle is never loaded: its opcodes are only listed.
"""

import io
import pickletools
import struct
from collections.abc import Iterator
from typing import Any

from mlperf_harness.results.contents.archives import zip_file
from mlperf_harness.results.contents.pieces import PARSED_BYTES, Member, Metadata, Piece, parsed, require

PLAIN_START = rb"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19\."
ZIP_START = rb"(?s)PK\x03\x04.{26}archive/data\.pkl.*?Storage\n(?:q.|r....)X.\0\0\0\d{7}"
_ADDRESSES = "storage addresses"
_WIDTHS = {
    f"torch {name}Storage": width
    for width, names in {
        1: ("Bool", "Byte", "Char"),
        2: ("Half", "BFloat16", "Short"),
        4: ("Float", "Int"),
        8: ("Double", "Long", "ComplexFloat"),
        16: ("ComplexDouble",),
    }.items()
    for name in names
}
_IN_A_LIST = (
    "PROTO",
    "EMPTY_LIST",
    "MARK",
    "BINUNICODE",
    "BINPUT",
    "LONG_BINPUT",
    "APPEND",
    "APPENDS",
    "STOP",
)


def _numbered(pickle: bytes) -> tuple[memoryview, dict[str, str]]:
    """A pickle with numbers in place of addresses, and the type of the storage at each address."""
    values: list[tuple[str, Any, int]] = []  # each opcode that is no PUT, its value and its offset
    memo: dict[int, tuple[str, Any, int]] = {}
    fetched, marks = set(), [0]
    types: dict[str, str] = {}
    numbers: dict[str, bytes] = {}
    result, done, replaced = bytearray(), 0, set()
    for opcode, value, offset in pickletools.genops(pickle):
        if opcode.name.endswith("PUT"):
            memo[value or 0] = values[-1]
            continue
        if opcode.name.endswith("GET"):
            _, value, source = memo[value or 0]
            fetched.add(source)
        elif opcode.name == "MARK":
            marks.append(len(values))
        elif opcode.name == "BINPERSID" and values[marks[-1] + 1][1] == "storage":
            # ("storage", type, address, device, size), and None at its end in the plain format
            kind, (name, address, at), *rest = values[marks[-1] + 2 :]
            require(name == "BINUNICODE" and address.isdigit() and address.isascii())
            require([part[0] for part in rest[2:]] in (["TUPLE"], ["NONE", "TUPLE"]))
            require(types.setdefault(address, kind[1]) == kind[1] and at >= done)
            number = numbers.setdefault(address, b"%d" % len(numbers))
            result += pickle[done:at] + b"X" + struct.pack("<I", len(number)) + number
            done = at + 5 + len(address)
            replaced.add(at)
        values.append((opcode.name, value, offset or 0))
    require(fetched.isdisjoint(replaced))  # an address that the checkpoint also holds as a value is content
    return memoryview(result + pickle[done:]), types


def plain_checkpoint(data: memoryview) -> Iterator[Piece]:
    """Before torch 1.6: three pickles of a header, the object's, a list of addresses, and the storages in its order."""
    stream, ends = io.BytesIO(data[:PARSED_BYTES]), []
    for _ in range(4):
        for _ in pickletools.genops(stream):
            pass
        ends.append(stream.tell())
    pickle, types = _numbered(bytes(data[ends[2] : ends[3]]))
    listing = list(pickletools.genops(stream))
    addresses = [str(value) for opcode, value, _ in listing if opcode.name == "BINUNICODE"]
    require(addresses == sorted(types) and all(opcode.name in _IN_A_LIST for opcode, _, _ in listing))
    yield from (data[: ends[2]], Metadata(_ADDRESSES, data[ends[2] : stream.tell()]))
    yield from (opcode.name.encode() for opcode, _, _ in listing)
    yield Member("data.pkl", pickle.toreadonly)
    at, storages = stream.tell(), {}
    for address in addresses:
        end = at + 8 + struct.unpack_from("<Q", data, at)[0] * _WIDTHS[types[address]]
        require(end <= len(data))
        storages[address], at = data[at + 8 : end], end
    for number, address in enumerate(types):
        yield Member(f"data/{number}", storages[address].toreadonly)
    yield data[at:]


def zipped_checkpoint(data: memoryview) -> Iterator[Piece]:
    """From torch 1.6 to 1.8. The members lie in the order of their addresses, which also decides their padding."""
    listed = [piece for piece in zip_file(data) if isinstance(piece, Member)]
    members = {member.name: member for member in listed}
    require(len(members) == len(listed) and bytes(data[-22:-18]) == b"PK\5\6")
    original = members.pop("data.pkl").load()
    pickle, types = _numbered(parsed(original))
    yield from (Metadata(_ADDRESSES, original), Member("data.pkl", pickle.toreadonly))
    for number, address in enumerate(types):
        yield Member(f"data/{number}", members.pop(f"data/{address}").load)
    for name, member in members.items():
        yield from (name.encode(), member)

"""Readers of zip, tar and compressed files.

They walk the bytes themselves, since the standard library's readers pass over gaps, trailing bytes and a second
member of one name. Sizes, offsets and checksums follow from the content, so they are checked and then left out.
"""

import bz2
import lzma
import re
import struct
import tarfile
import zlib
from collections.abc import Iterator
from functools import partial

from mlperf_harness.formats.limits import MIB
from mlperf_harness.results.contents.pieces import (
    MEMBER_BYTES,
    MEMBERS,
    LimitError,
    Member,
    Metadata,
    Piece,
    cut,
    require,
)
from mlperf_harness.trust.names import wildcard_for

COMPRESSION = "compression"
"""This kind of metadata changes with any other inside a compressed file, so it is named only where it is alone."""
_OWNERS = "file owners"
_WIDE = 0xFFFFFFFF  # the value is in a zip64 field


def _unpack(
    method: "zlib._Decompress | bz2.BZ2Decompressor | lzma.LZMADecompressor", data: memoryview
) -> tuple[memoryview, int]:
    """Unpack the stream with which `data` starts, and say how long that stream is."""
    content = bytearray()
    for start in range(0, len(data), MIB // 16):
        block = data[start : start + MIB // 16]
        content += method.decompress(block, MEMBER_BYTES + 1 - len(content))
        _require_small(len(content))
        if method.eof:
            break
    else:
        require(False)
    return memoryview(content), start + len(block) - len(method.unused_data)


def _require_small(size: int) -> None:
    if size > MEMBER_BYTES:
        raise LimitError(f"it unpacks to more than the limit of {MEMBER_BYTES // MIB} MiB for one member")


def _require_few(count: int) -> None:
    if count > MEMBERS:
        raise LimitError(f"it holds more than the limit of {MEMBERS:,} members")


def _own_name(name: bytes) -> Iterator[Piece]:
    """gzip and torch store a file's name inside it, with any time in that name."""
    yield wildcard_for(name.decode("latin-1")).encode()
    yield Metadata("the time in its name", name)


def gzip_file(data: memoryview) -> Iterator[Piece]:
    content, length = _unpack(zlib.decompressobj(31), data)  # zlib checks the header and the checksum
    require(data[3] in (0, 8))  # no field but the name
    start = 11 + bytes(data[10:4096]).index(0) if data[3] else 10
    yield from cut(data[:10], [(4, 8, "gzip time")])
    yield from _own_name(bytes(data[10:start]))
    yield Metadata(COMPRESSION, data[start:length])
    yield Member("", lambda: content)
    yield data[length:]


def bzip2_or_xz(data: memoryview) -> Iterator[Piece]:
    method = (
        bz2.BZ2Decompressor() if bytes(data[:2]) == b"BZ" else lzma.LZMADecompressor(memlimit=MEMBER_BYTES)
    )
    content, length = _unpack(method, data)
    yield data[:4]
    yield Metadata(COMPRESSION, data[:length])
    yield Member("", lambda: content)
    yield data[length:]


_PAX = dict.fromkeys((b"mtime", b"atime", b"ctime"), "tar times")
_PAX |= dict.fromkeys((b"uid", b"gid", b"uname", b"gname"), _OWNERS)


def tar_file(data: memoryview) -> Iterator[Piece]:
    at = count = 0
    long_name = b""
    while any(header := bytes(data[at : at + 512])):
        _require_few(count := count + 1)
        entry = tarfile.TarInfo.frombuf(header, "utf-8", "replace")
        body, end = data[at + 512 : at + 512 + entry.size], at + 512 + -(-entry.size // 512) * 512
        require(entry.size >= 0 and end <= len(data) and not any(data[at + 512 + entry.size : end]))
        require(entry.type in b"\x000xgLK" or (entry.type in b"125" and not entry.size))
        # The fields of times and owners hold numbers, which `frombuf` has parsed, and the checksum follows them.
        yield from (header[:108], header[154:265], header[329:])
        yield from (
            Metadata("tar times", header[136:148]),
            Metadata(_OWNERS, header[108:124] + header[265:329]),
        )
        if entry.type == tarfile.XHDTYPE:
            for key, value in _pax_records(bytes(body)):
                yield Metadata(_PAX[key], value) if key in _PAX else key + b"=" + value
                long_name = value if key == b"path" else long_name
        elif entry.type in b"gLK":
            yield body
            long_name = bytes(body).rstrip(b"\0") if entry.type == b"L" else long_name
        else:
            yield Member(long_name.decode(errors="replace") or entry.name, body.toreadonly)
            long_name = b""
        at = end
    yield data[at:]


def _pax_records(body: bytes) -> Iterator[tuple[bytes, bytes]]:
    at = 0
    while at < len(body):
        length = body[at : body.index(b" ", at)]
        key, equals, value = body[at + len(length) + 1 : at + int(length)].partition(b"=")
        require(length.isdigit() and equals and value.endswith(b"\n"))
        require(key != b"size" and not key.startswith(b"GNU.sparse"))  # these move the next header
        require(key not in _PAX or re.fullmatch(rb"[-\w.]{0,64}\n", value))
        yield key, value[:-1]
        at += int(length)


_CENTRAL = struct.Struct("<4s4xHH4sIIIHHH8xI")
_LOCAL = struct.Struct("<4s2xHH4sIIIHH")
_EXTRA_FIELDS = {0x5455: ("zip times", 13), 0x000A: ("zip times", 32), 0x7875: (_OWNERS, 19)}
"""The kind of each extra field that is metadata, and its greatest length."""


def zip_file(data: memoryview) -> Iterator[Piece]:
    count, directory, end, ending = _directory(data)
    _require_few(count)
    at, done, folder = directory, 0, b""
    for number in range(count):
        magic, flags, method, time, crc, packed, size, *lengths, offset = _CENTRAL.unpack_from(data, at)
        name_end = at + 46 + lengths[0]
        name, extra = bytes(data[at + 46 : name_end]), data[name_end : name_end + lengths[1]]
        size, packed, offset = _widened(extra, [size, packed, offset])
        # Members must follow one another, so that no byte lies outside them and none is unpacked twice.
        require(magic == b"PK\1\2" and offset == done and not flags & 1)
        yield from (data[at + 4 : at + 12], data[at + 34 : at + 42], Metadata("zip times", time))
        yield from _extra_pieces(extra)
        at = name_end + lengths[1] + lengths[2]
        yield data[at - lengths[2] : at]  # its comment

        magic, *stated, time, local_crc, local_packed, local_size, named, more = _LOCAL.unpack_from(
            data, done
        )
        start = done + 30 + named + more
        require(magic == b"PK\3\4" and stated == [flags, method] and data[done + 30 : start - more] == name)
        local = (local_crc, *_widened(data[start - more : start], [local_size, local_packed]))
        require(all(a == b or (flags & 8 and not a) for a, b in zip(local, (crc, size, packed), strict=True)))
        yield from (data[done + 4 : done + 6], Metadata("zip times", time))
        yield from _extra_pieces(data[start - more : start])

        if number == 0 and name.endswith(b"/data.pkl"):
            folder = name.removesuffix(b"data.pkl")
            yield from _own_name(folder)
        require(name.startswith(folder))
        yield name.removeprefix(folder)
        body = data[start : start + packed]
        if method:
            yield Metadata(COMPRESSION, body)
        yield Member(
            name.removeprefix(folder).decode(errors="replace"), partial(_member, body, method, crc, size)
        )
        done = start + packed
        if flags & 8:
            done += _descriptor_length(data[done : done + 26], crc, packed, size)
    require((done, at) == (directory, end))
    yield from ending


def _member(body: memoryview, method: int, crc: int, size: int) -> memoryview:
    require(method in (0, 8))
    if method:
        _require_small(size)
    content, length = _unpack(zlib.decompressobj(-15), body) if method else (body, len(body))
    require((length, len(content), zlib.crc32(content)) == (len(body), size, crc))
    return content


def _directory(data: memoryview) -> tuple[int, int, int, list[Piece]]:
    """The number of members, the start and end of their directory, and the content of all that follows it."""
    tail = max(len(data) - 2**16 - 22, 0)
    end = tail + bytes(data[tail:]).rindex(b"PK\5\6")
    count, length, start = struct.unpack_from("<HII", data, end + 10)
    ending: list[Piece] = [data[end : end + 12], data[end + 20 :]]
    if end >= 76 and bytes(data[end - 20 : end - 16]) == b"PK\6\7":
        end -= 76
        count, *wide = struct.unpack_from("<QQQ", data, end + 32)
        require(all(short in (long, _WIDE) for short, long in zip((length, start), wide, strict=True)))
        require(struct.unpack_from("<Q", data, end + 64) == (end,))
        length, start = wide
        ending += [data[end : end + 40], data[end + 56 : end + 64], data[end + 72 : end + 76]]
    require(start + length == end)
    return count, start, end, ending


def _extra_fields(extra: memoryview) -> Iterator[tuple[int, memoryview]]:
    while len(extra):
        tag, length = struct.unpack_from("<HH", extra)
        require(4 + length <= len(extra))
        yield tag, extra[4 : 4 + length]
        extra = extra[4 + length :]


def _widened(extra: memoryview, values: list[int]) -> list[int]:
    """Sizes and an offset, of which those that did not fit in 32 bits are taken from the zip64 field."""
    field = b"".join(value for tag, value in _extra_fields(extra) if tag == 1)
    wide = [number for (number,) in struct.iter_unpack("<Q", field)]
    found = [wide.pop(0) if value == _WIDE else value for value in values]
    require(set(wide) <= {0, *found})
    return found


def _extra_pieces(extra: memoryview) -> Iterator[Piece]:
    for tag, value in _extra_fields(extra):
        kind, longest = _EXTRA_FIELDS.get(tag, ("", -1))
        yield struct.pack("<HH", tag, len(value))
        if tag != 1:
            yield Metadata(kind, value) if len(value) <= longest else value


def _descriptor_length(after: memoryview, crc: int, packed: int, size: int) -> int:
    """The length of the record that repeats a member's checksum and sizes behind it."""
    layouts = ["<IQQ", "<III"] if max(packed, size) <= _WIDE else ["<IQQ"]
    forms = (
        mark + struct.pack(layout, crc, packed, size) for layout in layouts for mark in (b"PK\7\x08", b"")
    )
    length = next((len(form) for form in forms if bytes(after).startswith(form + b"PK")), 0)
    require(length)
    return length

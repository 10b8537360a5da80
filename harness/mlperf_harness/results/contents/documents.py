"""Readers that know where PNG, PostScript and SVG figures, office files and TensorBoard logs keep their metadata.

A value counts as metadata only where its format puts it, and only if it has the form of a date or an id. So a date
that a figure shows is content, and so is any other text in the place of a date.
"""

import re
import struct
import zlib
from collections.abc import Iterator
from functools import cache

from mlperf_harness.results.contents.pdfs import PDF_TIME
from mlperf_harness.results.contents.pieces import (
    ISO_TIME,
    Metadata,
    Piece,
    Span,
    cut,
    parsed,
    require,
    spans,
)

_WORDY_TIME = (
    rb"(?:[A-Z][a-z]{2},? +){1,2}\d\d? +(?:[A-Z][a-z]{2} \d{4} )?\d\d:\d\d:\d\d(?: [-+]?\d{4}| GMT| UTC)?"
)
_TIME = b"(?:%b|%b|%b)" % (ISO_TIME, _WORDY_TIME, PDF_TIME)
_PNG_TIME = re.compile(rb"(?:Creation Time|date:(?:create|modify|timestamp))\0" + _TIME)


def png(data: memoryview) -> Iterator[Piece]:
    at, kind = 8, b""
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, at)
        chunk, body = data[at : at + 12 + length], data[at + 8 : at + 8 + length]
        if (kind == b"tIME" and length == 7) or (kind == b"tEXt" and _PNG_TIME.fullmatch(body)):
            require(at > 8 and chunk[-4:] == struct.pack(">I", zlib.crc32(chunk[4:-4])))
            yield Metadata("PNG time", chunk)
        else:
            yield chunk
        at += 12 + length
    yield data[at:]


def postscript(data: memoryview) -> Iterator[Piece]:
    header = re.match(rb"(?:%(?!%EndComments)[^\r\n]*\r?\n)*", data[: 2**16])
    end = header.end() if header else 0
    return cut(data, spans(rb"\n%%CreationDate: (" + _TIME + rb")(?=\r?\n)", data, "PostScript date", 0, end))


def office_properties(data: memoryview) -> Iterator[Piece]:
    """The part of an xlsx, docx, pptx or OpenDocument file that says when it was made."""
    dates = (
        rb"<(?:dcterms:created|dcterms:modified|meta:creation-date|dc:date)(?: [^<>]*)?>("
        + ISO_TIME
        + rb")</"
    )
    return cut(data, spans(dates, data, "document dates", 0, len(data)))


_MARKUP = re.compile(
    rb"<!--.*?(?:-->|\Z)|<!\[CDATA\[.*?(?:\]\]>|\Z)|<(/?[\w:.-]+)((?:[^<>\"']|\"[^\"<]*\"|'[^'<]*')*+)>",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(rb"\s([\w:.-]++)\s*=\s*(?:\"([^\"]*)\"|'([^']*)')")
_WORD = re.compile(rb"[\w-]+")
# These can tell one id from another without spelling either out.
_SEES_IDS = re.compile(
    rb"<!ENTITY|<(?:\w+:)?script\b|\son[a-z]+\s*=|\[\s*(?:[\w*]*\|)?(?:id|href|[\w-]+\s*[~|^$*]?=)"
)


def svg(data: memoryview) -> Iterator[Piece]:
    """Ids are numbered in order, so two figures are equal only if renaming them one to one turns one into the other."""
    text = parsed(data)
    dates, defined, used = _svg_places(text)
    places = sorted(defined + used)
    numbers = {name: n for n, name in enumerate(dict.fromkeys(text[start:end] for start, end, _ in defined))}
    # An id that anything else mentions, as a style sheet may, keeps its name.
    rest = b" ".join(piece for piece in cut(text, places) if isinstance(piece, bytes))
    kept = numbers.keys() if _SEES_IDS.search(text) else numbers.keys() & _WORD.findall(rest)
    free = numbers.keys() - kept
    for piece in cut(text, dates + [place for place in places if text[place[0] : place[1]] in free]):
        if isinstance(piece, Metadata) and piece.kind == "SVG ids":
            yield b"(id %d)" % numbers[bytes(piece.value)]
        yield piece


def _svg_places(text: bytes) -> tuple[list[Span], list[Span], list[Span]]:
    """Where an SVG has its date, where it defines ids, and where it refers to them."""
    dates: list[Span] = []
    defined: list[Span] = []
    used: list[Span] = []
    opened = None
    for tag in _MARKUP.finditer(text):
        if tag[1] == b"metadata" and not tag[2].endswith(b"/"):
            opened = tag.end()
        elif tag[1] == b"/metadata" and opened:
            dates += spans(rb"<dc:date>(" + ISO_TIME + rb")</dc:date>", text, "SVG date", opened, tag.start())
            opened = None
        for attribute in _ATTRIBUTE.finditer(text, *tag.span(2)) if tag[1] else ():
            start, end = attribute.span(attribute.lastindex or 0)
            if attribute[1] == b"id" and _WORD.fullmatch(text, start, end):
                defined.append((start, end, "SVG ids"))
            elif attribute[1] in (b"href", b"xlink:href"):
                used += spans(rb"(?<=[\"'])#([\w-]+)\Z", text, "SVG ids", start, end)
            elif attribute[1] != b"d":
                used += spans(rb"url\(#([\w-]+)\)", text, "SVG ids", start, end)
    return dates, defined, used


def tensorboard_events(data: memoryview) -> Iterator[Piece]:
    """Each record starts with the time at which it was written."""
    at = 0
    while at < len(data):
        (length,) = struct.unpack_from("<Q", data, at)
        record, end = data[at + 12 : at + 12 + length], at + 16 + length
        require(length >= 9 and data[end - 4 : end] == _record_checksum(record) and record[0] == 9)
        yield from (data[at : at + 12], Metadata("TensorBoard times", record[1:9]), record[9:])
        at = end


def _record_checksum(record: memoryview) -> bytes:
    """The masked CRC-32C of TFRecord. TensorBoard stops at a record whose checksum is wrong."""
    table, crc = _crc32c_table(), 0xFFFFFFFF
    for byte in record:
        crc = table[(crc ^ byte) & 255] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


@cache
def _crc32c_table() -> list[int]:
    table = list(range(256))
    for _ in range(8):
        table = [entry >> 1 ^ (0x82F63B78 if entry & 1 else 0) for entry in table]
    return table


def checkpoint_index(data: memoryview) -> Iterator[Piece]:
    """Lightning stores the path of its run's folder in each checkpoint, and Hydra names that folder for the time."""
    path = rb"/out/[\w./=-]{0,200}?(?<![\d-])(20\d\d-[01]\d-[0-3]\d[_/][0-2]\d-[0-5]\d-[0-5]\d)(?!\d)"
    return cut(data, spans(path, data, "the time in its run's path", 0, len(data)))

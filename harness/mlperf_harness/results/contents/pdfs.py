"""The reader of PDF files, which knows where they keep their dates and ids."""

import re
import zlib
from collections.abc import Iterator

from mlperf_harness.formats.limits import MIB
from mlperf_harness.results.contents.archives import COMPRESSION
from mlperf_harness.results.contents.pieces import (
    ISO_TIME,
    PARSED_BYTES,
    Metadata,
    Piece,
    Span,
    cut,
    require,
    spans,
)

PDF_TIME = rb"D:\d{8,14}(?:[-+Z][\d']{0,6})?"
_PDF_PART = re.compile(rb"(?<![a-z])(stream)\r?\n.*?(?:endstream|\Z)|\bendobj\b|\Z", re.DOTALL)
_XMP_TIME = rb"(?:<xmp:|\sxmp:)(?:Create|Modify|Metadata)Date(?:>|=['\"])(" + ISO_TIME + rb")[<'\"]"
_XMP_ID = rb"(?:(?:Document|Instance)ID|rdf:about)(?:>|=['\"])uuid:([-\da-fA-F]{32,36})[<'\"]"
_DATES = rb"/(?:Creation|Mod)Date\s*\((" + PDF_TIME + rb")\)"
_CAIRO_ENDING = re.compile(
    rb"<< /Type /ObjStm\s+/Length (?P<reference>\d+) 0 R\s+/N \d+\s+/First (?P<first>\d+)\s+"
    rb"/Filter /FlateDecode\n>>\nstream\n(?P<packed>(?:(?!\nendstream).)*+)\nendstream\nendobj\n"
    rb"(?P<number>\d+) 0 obj\n   (?P<length>\d+)\nendobj\n"
    rb"(?P<index>\d+) 0 obj\n<< /Type /XRef\n   /Length (?P<size>\d+)\n"
    rb"(?P<fields>   /Filter /FlateDecode\s+/Size \d+\s+/W \[1 (?P<width>\d) 2\]\s+/Root \d+ 0 R\s+"
    rb"/Info (?P<info>\d+) 0 R\n>>)\nstream\n(?P<entries>(?:(?!\nendstream).)*+)\nendstream\nendobj\n"
    rb"startxref\n(?P<offset>\d+)\n%%EOF\n\Z",
    re.DOTALL,
)


def pdf(data: memoryview) -> Iterator[Piece]:
    ending = _CAIRO_ENDING.search(data, max(len(data) - MIB, 0))
    rest = data[: ending.start("packed")] if ending else data
    yield from cut(rest, _pdf_metadata(rest))
    if ending:
        yield from _cairo_ending(ending)


def _cairo_ending(ending: re.Match[bytes]) -> Iterator[Piece]:
    """cairo, which R's `cairo_pdf` uses, compresses the description with the last few objects.

    Another date gives that stream another length, which moves the two objects behind it. Their offsets are checked,
    and then left out.
    """
    require(ending["reference"] == ending["number"] and int(ending["length"]) == len(ending["packed"]))
    require(int(ending["offset"]) == ending.start("index") and int(ending["size"]) == len(ending["entries"]))
    objects, first = _inflated(ending["packed"]), int(ending["first"])
    header = [int(word) for word in objects[:first].split()]
    starts = [first + offset for offset in header[1::2]] + [len(objects)]
    at = header[::2].index(int(ending["info"]))
    yield from cut(objects, spans(_DATES, objects, "PDF dates", starts[at], starts[at + 1]))
    yield from (ending["index"], ending["fields"], Metadata(COMPRESSION, ending[0]))

    moved = {ending.start("number"): b"the length", ending.start("index"): b"the index"}
    entries, width = _inflated(ending["entries"]), int(ending["width"])
    for start in range(0, len(entries), width + 3):
        entry = entries[start : start + width + 3]
        offset = int.from_bytes(entry[1:-2]) if entry[0] == 1 else 0
        require(offset in moved or offset < ending.start("packed"))
        yield moved[offset] + entry[-2:] if offset in moved else entry


def _inflated(packed: bytes) -> bytes:
    method = zlib.decompressobj()
    content = method.decompress(packed, PARSED_BYTES)
    require(method.eof and not method.unused_data)
    return content


def _pdf_metadata(data: memoryview) -> Iterator[Span]:
    """The dates in the document's own description, and its id. What the pages draw is in streams, and is content."""
    stretches, start = [], 0
    for part in _PDF_PART.finditer(data):
        stretches.append((start, bytes(data[start : part.start()])))
        if part[1] and re.search(rb"/Type\s*/Metadata\b", stretches[-1][1]):
            yield from spans(_XMP_TIME, data, "PDF dates", *part.span())
            yield from spans(_XMP_ID, data, "PDF ids", *part.span())
        start = part.end()
    trailers = [(at, text) for at, text in stretches if re.search(rb"\btrailer\s*<<|/Type\s*/XRef\b", text)]
    require(not any(b"/Encrypt" in text for _, text in trailers))  # the id is then part of the key
    descriptions = set()
    for at, text in trailers:
        descriptions.update(re.findall(rb"/Info\s+(\d+)\s+\d+\s+R", text))
        yield from spans(rb"/ID\s*\[((?:\s*<[\da-fA-F]{0,64}>){2})\s*\]", data, "PDF ids", at, at + len(text))
    for at, text in stretches:
        if (number := re.search(rb"(?<!\d)(\d+)\s+\d+\s+obj\b", text)) and number[1] in descriptions:
            yield from spans(_DATES, data, "PDF dates", at, at + len(text))

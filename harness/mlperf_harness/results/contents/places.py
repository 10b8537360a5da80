"""Find where two files differ, in the terms of their format."""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from mlperf_harness.formats.contents import Figures, Place
from mlperf_harness.results.contents import archives, arrays, documents, old_checkpoints, pdfs, texts
from mlperf_harness.results.contents.checkpoints import checkpoint
from mlperf_harness.results.contents.digests import MALFORMED, digests_of, inner_name, reader_of
from mlperf_harness.results.contents.pieces import (
    ARCHIVE_DEPTH,
    PARSED_BYTES,
    LimitError,
    Member,
    Reader,
    same_bytes,
)

Finder = Callable[[memoryview, memoryview], Iterator[Place]]

_ARCHIVES = (
    *(archives.zip_file, archives.tar_file, archives.gzip_file, archives.bzip2_or_xz),
    *(old_checkpoints.plain_checkpoint, old_checkpoints.zipped_checkpoint),
)
_RASTER = rb"\x89PNG|\xff\xd8\xff"
_BY_SUFFIX: dict[str, Finder] = {
    "ipynb": texts.notebook_cells,
    "json": texts.json_keys,
    "jsonl": texts.json_lines,
    "csv": texts.csv_cells,
    "tsv": texts.csv_cells,
}


def places(name: str, first: memoryview, second: memoryview, depth: int = 0) -> Iterator[Place]:
    """Ask the finder of the files' format. If it finds nothing, compare them as lines, and then as bytes."""
    reader = reader_of(name, first)
    for finder in (_finder(name, first, reader, depth), partial(_lines, reader), arrays.raw_bytes):
        found = False
        with suppress(*MALFORMED, LimitError):
            for place in finder(first, second) if finder else ():
                found = True
                yield place
        if found:
            return


def _finder(name: str, data: memoryview, reader: Reader | None, depth: int) -> Finder | None:
    if reader and reader in _ARCHIVES and depth <= ARCHIVE_DEPTH:
        return partial(_archive, reader, name, depth)
    if reader is pdfs.pdf:
        return _pdf_objects
    if re.match(_RASTER, data):
        return _pixels
    if re.match(rb"\x93NUMPY", data):
        return arrays.npy
    if re.match(rb'(?s).{4}\0{4}\{"', data):
        return arrays.safetensors
    return _BY_SUFFIX.get(name.rpartition(".")[2].lower())


def _pixels(first: memoryview, second: memoryview) -> Iterator[Place]:
    from mlperf_harness.results.contents.pictures import pixels

    try:
        yield from pixels(first, second)
    except LimitError as error:
        yield Place(where="the pixels", how=f"not compared, because {error}")


def _without_metadata(reader: Reader, data: memoryview) -> memoryview:
    return memoryview(b"".join(piece for piece in reader(data) if isinstance(piece, bytes | memoryview)))


def _lines(reader: Reader | None, first: memoryview, second: memoryview) -> Iterator[Place]:
    if reader and reader in (documents.svg, documents.postscript, documents.office_properties):
        first, second = _without_metadata(reader, first), _without_metadata(reader, second)
    return texts.lines(texts.text_of(first), texts.text_of(second))


def _members(reader: Reader, data: memoryview) -> dict[str, Member]:
    members, seen = {}, Counter[str]()
    for piece in reader(data):
        if isinstance(piece, Member):
            seen[piece.name] += 1
            members[piece.name + (f" (copy {seen[piece.name]})" if seen[piece.name] > 1 else "")] = piece
    return members


def _archive(reader: Reader, name: str, depth: int, first: memoryview, second: memoryview) -> Iterator[Place]:
    theirs, ours = _members(reader, first), _members(reader, second)
    found: list[Place] = []
    if "data.pkl" in theirs:
        with suppress(*MALFORMED):
            found = list(checkpoint(theirs, ours))
    yield from found
    for label in () if found else theirs | ours:
        if label not in theirs or label not in ours:
            yield texts.only_in(f"member {texts.short(label)}", label in theirs)
            continue
        inner, a, b = inner_name(name, theirs[label]), theirs[label].load(), ours[label].load()
        if (
            same_bytes(a, b)
            or digests_of(inner, a, depth + 1).content == digests_of(inner, b, depth + 1).content
        ):
            continue
        for place in places(inner, a, b, depth + 1):
            yield place.replace(where=_inside(texts.short(label), place.where))


def _inside(member: str, where: str) -> str:
    if not member:
        return "the unpacked bytes" if where == "the bytes" else where
    return f"array {member.removesuffix('.npy')}" if where == "the array" else f"member {member}, {where}"


def _pdf_objects(first: memoryview, second: memoryview) -> Iterator[Place]:
    """A page's drawing is a compressed stream of commands, one to a line."""
    theirs, ours = (
        dict(
            re.findall(rb"(?s)(?<!\d)(\d{1,9}) 0 obj\b(.*?)(?:endobj|\Z)", _without_metadata(pdfs.pdf, data))
        )
        for data in (first, second)
    )
    for number in theirs | ours:
        where = f"PDF object {number.decode()}"
        if number not in theirs or number not in ours:
            yield texts.only_in(where, number in theirs)
        elif theirs[number] != ours[number]:
            a, b = _pdf_text(theirs[number]), _pdf_text(ours[number])
            if not (a.strip().isdecimal() and b.strip().isdecimal()):  # the length of a stream
                yield from (place.replace(where=f"{where}, {place.where}") for place in texts.lines(a, b))


def _pdf_text(body: bytes) -> str:
    if stream := re.search(rb"stream\r?\n", body):
        with suppress(zlib.error):
            body = zlib.decompressobj().decompress(body[stream.end() :], PARSED_BYTES)
    return body.decode("latin-1")


def figures(name: str, first: memoryview, second: memoryview) -> Figures | None:
    """Both files as a page may show them, if they are PNG, JPEG, SVG or PDF."""
    readers = {reader_of(name, data) for data in (first, second)}
    are_raster = all(re.match(_RASTER, data) for data in (first, second))
    if not are_raster and readers not in ({documents.svg}, {pdfs.pdf}):
        return None
    from mlperf_harness.results.contents.pdf_figures import pdf_figures
    from mlperf_harness.results.contents.pictures import raster_figures, svg_figures

    with suppress(*MALFORMED):
        if are_raster:
            return raster_figures(first, second)
        return pdf_figures(first, second) if readers == {pdfs.pdf} else svg_figures(first, second)
    return None

"""Known metadata is passed over, and nothing can hide in it."""

import bz2
import lzma
import struct
import tarfile
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlperf_harness.results.contents import documents
from mlperf_harness.results.contents.digests import digests_of
from results.contents.files import (
    EARLY,
    LATE,
    cairo_pdf,
    chunk,
    events,
    gzipped,
    notebook,
    pdf,
    picture,
    svg,
    tarred,
    workbook,
    zipped,
)

A, B = {"a": b"one"}, {"a": b"two"}
TWO = [("a", b"one"), ("b", b"two")]
EPS = b"%!PS-Adobe-3.0 EPSF-3.0\n%%CreationDate: Fri Jan  2 10:11:12 2026\n%%EndComments\n(Loss) show\n"
XMP = b"4 0 obj\n<< /Type /Metadata >>\nstream\n<xmp:CreateDate>%b</xmp:CreateDate>\nendstream\nendobj\n"
STYLE = "<style>#m1f {fill: red}</style>"


def stamp(year):
    return chunk(b"tIME", struct.pack(">H5B", year, 1, 2, 3, 4, 5))


def field(tag, value):
    return struct.pack("<HH", tag, len(value)) + value


def warned(pid, line=3, stream=b"stderr"):
    text = f"/tmp/ipykernel_{pid}/123.py:{line}: RuntimeWarning: overflow\n"
    return notebook(printed=(text,)).replace(b"stdout", stream)


def passed_over(first, second):
    """The kinds of metadata in which two files differ, or None if their content does."""
    assert first != second
    name = "a.ipynb" if first.startswith(b"{") else "a"
    theirs, ours = digests_of(name, memoryview(first)), digests_of(name, memoryview(second))
    return ", ".join(theirs.differing_metadata(ours)) if theirs.content == ours.content else None


EQUAL = {
    "zip": (zipped(A), zipped(A, 2027), "zip times"),
    "stored zip": (*(zipped(A, year, zipfile.ZIP_STORED) for year in (2026, 2027)), "zip times"),
    "streamed zip": (*(zipped(TWO, year, streamed=True) for year in (2026, 2027)), "zip times"),
    "zip64": (*(zipped(TWO, year, wide=True, streamed=True) for year in (2026, 2027)), "zip times"),
    "Info-ZIP": (*(zipped(A, extra=field(0x5455, time)) for time in (b"\1abcd", b"\1efgh")), "zip times"),
    "figures in a zip": (zipped({"a": svg()}), zipped({"a": svg(date=LATE)}), "SVG date"),
    "torch's folder": (*(zipped({f"m-2026010{n}/data.pkl": b"."}) for n in (1, 2)), "the time in its name"),
    "xlsx": (workbook(), workbook(LATE, 2027), "document dates, zip times"),
    "gzip": (gzipped(b"one"), gzipped(b"one", 2), "gzip time"),
    "gzip's name": (*(gzipped(b"one", name=f"2026-01-0{n}.csv") for n in (1, 2)), "the time in its name"),
    "tar.gz": (gzipped(tarred(A, mtime=1.5)), gzipped(tarred(A, mtime=22.25), 2), "gzip time, tar times"),
    "tar.xz": (*(lzma.compress(tarred(A, mtime=time), preset=0) for time in (1, 2)), "tar times"),
    "tar.bz2": (*(bz2.compress(tarred(A, mtime=time)) for time in (1, 2)), "tar times"),
    "GNU tar": (*(tarred({"a" * 200: b"one"}, tarfile.GNU_FORMAT, uid=n) for n in (0, 1000)), "file owners"),
    "png": (picture(stamp(2026)), picture(stamp(2027)), "PNG time"),
    "ImageMagick": (
        *(picture(chunk(b"tEXt", f"date:create\0{t}+00:00".encode())) for t in (EARLY, LATE)),
        "PNG time",
    ),
    "pdf": (pdf(), pdf("20270304131416", "cd" * 16), "PDF dates, PDF ids"),
    "cairo": (cairo_pdf(), cairo_pdf("20270304135946"), "PDF dates"),
    "xmp": (pdf() + XMP % EARLY.encode(), pdf() + XMP % LATE.encode(), "PDF dates"),
    "eps": (EPS, EPS.replace(b"Fri Jan  2 10:11:12 2026", b"Thu Mar 14 13:14:16 2027"), "PostScript date"),
    "svg": (svg(), svg(("m77aa", "p9"), date=LATE), "SVG date, SVG ids"),
    "swapped ids": (svg(), svg(("m2e", "m1f")), "SVG ids"),
    "notebook": (notebook(), notebook(LATE, "b2"), "cell ids, cell timings"),
    "papermill": (*(notebook(papermill={"duration": seconds}) for seconds in (1.5, 2)), "cell timings"),
    "printed in pieces": (notebook(), notebook(LATE, printed=("acc: ", "0.9\n")), "cell timings"),
    "a cell's warning": (warned(9), warned(14), "the kernel's process id"),
    "a cell's svg": (
        *(notebook(shown={"image/svg+xml": svg(ids).decode()}) for ids in ("qr", "rq")),
        "SVG ids",
    ),
    "tensorboard": (events(1.5), events(2.5), "TensorBoard times"),
}
DIFFERENT = {
    "the line of a warning": (warned(9), warned(9, 4)),
    "a printed process id": (warned(9, stream=b"stdout"), warned(14, stream=b"stdout")),
    "a member": (zipped(A), zipped(B, 2027)),
    "a member's name": (zipped(A), zipped({"b": b"one"})),
    "the order of members": (zipped(TWO), zipped(TWO[::-1])),
    "a second member of one name": (
        zipped([("a", b"x"), ("a", b"one")]),
        zipped([("a", b"y"), ("a", b"one")]),
    ),
    "a zip's comment": (zipped(A, comment=b"x"), zipped(A, comment=b"y")),
    "bytes after a zip": (zipped(A) + b"x", zipped(A) + b"y"),
    "an unknown field": (zipped(A, extra=field(7, b"x")), zipped(A, extra=field(7, b"y"))),
    "a long field of times": (
        zipped(A, extra=field(0x5455, b"x" * 99)),
        zipped(A, extra=field(0x5455, b"y" * 99)),
    ),
    "a date in a cell": (workbook(cell=EARLY), workbook(cell=LATE)),
    "words for a date": (workbook("acc 0.9"), workbook("acc 0.8")),
    "a second gzip stream": (gzipped(b"one") + gzipped(b"x"), gzipped(b"one") + gzipped(b"y")),
    "bytes after a gzip": (gzipped(b"one"), gzipped(b"one") + b"\0"),
    "gzip's name": (gzipped(b"one", name="model-100"), gzipped(b"one", name="model-200")),
    "a tar's member": (gzipped(tarred(A)), gzipped(tarred(B))),
    "a tar's modes": (tarred(A, mode=0o644), tarred(A, mode=0o755)),
    "bytes after a tar": (tarred(A) + b"x", tarred(A) + b"y"),
    "a pixel": (picture(stamp(2026)), picture(stamp(2027), dots=[(1, 1)])),
    "a PNG's text": (*(picture(chunk(b"tEXt", f"Title\0{time}".encode())) for time in (EARLY, LATE)),),
    "words for a PNG's time": (
        *(picture(chunk(b"tEXt", b"Creation Time\0" + word)) for word in (b"x", b"y")),
    ),
    "bytes after a PNG": (picture(), picture() + stamp(2026)),
    "a date that a PDF draws": (*(pdf(drawing=f"(/CreationDate (D:2026010{n})) Tj") for n in (1, 2)),),
    "a date in another object": (*(pdf() + b"9 0 obj (/ModDate (D:2026010%d)) endobj" % n for n in (1, 2)),),
    "cairo's title": (cairo_pdf(), cairo_pdf(title="Gain")),
    "a date in another of cairo's objects": (cairo_pdf(), cairo_pdf(note="D:20260102")),
    "an offset in cairo's index": (cairo_pdf(), cairo_pdf(shift=1)),
    "a PDF's title": (pdf(), pdf(title="Gain")),
    "the key of an encrypted PDF": (*(pdf(identity=key, trailer="/Encrypt 5 0 R") for key in ("ab", "cd")),),
    "a date past the EPS header": (*(EPS + b"%%%%CreationDate: 2026-01-0%d\n" % n for n in (1, 2)),),
    "a date that an SVG shows": (svg(text=EARLY), svg(text=LATE)),
    "a date element in its text": (*(svg(text=f"<dc:date>{time}</dc:date>") for time in (EARLY, LATE)),),
    "an id that an SVG shows": (svg(text='url(#m1f) id="m1f"'), svg(("q", "m2e"), text='url(#q) id="q"')),
    "two ids made one": (svg(), svg(("q", "q"))),
    "references that swap": (svg(), svg(uses=("m2e", "m1f"))),
    "a reference to nothing": (svg(), svg(("q", "m2e"), ("m1f", "m2e"))),
    "an id that a style names": (svg(more=STYLE), svg(("q", "m2e"), more=STYLE)),
    "an id that a selector fits": (
        *(svg(ids, more="<style>[id^=q] {}</style>") for ids in (("q1", "r"), ("s1", "r"))),
    ),
    "a cell's output": (notebook(), notebook(LATE, printed=("acc: 0.8\n",))),
    "a time that a cell prints": (notebook(printed=(EARLY,)), notebook(printed=(LATE,))),
    "a cell's source": (notebook(), notebook(source="cheat()")),
    "a cell's tags": (notebook(), notebook(tags=["hide"])),
    "words for a timing": (notebook("acc 0.9"), notebook("acc 0.8")),
    "a cell's late digits": (notebook(x=0.5), notebook(x=0.5).replace(b"0.5", b"0.50000000000000000001")),
    "a key given twice": (notebook(), notebook().replace(b'"source"', b'"source": "x", "source"')),
    "a logged value": (events(1.5), events(2.5, b"\x10\x02")),
    "a record's checksum": (events(1.5), events(1.5)[:-1] + b"?"),
    "a date in plain text": (EARLY.encode(), LATE.encode()),
}


@pytest.mark.parametrize("case", EQUAL)
def test_files_that_differ_only_in_known_metadata_are_equal(case):
    first, second, kinds = EQUAL[case]
    assert passed_over(first, second) == kinds


@pytest.mark.parametrize("case", DIFFERENT)
def test_anything_else_is_a_difference(case):
    assert passed_over(*DIFFERENT[case]) is None


def test_tensorboards_checksum_is_the_masked_crc32c():
    crc = 0xE3069283  # the published check value of CRC-32C
    masked = ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32
    assert documents._record_checksum(b"123456789") == struct.pack("<I", masked)


@pytest.mark.parametrize(
    ("file", "free"),
    [
        (zipped(TWO, method=zipfile.ZIP_STORED), 16),  # each member's time, which is there twice
        (zipped(TWO, method=zipfile.ZIP_STORED, streamed=True, wide=True), 16),
        (gzipped(b"one", level=0), 4),
        (tarred(A)[:1536], 0),  # its header has a checksum
        (picture(stamp(2026)), 0),
    ],
    ids=["zip", "zip64", "gzip", "tar", "png"],
)
def test_no_byte_but_those_of_a_time_can_change_unseen(file, free):
    changed = (file[:at] + bytes([file[at] ^ 1]) + file[at + 1 :] for at in range(len(file)))
    assert sum(passed_over(file, other) is not None for other in changed) == free


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.sampled_from([case[0] for case in EQUAL.values()]),
    st.integers(0),
    st.integers(0, 9),
    st.binary(max_size=9),
)
def test_a_damaged_file_is_never_an_error_and_is_equal_only_for_a_stated_reason(file, at, length, put):
    damaged = file[: at % len(file)] + put + file[at % len(file) + length :]
    assert damaged == file or passed_over(file, damaged) != ""

"""Small files of each format, of which a test changes one thing."""

import gzip
import hashlib
import io
import json
import struct
import tarfile
import warnings
import zipfile
import zlib
from types import SimpleNamespace

import numpy as np
from PIL import Image

from mlperf_harness.results.contents import documents
from mlperf_harness.results.contents.compare import compare_outputs

EARLY, LATE = "2026-01-02T10:11:12", "2027-03-04T13:14:16"


def compare_written(folder, first, second):
    """Compare two runs that wrote these bytes, by name. Of a run, only its outputs matter here."""
    runs = []
    for side, outputs in (("original", first), ("rerun", second)):
        for name, data in outputs.items():
            (path := folder / side / "outputs" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        digests = {name: hashlib.sha256(data).hexdigest() for name, data in outputs.items()}
        runs.append(SimpleNamespace(folder=folder / side, outputs=digests, withheld=()))
    return compare_outputs(*runs)


class _Pipe(io.BytesIO):
    """zipfile cannot seek in it, and so puts each member's sizes behind the member."""

    def seek(self, *_):
        raise OSError


def zipped(
    members, year=2026, method=zipfile.ZIP_DEFLATED, comment=b"", streamed=False, wide=False, extra=b""
):
    file = _Pipe() if streamed else io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive, warnings.catch_warnings(action="ignore"):
        archive.comment = comment
        for name, content in members.items() if isinstance(members, dict) else members:
            entry = zipfile.ZipInfo(name, (year, 1, 2, 3, 4, 6))
            entry.compress_type, entry.extra = method, extra
            with archive.open(entry, "w", force_zip64=wide) as member:
                member.write(content)
    return file.getvalue()


def gzipped(content, time=1, name="", level=9):
    file = io.BytesIO()
    with gzip.GzipFile(name, "wb", level, file, time) as stream:
        stream.write(content)
    return file.getvalue()


def tarred(members, form=tarfile.PAX_FORMAT, **fields):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=form) as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name).replace(**fields)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return file.getvalue()


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def picture(*extra, dots=(), size=(40, 25), form="PNG"):
    drawn, file = Image.new("RGB", size, "white"), io.BytesIO()
    for dot in dots:
        drawn.putpixel(dot, (0, 0, 0))
    drawn.save(file, form)
    return file.getvalue()[:33] + b"".join(extra) + file.getvalue()[33:]


def pdf(date="20260102101112", identity="ab" * 16, drawing="(Loss) Tj", title="Loss", trailer=""):
    return (
        f"%PDF-1.4\n1 0 obj\n<< /Type /Catalog >>\nendobj\n2 0 obj\n<< /Length {len(drawing)} >>\nstream\n{drawing}\n"
        f"endstream\nendobj\n3 0 obj\n<< /Title ({title}) /CreationDate (D:{date}Z) >>\nendobj\n"
        f"trailer\n<< /Root 1 0 R /Info 3 0 R /ID [<{identity}> <{identity}>] {trailer}>>\n%%EOF\n"
    ).encode()


def cairo_pdf(date="20260101111111", title="Loss", note="D:20260101", shift=0):
    """A PDF that ends as cairo 1.18 ends one. `shift` falsifies an offset in its index."""
    other = f"<< /ModDate ({note}) >>\n"
    header = f"5 0\n6 {len(other)}\n"
    packed = zlib.compress(f"{header}{other}<< /Title ({title}) /CreationDate (D:{date}Z) >>\n".encode())
    file = b"%%PDF-1.7\n1 0 obj\n<< /Type /ObjStm\n   /Length 2 0 R\n   /N 2\n   /First %d\n" % len(header)
    file += b"   /Filter /FlateDecode\n>>\nstream\n%b\nendstream\nendobj\n" % packed
    offsets = [9, len(file) + shift]
    file += b"2 0 obj\n   %d\nendobj\n" % len(packed)
    entries = zlib.compress(b"".join(struct.pack(">BHH", 1, at, 0) for at in [*offsets, len(file)]))
    index = b"3 0 obj\n<< /Type /XRef\n   /Length %d\n   /Filter /FlateDecode\n   /Size 7\n" % len(entries)
    index += b"   /W [1 2 2]\n   /Root 5 0 R\n   /Info 6 0 R\n>>\nstream\n%b\nendstream\nendobj\n" % entries
    return file + index + b"startxref\n%d\n%%%%EOF\n" % len(file)


def svg(ids=("m1f", "m2e"), uses=None, date=EARLY, text="Loss", more=""):
    uses = uses or ids
    return (
        '<?xml version="1.0"?>\n<svg xmlns="http://www.w3.org/2000/svg" xmlns:dc="dc" width="80" height="50">\n'
        f"<metadata><dc:date>{date}</dc:date></metadata>\n"
        f'<defs><path id="{ids[0]}" d="M0 0h9v9z"/><clipPath id="{ids[1]}"><path d="M0 0h5v5z"/></clipPath></defs>\n'
        f'<use href="#{uses[0]}" clip-path="url(#{uses[1]})"/>\n<text y="30">{text}</text>{more}\n</svg>\n'
    ).encode()


def notebook(time=EARLY, identity="a1", printed=("acc: 0.9\n",), source="train()", shown=None, **metadata):
    outputs = [{"output_type": "stream", "name": "stdout", "text": [text]} for text in printed]
    outputs += [{"output_type": "display_data", "metadata": {}, "data": shown}] if shown else []
    metadata = {"execution": {"iopub.status.busy": time}} | metadata
    cell = {"cell_type": "code", "id": identity, "metadata": metadata, "source": [source], "outputs": outputs}
    return json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4}, indent=1).encode()


def workbook(date=EARLY, year=2026, cell="0.9"):
    core = f'<p><dcterms:created xsi:type="dcterms:W3CDTF">{date}Z</dcterms:created></p>'
    return zipped({"docProps/core.xml": core.encode(), "xl/sheet1.xml": f"<v>{cell}</v>".encode()}, year)


def events(time, value=b"\x10\x01"):
    records = [b"\x09" + struct.pack("<d", time) + rest for rest in (b"\x1a\x0dbrain.Event:2", value)]
    checksum = documents._record_checksum
    sizes = [struct.pack("<Q", len(record)) for record in records]
    return b"".join(
        n + checksum(n) + record + checksum(record) for n, record in zip(sizes, records, strict=True)
    )


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def safetensors(**tensors):
    header, body = {}, b""
    for name, (kind, array) in tensors.items():
        offsets = [len(body), len(body) + array.nbytes]
        header[name] = {"dtype": kind, "shape": array.shape, "data_offsets": offsets}
        body += array.tobytes()
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + body

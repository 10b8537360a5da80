"""Choose a file's reader, and hash its content apart from its metadata."""

import lzma
import re
import struct
import tarfile
import tokenize
import zlib
from collections import defaultdict
from dataclasses import dataclass

from blake3 import blake3

from mlperf_harness.results.contents import (
    archives,
    documents,
    notebooks,
    old_checkpoints,
    pdfs,
    r_objects,
    searches,
)
from mlperf_harness.results.contents.pieces import ARCHIVE_DEPTH, Member, Metadata, Reader

MALFORMED = (
    *(ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError, EOFError, OSError),
    *(struct.error, zlib.error, lzma.LZMAError, tarfile.TarError, tokenize.TokenError, SyntaxError),
)
"""What parsing raises when a file is not what it seemed to be."""

_BY_START: tuple[tuple[bytes, Reader], ...] = (
    (rb"(?s).{257}ustar", archives.tar_file),
    (old_checkpoints.PLAIN_START, old_checkpoints.plain_checkpoint),
    (old_checkpoints.ZIP_START, old_checkpoints.zipped_checkpoint),
    (rb"PK\x03\x04", archives.zip_file),
    (rb"\x1f\x8b\x08", archives.gzip_file),
    (rb"BZh\d|\xfd7zXZ\0", archives.bzip2_or_xz),
    (rb"\x89PNG\r\n\x1a\n", documents.png),
    (r_objects.START, r_objects.r_file),
    (rb"%PDF-", pdfs.pdf),
    (rb"%!PS-Adobe", documents.postscript),
    (rb"(?s)(?:\xef\xbb\xbf)?(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE svg[^>]*>)*+<svg[\s>]", documents.svg),
    (rb"(?s).{23,40}brain\.Event:", documents.tensorboard_events),
)
_BY_NAME: tuple[tuple[str, Reader], ...] = (
    (r"docProps/core\.xml|meta\.xml", documents.office_properties),
    (r"data\.pkl", documents.checkpoint_index),
    (r".*\.(pkl|pickle|sav|p)", searches.pickled_search),
    (r".*\.ipynb", notebooks.notebook),
)
_FOLLOWS_THE_REST = {archives.COMPRESSION, notebooks.LAYOUT}


def reader_of(name: str, data: bytes | memoryview) -> Reader | None:
    """The reader that knows a file's metadata, going by its first bytes or else its name."""
    readers = [reader for start, reader in _BY_START if re.match(start, data[:4096])]
    readers += [reader for pattern, reader in _BY_NAME if re.fullmatch(pattern, name)]
    return readers[0] if readers else None


def inner_name(name: str, member: Member) -> str:
    return member.name or name.rpartition(".")[0]


@dataclass(frozen=True)
class Digests:
    content: str
    metadata: dict[str, bytes]
    """By kind."""

    def differing_metadata(self, other: "Digests") -> tuple[str, ...]:
        kinds = {kind for kind, _ in self.metadata.items() ^ other.metadata.items()}
        return tuple(sorted(kinds - _FOLLOWS_THE_REST or kinds))


def digests_of(name: str, data: memoryview, depth: int = 0) -> Digests:
    if depth <= ARCHIVE_DEPTH and (reader := reader_of(name, data)):
        try:
            return _read(reader, name, data, depth)
        except MALFORMED:
            pass
    plain = blake3(b"bytes\0")
    plain.update(data)
    return Digests(plain.hexdigest(), {})


def _read(reader: Reader, name: str, data: memoryview, depth: int) -> Digests:
    content = blake3(f"{reader.__name__}\0".encode())
    metadata: defaultdict[str, blake3] = defaultdict(blake3)
    for piece in reader(data):
        if isinstance(piece, Member):
            inner = digests_of(inner_name(name, piece), piece.load(), depth + 1)
            _add(content, inner.content.encode())
            for kind, digest in inner.metadata.items():
                _add(metadata[kind], digest)
        elif isinstance(piece, Metadata):
            _add(metadata[piece.kind], piece.value)
        else:
            _add(content, piece)
    return Digests(content.hexdigest(), {kind: found.digest() for kind, found in metadata.items()})


def _add(digest: blake3, piece: bytes | memoryview) -> None:
    """With its length, so that the places where metadata was cut out are part of the content."""
    digest.update(len(piece).to_bytes(8))
    digest.update(piece)

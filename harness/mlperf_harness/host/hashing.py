"""File digests, in constant memory."""

import hashlib
from pathlib import Path
from typing import IO

from blake3 import blake3

from mlperf_harness.formats.statement import FileDigest

CHUNK = 2**20
_LARGE = 16 * CHUNK
_PIECE = CHUNK // 8  # small enough to stay in the processor's cache from one digest to the next


def hash_stream(source: IO[bytes], copy_to: IO[bytes] | None = None, most: int = 2**63) -> FileDigest:
    """Both digests of a stream's first `most` bytes. A copy holds exactly the bytes that were hashed."""
    sha, blake, size = hashlib.sha256(), blake3(), 0
    while chunk := source.read(min(_PIECE, most - size)):
        sha.update(chunk)
        blake.update(chunk)
        size += len(chunk)
        if copy_to is not None:
            copy_to.write(chunk)
    return FileDigest(sha256=sha.hexdigest(), blake3=blake.hexdigest(), bytes=size)


def hash_file(path: Path) -> FileDigest:
    with path.open("rb") as source:
        return hash_stream(source)


def copy_file(source: Path, target: Path) -> FileDigest:
    target.parent.mkdir(parents=True, exist_ok=True)
    with source.open("rb") as reader, target.open("wb") as writer:
        return hash_stream(reader, writer)


def sha256_file(path: Path) -> str:
    with path.open("rb") as source:
        return hashlib.file_digest(source, "sha256").hexdigest()


def blake3_file(path: Path) -> str:
    """The fast digest, on every core, by which cached inputs are checked before each use."""
    threads = blake3.AUTO if path.stat().st_size > _LARGE else 1
    return blake3(max_threads=threads).update_mmap(path).hexdigest()

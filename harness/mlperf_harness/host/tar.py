"""The header of a tar entry in GNU format, with no owner. Digests of layers and of folders rest on its bytes."""

import functools
import tarfile


def tar_header(path: str, kind: bytes, mode: int, size: int = 0, target: str = "", date: int = 0) -> bytes:
    """The header of one tar entry, exactly as `tarfile` writes it.

    `tarfile` takes longer over a header than reading a small file does, so the usual cases are filled in here.
    """
    name, length = path.encode(errors="surrogateescape"), b"%011o" % size
    if kind != tarfile.REGTYPE or target or len(length) > 11:
        return _from_library(path, kind, mode, size, target, date)
    if len(name) <= 100:
        return _filled(kind, mode, date, name, length)
    # A longer name is the content of an entry of its own, which comes first.
    announcement = _filled(tarfile.GNUTYPE_LONGNAME, 0, 0, b"././@LongLink", b"%011o" % (len(name) + 1))
    padding = bytes(tarfile.BLOCKSIZE - len(name) % tarfile.BLOCKSIZE)
    return announcement + name + padding + _filled(kind, mode, date, name[:100], length)


def _from_library(path: str, kind: bytes, mode: int, size: int, target: str, date: int) -> bytes:
    entry = tarfile.TarInfo(path)
    entry.type, entry.mode, entry.size, entry.linkname, entry.mtime = kind, mode, size, target, date
    return entry.tobuf(tarfile.GNU_FORMAT, "utf-8")


@functools.cache
def _blank(kind: bytes, mode: int, date: int) -> tuple[bytes, int]:
    """A header with no name, and its checksum without the digits of the size."""
    blank = _from_library("", kind, mode, 0, "", date)
    return blank, int(blank[148:154], 8) - sum(blank[124:135])


def _filled(kind: bytes, mode: int, date: int, name: bytes, length: bytes) -> bytes:
    blank, rest = _blank(kind, mode, date)
    checksum = b"%06o" % (rest + sum(name) + sum(length))
    return b"".join((name.ljust(100, b"\0"), blank[100:124], length, blank[135:148], checksum, blank[154:]))

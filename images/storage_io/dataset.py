"""A dataset of random files on a real disk: written, read back with a checksum, and removed."""

import errno
import mmap
import os
import random
import shutil
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

BLOCK = 4096  # direct reads move whole blocks
WRITERS = 8


def check_disk(folder: Path, files: int, record_bytes: int) -> None:
    needed, free = files * (record_bytes + BLOCK), shutil.disk_usage(folder).free
    if needed > free:
        raise SystemExit(f"The dataset needs {needed >> 20:,} MiB of disk, and {free >> 20:,} MiB is free.")
    device = folder.stat().st_dev
    for mount in Path("/proc/self/mountinfo").read_bytes().splitlines():
        is_ours = mount.split()[2] == b"%d:%d" % (os.major(device), os.minor(device))
        if is_ours and mount.partition(b" - ")[2].startswith((b"tmpfs ", b"ramfs ")):
            raise SystemExit("The output folder is in memory (tmpfs). Choose one on a disk.")


@contextmanager
def written(folder: Path, files: int, record_bytes: int, seed: int) -> Iterator[dict[Path, int]]:
    """Each file with the checksum of what was written to it. The files last as long as the block."""

    def write(path: Path) -> int:
        record = random.Random(f"{seed} {path.name}").randbytes(record_bytes)  # no disk can compress it
        with path.open("wb") as file:
            file.write(record)
            file.flush()
            os.fdatasync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)  # training starts with a cold cache
        return zlib.crc32(record)

    paths = [folder / f"{index:07}.bin" for index in range(files)]
    try:
        folder.mkdir()
        checksums: dict[Path, int] = {}
        with ThreadPoolExecutor(WRITERS) as writers:
            for first in range(0, files, 256):  # queued work takes memory, of which there is little
                some = paths[first : first + 256]
                checksums.update(zip(some, writers.map(write, some), strict=True))
        yield checksums
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def read(path: Path, record_bytes: int, direct: bool) -> int:
    """The checksum of a file. A direct read goes past the page cache, into a buffer that starts a page."""
    try:
        descriptor = os.open(path, os.O_RDONLY | (os.O_DIRECT if direct else 0))
    except OSError as error:
        if error.errno == errno.EINVAL:
            raise SystemExit(
                "This file system has no direct reads. Use an engine that limits memory."
            ) from error
        raise
    try:
        # One block more than the record, so that a file that grew is noticed too.
        with mmap.mmap(-1, (record_bytes // BLOCK + 1) * BLOCK, mmap.MAP_PRIVATE) as buffer:
            size = os.readv(descriptor, [buffer])
            return zlib.crc32(memoryview(buffer)[:size])
    finally:
        os.close(descriptor)

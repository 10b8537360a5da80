"""Keep the host's paths out of a container's logs.

Linux tells a process where each of its mounts comes from (/proc/self/mountinfo), and the cache's
path usually holds the user's name. So each engine replaces such paths in what a container prints.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from mlperf_harness.containers.engine import Listener

STAND_IN = b"/host"


@contextmanager
def hiding(folders: Iterable[Path], listener: Listener) -> Iterator[Listener]:
    """A listener that passes output on to `listener`, with the folders' paths replaced."""
    secrets = host_spellings(folders)
    out, err = Redactor(secrets, listener.stdout), Redactor(secrets, listener.stderr)
    try:
        yield replace(listener, stdout=out.write, stderr=err.write)
    finally:
        out.flush()
        err.flush()


def host_spellings(folders: Iterable[Path]) -> set[bytes]:
    """Each way in which a program in a container could write the paths of these folders."""
    mounts = ""
    with suppress(OSError):  # macOS has no such file
        mounts = os.fsdecode(Path("/proc/self/mountinfo").read_bytes())
    names = {name for folder in folders for name in visible_names(folder, mounts)}
    return {spelling for name in names for spelling in _spellings(name)}


def visible_names(folder: Path, mountinfo: str) -> set[str]:
    """What a container may be told about a folder, given the host's table of mounts.

    It sees the path within the file system: /alice/.cache, if /home is a disk of its own. It also
    sees that file system's source, such as server:/export/alice.
    """
    real = folder.resolve()
    paths, sources = {str(folder), str(real)}, set()
    holders = []
    for line in mountinfo.splitlines():
        fields = [re.sub(r"\\([0-7]{3})", lambda m: chr(int(m[1], 8)), field) for field in line.split(" ")]
        if real.is_relative_to(fields[4]):
            holders.append((fields[4], fields[3], fields[fields.index("-") + 2]))
    if holders:
        point, root, source = max(reversed(holders), key=lambda holder: len(holder[0]))
        paths |= {str(PurePosixPath(root) / real.relative_to(point)), root}  # btrfs prints `root` alone too
        if "/" in source and not source.startswith("/dev/"):
            sources.add(source)
    # A path of one part, such as /mlperf-edu, could be any text that a program prints.
    return {path for path in paths if path.count("/") > 1} | sources


def _spellings(name: str) -> Iterator[bytes]:
    """As it is and as the kernel escapes it, and each of those inside a JSON or Python string."""
    for text in (name, re.sub(r"[ \t\n\\]", lambda m: f"\\{ord(m[0]):03o}", name)):
        for spelling in (text, json.dumps(text)[1:-1], repr(text)[1:-1], repr(os.fsencode(text))[2:-1]):
            yield os.fsencode(spelling)


class Redactor:
    """Replaces secrets in a stream, wherever its chunks end. It delays only what may begin a secret."""

    def __init__(self, secrets: Iterable[bytes], sink: Callable[[bytes], None]) -> None:
        longest_first = sorted(secrets, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, longest_first)) or b"(?!)")
        self._beginnings = {secret[:end] for secret in longest_first for end in range(1, len(secret))}
        self._reach = max(map(len, self._beginnings), default=0)
        self._sink, self._held = sink, b""

    def write(self, chunk: bytes) -> None:
        text, pieces, done = self._held + chunk, [], 0
        tail = range(max(0, len(text) - self._reach), len(text))
        undecided = [start for start in tail if text[start:] in self._beginnings] + [len(text)]
        for match in self._pattern.finditer(text):
            if any(done <= start <= match.start() for start in undecided):
                break
            pieces += [text[done : match.start()], STAND_IN]
            done = match.end()
        cut = next(start for start in undecided if start >= done)
        self._held = text[cut:]
        if ready := b"".join([*pieces, text[done:cut]]):
            self._sink(ready)

    def flush(self) -> None:
        held, self._held = self._held, b""
        if held:
            self._sink(self._pattern.sub(STAND_IN, held))

"""Files in the cache, named by their SHA-256.

A file enters only with digests that were computed from its bytes. Its BLAKE3 is kept beside it, and
is checked again before each use, so a digest that a run records is that of the bytes it read.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mlperf_harness.formats.statement import FileDigest
from mlperf_harness.host.console import say
from mlperf_harness.host.hashing import blake3_file
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.leases import GROWN, hold
from mlperf_harness.host.scratch import write_file


def hashes_in(folder: Path) -> list[str]:
    """The names in a folder of the cache that are hashes, in order."""
    return sorted(name for name in os.listdir(folder) if len(name) == 64) if folder.is_dir() else []  # noqa: PTH208


@dataclass(frozen=True)
class Store:
    kind: str
    can_be_remade: bool = True
    """If not, trimming the cache drops only the files that `note_download` was told of."""

    @property
    def folder(self) -> Path:
        return cache_dir() / self.kind

    def path(self, sha256: str) -> Path:
        return self.folder / sha256

    def has(self, sha256: str) -> bool:
        """Whether the cache holds a file. If it does, the file stays for as long as this process lives."""
        if self.can_be_remade or self._download_note(sha256).exists():
            hold(self.path(sha256), self._note(sha256))
        return self.path(sha256).is_file() and self._note(sha256).is_file()

    def checked(self, sha256: str) -> FileDigest | None:
        """The digests of a cached file, after rehashing it. A damaged file is dropped."""
        if not self.has(sha256):
            return None
        path = self.path(sha256)
        blake3 = blake3_file(path)
        if self._note(sha256).read_bytes() != f"{sha256} {blake3}".encode():
            say(f"The cached file {self.kind}/{sha256[:12]} is damaged: its hash changed. Replacing it.")
            self.remove(sha256)
            return None
        return FileDigest(sha256=sha256, blake3=blake3, bytes=path.stat().st_size)

    def add(self, draft: Path, digest: FileDigest) -> None:
        """Move in a file from the cache's scratch space."""
        if self.can_be_remade:
            hold(self.path(digest.sha256))
        if not self.path(digest.sha256).exists():
            GROWN.set()
        write_file(self._note(digest.sha256), f"{digest.sha256} {digest.blake3}")
        draft.chmod(0o444)
        draft.replace(self.path(digest.sha256))

    def remove(self, sha256: str) -> None:
        self.path(sha256).unlink(missing_ok=True)
        self._note(sha256).unlink(missing_ok=True)
        self._download_note(sha256).unlink(missing_ok=True)

    def note_download(self, sha256: str) -> None:
        """Record that a file came from an address, and so can be fetched again."""
        if not self.can_be_remade:
            hold(self.path(sha256))
            self._download_note(sha256).parent.mkdir(exist_ok=True)
            self._download_note(sha256).touch()

    def downloaded(self) -> list[str]:
        return hashes_in(self.folder / "downloaded")

    def last_use(self, sha256: str) -> int:
        return self._note(sha256).stat().st_mtime_ns

    def __iter__(self) -> Iterator[str]:
        return iter(hashes_in(self.folder))

    def _note(self, sha256: str) -> Path:
        return self.folder / f"{sha256}.blake3"

    def _download_note(self, sha256: str) -> Path:
        return self.folder / "downloaded" / sha256


DATA = Store("data", can_be_remade=False)
PACKAGES = Store("packages")
LAYERS = Store("layers")

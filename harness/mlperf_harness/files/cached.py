"""A folder in the cache that is made once, and checked against its stamp before each use."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mlperf_harness.console import say
from mlperf_harness.files.scratch import cache_lock, scratch
from mlperf_harness.home import cache_dir


@dataclass(frozen=True)
class CachedFolders:
    kind: str
    stamp: Callable[[Path], str]
    """Gives another value whenever a folder has changed."""

    @property
    def folder(self) -> Path:
        return cache_dir() / self.kind

    def is_intact(self, entry: Path) -> bool:
        try:
            return (entry / "stamp").read_bytes() == self.stamp(entry / "root").encode()
        except OSError:
            return False

    def get(self, digest: str, what: str, make: Callable[[Path], None]) -> Path:
        """`make` creates and fills the folder that it is given."""
        entry = self.folder / digest.removeprefix("sha256:")
        with cache_lock(f"{self.kind}-{digest}", f"making the {what}"):
            if not self.is_intact(entry):
                with scratch() as work:
                    if entry.exists():
                        say(f"The {what} is damaged: it changed on disk. Making it again.")
                        entry.rename(work / "damaged")
                    (work / "new").mkdir()
                    make(work / "new/root")
                    (work / "new/stamp").write_text(self.stamp(work / "new/root"))
                    self.folder.mkdir(exist_ok=True)
                    (work / "new").rename(entry)
        return entry / "root"

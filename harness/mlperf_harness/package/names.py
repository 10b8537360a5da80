"""Find an author's name in their own files, before a package is sent out as anonymous."""

import mmap
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

from mlperf_harness.package.bag import Content

_LARGEST_SEARCHED = 2**28


def own_names() -> list[str]:
    """The home folder, and git's name and address. A bare user name would match too many words."""
    names = [f"{Path.home()}/"] if Path.home() not in (Path("/"), Path("/tmp")) else []
    if shutil.which("git"):
        name, address = (
            subprocess.run(["git", "config", key], capture_output=True, text=True, check=False).stdout.strip()
            for key in ("user.name", "user.email")
        )
        names += [text for text, mark in ((name, " "), (address, "@")) if mark in text]
    return names


def giveaways(payload: Mapping[str, Content], names: list[str]) -> Iterator[str]:
    for file, path in payload.items():
        if isinstance(path, Path) and 0 < path.stat().st_size <= _LARGEST_SEARCHED:
            with path.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content:
                yield from (f"{file} holds {name!r}" for name in names if content.find(name.encode()) >= 0)

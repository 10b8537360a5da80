"""A project folder as a requirement, such as `-e .`: which files it holds, and when its wheel is stale."""

import re
from pathlib import Path

from mlperf_harness.formats.base import value_digest
from mlperf_harness.formats.lock import Source
from mlperf_harness.host.hashing import sha256_file
from mlperf_harness.registry.code import select_code
from mlperf_harness.registry.readers.request import SpecRequest

BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_READ_BY_A_BUILD = re.compile(
    r".*\.(pyx|pxd|pxi|tp|c|cc|cpp|cxx|h|hh|hpp|f|f90|rs|cmake|in)"
    r"|(.*/)?(CMakeLists\.txt|meson\.build|Cargo\.toml)|.*requirements.*\.txt"
)


def is_project(folder: Path) -> bool:
    return any((folder / name).is_file() for name in BUILD_FILES)


def folder_files(folder: Path, request: SpecRequest) -> dict[str, Path]:
    """What a build may see. It leaves out what the workload's code does, such as secrets and ignored files."""
    return select_code([folder.resolve()], request.not_code).sources


def place_in_code(folder: Path, request: SpecRequest) -> str | None:
    """Where a run finds a folder, relative to its code. None if the code does not hold it."""
    for root in request.code:
        if folder.resolve().is_relative_to(root):
            top = root if len(request.code) == 1 else root.parent
            return folder.resolve().relative_to(top).as_posix()
    return None


def folder_source(folder: Path, request: SpecRequest) -> Source:
    """Describe a local project's folder as a source, with a digest of the files that its build depends on.

    A run imports Python files from its own code, so editing one of those leaves the lock fresh.
    """
    files, place = folder_files(folder, request), place_in_code(folder, request)
    if place is not None:
        settings = b"".join(files[name].read_bytes() for name in BUILD_FILES if name in files)
        mentioned = set(re.findall(r"[\w./-]+", settings.decode(errors="replace")))
        files = {
            name: path
            for name, path in files.items()
            if name in BUILD_FILES
            or _READ_BY_A_BUILD.fullmatch(name)
            or (name in mentioned and not name.upper().startswith(("README", "LICENSE", "CHANGE")))
        }
    content = value_digest({name: sha256_file(path) for name, path in files.items()})
    return Source(content=content, in_code=place)

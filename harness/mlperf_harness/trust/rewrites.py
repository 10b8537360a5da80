"""Find the sealed files that a step read, and those that it then rewrote or deleted.

Such a file carries state from an earlier run into this one: a script that resumes from its own last
checkpoint scores well without training at all. Overwriting a file without reading it is harmless.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from mlperf_harness.trust.stored_models import is_source

_EXECUTED_IN_PLACE = (".ipynb",)
_READING = {"read", "unpacked", "updated"}
_WRITTEN_UP = re.compile(
    r"(?<![a-z])(runs?|results?|outputs?|metrics|scores)(?![a-z]).*\.(ya?ml|toml|md|tex)$"
)
"""Types that are source as a rule, and results under such a name."""
_ARCHIVE = re.compile(r"(?i)\.(7z|bz2|gz|rar|tar|t[bgx]z2?|xz|zip|zst)$")
_HDF5_TYPES = (".h5", ".hdf5", ".hdf", ".h5ad", ".nc", ".nc4", ".mat", ".loom")


@dataclass(frozen=True)
class FileUse:
    """One thing that a step did to a file while that file still held sealed content."""

    kind: str
    """`read`, `copied`, `packed`, `unpacked`, `extended`, `emptied`, `touched`, or `updated` (read and write)."""
    name: str
    """The name under which the file was sealed, even if the step had moved it."""
    date: int = 0
    """When the step first did this, on the clock that dates files."""


@dataclass(frozen=True)
class RewrittenFile:
    """A sealed file whose name the step left a new or changed file under, or that it deleted."""

    name: str
    was_empty: bool
    has_same_bytes: bool
    is_deleted: bool = False


def files_read(uses: Iterable[FileUse]) -> set[str]:
    """The files, other than source, whose sealed content the step took in. Each may hold an old result."""
    names = {use.name for use in uses if use.kind in {*_READING, "copied"}}
    return {name for name in names if not is_source(name) or _WRITTEN_UP.search(name.lower())}


def varied_first(names: Iterable[str]) -> list[str]:
    """Order file names so that one of each folder and type comes before any second.

    When the list is cut short, many data files then cannot crowd out one model.
    """
    seen: Counter[tuple[str, str]] = Counter()
    rank = {}
    for name in sorted(set(names)):
        folder, _, file = name.rpartition("/")
        kind = folder, file.rpartition(".")[2] if "." in file else ""
        seen[kind] += 1
        rank[name] = seen[kind]
    return sorted(rank, key=rank.__getitem__)


def first_opened(uses: Iterable[FileUse]) -> dict[str, int]:
    """When each sealed file was first opened in a way that could carry its content into an output.

    A file that is not listed was at most written over.
    """
    newest_first = sorted(uses, key=lambda use: -use.date)
    return {use.name: use.date for use in newest_first if use.kind != "emptied"}


def may_have_unpacked(uses: Iterable[FileUse], data_files: Iterable[str]) -> bool:
    """Whether a step had an archive. If it had none, an output with an early date got that date on purpose."""
    return any(use.kind == "unpacked" or _ARCHIVE.search(use.name) for use in uses) or any(
        map(_ARCHIVE.search, data_files)
    )


def read_then_rewritten(uses: Iterable[FileUse], rewritten: Iterable[RewrittenFile]) -> list[str]:
    """The names of the files for which a run must fail.

    Writing the same bytes back is no excuse, since that is what resuming a finished training does.
    """
    kinds: dict[str, set[str]] = {}
    for use in uses:
        kinds.setdefault(use.name, set()).add(use.kind)
    return sorted(file.name for file in rewritten if _carries_state(file, kinds.get(file.name, set())))


def _carries_state(file: RewrittenFile, kinds: set[str]) -> bool:
    if file.was_empty or file.name.lower().endswith(_EXECUTED_IN_PLACE):
        return False
    if ".egg-info/" in file.name:
        return False  # setuptools reads and rewrites its own records whenever it runs
    if file.is_deleted:  # gunzip deletes what it unpacks, and a build may tidy its sources away
        return bool(kinds & {"read", "updated"}) and not is_source(file.name)
    if file.has_same_bytes and "touched" in kinds and kinds.isdisjoint({"updated", "extended", "emptied"}):
        return False  # `touch` changed only its date
    if file.name.lower().endswith(_HDF5_TYPES) and kinds - {"copied", "packed"} == {"updated", "emptied"}:
        return False  # before HDF5 empties a file, it opens it to see whether it is in use
    return bool(kinds & _READING)

"""Find the sealed files that a step read and then rewrote.

Such a file carries state from an earlier run into this one: a script that resumes from its own last
checkpoint scores well without training at all. Overwriting a file without reading it is harmless.
"""

from collections.abc import Iterable
from dataclasses import dataclass

_EXECUTED_IN_PLACE = (".ipynb",)
_HDF5_TYPES = (".h5", ".hdf5", ".hdf", ".h5ad", ".nc", ".nc4", ".mat", ".loom")


@dataclass(frozen=True)
class FileUse:
    """One thing that a step did to a file while that file still held sealed content."""

    kind: str
    """`read`, `updated` (opened to read and write), `extended`, `emptied` or `touched`."""
    name: str
    """The name under which the file was sealed, even if the step had moved it."""


@dataclass(frozen=True)
class RewrittenFile:
    """A sealed file whose name the step left a new or changed file under."""

    name: str
    was_empty: bool
    has_same_bytes: bool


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
    if file.has_same_bytes and kinds <= {"read", "touched"} and "touched" in kinds:
        return False  # `touch` changed only its date
    if file.name.lower().endswith(_HDF5_TYPES) and kinds == {"updated", "emptied"}:
        return False  # before HDF5 empties a file, it opens it to see whether it is in use
    return "read" in kinds or "updated" in kinds

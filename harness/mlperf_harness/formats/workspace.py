"""Where a `command` runs, and what it finds around its code."""

import posixpath
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from mlperf_harness.formats.base import Digest, Model, RelativePath, relative_path

PARENT = "_parent"
"""Stands for `..` in a stored path, so that `../data` is kept as `_parent/data`."""
MOST_PARENTS = 4
UNTIMED = "_untimed"
"""The folder of outputs in which the host keeps a copy of each file of `timings`, without them."""

GitCommit = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")]
ParentFolders = Annotated[int, Field(ge=0, le=MOST_PARENTS)]


def stored_path(path: str) -> str:
    """Spell a path that may start with `../` as a recipe does."""
    parts = path.split("/")
    ups = next((index for index, part in enumerate(parts) if part != ".."), len(parts))
    if ups == len(parts) or ups > MOST_PARENTS:
        raise ValueError(f"{path!r} must name something at most {MOST_PARENTS} folders up")
    return relative_path("/".join([PARENT] * ups + parts[ups:]))


def parents_of(stored: str) -> int:
    """How many folders above the code a stored path lies."""
    parts = stored.split("/")
    return next((index for index, part in enumerate(parts) if part != PARENT), len(parts))


def _tidied(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return None if (tidy := posixpath.normpath(value)) == "." else tidy


WorkingPath = Annotated[str, AfterValidator(stored_path)]
TimingPatterns = dict[RelativePath, Annotated[str, StringConstraints(min_length=1, max_length=2000)]]
Workdir = Annotated[RelativePath | None, BeforeValidator(_tidied)]


class Checkout(Model):
    """The git commit that the code was taken from."""

    commit: GitCommit
    clean: bool
    """Whether git tracked every sealed file, and no tracked file of the code had changed since the commit."""


class StatedCheckout(Model):
    """The commit that a project was unpacked from, which it has no repository to ask for."""

    commit: GitCommit
    code: Digest | None = None
    """The digest of the code that the commit holds. Any other code counts as changed."""


class PrintedOutput(Model):
    """An output that the host makes from what a command prints on standard output."""

    file: RelativePath
    ignore: str | None = Field(None, max_length=1000)
    """A regular expression for the text to leave out, such as timings."""
    weights: bool = False
    """Whether the digests of the weights that the run logged follow the text."""


class AddedPackages(Model):
    """What an environment needs besides the packages that its file names."""

    pip: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()

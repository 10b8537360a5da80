"""Markdown in which text is never markup."""

import re
from collections.abc import Iterable, Sequence

from mlperf_harness.host.console import printable

_MARKUP = re.compile(
    r"""[\\`*_\[\]<>|~&#$@]
    | ^[-+=] | :(?=//) | (?<=www)\.  # a list or a heading's underline, and bare links
    """,
    re.VERBOSE | re.IGNORECASE,
)
_NUMBERED_LIST = re.compile(r"^(\d+)([.)])(?= |$)")


def escape(text: str) -> str:
    """One line that reads as `text` in a paragraph, a heading or a table's cell."""
    line = " ".join(printable(text).split())
    return _NUMBERED_LIST.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", line))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table, with every cell escaped. None becomes an empty cell."""
    return "".join([_row(header), "|" + " --- |" * len(header) + "\n", *map(_row, rows)])


def _row(cells: Sequence[object]) -> str:
    return "| " + " | ".join("" if cell is None else escape(str(cell)) for cell in cells) + " |\n"

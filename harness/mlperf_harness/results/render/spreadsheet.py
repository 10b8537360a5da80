"""CSV in which no cell is a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain

from mlperf_harness.formats.base import Scalar
from mlperf_harness.host.console import printable

Cell = Scalar | None

# Some spreadsheets skip leading white space, and some take the full-width signs too.
_FORMULA = re.compile(r"\s*[-=+@\uff0d\uff1d\uff0b\uff20]|[\t\n]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?(e[-+]?\d+)?", re.ASCII)


def to_csv(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> str:
    """Write a table as CSV text.

    Text that a spreadsheet would evaluate gets a leading apostrophe. Numbers keep every digit.
    """
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in chain([header], rows))
    return text.getvalue()


def _cell(value: Cell) -> str:
    if value is None:
        return ""
    text = str(value).lower() if isinstance(value, bool) else printable(str(value))
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text

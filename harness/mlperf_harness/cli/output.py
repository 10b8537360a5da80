"""What commands print on standard output."""

import sys
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any

from pydantic_core import to_json

from mlperf_harness.host.console import printable


def print_json(document: Any) -> None:
    """Print models, paths and plain values as JSON. NaN and infinity become null."""
    sys.stdout.write(to_json(document, indent=2, inf_nan_mode="null", ensure_ascii=True).decode() + "\n")


def print_text(text: str = "") -> None:
    print(printable(text))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows in aligned columns.

    Cells are plain text, never markup. An empty header gives a list of labels and values.
    """
    names = [printable(name) for name in header]
    cells = [["" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    lines = None if sys.stdout.isatty() else _padded([names, *cells] if names else cells)
    print("\n".join(line.rstrip() for line in lines or _laid_out(names, cells)))


def _padded(rows: Sequence[Sequence[str]]) -> list[str] | None:
    """The lines of a table, if each character takes one column. A script then need not wait for rich to load."""
    if not all(cell.isascii() and cell.isprintable() for row in rows for cell in row):
        return None
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    return ["  ".join(map(str.ljust, row, widths)) for row in rows]


def _laid_out(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, show_header=bool(header))
    for name in header or [""] * len(rows[0] if rows else ()):
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    # In a pipe nothing is wrapped, so that paths and digests can be copied.
    console = Console(width=None if sys.stdout.isatty() else 100_000)
    with console.capture() as captured:
        console.print(table)
    return captured.get().splitlines()

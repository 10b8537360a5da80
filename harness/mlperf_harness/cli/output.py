"""What commands print on standard output."""

import sys
from collections.abc import Iterable, Sequence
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
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [[Text("" if cell is None else printable(str(cell))) for cell in row] for row in rows]
    table = Table(box=None, pad_edge=False, show_header=bool(header))
    for name in header or [""] * len(cells[0] if cells else ()):
        table.add_column(Text(printable(name)), overflow="fold")
    for row in cells:
        table.add_row(*row)
    # In a pipe nothing is wrapped, so that paths and digests can be copied.
    console = Console(width=None if sys.stdout.isatty() else 100_000)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))

"""How `run` and `seal` get permission to pin downloads."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from mlperf_harness.host.console import say

AllowDownloads = Annotated[
    bool,
    typer.Option("--allow-downloads", help="Fetch what the program asks for, and pin its address and hash."),
]


def ask_to_download(addresses: Sequence[str]) -> bool:
    """Ask at the terminal. Without one, the answer is no."""
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    say("\n  ".join(["The program failed, after it had asked for:", *addresses[:10]]))
    return typer.confirm("Fetch and pin this, and whatever else it asks for?", err=True)

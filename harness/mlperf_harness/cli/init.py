"""`mlperf init`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

import mlperf_harness as api
from mlperf_harness.cli import options as o
from mlperf_harness.cli.output import print_json, print_text


def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="A new folder, or the one that holds your code.")],
    output_format: o.Format = "table",
) -> None:
    """Make a small registry for an experiment of your own.

    Example: `mlperf init my-experiment`
    """
    made = api.init(folder)
    if output_format == "json":
        print_json(made)
        return
    where = "" if made.path.resolve() == Path.cwd() else f" --registry {shlex.quote(str(folder))}"
    day = f" --as-of {made.as_of}" if made.as_of else ""
    print_text(f"Wrote {', '.join(made.files)} in {folder}. Next:")
    print_text(f"  mlperf lock{where}{day}\n  mlperf run{where}\n  mlperf package results")

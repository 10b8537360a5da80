"""The table of commands. A command's module imports its library inside the function, to start fast."""

from typing import Annotated

import typer

from mlperf_harness import __version__
from mlperf_harness.cli import images, results, run, storage

app = typer.Typer(
    name="mlperf",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"mlperf {__version__}")
        raise typer.Exit


@app.callback()
def mlperf(
    version: Annotated[
        bool, typer.Option("--version", is_eager=True, callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Rerun an ML result with one command, and get the same bits or the exact reason why not.

    Example: `mlperf run -w resnet-fashion-train`
    """


for command in (images.lock, images.build, run.run, results.report, results.verify):
    app.command()(command)
app.add_typer(storage.app, name="storage")

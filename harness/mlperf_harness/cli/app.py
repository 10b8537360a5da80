"""The table of commands. A command's module imports its library inside the function, to start fast."""

from importlib import import_module
from typing import Annotated

import typer

from mlperf_harness import __version__

_PANELS = {
    "Explore": ("doctor", "list", "info"),
    "Make results": ("seal", "init", "lock", "fetch", "build", "run", "report", "package"),
    "Check results": ("verify", "grade", "reproduce", "compare", "shell", "unpack", "storage"),
    "Maintain a registry": ("audit", "reference", "validate"),
    "Look after this machine": ("key", "cache"),
}
_GROUPS = ("storage", "key", "cache")
_ELSEWHERE = {
    "list": ("list_workloads", "list_workloads"),
    "compare": ("reproduce", "compare"),
    "shell": ("review", "shell"),
    "unpack": ("review", "unpack"),
}
"""The module and function of a command, where they do not have its name."""


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"mlperf {__version__}")
        raise typer.Exit


def mlperf(
    version: Annotated[
        bool, typer.Option("--version", is_eager=True, callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Rerun an ML result with one command, and get the same bits or the exact reason why not.

    Example: `mlperf run -w resnet-fashion-train`
    """


def make_app(first_argument: str = "") -> typer.Typer:
    """If the first argument names a command, the others are not loaded."""
    app = typer.Typer(
        name="mlperf",
        callback=mlperf,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    panels = {name: panel for panel, names in _PANELS.items() for name in names}
    for name in [first_argument] if first_argument in panels else panels:
        module, member = _ELSEWHERE.get(name, (name, "app" if name in _GROUPS else name))
        command = getattr(import_module(f"mlperf_harness.cli.{module}"), member)
        if name in _GROUPS:
            app.add_typer(command, name=name, rich_help_panel=panels[name])
        else:
            app.command(name, rich_help_panel=panels[name])(command)
    return app

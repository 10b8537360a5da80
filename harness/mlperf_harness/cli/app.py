"""The table of commands. A command's module imports its library inside the function, to start fast."""

from typing import Annotated

import typer

from mlperf_harness import __version__
from mlperf_harness.cli import (
    audit,
    build,
    cache,
    doctor,
    fetch,
    grade,
    info,
    init,
    key,
    list_workloads,
    lock,
    package,
    reference,
    report,
    reproduce,
    run,
    storage,
    validate,
    verify,
)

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


app.command(rich_help_panel="Explore")(doctor.doctor)
app.command("list", rich_help_panel="Explore")(list_workloads.list_workloads)
app.command(rich_help_panel="Explore")(info.info)
for author in (init.init, lock.lock, fetch.fetch, build.build, run.run, report.report, package.package):
    app.command(rich_help_panel="Make results")(author)
for reviewer in (verify.verify, grade.grade, reproduce.reproduce, reproduce.compare):
    app.command(rich_help_panel="Check results")(reviewer)
app.add_typer(storage.app, name="storage", rich_help_panel="Check results")
for maintainer in (audit.audit, reference.reference, validate.validate):
    app.command(rich_help_panel="Maintain a registry")(maintainer)
app.add_typer(key.app, name="key", rich_help_panel="Look after this machine")
app.add_typer(cache.app, name="cache", rich_help_panel="Look after this machine")

"""`mlperf shell` and `mlperf unpack`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import mlperf_harness as api
from mlperf_harness.cli import options as o
from mlperf_harness.cli.output import print_json, print_text
from mlperf_harness.cli.sweep import Points

Source = Annotated[
    str,
    Argument(
        metavar="PATH",
        help="A run folder, a folder of runs, or a package's path, address or DOI.",
    ),
]
Digest = Annotated[
    str | None, Option("--digest", metavar="SHA256", help="Accept only the package file that has this hash.")
]
TrustImage = Annotated[
    bool, Option("--trust-image", help="Use the package's own image if its packages are no longer served.")
]


def shell(
    path: Source,
    command: Annotated[
        list[str] | None, Argument(metavar="[-- COMMAND...]", help="What to run in place of a shell.")
    ] = None,
    workload: Annotated[
        str | None, Option("--workload", "-w", metavar="ID", help="If there are several.")
    ] = None,
    points: Points = None,
    signers: o.Signers = None,
    digest: Digest = None,
    platform: o.PlatformName = None,
    trust_image: TrustImage = False,
    registry: o.RegistryDir = None,
    engine: o.EngineName = "auto",
    mirrors: o.Mirrors = None,
    output_format: o.Format = "table",
) -> None:
    """Open a shell in a run's container, which has its code and data, and no network.

    Example: `mlperf shell paper.zip`
    """
    with redirect_stdout(sys.stderr if output_format == "json" else sys.stdout):
        outcome = api.shell(
            path,
            command or (),
            workload=workload,
            points=points or (),
            signers=signers or (),
            digest=digest,
            platform=platform,
            trust_image=trust_image,
            registry=registry,
            engine=engine,
            mirrors=mirrors or (),
        )
    if output_format == "json":
        print_json(outcome)
    raise typer.Exit(outcome.exit_code)


def unpack(
    path: Source,
    folder: Annotated[Path, Argument(metavar="DIR", parser=o.path, help="A new or empty folder.")],
    workloads: o.Workloads = None,
    points: Points = None,
    signers: o.Signers = None,
    digest: Digest = None,
    output_format: o.Format = "table",
) -> None:
    """Turn a package back into a project that you can edit and run.

    Example: `mlperf unpack paper.zip my-copy`
    """
    project = api.unpack(
        path, folder, workloads=workloads or (), points=points or (), signers=signers or (), digest=digest
    )
    if output_format == "json":
        print_json(project)
        return
    for workload in project.workloads:
        if differences := ", ".join(workload.differences):
            print_text(f"The recipe of {workload.name} differs from the package's in: {differences}.")
        else:
            print_text(f"The recipe of {workload.name} is the one in the package.")
        print_text(f"Run it with: {workload.command}")

"""`mlperf package`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import mlperf_harness as api
from mlperf_harness.cli import options as o
from mlperf_harness.cli.output import print_json, print_table
from mlperf_harness.cli.sweep import Points
from mlperf_harness.formats.workloads import ProfileName
from mlperf_harness.host.console import human_bytes

if TYPE_CHECKING:
    from mlperf_harness.commands.packages.package import SealedRun


def package(
    path: o.ResultPath,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="The package's name.")
    ] = None,
    with_data: Annotated[bool, Option("--with-data", help="Add the datasets that may be passed on.")] = False,
    with_image: Annotated[
        bool, Option("--with-image", help="Add the images, for use with no network.")
    ] = False,
    anonymous: Annotated[bool, Option("--anonymous", help="Sign everything with a fresh key.")] = False,
    accept_unobtainable: Annotated[
        bool, Option("--accept-unobtainable", help="Seal it although a reviewer must ask you for an input.")
    ] = False,
    accept_names: Annotated[
        bool,
        Option("--accept-names", help="With --anonymous: seal files that hold your name, home or cache."),
    ] = False,
    accept_credentials: Annotated[
        list[str] | None,
        Option("--accept-credential", metavar="FILE:LINE", help="Seal this one finding, which is no secret."),
    ] = None,
    accept_copies: Annotated[
        list[str] | None,
        Option("--accept-copy", metavar="FILE", help="Seal this one file, although it holds private data."),
    ] = None,
    withhold: Annotated[
        list[str] | None, Option("--withhold", metavar="PATTERN", help="Carry these outputs only as digests.")
    ] = None,
    states: Annotated[
        Path | None,
        Option("--states", metavar="DIR", help="Put the segments' states there, not in the package."),
    ] = None,
    workloads: o.Workloads = None,
    profile: Annotated[ProfileName | None, Option("--profile", help="Only the runs of this profile.")] = None,
    points: Points = None,
    edition: Annotated[str | None, Option("--edition", help="For MLPerf Storage results.")] = None,
    host_memory_limit: Annotated[
        str | None, Option("--host-memory-limit", metavar="SIZE", help="For MLPerf Storage results.")
    ] = None,
    registry: o.RegistryDir = None,
    output_dir: o.OutputDir = o.RESULTS,
    engine: o.EngineName = "auto",
    mirrors: o.Mirrors = None,
    key: o.KeyFile = None,
    dry_run: o.DryRun = False,
    output_format: o.Format = "table",
) -> None:
    """Seal runs into one signed file that holds all that a reviewer needs to rerun them.

    A folder of MLPerf Storage results is sealed together with its findings.

    Example: `mlperf package results -o paper.zip --anonymous`
    """
    sealed = api.package(
        path,
        output,
        with_data=with_data,
        with_image=with_image,
        anonymous=anonymous,
        accept_unobtainable=accept_unobtainable,
        accept_names=accept_names,
        accept_credentials=accept_credentials or (),
        accept_copy=accept_copies or (),
        withhold=withhold or (),
        states=states,
        workloads=workloads or (),
        profile=profile,
        points=points or (),
        edition=edition,
        host_memory_limit=host_memory_limit,
        registry=registry,
        output_dir=output_dir,
        engine=engine,
        mirrors=mirrors or (),
        key=key,
        dry_run=dry_run,
    )
    if output_format == "json":
        print_json(sealed)
    else:
        rows: list[tuple[str, object]] = [("Run", _described(run)) for run in sealed.results]
        rows += [("Data", ", ".join(sealed.data)), ("Signer", sealed.signer)]
        rows += [("Size", sealed.bytes and human_bytes(sealed.bytes))]
        rows += [("Package", sealed.path or "not written, since this is a dry run")]
        print_table([], [row for row in rows if row[1]])


def _described(run: "SealedRun") -> str:
    from mlperf_harness.commands.sweeps.axes import label

    facts = [run.profile, label(run.point), f"seed {run.seed}", "passed" if run.passed else "NOT PASSED"]
    return f"{run.name} ({', '.join(filter(None, facts))})"

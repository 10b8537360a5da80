"""`mlperf run`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import mlperf_harness as api
from mlperf_harness.cli import options as o
from mlperf_harness.cli import sweep
from mlperf_harness.cli.downloads import AllowDownloads
from mlperf_harness.cli.forecast import finish_dry_run
from mlperf_harness.cli.output import print_json, print_table, print_text

if TYPE_CHECKING:
    from mlperf_harness.commands.runs import RunEntry


def run(
    workloads: o.Workloads = None,
    suite: o.Suite = None,
    profile: o.Profile = "min",
    registry: o.RegistryDir = None,
    output_dir: o.OutputDir = o.RESULTS,
    engine: o.EngineName = "auto",
    seed: o.Seed = None,
    threads: o.Threads = None,
    numerics: o.NumericsName = None,
    device: o.DeviceName = None,
    axes: sweep.Axes = None,
    seeds: sweep.Seeds = None,
    repeat: sweep.Repeat = None,
    reuse: Annotated[
        bool,
        typer.Option(
            "--reuse/--no-reuse", help="Take unchanged stages from your earlier runs in the output folder."
        ),
    ] = True,
    jobs: Annotated[
        int | None,
        typer.Option(
            "--jobs", "-j", min=1, metavar="N", help="How many instances of stages run here at once."
        ),
    ] = None,
    scheduler: o.Scheduler = None,
    mirrors: o.Mirrors = None,
    allow_downloads: AllowDownloads = False,
    key: o.KeyFile = None,
    dry_run: o.DryRun = False,
    output_format: o.Format = "table",
) -> None:
    """Run workloads in isolated containers, then score, sign and verify each result.

    A sweep (`--profile pro`, `--sweep`, `--seeds` or `--repeat`) resumes when you run it again.

    Example: `mlperf run -w resnet-fashion-train --profile max`
    """
    from mlperf_harness.commands.runs import RunDryRun, SweepDryRun, SweptRuns

    result = api.run(
        workloads or (),
        suite=suite,
        profile=profile,
        registry=registry,
        output_dir=output_dir,
        engine=engine,
        seed=seed,
        threads=threads,
        numerics=numerics,
        device=device,
        sweep=axes or (),
        seeds=seeds,
        repeat=repeat,
        reuse=reuse,
        jobs=jobs,
        scheduler=scheduler,
        mirrors=mirrors or (),
        allow_downloads=allow_downloads,
        key=key,
        dry_run=dry_run,
        on_run=partial(_print_run, output_dir) if output_format == "table" else None,
    )
    if isinstance(result, RunDryRun):
        if output_format == "table" and isinstance(result, SweepDryRun):
            sweep.print_plan(result)
        elif output_format == "table":
            for entries in filter(None, (result.planned, result.stages)):
                rows = [entry.model_dump() for entry in entries]
                print_table(list(rows[0]), [list(row.values()) for row in rows])
        finish_dry_run(result, output_format)
    tally = f"{sum(entry.passed for entry in result.runs)} of {len(result.runs)} runs passed."
    if output_format == "json":
        print_json(result)
    elif isinstance(result, SweptRuns):
        sweep.print_sweeps(result.sweeps)
        print_text(tally + (f" Left out, for want of a GPU: {result.left_out}." if result.left_out else ""))
        if result.page:
            print_text(f"Report: {result.page}, with sweep.csv and sweep.json beside it.")
    elif len(result.runs) > 1:
        print_text(tally)
    raise typer.Exit(0 if result.passed else 1)


def _print_run(output_dir: Path, entry: "RunEntry") -> None:
    """The runs of a sweep get one table at its end instead."""
    from mlperf_harness.commands.runs import SweepEntry
    from mlperf_harness.results.pages.wording import summary_rows

    if entry.report and entry.path and not isinstance(entry, SweepEntry):
        page = output_dir / entry.path.name / "report.html"
        print_table(
            [], [*summary_rows(entry.report), ("Signed and verified", entry.signer), ("Report", page)]
        )
        print_text()

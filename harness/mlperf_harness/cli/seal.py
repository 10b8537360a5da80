"""`mlperf seal`."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import mlperf_harness as api
from mlperf_harness.cli import options as o
from mlperf_harness.cli.downloads import AllowDownloads, ask_to_download
from mlperf_harness.cli.output import print_json, print_table, print_text
from mlperf_harness.formats.workloads import ProfileName
from mlperf_harness.host.console import human_bytes

if TYPE_CHECKING:
    from mlperf_harness.commands.sealing.command import SealOutcome

_SHOWN = 6


def seal(
    command: Annotated[
        list[str] | None,
        Argument(metavar="-- COMMAND...", help="What you type to run it. Without one, workloads.yaml says."),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="The package to write.")
    ] = None,
    as_of: Annotated[
        str | None, Option("--as-of", metavar="DATE", help="Take the packages and the Python of that day.")
    ] = None,
    allow_downloads: AllowDownloads = False,
    once: Annotated[bool, Option("--once", help="Do not run it again to check that it repeats.")] = False,
    diagnose: Annotated[
        bool | None,
        Option(
            "--diagnose/--no-diagnose",
            help="If it does not repeat, find the cause. Short runs do by default.",
        ),
    ] = None,
    anonymous: Annotated[bool, Option("--anonymous", help="For a double-blind review.")] = False,
    accept_names: Annotated[
        bool, Option("--accept-names", help="With --anonymous, go on although a name or the commit is in it.")
    ] = False,
    accept_credentials: Annotated[
        list[str] | None,
        Option("--accept-credential", metavar="FILE:LINE", help="Seal this one finding, which is no secret."),
    ] = None,
    with_data: Annotated[
        bool,
        Option(
            "--with-data", help="Also carry local data that git ignores or that lies outside the project."
        ),
    ] = False,
    workload: Annotated[
        str | None, Option("--workload", "-w", metavar="ID", help="With no command: the workload to seal.")
    ] = None,
    profile: Annotated[
        ProfileName | None, Option("--profile", help="With no command: its profile. The default is max.")
    ] = None,
    registry: o.RegistryDir = None,
    output_dir: Annotated[
        Path | None, Option("--output-dir", metavar="DIR", help="Where the run goes. The default is results.")
    ] = None,
    engine: o.EngineName = "auto",
    mirrors: o.Mirrors = None,
    key: o.KeyFile = None,
    dry_run: o.DryRun = False,
    output_format: o.Format = "table",
) -> None:
    """Go from an untouched repository to a checked package, in one command.

    Example: `mlperf seal -- python train.py --epochs 3`
    """
    outcome = api.seal(
        command or (),
        output,
        as_of=as_of,
        allow_downloads=allow_downloads or ask_to_download,
        once=once,
        diagnose=diagnose,
        anonymous=anonymous,
        accept_names=accept_names,
        accept_credentials=accept_credentials or (),
        with_data=with_data,
        workload=workload,
        profile=profile,
        registry=registry,
        output_dir=output_dir,
        engine=engine,
        mirrors=mirrors or (),
        key=key,
        dry_run=dry_run,
    )
    if output_format == "json":
        print_json(outcome)
    elif outcome.dry_run:
        for name, text in outcome.files.items():
            print_text(f"--- {os.path.relpath(outcome.registry / name)}\n{text.partition(chr(10))[2]}")
        print_text("Nothing was written or run. Outputs and metrics are found by running it.")
    else:
        _print_outcome(outcome)
    raise typer.Exit(0 if outcome.passed else 1)


def _some(names: list[str]) -> str:
    return ", ".join(names[:_SHOWN]) + (f" and {len(names) - _SHOWN:,} more" if names[_SHOWN:] else "")


def _print_outcome(outcome: "SealOutcome") -> None:
    from mlperf_harness.results.render.numbers import number

    def metrics(*, are_quality: bool) -> str:
        chosen = (metric for metric in outcome.metrics if (metric.kind == "quality") == are_quality)
        return _some([f"{metric.name} {number(metric.value)}" for metric in chosen])

    declared = os.path.relpath(outcome.registry / "workloads.yaml")
    rerun = (
        ", ".join(filter(None, [outcome.verdict, outcome.rerun]))
        or "none, so it has not been shown to repeat"
    )
    untimed = [output for output in outcome.outputs if output.reason.startswith("compared")]
    scored = [output for output in outcome.outputs if output.reason.endswith("compared")]
    others = [
        output for output in outcome.outputs if not (output.deterministic or "compared" in output.reason)
    ]
    rows = [
        ("Metrics", metrics(are_quality=True)),
        ("Timings", metrics(are_quality=False)),
        ("Compared", _some([output.name for output in outcome.outputs if output.deterministic])),
        ("Without timings", _some([output.name for output in untimed])),
        ("Scores only", _some([output.name for output in scored])),
        ("Not compared", _some([f"{output.name} ({output.reason})" for output in others])),
        ("Rerun", rerun),
        *(("Problem", problem) for problem in outcome.problems),
        *(
            row
            for cause in outcome.causes
            for row in [("Cause", cause.explanation), ("Remedy", cause.remedy)]
        ),
        ("Declared in", declared),
        ("Package", outcome.path and f"{os.path.relpath(outcome.path)}, {human_bytes(outcome.bytes or 0)}"),
        ("Signer", outcome.signer),
    ]
    print_table([], [row for row in rows if row[1]])
    if outcome.path:
        print_text(
            f"\nAnyone can check it with: mlperf reproduce {shlex.quote(os.path.relpath(outcome.path))}"
        )
    elif outcome.rerun:
        cause = "" if outcome.causes else " --diagnose looks for the cause."
        print_text(
            f"\nNo package was made.{cause} If the result is meant to vary, say so in {declared}: give its metrics a"
            " `tolerance`, take the output out of `deterministic`, and seal again."
        )

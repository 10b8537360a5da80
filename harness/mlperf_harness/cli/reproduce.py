"""`mlperf reproduce` and `mlperf compare`."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

import typer
from typer import Argument, Option

import mlperf_harness as api
from mlperf_harness.cli import options as o
from mlperf_harness.cli.forecast import finish_dry_run
from mlperf_harness.cli.output import print_json, print_table, print_text
from mlperf_harness.cli.review import Digest, Source, TrustImage
from mlperf_harness.cli.sweep import Points

if TYPE_CHECKING:
    from mlperf_harness.commands.reproduction.command import ReproductionDryRun, ReproductionOutcome

Require = Annotated[
    Literal["within-tolerance", "identical"], Option("--require", help="The weakest verdict that passes.")
]
MaxSlowdown = Annotated[
    float | None,
    Option(
        "--max-slowdown",
        metavar="RATIO",
        min=0,
        max=1e9,
        help="Fail past this ratio of times, or of any performance metric.",
    ),
]
Diagnose = Annotated[
    bool | None,
    Option(
        "--diagnose/--no-diagnose",
        help="If results differ, rerun under changed conditions to name the cause. A terminal is asked by default.",
    ),
]
Junit = Annotated[Path | None, Option("--junit", metavar="FILE", help="Write JUnit XML.")]
Summary = Annotated[Path | None, Option("--summary", metavar="FILE", help="Append a Markdown summary.")]


def reproduce(
    path: Source,
    workloads: o.Workloads = None,
    points: Points = None,
    claims: Annotated[
        list[str] | None, Option("--claim", metavar="ID", help="Run only what this claim needs. Repeatable.")
    ] = None,
    from_stages: Annotated[
        list[str] | None,
        Option("--from", metavar="STAGE", help="Start at this stage, and take earlier outputs on trust."),
    ] = None,
    sample: Annotated[
        int | None,
        Option("--sample", metavar="K", help="Replay K segments: the first, the last, and others at random."),
    ] = None,
    segments: Annotated[
        str | None, Option("--segments", metavar="LIST", help="Replay these segments, such as 4,7-9.")
    ] = None,
    reviews: o.Reviews = None,
    states: Annotated[
        str | None, Option("--states", metavar="PLACE", help="The folder or address of the segments' states.")
    ] = None,
    first: Annotated[
        str | None,
        Option("--first", metavar="DURATION", help="Stop after a time such as 5m, and compare the weights."),
    ] = None,
    require: Require = "within-tolerance",
    signers: o.Signers = None,
    digest: Digest = None,
    max_slowdown: MaxSlowdown = None,
    junit: Junit = None,
    summary: Summary = None,
    seed: o.Seed = None,
    threads: o.Threads = None,
    numerics: o.NumericsName = None,
    platform: o.PlatformName = None,
    trust_image: TrustImage = False,
    diagnose: Diagnose = None,
    time_limit: Annotated[
        float | None,
        Option(
            "--time-limit", metavar="SECONDS", help="For each step, in place of the stated or derived one."
        ),
    ] = None,
    memory_limit: Annotated[
        str | None,
        Option(
            "--memory-limit", metavar="SIZE", help="Such as 16GiB, in place of the stated or derived one."
        ),
    ] = None,
    registry: o.RegistryDir = None,
    output_dir: o.OutputDir = o.RESULTS,
    engine: o.EngineName = "auto",
    scheduler: o.Scheduler = None,
    mirrors: o.Mirrors = None,
    key: o.KeyFile = None,
    dry_run: o.DryRun = False,
    output_format: o.Format = "table",
) -> None:
    """Rerun a result in isolation, and say whether it gives the same bits or why not.

    Example: `mlperf reproduce paper.zip`
    """
    from mlperf_harness.commands.reproduction.command import ReproductionDryRun
    from mlperf_harness.commands.reproduction.reasons import awaits_diagnosis

    outcome = api.reproduce(
        path,
        workloads=workloads or (),
        points=points or (),
        claims=claims or (),
        from_stages=from_stages or (),
        sample=sample,
        segments=segments,
        reviews=reviews or (),
        states=states,
        first=first,
        require=require,
        signers=signers or (),
        digest=digest,
        max_slowdown=max_slowdown,
        junit=junit,
        summary=summary,
        seed=seed,
        threads=threads,
        numerics=numerics,
        platform=platform,
        trust_image=trust_image,
        diagnose=diagnose,
        time_limit=time_limit,
        memory_limit=memory_limit,
        registry=registry,
        output_dir=output_dir,
        engine=engine,
        scheduler=scheduler,
        mirrors=mirrors or (),
        key=key,
        dry_run=dry_run,
    )
    if isinstance(outcome, ReproductionDryRun):
        if output_format == "table":
            _print_planned(outcome)
        finish_dry_run(outcome, output_format)
    offer = diagnose is None and any(map(awaits_diagnosis, outcome.results))
    command = shlex.join(["mlperf", "reproduce", str(path), "--diagnose"])
    _finish(outcome, output_format, f"To find the cause: {command}" if offer else "")


def compare(
    first: Annotated[Path, Argument(metavar="A", help="The original: a run folder, a folder or a package.")],
    second: Annotated[Path, Argument(metavar="B", help="The result to compare with it.")],
    require: Require = "within-tolerance",
    signers: o.Signers = None,
    max_slowdown: MaxSlowdown = None,
    junit: Junit = None,
    summary: Summary = None,
    registry: o.RegistryDir = None,
    output_format: Annotated[Literal["table", "json", "html"], Option("--format")] = "table",
) -> None:
    """Compare two results that already exist. It runs nothing, so both are their signers' word.

    Example: `mlperf compare paper.zip results/my-rerun`
    """
    outcome = api.compare(
        first,
        second,
        require=require,
        signers=signers or (),
        max_slowdown=max_slowdown,
        junit=junit,
        summary=summary,
        registry=registry,
    )
    _finish(outcome, output_format)


def _print_planned(forecast: "ReproductionDryRun") -> None:
    from mlperf_harness.results.render.numbers import seconds, size

    rows = [
        [
            rerun.path,
            seconds(rerun.seconds),
            rerun.machine_class,
            size(rerun.limits.memory),
            seconds(rerun.limits.seconds),
            rerun.device,
        ]
        for rerun in forecast.planned
    ]
    print_table(["run", "took", "on", "memory limit", "time limit a step", "device"], rows)
    costs = [[c.id, c.at, c.stages, seconds(c.seconds)] for rerun in forecast.planned for c in rerun.claims]
    if costs:
        print_table(["--claim", "place in the paper", "needs", "took"], costs)
    expected = seconds(forecast.expected_seconds)
    print_text(f"Expected time: about {expected} on such a machine, after downloads and builds.")


def _finish(outcome: "ReproductionOutcome", output_format: str, advice: str = "") -> NoReturn:
    from mlperf_harness.commands.reproduction.export import detail_rows

    if output_format == "json":
        print_json(outcome)
    elif output_format == "html":
        sys.stdout.write(outcome.as_html())
    else:
        for result in outcome.results:
            print_table([], [("Workload", f"{result.workload} {result.profile}"), *detail_rows(result)])
            print_text()
        for note in outcome.notes:
            print_text(note)
        if outcome.page:
            print_text(f"Signed statement and page: {outcome.page}")
        if advice:
            print_text(advice)
    raise typer.Exit(outcome.exit_code)

"""`mlperf reproduce` and `mlperf compare`."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

import typer
from typer import Argument, Option

from mlperf_harness.cli import options as o
from mlperf_harness.cli.forecast import finish_forecast
from mlperf_harness.cli.output import print_json, print_table, print_text
from mlperf_harness.cli.session import open_session
from mlperf_harness.cli.sweep import Points
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.host.console import human_bytes

if TYPE_CHECKING:
    from mlperf_harness.commands.reproduction.rerun import ComparedPair
    from mlperf_harness.execution.session import Session
    from mlperf_harness.formats.reproduction import Reproduction
    from mlperf_harness.registry.plans import Overrides
    from mlperf_harness.results.run import Run

Require = Annotated[
    Literal["within-tolerance", "identical"], Option("--require", help="The weakest verdict that passes.")
]
MaxSlowdown = Annotated[
    float | None,
    Option(
        "--max-slowdown", metavar="RATIO", min=0, max=1e9, help="Fail past this ratio of times, such as 1.2."
    ),
]
Junit = Annotated[Path | None, Option("--junit", metavar="FILE", help="Write JUnit XML.")]
Summary = Annotated[Path | None, Option("--summary", metavar="FILE", help="Append a Markdown summary.")]


def reproduce(
    path: o.ResultPath,
    workloads: o.Workloads = None,
    points: Points = None,
    require: Require = "within-tolerance",
    signers: o.Signers = None,
    max_slowdown: MaxSlowdown = None,
    junit: Junit = None,
    summary: Summary = None,
    seed: o.Seed = None,
    threads: o.Threads = None,
    numerics: o.NumericsName = None,
    platform: o.PlatformName = None,
    trust_image: Annotated[
        bool,
        Option("--trust-image", help="Use the package's own image if its packages are no longer served."),
    ] = False,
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
    from mlperf_harness.commands.reproduction.command import admit, gated, select_runs, write_statement
    from mlperf_harness.commands.reproduction.repetitions import with_repetitions
    from mlperf_harness.commands.reproduction.rerun import rerun_all
    from mlperf_harness.commands.reproduction.verdict import Gate
    from mlperf_harness.formats.reproduction import Reproduction
    from mlperf_harness.host.keys import load_trust
    from mlperf_harness.registry.plans import Overrides
    from mlperf_harness.results.find import find_results, open_result

    session = open_session(registry, output_dir, engine, mirrors, key, platform, scheduler)
    overrides, trust = Overrides(seed, threads, numerics), load_trust(signers or (), key)
    with ExitStack() as stack:
        opened = [stack.enter_context(open_result(found)) for found in find_results(path)]
        originals, refused = admit(opened, trust)
        originals = select_runs(originals, workloads or (), points or ()) if originals else []
        if dry_run:
            _dry_run(session, originals, refused, overrides, output_format)
        compared = [*refused, *rerun_all(session, originals, overrides, trust, trust_image)]
        compared = with_repetitions(compared, [entry.rerun for entry in compared if entry.rerun])
        compared = gated(compared, Gate(require == "identical", max_slowdown))
        reproduction = Reproduction(
            packages=tuple(r.sealed.signed.digest for r in opened if r.sealed and r.sealed.kind == "package"),
            overrides=overrides.settings() | ({"platform": platform} if platform else {}),
            results=tuple(entry.comparison for entry in compared),
        )
        statement = write_statement(session, reproduction, compared)
    _finish(reproduction, compared, statement, junit, summary, output_format)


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
    from mlperf_harness.commands.reproduction.command import admit, compare_runs, gated
    from mlperf_harness.commands.reproduction.verdict import Gate
    from mlperf_harness.formats.reproduction import Reproduction
    from mlperf_harness.host.keys import load_trust
    from mlperf_harness.registry.load import load_registry
    from mlperf_harness.results.find import find_results, open_result

    trust = load_trust(signers or ())
    with ExitStack() as stack:
        sides = [
            [stack.enter_context(open_result(found)) for found in find_results(path)]
            for path in (first, second)
        ]
        (originals, refused), (reruns, more_refused) = (admit(side, trust) for side in sides)
        compared = [*refused, *more_refused, *compare_runs(originals, reruns, load_registry(registry), trust)]
        compared = gated(compared, Gate(require == "identical", max_slowdown))
        reproduction = Reproduction(results=tuple(entry.comparison for entry in compared))
        _finish(reproduction, compared, None, junit, summary, output_format)


def _dry_run(
    session: "Session",
    originals: Sequence["Run"],
    refused: Sequence["ComparedPair"],
    overrides: "Overrides",
    output_format: str,
) -> NoReturn:
    from mlperf_harness.commands.reproduction.guard import safe_plan
    from mlperf_harness.commands.reproduction.registries import Registries
    from mlperf_harness.registry.plans import overridden
    from mlperf_harness.results.render.numbers import seconds

    if refused or not originals:
        raise CheckError(refused[0].comparison.reason if refused else "There is no run to reproduce there.")
    registries, here = Registries(session.registry), session.scheduler is None
    plans = [overridden(safe_plan(run, registries, here=here), overrides) for run in originals]
    expected = sum(run.report.performance.seconds for run in originals)
    if output_format == "table":
        rows = [
            [
                run.path,
                seconds(run.report.performance.seconds),
                run.report.machine.machine_class,
                human_bytes(run.recipe.limits.memory),
                seconds(run.recipe.limits.seconds),
                run.recipe.device,
            ]
            for run in originals
        ]
        print_table(["run", "took", "on", "memory limit", "time limit a step", "device"], rows)
        print_text(f"Expected time: about {seconds(expected)} on such a machine, after downloads and builds.")
    planned = [
        {"workload": run.recipe.workload, "path": run.path, "limits": run.recipe.limits} for run in originals
    ]
    finish_forecast(plans, session.setting, output_format, planned=planned, expected_seconds=expected)


def _finish(
    reproduction: "Reproduction",
    compared: Sequence["ComparedPair"],
    statement: Path | None,
    junit: Path | None,
    summary: Path | None,
    output_format: str,
) -> NoReturn:
    from mlperf_harness.commands.reproduction import export
    from mlperf_harness.host.scratch import write_file

    if junit:
        write_file(junit, export.as_junit(reproduction))
    if summary:
        with summary.open("ab") as file:
            file.write(export.as_markdown(reproduction).encode())
    page = statement and statement / "reproduction.html"
    if output_format == "json":
        document = reproduction.model_dump(mode="json")
        for result, entry in zip(document["results"], compared, strict=True):
            result["path"] = entry.rerun.folder.absolute() if statement and entry.rerun else None
        print_json(document | {"path": statement, "page": page})
    elif output_format == "html":
        sys.stdout.write(export.as_html(reproduction, compared))
    else:
        for result in reproduction.results:
            print_table(
                [], [("Workload", f"{result.workload} {result.profile}"), *export.detail_rows(result)]
            )
            print_text()
        if page:
            print_text(f"Signed statement and page: {page}")
    codes = {entry.error.exit_code if entry.error else 1 for entry in compared if not entry.comparison.passed}
    raise typer.Exit(min(codes, default=0))

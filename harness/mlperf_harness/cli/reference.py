"""`mlperf reference`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

from mlperf_harness.cli import options as o
from mlperf_harness.cli.checks import finish_check
from mlperf_harness.cli.forecast import finish_forecast
from mlperf_harness.cli.output import print_table, print_text
from mlperf_harness.cli.session import open_session
from mlperf_harness.formats.errors import InputError

if TYPE_CHECKING:
    from mlperf_harness.commands.references import Reference, Task
    from mlperf_harness.execution.session import Session


def reference(
    workloads: o.Workloads = None,
    suite: o.Suite = None,
    stale: Annotated[
        bool, Option("--stale", help="Refresh only what is stale, with one seed if its bits are the same.")
    ] = False,
    only_check: Annotated[
        bool, Option("--check", help="Rerun one stored seed and compare it. Writes no evidence.")
    ] = False,
    registry: o.RegistryDir = None,
    output_dir: o.OutputDir = o.RESULTS,
    engine: o.EngineName = "auto",
    mirrors: o.Mirrors = None,
    key: o.KeyFile = None,
    scheduler: o.Scheduler = None,
    dry_run: o.DryRun = False,
    output_format: o.Format = "table",
) -> None:
    """Run a reference protocol's seeds, keep them as signed evidence, and derive a target from them.

    Example: `mlperf reference -w resnet-fashion-train`
    """
    from mlperf_harness.commands.references import check, measure, plan_tasks

    if stale and only_check:
        raise InputError("--stale writes evidence and --check does not, so give only one of them.")
    session = open_session(registry, output_dir, engine, mirrors, key, scheduler=scheduler)
    tasks = plan_tasks(
        session.registry, workloads or (), suite, "check" if only_check else "stale" if stale else "all"
    )
    if dry_run:
        _dry_run(session, tasks, output_format)
    result = (check if only_check else measure)(session, tasks)
    for found in result.references if output_format == "table" else ():
        _print_reference(found)
    finish_check(result, output_format)


def _dry_run(session: "Session", tasks: Sequence["Task"], output_format: str) -> None:
    from mlperf_harness.execution.workloads import with_sources

    header = ["workload", "action", "seeds", "reason"]
    rows = [[task.protocol.workload, task.action, list(task.seeds), task.reason] for task in tasks]
    if output_format == "table":
        print_table(header, rows)
    plans = with_sources(session.registry, [task.protocol.plan for task in tasks if task.seeds])
    planned = [dict(zip(header, row, strict=True)) for row in rows]
    finish_forecast(plans, session.setting, output_format, planned=planned)


def _print_reference(found: "Reference") -> None:
    baseline, formula = found.baseline, found.formula
    runs = zip(baseline.seeds, baseline.values, strict=True)
    print_table(
        [],
        [
            ("Workload", f"{found.workload} at {baseline.profile}"),
            *((f"Seed {seed}", f"{value:.6g}") for seed, value in runs),
            ("Baseline", f"{baseline.value:.6g}, the {baseline.aggregation} of {baseline.metric}"),
            ("Spread", f"mean {formula.mean:.6g}, standard deviation {formula.standard_deviation:.3g}"),
            ("Target", f"{formula.target} by the formula; the registry has {found.declared_target}"),
            ("Tolerance", f"{formula.tolerance} by the formula; the registry has {found.declared_tolerance}"),
        ],
    )
    print_text()

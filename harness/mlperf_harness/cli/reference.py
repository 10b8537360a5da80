"""`mlperf reference`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

import mlperf_harness as api
from mlperf_harness.cli import options as o
from mlperf_harness.cli.checks import finish_check
from mlperf_harness.cli.forecast import finish_dry_run
from mlperf_harness.cli.output import print_table, print_text

if TYPE_CHECKING:
    from mlperf_harness.commands.references import Reference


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
    from mlperf_harness.commands.references import ReferenceDryRun

    result = api.reference(
        workloads or (),
        suite=suite,
        stale=stale,
        check=only_check,
        registry=registry,
        output_dir=output_dir,
        engine=engine,
        mirrors=mirrors or (),
        key=key,
        scheduler=scheduler,
        dry_run=dry_run,
    )
    if isinstance(result, ReferenceDryRun):
        if output_format == "table":
            rows = [[task.workload, task.action, list(task.seeds), task.reason] for task in result.planned]
            print_table(["workload", "action", "seeds", "reason"], rows)
        finish_dry_run(result, output_format)
    for found in result.references if output_format == "table" else ():
        _print_reference(found)
    finish_check(result, output_format)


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

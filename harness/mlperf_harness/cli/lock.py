"""`mlperf lock`."""

from typing import Annotated

from typer import Option

from mlperf_harness.cli import options as o
from mlperf_harness.cli.checks import finish_check
from mlperf_harness.cli.output import print_json, print_table
from mlperf_harness.registry.load import load_registry


def lock(
    workloads: o.Workloads = None,
    suite: o.Suite = None,
    registry: o.RegistryDir = None,
    check: Annotated[
        bool, Option("--check", help="Only say whether the locks are fresh. Works offline.")
    ] = False,
    upgrade: Annotated[bool, Option("--upgrade", help="Resolve fresh locks again too.")] = False,
    engine: o.EngineName = "auto",
    dry_run: o.DryRun = False,
    output_format: o.Format = "table",
) -> None:
    """Pin every package of an environment, and the hashes of your own datasets.

    Example: `mlperf lock --registry my-experiment`
    """
    loaded = load_registry(registry)
    names = loaded.select(workloads or (), suite) if workloads or suite else list(loaded.workloads)
    if check:
        from mlperf_harness.formats.findings import Check
        from mlperf_harness.registry.locks import lock_findings

        finish_check(Check(title="Locks", findings=tuple(lock_findings(loaded, names))), output_format)
    from mlperf_harness.registry.resolve.registry import lock_registry

    locks = list(lock_registry(loaded, names, engine, upgrade, dry_run))
    if output_format == "json":
        print_json({"dry_run": dry_run, "locks": locks})
    else:
        changed = "to be written" if dry_run else "written"
        print_table([], [[changed if found.changed else "fresh", found.path] for found in locks])

"""`mlperf lock`."""

from typing import Annotated

from typer import Option

import mlperf_harness as api
from mlperf_harness.cli import options as o
from mlperf_harness.cli.checks import finish_check
from mlperf_harness.cli.output import print_json, print_table
from mlperf_harness.formats.findings import Check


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
    result = api.lock(
        workloads or (),
        suite=suite,
        registry=registry,
        check=check,
        upgrade=upgrade,
        engine=engine,
        dry_run=dry_run,
    )
    if isinstance(result, Check):
        finish_check(result, output_format)
    if output_format == "json":
        print_json(result)
    else:
        changed = "to be written" if dry_run else "written"
        print_table([], [[changed if found.changed else "fresh", found.path] for found in result.locks])

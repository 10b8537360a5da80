"""`mlperf list`."""

import mlperf_harness as api
from mlperf_harness.cli import options as o
from mlperf_harness.cli.output import print_json, print_table


def list_workloads(
    workloads: o.Workloads = None,
    suite: o.Suite = None,
    registry: o.RegistryDir = None,
    output_format: o.Format = "table",
) -> None:
    """List the workloads.

    Example: `mlperf list --suite vision`
    """
    found = api.list_workloads(workloads or (), suite=suite, registry=registry)
    if output_format == "json":
        print_json(found)
    else:
        rows = [[w.id, w.suite, w.status, w.scenario, w.title] for w in found.workloads]
        print_table(["id", "suite", "status", "scenario", "title"], rows)

"""`mlperf list`."""

from mlperf_harness.cli import options as o
from mlperf_harness.cli.output import print_json, print_table
from mlperf_harness.registry.load import load_registry


def list_workloads(
    workloads: o.Workloads = None,
    suite: o.Suite = None,
    registry: o.RegistryDir = None,
    output_format: o.Format = "table",
) -> None:
    """List the workloads.

    Example: `mlperf list --suite vision`
    """
    loaded = load_registry(registry)
    loaded.select(workloads or (), suite)  # refuses an unknown name; experimental workloads are listed too
    rows = [
        {"id": name, "suite": w.suite, "status": w.public.status, "scenario": w.scenario, "title": w.title}
        for name, w in loaded.workloads.items()
        if not (workloads or suite) or name in (workloads or ()) or (suite and suite == w.suite)
    ]
    if output_format == "json":
        print_json({"workloads": rows})
    else:
        print_table(list(rows[0]), [list(row.values()) for row in rows])

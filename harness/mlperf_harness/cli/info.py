"""`mlperf info`."""

from typing import Annotated

from typer import Argument, Option

import mlperf_harness as api
from mlperf_harness.cli import options as o
from mlperf_harness.cli.fetch import Datasets
from mlperf_harness.cli.output import print_json, print_text
from mlperf_harness.formats.workloads import ProfileName


def info(
    name: Annotated[str | None, Argument(metavar="[ID]", help="A workload or a dataset.")] = None,
    workloads: o.Workloads = None,
    suite: o.Suite = None,
    profile: Annotated[ProfileName | None, Option("--profile", help="Leave out the other profiles.")] = None,
    datasets: Datasets = None,
    registry: o.RegistryDir = None,
    output_format: o.Format = "table",
) -> None:
    """Describe a workload, or give a dataset's dossier.

    Example: `mlperf info --dataset fashion-mnist`
    """
    import yaml

    described = api.info(
        name,
        workloads=workloads or (),
        suite=suite,
        profile=profile,
        datasets=datasets or (),
        registry=registry,
    )
    if output_format == "json":
        print_json(described)
        return
    entries = [
        entry.model_dump(mode="json", exclude_defaults=True)
        for entry in (*described.workloads, *described.datasets)
    ]
    for entry, workload in zip(entries, described.workloads, strict=False):
        if workload.verified_baseline:  # with its profile, which is a default
            entry["verified_baseline"] = workload.verified_baseline.model_dump(mode="json")
    print_text(yaml.safe_dump_all(entries, sort_keys=False, allow_unicode=True, width=100).rstrip())

"""`mlperf fetch`."""

from typing import Annotated

from typer import Option

import mlperf_harness as api
from mlperf_harness.cli import options as o
from mlperf_harness.cli.forecast import print_datasets
from mlperf_harness.cli.output import print_json, print_text
from mlperf_harness.host.console import human_bytes

Datasets = Annotated[list[str] | None, Option("--dataset", metavar="ID", help="A dataset or model.")]


def fetch(
    workloads: o.Workloads = None,
    suite: o.Suite = None,
    profile: o.Profile = "min",
    datasets: Datasets = None,
    registry: o.RegistryDir = None,
    mirrors: o.Mirrors = None,
    dry_run: o.DryRun = False,
    output_format: o.Format = "table",
) -> None:
    """Download the data that workloads need, and check it against its hashes.

    Example: `mlperf fetch -w resnet-fashion-train --profile max --dry-run`
    """
    fetched = api.fetch(
        workloads or (),
        suite=suite,
        profile=profile,
        datasets=datasets or (),
        registry=registry,
        mirrors=mirrors or (),
        dry_run=dry_run,
    )
    if output_format == "json":
        print_json(fetched)
    else:
        print_datasets(fetched.datasets)
        print_text(
            f"To download: {human_bytes(fetched.download_bytes)}."
            if dry_run
            else f"Datasets in the cache and checked: {len(fetched.datasets)}."
        )

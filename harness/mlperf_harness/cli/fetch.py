"""`mlperf fetch`."""

from typing import Annotated

from typer import Option

from mlperf_harness.cli import options as o
from mlperf_harness.cli.forecast import print_datasets
from mlperf_harness.cli.output import print_json, print_text
from mlperf_harness.cli.session import mirrors_from
from mlperf_harness.host.console import human_bytes
from mlperf_harness.registry.load import load_registry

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
    from mlperf_harness.execution.forecast import forecast_dataset
    from mlperf_harness.host.fetch import Origins, fetch_input
    from mlperf_harness.registry.locks import pinned_input
    from mlperf_harness.registry.plans import needed_datasets

    loaded, names, places = load_registry(registry), list(datasets or ()), mirrors_from(mirrors)
    if workloads or suite or not names:
        names += needed_datasets(loaded, loaded.select(workloads or (), suite), profile)
    found = []
    for pinned in (pinned_input(loaded, name) for name in dict.fromkeys(names)):
        if not dry_run:
            fetch_input(pinned.input, Origins(places, pinned.local))
        found.append(forecast_dataset(pinned.input, Origins(places, pinned.local)))
    download = sum(file.download_bytes for dataset in found for file in dataset.files)
    if output_format == "json":
        print_json({"dry_run": dry_run, "datasets": found, "download_bytes": download})
    else:
        print_datasets(found)
        print_text(
            f"To download: {human_bytes(download)}."
            if dry_run
            else f"Datasets in the cache and checked: {len(found)}."
        )

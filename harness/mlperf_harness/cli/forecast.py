"""Print what a dry run found."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

import typer

from mlperf_harness.cli.output import print_json, print_table, print_text
from mlperf_harness.host.console import human_bytes

if TYPE_CHECKING:
    from mlperf_harness.execution.forecast import DatasetForecast, Forecast


def print_datasets(datasets: Sequence["DatasetForecast"]) -> None:
    for dataset in datasets:
        terms = [dataset.license, dataset.license_status, dataset.public_release_status]
        print_text(f"{dataset.id}: {'; '.join(filter(None, terms)) or 'no licence is stated'}")
        rows = []
        for file in dataset.files:
            size = human_bytes(file.download_bytes or file.bytes)
            rows.append([f"  {file.name}", file.state, size, file.addresses[0] if file.addresses else ""])
            rows += [["", "", "or", address] for address in file.addresses[1:]]
        print_table([], rows)


def finish_dry_run(forecast: "Forecast", output_format: str) -> NoReturn:
    if output_format == "json":
        print_json(forecast)
        raise typer.Exit
    print_datasets(forecast.datasets)
    for image in forecast.images:
        source = (
            f", {human_bytes(image.download_bytes)} from {' and '.join(image.addresses)}"
            if image.addresses
            else ""
        )
        print_text(f"Environment of {image.workload}: {image.state}{source}")
    print_text(
        f"To download: {human_bytes(forecast.download_bytes)}."
        f" Disk: about {human_bytes(forecast.disk_bytes)} more."
    )
    raise typer.Exit

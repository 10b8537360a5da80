"""`mlperf list`, `mlperf info` and `mlperf fetch`."""

from typing import Annotated, Any

from typer import Argument, Option

from mlperf_harness.cli import options as o
from mlperf_harness.cli.forecast import print_datasets
from mlperf_harness.cli.output import print_json, print_table, print_text
from mlperf_harness.cli.session import mirrors_from
from mlperf_harness.console import human_bytes
from mlperf_harness.errors import InputError
from mlperf_harness.registry.load import load_registry

Datasets = Annotated[list[str] | None, Option("--dataset", metavar="ID", help="A dataset or model.")]


def list_workloads(
    suite: o.Suite = None, registry: o.RegistryDir = None, output_format: o.Format = "table"
) -> None:
    """List the workloads.

    Example: `mlperf list --suite vision`
    """
    loaded = load_registry(registry)
    loaded.select((), suite)
    rows = [
        {"id": name, "suite": w.suite, "status": w.public.status, "scenario": w.scenario, "title": w.title}
        for name, w in loaded.workloads.items()
        if suite in (None, w.suite)
    ]
    if output_format == "json":
        print_json({"workloads": rows})
    else:
        print_table(list(rows[0]), [list(row.values()) for row in rows])


def info(
    name: Annotated[str | None, Argument(metavar="[ID]", help="A workload or a dataset.")] = None,
    workloads: o.Workloads = None,
    datasets: Datasets = None,
    registry: o.RegistryDir = None,
    output_format: o.Format = "table",
) -> None:
    """Describe a workload, or give a dataset's dossier.

    Example: `mlperf info --dataset fashion-mnist`
    """
    import yaml

    from mlperf_harness.evidence.stored import verified_baseline

    loaded = load_registry(registry)
    is_dataset = name in loaded.datasets and name not in loaded.workloads
    workloads = [*(workloads or ()), *([name] if name and not is_dataset else [])]
    datasets = [*(datasets or ()), *([name] if name and is_dataset else [])]
    if not workloads and not datasets:
        raise InputError(
            "Name a workload with -w, or a dataset with --dataset.", "`mlperf list` shows the workloads."
        )
    brief = output_format == "table"
    described: dict[str, list[dict[str, Any]]] = {"workloads": [], "datasets": []}
    for workload in workloads:
        entry = loaded.workload(workload).model_dump(mode="json", exclude_defaults=brief)
        baseline = verified_baseline(loaded, workload)
        described["workloads"].append(
            {"id": workload, **entry, "verified_baseline": baseline and baseline.model_dump(mode="json")}
        )
    for dataset in datasets:
        described["datasets"].append(
            {"id": dataset, **loaded.dataset(dataset).model_dump(mode="json", exclude_defaults=brief)}
        )
    if not brief:
        print_json(described)
        return
    entries = [entry for group in described.values() for entry in group]
    print_text(yaml.safe_dump_all(entries, sort_keys=False, allow_unicode=True, width=100).rstrip())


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
    from mlperf_harness.data.fetch import Origins, fetch_input
    from mlperf_harness.plan.from_registry import needed_datasets
    from mlperf_harness.plan.inputs import pinned_input
    from mlperf_harness.runner.forecast import forecast_dataset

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

"""`mlperf info`."""

from typing import Annotated, Any

from typer import Argument, Option

from mlperf_harness.cli import options as o
from mlperf_harness.cli.fetch import Datasets
from mlperf_harness.cli.output import print_json, print_text
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.workloads import ProfileName
from mlperf_harness.registry.load import load_registry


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

    from mlperf_harness.registry.evidence import verified_baseline

    loaded = load_registry(registry)
    is_dataset = name in loaded.datasets and name not in loaded.workloads
    workloads = [*(workloads or ()), *([name] if name and not is_dataset else [])]
    if suite:
        workloads = loaded.select(workloads, suite)
    datasets = [*(datasets or ()), *([name] if name and is_dataset else [])]
    if not workloads and not datasets:
        raise InputError(
            "Name a workload with -w, or a dataset with --dataset.", "`mlperf list` shows the workloads."
        )
    brief = output_format == "table"
    described: dict[str, list[dict[str, Any]]] = {"workloads": [], "datasets": []}
    for workload in workloads:
        entry = loaded.workload(workload).model_dump(mode="json", exclude_defaults=brief)
        if profile:
            entry["profiles"] = {p: found for p, found in entry.get("profiles", {}).items() if p == profile}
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

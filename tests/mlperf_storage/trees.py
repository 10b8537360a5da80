"""Small, valid submissions of each edition, for tests to damage in one way."""

import json
from datetime import UTC, datetime, timedelta

import yaml

from mlperf_harness.mlperf_storage.check import check_results

LOGS = (
    "dlio.log",
    "training_run.stdout.log",
    "training_run.stderr.log",
    "0_output.json",
    "0_per_epoch_stats.json",
)
WORKLOAD = "closed/Acme/results/rack/training/unet3d"
RUNS = f"{WORKLOAD}/run"


def put(path, content=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, str):
        content = json.dumps(content, indent=1) if path.suffix == ".json" else yaml.safe_dump(content)
    path.write_text(content)


def edit(path, changes):
    """Set dotted keys of a JSON or YAML file."""
    document = yaml.safe_load(path.read_text()) if path.suffix == ".yaml" else json.loads(path.read_text())
    for key, value in changes.items():
        *parents, last = key.split(".")
        holder = document
        for parent in parents:
            holder = holder.setdefault(parent, {})
        holder[last] = value
    put(path, document)


def write_run(
    folder,
    edition="3.0",
    *,
    index=0,
    files=20_000,
    memory=(100, 100),
    accelerators=4,
    accelerator=None,
    model=("unet3d", 146_600_628, 1, 7),
    overrides=(),
    division="closed",
    rate=2048,
):
    name, record, samples, batch = model
    accelerator = accelerator or ("b200" if edition == "3.0" else "h100")
    start = datetime(2026, 3, 1, tzinfo=UTC).replace(tzinfo=None) + timedelta(seconds=700 * index)
    summary = {
        "start": start.isoformat(),
        "end": (start + timedelta(seconds=600)).isoformat(),
        "num_hosts": len(memory),
        "num_accelerators": accelerators,
        "num_files_train": files,
        "num_samples_per_file": samples,
        "host_memory_GB": list(memory),
        "host_meminfo": {"MemTotal": f"{int(sum(memory) / len(memory) * 2**20)} kB"},
        "metric": {
            "train_au_mean_percentage": 95.0,
            "train_au_meet_expectation": "success",
            "train_io_mean_MB_per_second": rate,
        },
    }
    old = edition == "1.0"
    workload = {
        "model": name if old else {"name": name},
        "workflow": {"train": True},
        "dataset": {
            "data_folder": "/data/set",
            "num_files_train": files,
            "num_samples_per_file": samples,
            "record_length" if old else "record_length_bytes": record,
        },
        "reader": {"batch_size": batch},
    }
    settings = [f"dataset.num_files_train={files}", *overrides, *["workflow.train=True"] * old]
    hydra = folder / ("configs" if old else "dlio_config")
    put(folder / "summary.json", summary)
    put(hydra / "config.yaml", {"workload": workload})
    put(hydra / "overrides.yaml", [f"workload={name}_{accelerator}", *(f"++workload.{s}" for s in settings)])
    put(hydra / "hydra.yaml", {"hydra": {}})
    for log in LOGS:
        put(folder / log)
    if not old:
        metadata = {
            "benchmark_type": "training",
            "verification": division.upper() if edition == "3.0" else division,
            "parameters" if edition == "3.0" else "combined_params": workload,
            "args": {"accelerator_type": accelerator, "data_dir": "/data", "results_dir": "/results"},
            "system_info": {"min_memory_bytes": 2**36, "max_memory_bytes": 2**36},
        }
        put(folder / "training_metadata.json", metadata)
    return folder


def write_phase(folder, files, **arguments):
    put(
        folder / "training_metadata.json",
        {"parameters": {"dataset": {"num_files_train": str(files)}}, "args": arguments},
    )


def write_submission(root, edition="3.0", files=20_000, **settings):
    """The folders of its runs, earliest first."""
    if edition == "1.0":
        folders = [root / f"Closed/Acme/results/rack/unet3d-h100/run{n}" for n in range(1, 6)]
    else:
        folders = [root / RUNS / f"20260301_00000{n}" for n in range(6 if edition == "3.0" else 5)]
        put(root / "closed/Acme/systems/rack.yaml")
        put(root / "closed/Acme/systems/rack.pdf")
        for phase in ("datagen", "datasize") if edition == "3.0" else ("datagen",):
            write_phase(root / WORKLOAD / phase / "20260201_000000", files)
    return [write_run(folder, edition, index=n, files=files, **settings) for n, folder in enumerate(folders)]


def found(path, rule, **options):
    return check_results(path, rules=[rule], **options).findings


def statuses(path, rule, **options):
    return [finding.status for finding in found(path, rule, **options)]

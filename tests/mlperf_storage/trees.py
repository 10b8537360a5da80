"""Small, valid submissions of each edition, for tests to damage in one way."""

import hashlib
import json
import shutil
from datetime import UTC, datetime, timedelta

import yaml

from mlperf_harness.mlperf_storage.check import check_results
from mlperf_harness.mlperf_storage.workloads import MODELS, checkpoint_settings, training_settings

LOGS = (
    "dlio.log",
    "training_run.stdout.log",
    "training_run.stderr.log",
    "0_output.json",
    "0_per_epoch_stats.json",
)
SYSTEM = "closed/Acme/results/rack"
DESCRIPTION = "closed/Acme/systems/rack.yaml"
WORKLOAD = f"{SYSTEM}/training/unet3d"
RUNS = f"{WORKLOAD}/run"
DATAGEN, DATASIZE = f"{WORKLOAD}/datagen/20260201_000000", f"{WORKLOAD}/datasize/20260131_000000"
CHECKPOINTS = f"{SYSTEM}/checkpointing/llama3-8b"
VECTORS = f"{SYSTEM}/vector_database/milvus/DISKANN"
CACHE = f"{SYSTEM}/kv_cache/llama3.1-8b/run/20260301_000000"

CODE = {"a/b.py": "print(2)\n", "a.py": "print(1)\n"}
CODE_HASH = hashlib.md5(b"a.pyprint(1)\na/b.pyprint(2)\n").hexdigest()  # "." sorts before "/"
IMAGE = f"code-images/code-{CODE_HASH[:8]}"
START = datetime(2026, 3, 1, tzinfo=UTC).replace(tzinfo=None)
REMOVED = object()


def put(path, content=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, str):
        content = (
            json.dumps(content, indent=1)
            if path.suffix == ".json"
            else yaml.dump(json.loads(json.dumps(content)), Dumper=yaml.CSafeDumper)
        )
    path.write_text(content)


def changed(document, changes):
    """Set dotted keys, in which a number is a place in a list."""
    for key, value in changes.items():
        *parents, last = key.split(".")
        holder = document
        for parent in parents:
            holder = holder[int(parent)] if isinstance(holder, list) else holder.setdefault(parent, {})
        if value is REMOVED:
            holder.pop(last, None)
        else:
            holder[int(last) if isinstance(holder, list) else last] = value
    return document


def edit(path, changes):
    text = path.read_text()
    put(
        path,
        changed(yaml.load(text, yaml.CSafeLoader) if path.suffix == ".yaml" else json.loads(text), changes),
    )


def damage(root, changes):
    """For each path or pattern: keys to set, a file's whole text, a new name, or REMOVED."""
    for pattern, change in changes.items():
        paths = sorted(root.glob(pattern)) if "*" in pattern else [root / pattern]
        assert paths, pattern
        for path in paths:
            if change is REMOVED:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            elif isinstance(change, tuple):
                path.rename(path.with_name(*change))
            elif isinstance(change, dict) and path.exists():
                edit(path, change)
            else:
                put(path, change)


def write_leaf(folder, metadata):
    """What the tool of 3.0 leaves in every folder that it makes."""
    put(folder / f"{metadata['benchmark_type']}_metadata.json", metadata)
    put(folder / ".mlps-code-image", f"md5-tree-v2:{CODE_HASH}")
    put(folder / "fs_separation.json", {"same_filesystem": False})


def write_dlio(folder, prefix, workload, overrides, config_folder="dlio_config"):
    put(folder / config_folder / "config.yaml", {"workload": workload})
    put(folder / config_folder / "overrides.yaml", overrides)
    put(folder / config_folder / "hydra.yaml", "hydra: {}\n")
    for log in LOGS:
        put(folder / log.replace("training_run", prefix))


def write_run(
    folder,
    edition="3.0",
    *,
    index=0,
    files=20_000,
    memory=(100, 100),
    accelerators=4,
    accelerator=None,
    model="unet3d",
    settings=None,
    overrides=(),
    division="closed",
    rate=None,
    start=START,
):
    accelerator = accelerator or ("b200" if edition == "3.0" else "h100")
    start += timedelta(seconds=700 * index)
    summary = {
        "start": start.isoformat(),
        "end": (start + timedelta(seconds=600)).isoformat(),
        "num_hosts": len(memory),
        "num_accelerators": accelerators,
        "num_files_train": files,
        "num_files_eval": 0,
        "num_samples_per_file": (settings or {}).get(
            "dataset.num_samples_per_file", MODELS[model].samples_per_file
        ),
        "host_memory_GB": list(memory),
        "host_meminfo": {"MemTotal": f"{int(sum(memory) / len(memory) * 2**20)} kB"},
        "metric": {
            "train_au_mean_percentage": 95.0,
            "train_au_meet_expectation": "success",
            "train_io_mean_MB_per_second": rate or (2048 if model == "unet3d" else 128),
        },
    }
    old = edition == "1.0"
    own = {"dataset.data_folder": "/data/set", "dataset.num_files_train": files, **(settings or {})}
    workload = changed(
        {"model": model} if old else {}, {**training_settings(edition, model, accelerator), **own}
    )
    given = [f"dataset.num_files_train={files}", *overrides, *["workflow.train=True"] * old]
    put(folder / "summary.json", summary)
    arguments = [f"workload={model}_{accelerator}", *(f"++workload.{each}" for each in given)]
    write_dlio(folder, "training_run", workload, arguments, "configs" if old else "dlio_config")
    metadata = {
        "benchmark_type": "training",
        "verification": division.upper() if edition == "3.0" else division,
        "parameters" if edition == "3.0" else "combined_params": workload,
        "args": {"accelerator_type": accelerator, "data_dir": "/data", "results_dir": "/results"},
        "system_info": {"min_memory_bytes": 2**36, "max_memory_bytes": 2**36},
    }
    if edition == "3.0":
        write_leaf(folder, metadata)
    elif not old:
        put(folder / "training_metadata.json", metadata)
    return folder


def write_phase(folder, files, edition="3.0", **arguments):
    dataset = {"num_files_train": str(files), "num_subfolders_train": 0, "total_disk_bytes": 1}
    if edition == "3.0":
        write_leaf(
            folder, {"benchmark_type": "training", "parameters": {"dataset": dataset}, "args": arguments}
        )
    if folder.parent.name == "datagen":
        write_dlio(folder, "training_datagen", {"dataset": dataset}, ["workload=unet3d_datagen"])


def description():
    power = {
        "min_psus_active": 1,
        "psus_configured": [
            {"unit_count": 2, "inlet_voltage": 230, "nameplate_power_watts": 800, "efficiency": "Gold"}
        ],
    }
    chassis = {"model_name": "R1", "cpu_model": "C1", "cpu_qty": 1, "cpu_cores": 8, "memory_capacity": 100}
    node = {
        "friendly_description": "A server",
        "quantity": 2,
        "chassis": {**chassis, "rack_units": 2, "power": power},
        "operating_system": {"name": "Linux", "version": 9.4},
        "networking": [
            {"unit_count": 1, "type": "ethernet", "state": "up", "speed": 100, "traffic": ["data"]}
        ],
    }
    solution = {
        "submission_name": "rack",
        "friendly_description": "A rack",
        "usable_capacity_tib": 12.5,
        "availability": "available",
        "architecture": {
            "storage_location": "remote",
            "benchmark_API": "file",
            "product_API": "file",
            "client_footprint": "open_source",
            "client_installation": "in_box",
        },
        "capabilities": {
            "multi_host": True,
            "simultaneous_write": True,
            "simultaneous_read": True,
            "remap_time_in_seconds": 0,
        },
    }
    system = {"solution": solution, "deployment": "onprem", "total_rack_units": 4}
    return {"system_under_test": {**system, "clients": [node], "product_nodes": [node]}}


def write_surroundings(root, edition="3.0"):
    """The system's description, and in 3.0 the code."""
    put(root / DESCRIPTION, description() if edition == "3.0" else "")
    put(root / "closed/Acme/systems/rack.pdf")
    if edition == "3.0":
        put(root / "code-images/.mlps-image-pool")
        for name, content in CODE.items():
            put(root / IMAGE / name, content)
        rest = {"captured_at": "2026-01-01T00:00:00Z", "mlpstorage_version": "3.0.46", "git_sha": None}
        put(root / IMAGE / ".code-hash.json", {"hash": CODE_HASH, "algorithm": "md5-tree-v2", **rest})


def write_submission(root, edition="3.0", files=20_000, **settings):
    """The folders of its training runs, earliest first."""
    if edition == "1.0":
        folders = [root / f"Closed/Acme/results/rack/unet3d-h100/run{n}" for n in range(1, 6)]
    else:
        folders = [root / RUNS / f"20260301_00000{n}" for n in range(6 if edition == "3.0" else 5)]
        write_surroundings(root, edition)
        write_phase(root / DATAGEN, files, edition)
    if edition == "3.0":
        write_phase(root / DATASIZE, files)
        put(root / RUNS / "results.json", [{"Public ID": "v3.0-0001"}])
    return [write_run(folder, edition, index=n, files=files, **settings) for n, folder in enumerate(folders)]


def write_checkpoint_run(
    folder, edition="3.0", *, counts=(10, 10), at=0, model="llama3-8b", processes=8, subset=False
):
    written, read = counts
    start = START + timedelta(seconds=at)
    metric = {"checkpoint_size_GB": 104.7}
    for direction, number, rate in (("save", written, 14.0), ("load", read, 10.0)):
        metric[f"{direction}_checkpoint_io_mean_GB_per_second"] = rate if number else float("nan")
        metric[f"{direction}_checkpoint_duration_mean_seconds"] = 104.7 / rate if number else float("nan")
    times = {"start": start.isoformat(), "end": (start + timedelta(seconds=100)).isoformat()}
    put(
        folder / "summary.json",
        {**times, "num_hosts": 1, "num_accelerators": processes, "host_memory_GB": [32], "metric": metric},
    )
    own = {"checkpoint.num_checkpoints_write": written, "checkpoint.num_checkpoints_read": read}
    workload = changed({}, {**checkpoint_settings(model, subset=subset), **own})
    write_dlio(folder, "checkpointing_run", workload, [f"workload={model.replace('-', '_')}"])
    arguments = {
        "model": model,
        "num_processes": processes,
        "checkpoint_folder": "/data",
        "results_dir": "/results",
    }
    metadata = {"benchmark_type": "checkpointing", "args": arguments}
    if edition == "3.0":
        write_leaf(folder, {**metadata, "parameters": workload, "accelerator": "b200"})
    else:
        put(folder / "checkpointing_metadata.json", {**metadata, "combined_params": workload})
    return folder


def write_checkpointing(root, edition="3.0"):
    write_surroundings(root, edition)
    put(root / CHECKPOINTS / "results.json", [])
    write_checkpoint_run(root / CHECKPOINTS / "20260301_000000", edition, counts=(10, 0))
    write_checkpoint_run(root / CHECKPOINTS / "20260301_000200", edition, counts=(0, 10), at=120)


def write_vectors(root):
    write_surroundings(root)
    loaded = {
        "num_vectors": 10**6,
        "dimension": 1536,
        "index_type": "DISKANN",
        "database": {"database": "milvus"},
    }
    metadata = {
        "benchmark_type": "vector_database",
        "parameters": {},
        "override_parameters": {"search.search_ef": 100},
        "args": {"storage_root": "/data", "results_dir": "/results"},
    }
    write_leaf(root / VECTORS / "datagen/20260201_000000", metadata)
    put(root / VECTORS / "datagen/20260201_000000/summary.json", {**loaded, "inserted_vectors": 10**6})
    for n in range(5):
        folder = root / VECTORS / f"run/20260301_00000{n}"
        latencies = {f"{name}_latency_ms": 5 for name in ("mean", "p95", "p99", "p999")}
        measured = {"throughput_qps": 1000 + 100 * n, "query_count": 60_000, "recall": 0.9, **latencies}
        write_leaf(folder, metadata)
        put(folder / "summary.json", {**loaded, **measured})
        put(folder / "result_verdict.json", {"valid": False, "flat_setup": {"ok": True, "coverage": 1.0}})
        put(folder / "vectordb/simple/vdb_multi_node_summary.json", measured)


def cache_command(option, trial=0):
    model, users, memory, allocations = [
        ("llama3.1-8b", 200, 0, 16),
        ("llama3.1-8b", 100, 4, 16),
        ("llama3.1-70b-instruct", 70, 0, 4),
    ][option - 1]
    return (
        f"mpirun -n 2 --npernode 2 python mlperf_wrapper.py --rank-output-base /results/option_{option}/trial_{trial}"
        f" --rank-cache-base /data --seed-base 42 --config /code/config.yaml --model {model} --num-users {users}"
        f" --duration 300 --gpu-mem-gb 0 --cpu-mem-gb {memory} --max-concurrent-allocs {allocations}"
        " --generation-mode none"
    )


def write_cache(root, leaf=CACHE):
    """Two ranks and three trials. Rank r of trial t reads r + t + 1 GiB/s, so an option reads 5."""
    write_surroundings(root)
    option = {
        "aggregated_read_bandwidth_gbps": 5,
        "aggregated_write_bandwidth_gbps": 2,
        "aggregated_storage_throughput_tokens_per_sec": 60,
        "rank_count": 2,
        "trial_count": 3,
        "missing_files": [],
        "cpu_tier_ranks": [],
    }
    layout = {
        "npernode": 2,
        "host_count": 1,
        "total_ranks": 2,
        "trials_per_option": 3,
        "partial_failure": False,
    }
    put(root / leaf / "summary.json", {**layout, "options": dict.fromkeys("123", option)})
    trials = [(number, trial) for number in (1, 2, 3) for trial in range(3)]
    for (number, trial), rank in ((each, rank) for each in trials for rank in range(2)):
        statistics = {
            "tier_storage_read_bandwidth_gbps": rank + trial + 1,
            "tier_storage_write_bandwidth_gbps": 1,
            "storage_read_device_p95_ms": 10 * rank + trial,
            "storage_write_device_p95_ms": 1,
        }
        result = {"summary": {"storage_throughput_tokens_per_sec": 30, "cache_stats": statistics}}
        put(root / leaf / f"option_{number}/trial_{trial}/rank_{rank}/kvcache_results_1.json", result)
    # As in published CLOSED runs, the arguments hold defaults that the clients were never given.
    unused = {"duration": 60, "gpu_mem_gb": 16.0, "enable_autoscaling": True}
    arguments = {
        "cache_dir": "/data",
        "results_dir": "/results",
        "seed": 42,
        "trials": 3,
        "inter_option_delay": 90,
    }
    commands = [{"command": cache_command(*each)} for each in trials]
    metadata = {"parameters": unused, "args": arguments | unused, "command_output_files": commands}
    write_leaf(root / leaf, {"benchmark_type": "kv_cache", **metadata})


def objections(path, **options):
    return {f"{f.rule} {f.status}" for f in check_results(path, **options).findings if f.status != "pass"}


def found(path, rule, **options):
    return check_results(path, rules=[rule], **options).findings


def statuses(path, rule, **options):
    return [finding.status for finding in found(path, rule, **options)]

"""Time `mlperf storage check`, start-up included, on generated trees of 1,000 and 10,000 runs.

The trees are complete edition 2.0 submissions. Every result has its own cluster and configuration, which
its five runs share, as in published results; every run has its own summary and metadata.
"""

import json
import random
import statistics
import subprocess
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml

from measure import MLPERF, report, report_ratio
from mlperf_harness.registry.sizing import files_to_outgrow

SECONDS_FOR_1000, MOST_GROWTH = 2.0, 12.0
RECORD_BYTES, RUNS_A_RESULT, REPEATS = 146_600_628, 5, 3
LOGS = (
    "dlio.log",
    "training_run.stdout.log",
    "training_run.stderr.log",
    "0_output.json",
    "0_per_epoch_stats.json",
)


def write(folder: Path, files: dict[str, str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(content)


def write_result(submitter: Path, system: str, chance: random.Random) -> None:
    hosts, kib = chance.choice([1, 2, 4, 8, 15, 32]), chance.randrange(100 * 2**20, 1000 * 2**20)
    accelerators = hosts * chance.choice([4, 8])
    files = files_to_outgrow(hosts * kib * 1024, RECORD_BYTES, 7, accelerators) + chance.randrange(1, 1000)
    changed = {"dataset.num_files_train": str(files), "dataset.data_folder": f"/mnt/{system}/unet3d"}
    workload = {
        "model": {"name": "unet3d", "type": "cnn", "model_size": 499153191},
        "framework": "pytorch",
        "workflow": {"generate_data": False, "train": True, "checkpoint": True},
        "dataset": {
            "data_folder": changed["dataset.data_folder"],
            "format": "npz",
            "num_files_train": files,
            "num_samples_per_file": 1,
            "record_length_bytes": RECORD_BYTES,
            "record_length_bytes_stdev": 68341808,
            "record_length_bytes_resize": 2097152,
        },
        "reader": {
            "data_loader": "pytorch",
            "batch_size": 7,
            "read_threads": 4,
            "file_shuffle": "seed",
            "sample_shuffle": "seed",
        },
        "train": {"epochs": 5, "computation_time": 0.323},
        "checkpoint": {
            "checkpoint_folder": "checkpoints/unet3d",
            "checkpoint_after_epoch": 5,
            "epochs_between_checkpoints": 2,
        },
        "metric": {"au": 0.9},
    }
    hydra = {
        "config.yaml": yaml.dump({"workload": workload}, Dumper=yaml.CSafeDumper),
        "overrides.yaml": "- workload=unet3d_h100\n"
        + "".join(f"- ++workload.{k}={v}\n" for k, v in changed.items()),
        "hydra.yaml": "hydra: {}\n",
    }
    folder = submitter / "results" / system / "training" / "unet3d"
    write(submitter / "systems", {f"{system}.yaml": "", f"{system}.pdf": ""})
    write(folder / "datagen" / "20250601_000000" / "dlio_config", hydra)
    for index in range(RUNS_A_RESULT):
        start = datetime(2025, 6, 2, tzinfo=UTC) + timedelta(seconds=1000 * index + chance.randrange(60))
        utilisation = [chance.uniform(91, 99) for _ in range(5)]
        summary = {
            "start": start.isoformat(),
            "end": (start + timedelta(seconds=900)).isoformat(),
            "num_accelerators": accelerators,
            "num_hosts": hosts,
            "num_files_train": files,
            "num_samples_per_file": 1,
            "metric": {
                "train_au_percentage": utilisation,
                "train_au_mean_percentage": sum(utilisation) / 5,
                "train_au_meet_expectation": "success",
                "train_io_mean_MB_per_second": accelerators * chance.uniform(2800, 2900),
            },
            "host_cpu_count": [64] * hosts,
            "host_cpuinfo": {f"field {n}": "text " * n for n in range(27)},
            "host_meminfo": {"MemTotal": f"{kib} kB"}
            | {f"Field{n}": f"{kib // (n + 2)} kB" for n in range(55)},
            "host_memory_GB": [(kib - chance.randrange(4096)) / 2**20 for _ in range(hosts)],
        }
        metadata = {
            "benchmark_type": "training",
            "run_datetime": (name := f"{start:%Y%m%d_%H%M%S}"),
            "verification": "closed",
            "args": {"accelerator_type": "h100", "data_dir": f"/mnt/{system}", "results_dir": "/results"},
            "params_dict": changed,
            "combined_params": workload,
        }
        documents = {"summary.json": summary, f"training_{name}_metadata.json": metadata}
        write(folder / "run" / name, {file: json.dumps(value, indent=4) for file, value in documents.items()})
        write(folder / "run" / name, dict.fromkeys(LOGS, ""))
        write(folder / "run" / name / "dlio_config", hydra)


def seconds_to_check(tree: Path, runs: int) -> float:
    command = [*MLPERF, "storage", "check", str(tree), "--format", "json"]
    started = time.perf_counter()
    finished = subprocess.run(command, stdout=subprocess.PIPE, check=True)
    seconds = time.perf_counter() - started
    sized = sum(finding["rule"] == "3.1.2" for finding in json.loads(finished.stdout)["findings"])
    if sized != runs:
        raise SystemExit(f"{sized} of {runs} runs were checked.")
    return seconds


def measure(runs: int) -> float:
    chance = random.Random(runs)
    with tempfile.TemporaryDirectory() as tree:
        for index in range(runs // RUNS_A_RESULT):
            write_result(Path(tree, "closed", f"submitter-{index // 10}"), f"system-{index}", chance)
        return statistics.median(seconds_to_check(Path(tree), runs) for _ in range(REPEATS))


def main() -> None:
    small, large = measure(1000), measure(10_000)
    report(
        "Storage check of 1,000 runs",
        f"{small:.2f} s",
        f"under {SECONDS_FOR_1000:g} s",
        small < SECONDS_FOR_1000,
    )
    report_ratio("Storage check of 10,000 runs, against 1,000", large, small, "s", MOST_GROWTH)


if __name__ == "__main__":
    main()

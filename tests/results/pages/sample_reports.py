"""Reports built from made-up values, for tests that only present them."""

import math

from mlperf_harness.formats.machine import Allowance, Cache, Cpu, Host, Machine
from mlperf_harness.formats.report import Baseline, CheckpointProvenance, Report
from mlperf_harness.formats.scores import Measurement

GIB = 2**30
HOST = Host(
    id="5d1c0e7a9b3f2468",
    machine_class="Example 9000, 8 cores (16 threads), ~32 GiB",
    cpu=Cpu(
        architecture="x86_64",
        vendor="Example",
        model="Example 9000",
        instruction_sets=("avx", "avx2", "fma"),
        physical_cores=8,
        logical_cores=16,
        caches=(Cache(name="L1d", bytes=2**15), Cache(name="L2", bytes=2**20)),
    ),
    memory_bytes=32 * GIB,
    system="Linux",
    kernel="6.8.0",
    virtualisation="none detected",
    power_source="mains",
    governor="performance",
    load_at_start=0.31,
)
ALLOWANCE = Allowance(
    architecture="x86_64",
    cpu_model="Example 9000",
    kernel="6.8.0",
    cpus=16,
    memory_total_bytes=32 * GIB,
    memory_limit_bytes=4 * GIB,
    shared_memory_bytes=GIB,
)
BASELINE = Baseline(
    metric="top1", aggregation="median", value=0.91, seeds=(0, 1, 2), values=(0.9, 0.91, 0.92)
)
LINEAGE = CheckpointProvenance(
    source_workload="source-train",
    source_run_selector="newest passing run at max",
    source_statement_digest="sha256:" + "5e" * 32,
    source_quality_metric="loss",
    source_quality_value=1.76,
    target=1.85,
    target_basis="reference_runs",
    reference_runs=3,
    verified_baseline=BASELINE,
    artifact_policy="Keep the source run whole.",
    files={"model.safetensors": "c4" * 32},
)


def metric(name, value, **fields):
    defaults = {"passed": True, "kind": "quality", "better": "higher", "tolerance": 0}
    return Measurement(name=name, value=value, **defaults | fields)


def sample_report(**changes):
    curve = [(step, 0.25 + 2 / (1 + step / 40) + 0.04 * math.sin(step)) for step in range(0, 940, 10)]
    step = {"host": HOST.id, "allowance": ALLOWANCE}
    dataset = {
        "id": "shapes",
        "title": "Shapes",
        "source": "https://example.org/shapes",
        "attribution": "The Shapes project",
        "license": "MIT",
        "license_text": "Keep this notice.",
        "license_status": "mit",
        "public_release_status": "public-ok-with-attribution",
        "files": [{"name": "shapes.bin", "sha256": "ab" * 32, "blake3": "cd" * 32, "bytes": 47040016}],
    }
    fields = {
        "workload": "shapes-train",
        "title": "A small network on shapes",
        "profile": "max",
        "scenario": "offline",
        "public": {"status": "score-bearing", "rationale": "How long does a small network take to learn?"},
        "passed": True,
        "quality": {"metric": "top1", "value": 0.9124, "target": 0.9, "passed": True},
        "metrics": [
            metric("top1", 0.9124, tolerance=0.01, description="Accuracy on the held-out images."),
            metric("samples_per_second", 2926.83, kind="performance", unit="samples/s"),
        ],
        "performance": {"seconds": 44.2, "peak_memory_bytes": 700 * 2**20},
        "seed": 7,
        "threads": 2,
        "numerics": "portable",
        "device": "cpu",
        "data_mode": "real",
        "params": {"epochs": 2, "widths": (16, 32)},
        "limits": {"memory": "4GiB", "seconds": 3600},
        "execution_digest": "sha256:" + "e1" * 32,
        "harness": "0.1.0",
        "started": "2026-01-02T03:04:05Z",
        "engine": {
            "name": "docker",
            "implementation": "Docker 27.1.2",
            "enforced": {"memory": "kernel", "processes": "kernel", "shared_memory": "kernel"},
        },
        "image": {"digest": "sha256:" + "1a" * 32, "platform": "linux-64"},
        "machine": Machine.of([HOST]),
        "steps": [
            step | {"name": "train", "seconds": 41.0, "peak_memory_bytes": 700 * 2**20},
            step | {"name": "evaluate", "seconds": 3.2},
        ],
        "datasets": [dataset],
        "deterministic_outputs": {"model.safetensors": "9f" * 32},
        "plots": [
            {
                "name": "loss",
                "series": {"title": "Learning curve", "x": "step", "y": "loss"},
                "lines": [{"label": "", "points": curve}],
            }
        ],
        "reference_protocol": {"profile": "max", "seeds": (0, 1, 2), "rerun_policy": "Any change of code."},
        "verified_baseline": BASELINE,
    }
    return Report.model_validate(fields | changes)

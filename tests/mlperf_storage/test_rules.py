"""Each rule, broken on a valid submission. A case lists every objection that it gives, so no rule may overreach."""

import re
import shutil
from pathlib import Path

import pytest

from mlperf_harness.mlperf_storage.catalogue import RULES
from mlperf_harness.mlperf_storage.check import check_results
from mlperf_storage import trees
from mlperf_storage.trees import (
    CACHE,
    CHECKPOINTS,
    CODE_HASH,
    DATAGEN,
    DATASIZE,
    DESCRIPTION,
    IMAGE,
    REMOVED,
    RUNS,
    SYSTEM,
    VECTORS,
    WORKLOAD,
    cache_command,
    damage,
)

RUN = f"{RUNS}/20260301_000005"
SUMMARY, METADATA, CONFIG = (
    f"{RUN}/summary.json",
    f"{RUN}/training_metadata.json",
    f"{RUN}/dlio_config/config.yaml",
)
STAMP = {
    "schema": "mlps-run-provenance/1",
    "rules_edition": "3.0",
    "tool": {"code_image": f"md5-tree-v2:{CODE_HASH}"},
    "dlio": {"commit": "edaf4bb3" + "0" * 32},
    "core_config": {"hash": "f636f5a57473fca2"},
}
LEAVES = [DATAGEN, DATASIZE, *(f"{RUNS}/20260301_00000{n}" for n in range(6))]
MANIFEST = {"rules_edition": "3.0", "runs": [{"leaf": leaf.removeprefix("closed/Acme/")} for leaf in LEAVES]}
DF = "Filesystem Size Used Avail Use% Mounted on\n/dev/a 1T 1G 1T 1% /\nserver:/x 1T 1G 1T 1% {}\n\nmore"
CAPABILITIES = "system_under_test.solution.capabilities"
ARCHITECTURE = "system_under_test.solution.architecture"

# A status of "regime" is a failure today, and a warning during the round.
TRAINING = [
    ({"closed/Acme": ("Acme Inc",)}, "2.1.1 fail"),
    ({"assets/logo.svg": ""}, "2.1.2 fail"),
    ({"closed": ("Closed",)}, "2.1.2 fail"),
    ({"README.md": "", ".github/workflows/x.yml": ""}, ""),
    ({"open/README.md": ""}, "2.1.4 fail"),
    ({"closed/Acme/notes/x.md": ""}, "2.1.5 fail"),
    ({"closed/Acme/systems": REMOVED}, "2.1.5 fail, 2.1.7 fail"),
    ({"closed/Acme/systems/rack.pdf": REMOVED}, "2.1.7 fail"),
    ({"closed/Acme/systems/other.pdf": ""}, "2.1.7 fail"),
    ({"closed/Acme/systems/NOTES.md": "", "closed/Acme/systems/.gitkeep": ""}, ""),
    ({DESCRIPTION: "a: ["}, "2.1.7 fail"),
    ({DESCRIPTION: {"system_under_test.product_nodes": REMOVED}}, "2.1.7 regime"),
    ({DESCRIPTION: {"system_under_test.product_nodes.0.chassis.cpu_qty": None}}, "2.1.7 regime"),
    ({"closed/Beta/results/x.md": "", "closed/Beta/systems/x.md": ""}, "2.1.8 fail"),
    ({DESCRIPTION: {"system_under_test.solution.submission_name": "other"}}, "2.1.9 warn"),
    ({f"{SYSTEM}/logs/x.log": ""}, "2.1.10 fail"),
    ({f"{SYSTEM}/kv_cache/x.md": ""}, "2.1.10 fail"),
    ({WORKLOAD: ("Unet3D",)}, "2.1.11 fail"),
    ({WORKLOAD: ("retinanet",)}, "2.1.11 fail"),
    ({f"{WORKLOAD}/old/x.md": ""}, "2.1.12 fail"),
    ({f"{WORKLOAD}/datasize": REMOVED}, "2.1.12 regime, 3.3.1 regime"),
    ({f"{WORKLOAD}/datagen": REMOVED}, "2.1.12 fail, 3.2.1 unchecked, 3.3.1 regime"),
    ({DATAGEN: ("first",)}, "2.1.13 fail"),
    ({f"{DATAGEN}/dlio.log": REMOVED}, "2.1.14 regime"),
    ({f"{DATAGEN}/dlio.log": REMOVED, f"{DATAGEN}/*metadata.json": {"benchmark_type": "?"}}, "2.1.14 regime"),
    ({f"{DATAGEN}/dlio_config/hydra.yaml": REMOVED}, "2.1.15 regime"),
    ({f"{RUNS}/results.json": REMOVED}, "2.1.16 regime"),
    ({RUN: REMOVED}, "2.1.17 fail, result unchecked"),
    ({f"{RUNS}/20260301_000003": REMOVED}, "2.1.17 fail, 2.1.18 fail, result unchecked"),
    ({RUN: ("run6",)}, "2.1.17 fail"),
    ({f"{RUNS}/2026*": REMOVED}, "2.1.17 fail"),
    ({f"{RUNS}/plots/x.png": ""}, "2.1.17 fail"),
    ({SUMMARY: {"start": "2026-03-01T01:06:39", "end": "2026-03-01T02:00:00Z"}}, ""),
    ({SUMMARY: {"start": "2026-03-01T01:06:40", "end": "2026-03-01T02:00:00"}}, "2.1.18 fail"),
    ({RUN: ("20260302_000000",)}, "2.1.18 fail"),
    ({SUMMARY: {"start": "soon"}}, "2.1.18 unchecked, result unchecked"),
    ({SUMMARY: {"start": "2026-03-01T00:50:00"}}, "runs-overlap warn"),
    ({f"{RUN}/0_output.json": REMOVED}, "2.1.19 fail"),
    ({f"{RUN}/dlio_config/hydra.yaml": REMOVED}, "2.1.20 fail"),
    ({f"{RUN}/dlio_config/config.yaml.bak": ""}, "2.1.20 fail"),
    ({METADATA: {"parameters": {}}}, "3.1.1 fail"),
    ({METADATA: REMOVED}, "3.1.1 unchecked, 3.3.7 unchecked, 3.4.1 unchecked"),
    ({SUMMARY: {"host_memory_GB": [546.15, 0], "host_meminfo": {}}}, "3.1.2 regime"),
    ({SUMMARY: {"host_memory_GB": [600, 0], "host_meminfo": {}}}, "3.1.2 fail"),
    ({SUMMARY: {"host_memory_GB": [200]}}, "memory-evidence warn"),
    ({f"{DATAGEN}/dlio_config/config.yaml": {"workload.dataset.record_length_bytes": 1000}}, "3.2.1 fail"),
    (
        {f"{DATAGEN}/dlio_config/config.yaml": {"workload.dataset.num_files_train": 19_999}},
        "3.2.1 fail, 3.3.1 regime",
    ),
    ({f"{DATASIZE}/training_metadata.json": {"parameters.dataset.num_files_train": 20_001}}, "3.3.1 regime"),
    (
        {f"{DATASIZE}/training_metadata.json": {"parameters.dataset.total_disk_bytes": REMOVED}},
        "3.3.1 regime",
    ),
    ({SUMMARY: {"num_files_eval": REMOVED}}, "3.3.1 warn"),
    ({SUMMARY: {"metric.train_au_mean_percentage": 90}}, ""),
    ({SUMMARY: {"metric.train_au_mean_percentage": 89.999}}, "3.3.2 fail"),
    ({SUMMARY: {"metric.train_au_meet_expectation": "fail"}}, "3.3.2 fail"),
    ({SUMMARY: {"metric.train_au_mean_percentage": float("nan")}}, "3.3.2 unchecked"),
    (
        {f"{RUNS}/*/summary.json": {"num_hosts": 1, "host_memory_GB": [100], "num_accelerators": 3}},
        "3.3.3 warn",
    ),
    ({SUMMARY: {"num_hosts": 1, "host_memory_GB": [100]}, METADATA: {"args.hosts": ["a:2", "a:2"]}}, ""),
    (
        {SUMMARY: {"num_hosts": 1, "host_memory_GB": [100]}, METADATA: {"args.hosts": ["a", "b"]}},
        "3.3.4 fail",
    ),
    ({f"{RUNS}/*/summary.json": {"num_accelerators": 3}}, "3.3.6 fail"),
    ({SUMMARY: {"num_accelerators": 2}}, "runs-agree fail"),
    ({SUMMARY: {"metric.train_io_mean_MB_per_second": float("inf")}}, "result unchecked"),
    ({METADATA: {"system_info.max_memory_bytes": 3 * 2**35}}, ""),
    ({METADATA: {"system_info.max_memory_bytes": 2**37}}, "3.3.7 warn"),
    ({METADATA: {"system_info.hosts": [{"cpu": {"num_cores": n}} for n in (8, 16)]}}, "3.3.7 warn"),
    ({METADATA: {"system_info": None, "cluster_information.host_consistency_issues": ["x"]}}, "3.3.7 warn"),
    ({METADATA: {"args.results_dir": "/data/"}}, "3.4.1 fail"),
    ({f"{RUN}/fs_separation.json": {"same_filesystem": True}}, "3.4.2 fail"),
    (
        {
            f"{RUN}/fs_separation.json": {"same_filesystem": True},
            DESCRIPTION: {f"{ARCHITECTURE}.benchmark_API": "object"},
        },
        "3.4.2 fail",
    ),
    ({f"{RUN}/fs_separation.json": REMOVED}, "3.4.2 regime"),
    ({f"{RUN}/fs_separation.json": REMOVED, f"{RUN}/training_run.stdout.log": DF.format("/data")}, ""),
    (
        {f"{RUN}/fs_separation.json": REMOVED, f"{RUN}/training_run.stdout.log": DF.format("/dat")},
        "3.4.2 fail",
    ),
    ({f"{RUN}/fs_separation.json": REMOVED, DESCRIPTION: {f"{ARCHITECTURE}.benchmark_API": "object"}}, ""),
    ({METADATA: {"override_parameters": {"reader.preprocess_time": "1"}}}, "3.6.2 fail"),
    ({METADATA: {"override_parameters": {"dataset.total_disk_bytes": 1, "workflow.checkpoint": "True"}}}, ""),
    ({CONFIG: {"workload.train.computation_time": 1.62}}, "3.6.2 fail, EDN-02 fail"),
    ({CONFIG: {"workload.dataset.compression": "gzip"}}, "3.6.2 fail, EDN-02 fail"),
    ({CONFIG: {"workload.reader.preprocess_time": 1.5}}, "3.6.2 fail, EDN-02 fail"),
    ({CONFIG: {"workload.train.seed_change_epoch": False}}, "3.6.2 fail, EDN-02 fail"),
    ({CONFIG: {"workload.reader.pin_memory": False}}, "EDN-02 warn"),
    (
        {CONFIG: {"workload.dataset.record_length_bytes": 1000}},
        "3.1.2 fail, 3.6.2 fail, EDN-02 fail, figures-agree fail",
    ),
    # Four accelerators take 7 samples of 139.8 MiB in 0.162 s, which is 24,165 MiB/s.
    ({SUMMARY: {"metric.train_io_mean_MB_per_second": 24_165}}, ""),
    ({SUMMARY: {"metric.train_io_mean_MB_per_second": 24_500}}, "figures-agree fail"),
    ({SUMMARY: {"metric.train_throughput_samples_per_second": [14.6, 14.7]}}, ""),
    ({SUMMARY: {"metric.train_throughput_samples_per_second": [14, 14]}}, "figures-agree fail"),
    ({SUMMARY: {"metric.train_au_percentage": [94, 96]}}, ""),
    ({SUMMARY: {"metric.train_au_percentage": [84, 86]}}, "figures-agree fail"),
    ({SUMMARY: {"metric.train_au_mean_percentage": 900}}, "figures-agree fail"),
    ({METADATA: {"accelerator": "b200", "args.accelerator_type": "h100"}}, "run-identity fail"),
    ({METADATA: {"args.num_accelerators": 8}}, "run-identity warn"),
    ({f"{RUN}/old_metadata.json": {"verification": "INVALID"}}, "run-identity warn"),
    (
        {
            CONFIG: {"workload.train.epochs": 1},
            "closed": ("open",),
            "open/Acme/results/*/*/*/run/*/*metadata.json": {"verification": "OPEN"},
        },
        "3.6.3 fail",
    ),
    ({CONFIG: {"workload.dataset.num_files_train": 5}}, "run-identity warn"),
    (
        {f"{RUNS}/*/training_metadata.json": {"accelerator": "h100"}},
        "run-identity fail, 3.6.2 fail, EDN-02 fail",
    ),
    ({f"{RUNS}/*/training_metadata.json": {"args.accelerator_type": "mi355"}}, "EDN-02 unchecked"),
    ({METADATA: {"verification": "INVALID"}}, "verification fail"),
    ({METADATA: {"verification": "OPEN"}}, "verification warn"),
    (
        {
            f"{RUNS}/20260301_000009/dlio.log": "",
            f"{RUNS}/20260301_000009/.mlps-code-image": f"md5-tree-v2:{CODE_HASH}",
        },
        "abandoned-run warn",
    ),
    ({f"{RUNS}/more.zip": ""}, "coverage warn"),
    ({CONFIG: "workload: ["}, "readable unchecked"),
    ({f"{RUN}/.mlps-code-image": REMOVED}, "CHECK-01 regime"),
    ({f"{RUN}/.mlps-code-image": "md5-tree-v2:" + "0" * 32}, "CHECK-01 regime"),
    ({f"{RUN}/.mlps-code-image": f"md5-tree-v2:{CODE_HASH[:8]}" + "0" * 24}, "CHECK-01 fail"),
    ({f"{RUN}/.mlps-code-image": CODE_HASH}, "CHECK-01 fail"),
    ({f"{IMAGE}/a.py": "print(3)\n"}, "CHECK-02 regime"),
    ({f"{IMAGE}/a/tests/x.py": ""}, "CHECK-02 regime"),
    ({f"{IMAGE}/tests/x.py": "", f"{IMAGE}/a/__pycache__/b.pyc": "", f"{IMAGE}/a/x.egg-info/y": ""}, ""),
    ({f"{IMAGE}/.code-hash.json": {"algorithm": "md5-tree-v1"}}, "CHECK-02 fail"),
    ({"code-images": ("Acme",)}, ""),
    ({"code-images/code-00000000/a.py": ""}, "CHECK-02 fail, CHECK-03 fail"),
    ({"code-images/.mlps-image-pool": REMOVED}, "CHECK-04 fail"),
    ({"closed/Acme/code/a.py": ""}, "2.1.5 fail, CHECK-04 fail"),
    ({f"{RUN}/provenance.json": STAMP, "closed/Acme/submission.yaml": MANIFEST}, ""),
    ({METADATA: {"provenance_file": "provenance.json"}}, "PROV-01 fail"),
    ({f"{RUN}/provenance.json": STAMP | {"tool": {"code_image": "md5-tree-v2:0"}}}, "PROV-01 fail"),
    ({"closed/Acme/submission.yaml": MANIFEST | {"runs": MANIFEST["runs"][1:]}}, "PROV-02 fail"),
    ({"closed/Acme/submission.yaml": "- 1"}, "PROV-02 fail"),
    ({f"{RUN}/provenance.json": STAMP | {"rules_edition": "9.0"}}, "EDN-01 fail"),
    ({f"{RUN}/provenance.json": STAMP | {"core_config": {"hash": "0" * 16}}}, "EDN-02 fail"),
    ({f"{RUN}/provenance.json": STAMP | {"dlio": {"commit": "1" * 40}}}, "EDN-03 warn"),
    ({"closed/Acme/submission.yaml": MANIFEST | {"rules_edition": 0.5}}, "EDN-04 fail"),
    ({"closed/Acme/results/results.json": [{"Public ID": "v3.0-0001"}, {"Public ID": ""}]}, ""),
    ({"closed/Acme/results/results.json": [{"Public ID": "v3.0-0002"}]}, "RPT-01 fail"),
]

WRITER, READER = f"{CHECKPOINTS}/20260301_000000", f"{CHECKPOINTS}/20260301_000200"
SUMMARIES, RECORDS = f"{CHECKPOINTS}/*/summary.json", f"{CHECKPOINTS}/*/*metadata.json"
LATE = {f"{READER}/summary.json": {"start": "2026-03-01T00:02:11"}}
CHECKPOINTING = [
    ({CHECKPOINTS: ("llama3-70b",)}, "2.1.21 fail"),
    ({f"{SYSTEM}/checkpointing/plots/x.png": ""}, "2.1.21 fail"),
    ({f"{CHECKPOINTS}/results.json": REMOVED}, "2.1.22 regime"),
    ({READER: ("read",)}, "2.1.23 fail"),
    (
        {f"{READER}/summary.json": {"start": "2026-03-01T00:03:20", "end": "2026-03-01T00:04:00"}},
        "2.1.24 regime, 4.7.1 regime",
    ),
    ({f"{READER}/dlio.log": REMOVED}, "2.1.25 fail"),
    ({f"{READER}/dlio_config/hydra.yaml": REMOVED}, "2.1.26 fail"),
    ({SUMMARIES: {"host_memory_GB": [35]}}, "4.3.1 warn"),
    (
        {f"{WRITER}/dlio_config/config.yaml": {"workload.checkpoint.fsync": False}},
        "4.3.2 fail, 4.6.3 fail, EDN-02 fail",
    ),
    (
        {f"{WRITER}/dlio_config/config.yaml": {"workload.model.num_layers": 4}},
        "4.3.3 fail, 4.6.3 fail, EDN-02 fail",
    ),
    ({SUMMARIES: {"metric.checkpoint_size_GB": 1441}}, "4.3.4 regime"),
    ({RECORDS: {"accelerator": "h100"}}, "run-identity fail"),
    (
        {SUMMARIES: {"num_accelerators": 16}, RECORDS: {"args.checkpoint_subset": True}},
        "4.3.5 fail, 4.6.1 fail",
    ),
    ({RECORDS: {"args.checkpoint_subset": True}}, ""),
    ({RECORDS: {"args.checkpoint_folder": "/results"}}, "4.4.1 fail"),
    ({f"{WRITER}/fs_separation.json": {"same_filesystem": "True"}}, "4.4.2 fail"),
    ({RECORDS: {"args.num_processes": 16}}, "4.6.1 fail"),
    ({SUMMARIES: {"num_hosts": 2}}, "4.6.2 regime"),
    ({RECORDS: {"parameters.checkpoint.time_between_checkpoints": 60}}, "4.6.3 fail, EDN-02 fail"),
    ({SUMMARIES: {"num_accelerators": 12}, RECORDS: {"args.num_processes": 12}, "closed": ("open",)}, ""),
    ({f"{READER}/summary.json": {"num_accelerators": 12}, "closed": ("open",)}, "runs-agree fail"),
    ({READER: REMOVED}, "4.7.1 fail, result unchecked"),
    ({f"{WRITER}/dlio_config/config.yaml": {"workload.checkpoint.num_checkpoints_write": 3}}, "4.7.1 fail"),
    ({f"{READER}/summary.json": {"start": "2026-03-01T00:01:39"}}, "4.7.1 fail"),
    ({f"{READER}/summary.json": {"start": "2026-03-01T00:02:10"}}, ""),
    (LATE, "4.7.1 regime"),
    (LATE | {f"{READER}/*metadata.json": {"invocation_start_time": "2026-03-01T00:02:05"}}, ""),
    (
        LATE
        | {
            f"{WRITER}/*metadata.json": {"cluster_snapshots.end.collection_timestamp": "2026-03-01T00:01:45Z"}
        },
        "",
    ),
    ({f"{WRITER}/*metadata.json": {"invocation_end_time": "2026-03-01T00:02:01"}}, "4.7.1 warn"),
    ({f"{READER}/summary.json": {"end": REMOVED}}, "4.7.2 unchecked"),
    (
        {
            DESCRIPTION: {
                f"{CAPABILITIES}.simultaneous_write": False,
                f"{CAPABILITIES}.remap_time_in_seconds": 40,
            }
        },
        "4.7.4 warn",
    ),
    (
        {
            DESCRIPTION: {
                f"{CAPABILITIES}.simultaneous_read": False,
                f"{CAPABILITIES}.remap_time_in_seconds": 41,
            }
        },
        "4.7.3 fail, 4.7.4 warn",
    ),
]

QUERIES, LOAD = f"{VECTORS}/run/20260301_000004", f"{VECTORS}/datagen/20260201_000000/summary.json"
QUERIED, ALL_SUMMARIES = f"{QUERIES}/summary.json", f"{VECTORS}/*/*/summary.json"
VECTOR_DATABASE = [
    ({QUERIED: {"num_vectors": REMOVED}}, "5.1.1 fail"),
    ({ALL_SUMMARIES: {"dimension": 8}}, "5.1.1 warn"),
    ({LOAD: {"dimension": 768}}, "5.1.2 fail"),
    ({LOAD: {"inserted_vectors": 999_999}}, "5.2.1 fail"),
    ({f"{VECTORS}/datagen": REMOVED}, "5.1.2 unchecked, 5.2.1 unchecked, 5.2.2 unchecked"),
    ({LOAD: {"index_type": "HNSW"}}, "5.2.2 fail"),
    ({QUERIES: REMOVED}, "5.3.1 fail"),
    ({QUERIED: {"throughput_qps": 1000}}, "5.3.1 fail"),
    ({QUERIED: REMOVED}, "5.3.1 regime, abandoned-run warn"),
    ({QUERIED: {"recall": 0}}, "5.3.2 fail"),
    ({QUERIED: {"recall": REMOVED}, f"{QUERIES}/vectordb/recall_stats.json": {"mean_recall": 0.5}}, ""),
    ({QUERIED: {"query_count": REMOVED}}, "5.3.3 fail"),
    ({QUERIED: {"query_count": REMOVED, "total_time_seconds": 60}}, ""),
    ({QUERIED: {"p999_latency_ms": None}}, "5.3.4 fail"),
    ({f"{QUERIES}/result_verdict.json": {"flat_setup.coverage": 0.99}}, "5.3.5 fail"),
    ({f"{QUERIES}/result_verdict.json": {"flat_setup.ok": False}}, "5.3.5 fail"),
    ({f"{QUERIES}/result_verdict.json": REMOVED}, "5.3.5 warn"),
    ({f"{QUERIES}/*metadata.json": {"args.storage_root": None}}, "5.4.1 regime"),
    ({f"{QUERIES}/fs_separation.json": {"same_filesystem": True}}, "5.4.2 fail"),
    ({DESCRIPTION: {f"{ARCHITECTURE}.benchmark_API": "object"}}, "5.5.1 fail"),
    ({QUERIED: {"database.database": "pgvector"}}, "5.6.2 fail"),
    ({ALL_SUMMARIES: {"index_type": "FLAT"}, VECTORS: ("FLAT",)}, "5.6.3 fail"),
    ({VECTORS: ("HNSW",)}, "5.6.3 fail"),
    ({f"{QUERIES}/*metadata.json": {"args.search_limit": 10, "args.recall_k": None}}, ""),
    ({f"{QUERIES}/*metadata.json": {"args.search_limit": 1}}, "5.6.4 fail"),
    ({f"{QUERIES}/*metadata.json": {"args.recall_k": 1}}, "5.6.4 fail"),
    ({f"{QUERIES}/*metadata.json": {"override_parameters": {"database.port": 1}}}, "5.6.4 fail"),
    (
        {
            ALL_SUMMARIES: {"database.database": "pgvector"},
            f"{QUERIES}/*metadata.json": {"override_parameters": {"index.lists": 1}},
            "closed": ("open",),
        },
        "",
    ),
    ({ALL_SUMMARIES: {"database.database": "other"}, "closed": ("open",)}, "5.6.5 fail"),
    ({f"{SYSTEM}/vector_database/other/figures.json": "{}"}, "coverage warn"),
    ({f"{QUERIES}/copy_metadata.json": {"benchmark_type": "vector_database"}}, "LEAF-01 fail"),
]

TOTALS, LAUNCH = f"{CACHE}/summary.json", f"{CACHE}/kv_cache_metadata.json"
RANK = f"{CACHE}/option_1/trial_0/rank_0"


def launched(old, new):
    return {LAUNCH: {"command_output_files.1.command": cache_command(1, 1).replace(old, new)}}


KV_CACHE = [
    (launched("--num-users 200", "--num-users 20"), "6.3.1.1 fail"),
    (launched("--num-users 200", "--num-users 20") | {"closed": ("open",)}, ""),
    ({TOTALS: {"options.3": REMOVED}}, "6.3.1.1 fail"),
    (launched("--seed-base 42", "--seed-base=1"), "6.3.2.1 fail"),
    ({LAUNCH: {"args.inter_option_delay": 5}}, "6.3.2.1 fail"),
    ({LAUNCH: {"args.inter_option_delay": 20}}, "6.3.2.1 regime"),
    ({LAUNCH: {"args.config": "/mine.yaml"}}, "6.3.2.1 fail"),
    ({TOTALS: {"trials_per_option": 1}}, "6.3.2.1 fail"),
    (launched("--duration", "--enable-autoscaling --duration"), "6.3.2.2 fail"),
    ({TOTALS: {"host_count": 2}}, "6.3.3.1 fail"),
    ({f"{RANK}/kvcache_results_2.json": "{}"}, "6.3.3.3 fail"),
    ({TOTALS: {"options.2.aggregated_read_bandwidth_gbps": 5.01}}, "6.3.4.1 fail"),
    ({RANK: REMOVED}, "6.3.4.1 unchecked, 6.3.4.2 unchecked, 6.3.4.3 unchecked"),
    ({TOTALS: {"options.2.aggregated_storage_throughput_tokens_per_sec": 61}}, "6.3.4.2 fail"),
    ({TOTALS: {"options.2.aggregated_device_read_p95_ms": 12}}, ""),
    ({TOTALS: {"options.2.aggregated_device_read_p95_ms": 11}}, "6.3.4.3 fail"),
    ({TOTALS: {"options.2.cpu_tier_ranks": ["r"] * 5}}, ""),
    ({TOTALS: {"options.2.cpu_tier_ranks": ["r"] * 6}}, "6.3.4.4 fail"),
    ({f"{CACHE}/fs_separation.json": {"same_filesystem": True}}, "6.4.1 fail"),
    ({f"{CACHE}/fs_separation.json": REMOVED}, "6.4.1 warn"),
    (launched("--duration", "--enable-rag --duration"), "6.6.1 fail"),
    ({TOTALS: {"partial_failure": True}}, "kv-complete warn"),
    ({TOTALS: ("kvcache_run_summary_20260301_000000.json",)}, ""),
    (
        {LAUNCH: REMOVED},
        "LEAF-01 fail, 6.3.1.1 unchecked, 6.3.2.1 unchecked, 6.3.2.2 unchecked, 6.6.1 unchecked",
    ),
]


def write_large_checkpoint(root):
    trees.write_surroundings(root)
    trees.put(root / SYSTEM / "checkpointing/llama3-70b/results.json", [])
    trees.write_checkpoint_run(
        root / SYSTEM / "checkpointing/llama3-70b/20260301_000000", model="llama3-70b", processes=64
    )


def write_resnet(root):
    trees.write_submission(root, "2.0", model="resnet50")


LARGE = f"{SYSTEM}/checkpointing/*/*/summary.json"
ODIRECT = {f"{RUNS}/*/dlio_config/config.yaml": {"workload.reader.odirect": True}}
CASES = {
    trees.write_submission: TRAINING,
    trees.write_checkpointing: CHECKPOINTING,
    trees.write_vectors: VECTOR_DATABASE,
    trees.write_cache: KV_CACHE,
    write_large_checkpoint: [
        ({LARGE: {"num_accelerators": 72}, "closed": ("open",)}, ""),
        ({LARGE: {"num_accelerators": 68}, "closed": ("open",)}, "4.6.4 fail"),
    ],
    write_resnet: [
        ({"closed/Acme/systems/rack.pdf": ("all-racks.pdf",)}, "2.1.7 warn"),
        ({DESCRIPTION: ("other-rack.json",)}, "2.1.7 warn"),
        ({"closed/Acme/systems/rack.pdf": REMOVED}, "2.1.7 fail"),
        ({"closed/Acme/systems/rack.pdf": ("other.pdf",), DESCRIPTION: ("other.yaml",)}, "2.1.7 fail"),
        ({f"{SYSTEM}/systems/rack.json": "{}"}, ""),
        ({f"{SYSTEM}/search/queries.csv": ""}, "coverage warn"),
        ({f"{SYSTEM}/search/run1/summary.json.gz": ""}, "coverage warn"),
        ({f"{SYSTEM}/search/a/run/20250601_000000/summary.json": {"speed": 1}}, "coverage unchecked"),
        (ODIRECT, "odirect warn"),
        (ODIRECT | {f"{RUNS}/*/*metadata.json": {"verification": None}}, "odirect fail"),
    ],
}
EVERY_CASE = [(write, *case) for write, cases in CASES.items() for case in [({}, ""), *cases]]


@pytest.fixture(scope="module")
def valid(tmp_path_factory):
    roots = {write: tmp_path_factory.mktemp("valid") for write in CASES}
    for write, root in roots.items():
        write(root)
    return roots


@pytest.mark.parametrize(
    ("write", "changes", "expected"),
    EVERY_CASE,
    ids=[f"{n} {case[2] or 'valid'}" for n, case in enumerate(EVERY_CASE)],
)
def test_fault_is_found_by_its_rules_and_shown_as_one_cause(valid, tmp_path, write, changes, expected):
    root = shutil.copytree(valid[write], tmp_path / "tree", copy_function=shutil.copyfile)
    damage(root, changes)
    for regime, status in (("current", "fail"), ("round", "warn"))[: 1 + ("regime" in expected)]:
        check = check_results(root, regime=regime)
        objections = {f"{f.rule} {f.status}" for f in check.findings if f.status != "pass"}
        wanted = set(filter(None, expected.replace("regime", status).split(", ")))
        assert objections == wanted, [f.message for f in check.findings if f.status != "pass"]
        assert check.passed == all(each.endswith("warn") for each in wanted)
        blocking = [f.message for f in check.for_reading() if f.blocking]
        assert len(blocking) == (not check.passed) or "CHECK-03" in expected, blocking
        assert str(tmp_path) not in check.model_dump_json()


def test_results_on_the_datas_file_system_fail_unless_the_reviewer_states_the_round(tmp_path):
    trees.write_submission(tmp_path)
    shared = {f"{RUN}/fs_separation.json": {"same_filesystem": True}}
    damage(tmp_path, shared | {METADATA: {"args.skip_fs_separation_gate": True}})
    assert check_results(tmp_path).regime == "round"
    assert trees.objections(tmp_path) == {"3.4.2 fail"}
    assert trees.objections(tmp_path, regime="round") == {"3.4.2 warn"}


@pytest.mark.parametrize(
    "late",
    [{RUN: ("20261001_000005",)}, {METADATA: {"invocation_start_time": "2026-10-01T00:00:05Z"}}],
    ids=["folder", "metadata"],
)
def test_backdated_summary_does_not_bring_a_run_into_the_round(tmp_path, late):
    trees.write_submission(tmp_path)
    damage(tmp_path, {f"{RUN}/fs_separation.json": REMOVED} | late)
    assert "3.4.2 fail" in trees.objections(tmp_path)


def test_unknown_benchmark_is_not_judged_as_training(tmp_path):
    trees.write_submission(tmp_path)
    damage(tmp_path, {f"{SYSTEM}/graph/run/20260301_000000/summary.json": {"edges_per_second": 1}})
    assert trees.objections(tmp_path) == {"2.1.10 fail", "coverage unchecked", "CHECK-01 warn"}


def test_every_rule_has_a_case_that_breaks_it():
    assert {each.split()[0] for *_, expected in EVERY_CASE for each in expected.split(", ") if each} == set(
        RULES
    )


def test_manual_lists_every_rule():
    manual = (Path(__file__).parents[2] / "docs/storage.md").read_text()
    first_cells = re.findall(r"^\| ([^|]+) \|", manual, re.MULTILINE)
    assert set(RULES) - {name.strip("` ") for cell in first_cells for name in cell.split(",")} == set()

import csv
import io
import json
import zipfile

import pytest

from mlperf_harness.cli.main import invoke
from mlperf_storage.trees import (
    CACHE,
    IMAGE,
    RUNS,
    WORKLOAD,
    damage,
    edit,
    write_cache,
    write_checkpointing,
    write_run,
    write_submission,
    write_vectors,
)
from support import mlperf


@pytest.fixture
def storage(capsys):
    def run(*arguments):
        code = invoke(["storage", *map(str, arguments)])
        return code, capsys.readouterr().out

    return run


def test_check_exits_by_its_verdict_and_prints_strict_json(storage, tmp_path):
    assert storage("check", tmp_path)[0] == 2
    run = write_submission(tmp_path)[0]
    code, table = storage("check", tmp_path)
    assert (code, "Edition 3.0, worked out from the files" in table) == (0, True)
    edit(run / "summary.json", {"host_memory_GB": [float("nan")]})
    code, output = storage("check", tmp_path, "--rule", "3.1.2", "--format", "json")
    document = json.loads(output, parse_constant=pytest.fail)
    assert (code, document["passed"], document["edition"]) == (1, False, "3.0")
    assert [finding["status"] for finding in document["findings"]] == ["unchecked"] + ["pass"] * 5


def test_folder_names_stay_text_in_csv_and_html(storage, tmp_path):
    write_run(tmp_path / "=1+1<script>")
    rows = list(
        csv.DictReader(io.StringIO(storage("check", tmp_path, "--rule", "3.1.2", "--format", "csv")[1]))
    )
    assert [row["path"][1:] for row in rows] == ["=1+1<script>"]
    assert "1+1&lt;script&gt;" in storage("check", tmp_path, "--format", "html")[1]


@pytest.mark.parametrize("limit", ["32GB", "32 GiB", "32g", "32", "32768MB"])
def test_host_memory_is_in_binary_units(storage, tmp_path, limit):
    output = storage("check", write_run(tmp_path), "--host-memory-limit", limit, "--format", "json")[1]
    assert json.loads(output)["host_memory_limit_bytes"] == 32 * 2**30


@pytest.mark.parametrize(
    "option",
    [
        ("--rule", "9.9"),
        ("--edition", "4.0"),
        ("--regime", "old"),
        ("--results", "--rule", "3.1.2"),
        *[("--host-memory-limit", bad) for bad in ("0", "-1", "nan", "1,5GB")],
    ],
)
def test_bad_option_is_a_usage_error(storage, tmp_path, option):
    assert storage("check", write_run(tmp_path), *option)[0] == 2


@pytest.mark.parametrize(
    ("arguments", "files"),
    [
        ("--model unet3d --accelerators 30 --hosts 15 --host-memory 188GiB", 105_000),
        ("--model unet3d --accelerators 2 --host-memory 128GB --host-memory 512GB", 23_438),
        ("--model unet3d --accelerators 2 --host-memory 128GB --host-memory 512GB --edition 2.0", 23_437),
        ("--model retinanet --accelerators 8 --host-memory 1GB --accelerator-type MI355", 144_000),
    ],
)
def test_size_for_equal_and_unequal_hosts(storage, arguments, files):
    assert json.loads(storage("size", *arguments.split(), "--format", "json")[1])["required_files"] == files
    assert f"dataset.num_files_train={files}" in storage("size", *arguments.split())[1]


@pytest.mark.parametrize(
    "arguments",
    [
        "--model retinanet",
        "--model bert",
        "--model cosmoflow --edition 3.0",
        "--model unet3d --hosts 3 --host-memory 1",
    ],
)
def test_size_refuses_to_guess(storage, arguments):
    assert storage("size", "--accelerators", 6, "--host-memory", 64, *arguments.split())[0] == 2


def test_size_of_a_dataset_needs_the_accelerators(storage):
    assert storage("size", "--model", "unet3d", "--host-memory", 64)[0] == 2


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--model llama3-8b --host-memory 35", (8, 105, False, [])),
        ("--model llama3-8b --host-memory 36", (8, 105, True, [])),
        ("--model llama3-70b --hosts 16 --host-memory 8", (64, 912, False, ["4.6.2"])),
        ("--model llama3-70b --accelerators 8 --host-memory 8 --edition 2.0", (8, 114, False, [])),
        ("--model llama3-405b --accelerators 8 --host-memory 30 --edition 2.0", (8, 94, False, [])),
        ("--model llama3-1t --accelerators 8 --host-memory 8 --edition 2.0", (8, 161, False, [])),
        (
            "--model llama3-405b --accelerators 8 --host-memory 8",
            (8, 5290, False, ["4.6.1", "4.6.4", "4.3.4"]),
        ),
    ],
)
def test_size_of_checkpoints(storage, arguments, expected):
    plan = json.loads(storage("size", *arguments.split(), "--format", "json")[1])
    rules = [warning.split()[1] for warning in plan["warnings"]]
    assert (plan["accelerators"], plan["checkpoint_gib"], plan["must_clear_caches"], rules) == expected
    assert plan["dataset_bytes"] == 10 * expected[1] * 2**30
    assert f"{expected[1]:,} GiB" in storage("size", *arguments.split())[1]


def test_one_fault_is_one_line_in_the_table_and_the_page_and_json_keeps_all(storage, tmp_path):
    write_submission(tmp_path, "2.0")
    damage(tmp_path, {f"{RUNS}/*/summary.json": "{"})
    findings = json.loads(storage("check", tmp_path, "--format", "json")[1])["findings"]
    assert sum(finding["blocking"] for finding in findings) > 20
    workload, line, remedy, *_ = storage("check", tmp_path, "--quiet")[1].splitlines()
    assert (workload, "summary.json is not valid JSON" in line, "and 4 more" in line) == (
        WORKLOAD,
        True,
        True,
    )
    assert ("->" in remedy, storage("check", tmp_path)[1].count("UNCHECKED")) == (True, 1)
    assert storage("check", tmp_path, "--format", "html")[1].count('"badge unchecked"') == 1


def test_two_faults_of_one_rule_stay_two_lines(storage, tmp_path):
    first, second, *_ = write_submission(tmp_path, "2.0")
    edit(first / "dlio_config/config.yaml", {"workload.train.epochs": 1})
    edit(second / "dlio_config/config.yaml", {"workload.metric.au": 0.1})
    table = storage("check", tmp_path, "--quiet")[1]
    assert (table.count("FAIL"), "train.epochs is 1" in table, "metric.au is 0.1" in table) == (2, True, True)


def test_results_of_every_benchmark_make_one_table(storage, tmp_path):
    for write in (write_submission, write_checkpointing, write_vectors, write_cache):
        write(tmp_path)

    def rows(*columns, options=()):
        code, output = storage("check", tmp_path, "--results", "--format", "csv", *options)
        return code, [
            " ".join(row[name] or "-" for name in columns) for row in csv.DictReader(io.StringIO(output))
        ]

    assert rows("Organization", "Division", "Name") == (0, ["Acme CLOSED rack"] * 6)
    assert rows("Model", "Read (GiB/s)", "Write (GiB/s)", "Queries/s", "Device Read P95 (ms)")[1] == [
        "unet3d 2.0 - - -",
        "llama3-8b 10.0 14.0 - -",
        "llama3.1-8b 5.0 2.0 - 12.0",
        "llama3.1-8b 5.0 2.0 - 12.0",
        "llama3.1-70b-instruct 5.0 2.0 - 12.0",
        "milvus DISKANN - - 1200.0 -",
    ]
    assert "1,200 queries/s at recall 0.90" in storage("check", tmp_path, "--results")[1]
    damage(tmp_path, {f"{IMAGE}/a.py": "edited"})
    assert rows("Passed", options=("--regime", "current")) == (1, ["false"] * 6)
    damage(tmp_path, {f"{RUNS}/*5/summary.json": {"metric.train_au_mean_percentage": 1}})
    assert rows("Passed") == (1, ["false", *["true"] * 5])


def test_package_seals_a_submission_that_checks_the_same_when_unpacked(storage, tmp_path):
    write_cache(tmp_path / "tree")
    damage(tmp_path / "tree", {f"{CACHE}/summary.json": ("kvcache_run_summary_20260301_000000.json",)})
    mlperf("package", tmp_path / "tree", "-o", tmp_path / "sealed.zip").ok()
    zipfile.ZipFile(tmp_path / "sealed.zip").extractall(tmp_path / "bag")
    sealed = json.loads((tmp_path / "bag/data/findings.json").read_text())
    assert (sealed["passed"], len(sealed["results"])) == (True, 3)
    assert json.loads(storage("check", tmp_path / "bag/data/storage", "--format", "json")[1]) == sealed

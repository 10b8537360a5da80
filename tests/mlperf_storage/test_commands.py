import csv
import io
import json

import pytest

from mlperf_harness.cli.main import invoke
from mlperf_storage.trees import edit, write_run, write_submission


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

"""Published MLPerf Storage results, with the verdicts that are expected of them."""

import json
import os
import shutil
from pathlib import Path

import pytest

from mlperf_harness.mlperf_storage.check import check_results
from mlperf_storage.trees import LOGS, description, found, objections, put, write_phase

CASES = Path(os.environ.get("MLPERF_TEST_STORAGE_CASES", ""))
EXPECTED = json.loads((CASES / "expected.json").read_text()) if CASES.name else {}

pytestmark = pytest.mark.skipif(not CASES.name, reason="MLPERF_TEST_STORAGE_CASES names no published results")


@pytest.mark.parametrize("case", EXPECTED)
def test_published_case_gets_its_expected_edition_and_sizes(case):
    check = check_results(CASES / case)
    sizes = [
        (
            f.path,
            {
                "status": f.status,
                **{k: f.values[k] for k in ("total_memory_gib", "required_files", "actual_files")},
            },
        )
        for f in check.findings
        if f.rule == "3.1.2"
    ]
    assert check.edition == EXPECTED[case]["edition"]
    assert sizes == sorted(EXPECTED[case]["rule_3.1.2"].items())
    assert not [
        f for f in check.findings if f.status == "fail" and f.rule in ("3.3.2", "3.3.6", "3.6.2", "EDN-02")
    ]


def test_wrongly_rejected_submission_passes_with_its_published_result():
    case = CASES / "v3-hpe-unet3d-15h-the-reported-bug-full"
    last = found(case, "3.1.2")[-1]
    assert (last.status, last.values["total_memory_gib"]) == ("pass", 2821.15)
    assert (last.values["files_by_memory"], last.values["required_files"]) == (103_315, 105_000)
    assert last.values["first_entry_required_files"] == 206_641
    assert found(case, "result")[0].values["result_gib_per_second"] == 167.26


@pytest.mark.parametrize("case", ["v1-hpe-unet3d-5h-full", "v1-hpe-unet3d-1h-week-gap-full"])
def test_complete_result_passes_with_the_throughput_of_its_own_report(case):
    (report,) = (CASES / case).rglob("mlperf_storage_report.json")
    published = json.loads(report.read_text())["overall"]["train_throughput_mean_MB_per_second"]
    assert check_results(CASES / case).passed
    assert found(CASES / case, "result")[0].values["result_gib_per_second"] == round(published / 1024, 2)


def test_wrongly_rejected_submission_passes_once_its_trimmed_files_are_back(tmp_path):
    """As published, it has no datasize. The case lacks its logs, datagen, description and most metadata."""
    shutil.copytree(
        CASES / "v3-hpe-unet3d-15h-the-reported-bug-full",
        tmp_path,
        dirs_exist_ok=True,
        copy_function=shutil.copyfile,
    )
    for folder in [tmp_path, *tmp_path.rglob("*")]:
        folder.chmod(0o700)
    (metadata,) = tmp_path.rglob("*_metadata.json")
    for run in metadata.parents[1].iterdir():
        put(run / metadata.name, metadata.read_text())
        for name in (*LOGS, "dlio_config/hydra.yaml"):
            put(run / name)
    write_phase(metadata.parents[2] / "datagen" / "20260702_230925", 105_000)
    put(tmp_path / "closed/HPE/systems/e2000-unet3d.yaml", description())
    put(tmp_path / "closed/HPE/systems/e2000-unet3d.pdf")
    check = check_results(tmp_path)
    assert (check.passed, check.regime, check.results[0].read_gib_per_second) == (True, "round", 167.26)
    assert "2.1.12 fail" in objections(tmp_path, regime="current")

"""Published results of every edition and benchmark. Most are trimmed, so rules on missing files fail on them."""

import os
from pathlib import Path

import pytest

from mlperf_harness.formats.errors import InputError
from mlperf_harness.mlperf_storage.check import check_results
from mlperf_storage.trees import found, objections, statuses

CASES = Path(os.environ.get("MLPERF_TEST_STORAGE_EDITIONS", ""))
TRIMMING = {
    "2.1.5",
    "2.1.7",
    "2.1.12",
    "2.1.17",
    "2.1.19",
    "2.1.20",
    "2.1.25",
    "2.1.26",
    "5.3.1",
    "LEAF-01",
    "CHECK-03",
    "CHECK-04",
}

pytestmark = pytest.mark.skipif(
    not CASES.name, reason="MLPERF_TEST_STORAGE_EDITIONS names no published results"
)


def checked(case, edition):
    check = check_results(CASES / case)
    assert check.edition == edition
    assert {finding.rule for finding in check.findings if finding.status == "fail"} <= TRIMMING
    return check


def hashes(case):
    return {(f.status, f.values["workload_hash"]) for f in found(CASES / case, "EDN-02")}


def test_training_with_checkpoints_and_no_datasize_passed_in_the_round_and_fails_since():
    case = "v3-zettalane-unet3d-workflow-checkpoint"
    check = checked(case, "3.0")
    assert (check.passed, check.regime, check.results[0].read_gib_per_second) == (True, "round", 21.99)
    assert (statuses(CASES / case, "3.6.2"), hashes(case)) == (["pass"] * 6, {("pass", "f636f5a57473fca2")})
    assert statuses(CASES / case, "2.1.7") == ["pass"]
    assert statuses(CASES / case, "2.1.12") == ["warn"]
    assert statuses(CASES / case, "2.1.12", regime="current") == ["fail"]


def test_json_description_and_nested_datagen_are_accepted():
    case = "v2-nutanix-json-description-nested-datagen"
    checked(case, "2.0")
    assert [statuses(CASES / case, rule) for rule in ("2.1.7", "2.1.12", "3.3.1")] == [["pass"]] * 3
    assert found(CASES / case, "3.3.1")[0].values["datagen_files"] == 955_000


def test_first_edition_is_named():
    with pytest.raises(InputError, match=r"edition 0\.5"):
        check_results(CASES / "v05-micron-unet3d")


def test_abandoned_run_is_one_warning():
    findings = checked("v1-weka-abandoned-run", "1.0").findings
    assert [(finding.rule, finding.status) for finding in findings] == [("abandoned-run", "warn")]


@pytest.mark.parametrize(
    ("case", "edition", "rules", "digest"),
    [
        ("v3-nvidia-retinanet-object", "3.0", ("3.1.2", "3.4.2", "3.6.2"), "20c73f53486caba0"),
        ("v2-micron-resnet50", "2.0", ("3.1.2", "3.3.2"), "03a7be3df904e1e7"),
    ],
)
def test_plain_run_passes_as_its_editions_workload(case, edition, rules, digest):
    assert {f.status for f in checked(case, edition).findings if f.rule in rules} == {"pass"}
    assert hashes(case) == {("pass", digest)}


def test_probe_of_the_file_systems_is_read():
    assert not checked("v3-hpe-datasize-and-fs-separation", "3.0").passed
    assert statuses(CASES / "v3-hpe-datasize-and-fs-separation", "3.4.2") == ["pass"]


def test_checkpointing():
    case = "v3-zettalane-checkpointing-8b"
    (row,) = checked(case, "3.0").results
    assert (row.write_gib_per_second, row.read_gib_per_second) == (14.43, 10.40)
    (handover,) = found(CASES / case, "4.7.1")
    assert (handover.status, round(handover.values["summary_gap_seconds"], 1)) == ("pass", 17.2)
    assert statuses(CASES / case, "4.3.1") == ["warn"]
    assert ("pass", "68df04b7240e3fb0") in hashes(case)


def test_vector_database():
    (row,) = checked("v3-tta-vector-database", "3.0").results
    assert row.headline == "57,922 queries/s at recall 0.21"
    assert statuses(CASES / "v3-tta-vector-database", "5.3.2") == ["pass"]


def test_kv_cache():
    rows = checked("v3-hpe-kv-cache", "3.0").results
    assert [row.read_gib_per_second for row in rows] == [151.71, 4.61, 121.16]
    assert found(CASES / "v3-hpe-kv-cache", "6.3.3.1")[0].values == {"options": 3, "trials": 3, "ranks": 32}


def test_partial_failure_of_the_kv_cache_is_flagged_and_keeps_its_figures():
    case = "v3-farmgpu-kv-cache-partial-failure"
    first = checked(case, "3.0").results[0]
    assert (first.partial_failure, first.read_gib_per_second) == (True, 301.28)
    assert "kv-complete warn" in objections(CASES / case)
    assert found(CASES / case, "kv-complete")[0].values["missing_files"] == 45

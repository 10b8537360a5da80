"""One test for each fault reported against MLCommons' storage and inference checkers."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlperf_harness.formats.errors import InputError
from mlperf_harness.mlperf_storage.check import check_results
from mlperf_harness.mlperf_storage.editions import EDITIONS
from mlperf_harness.mlperf_storage.recommend import recommend
from mlperf_storage.trees import RUNS, edit, found, put, statuses, write_run, write_submission


def test_two_hosts_in_one_slot_are_not_doubled(tmp_path):
    (finding,) = found(write_run(tmp_path, memory=[200, 0], accelerators=2, files=7325), "3.1.2")
    assert (finding.status, finding.values["total_memory_gib"]) == ("pass", 200)
    assert "would have demanded 14,648 files" in finding.message


def test_one_file_short_prints_two_different_numbers(tmp_path):
    (finding,) = found(write_run(tmp_path, memory=[200], accelerators=1, files=7324), "3.1.2")
    assert finding.status == "warn"
    assert "7,324 files is 1 short of the 7,325 required" in finding.message


def test_run_of_exactly_its_datasize_passes(tmp_path):
    write_submission(tmp_path, files=84_375)
    assert statuses(tmp_path, "3.3.1") == ["pass"] * 6


@pytest.mark.parametrize("spelling", ["CLOSED", "closed", "Closed"])
def test_letter_case_of_the_division_never_switches_the_rule_off(tmp_path, spelling):
    write_run(tmp_path, overrides=["train.epochs=1"])
    edit(tmp_path / "training_metadata.json", {"verification": spelling})
    (finding,) = found(tmp_path, "3.6.2")
    assert (finding.status, finding.values["refused"]) == ("fail", ["train.epochs"])


def test_null_system_info_is_no_failure_and_is_mentioned(tmp_path):
    for run in write_submission(tmp_path):
        edit(run / "training_metadata.json", {"system_info": None})
    check = check_results(tmp_path)
    assert check.passed
    assert any("system_info" in note for note in check.notes)


def test_warm_up_is_the_earliest_run_whatever_its_folder_is_called(tmp_path):
    for name, index in zip("abcdef", [3, 1, 0, 5, 2, 4], strict=True):
        write_run(tmp_path / "run" / name, index=index, rate=1024 * (index or 100))
    assert found(tmp_path, "2.1.17")[0].values["warm_up"] == "run/c"
    assert found(tmp_path, "result")[0].values["result_gib_per_second"] == 3


def test_two_accelerator_types_in_one_folder_are_two_results(tmp_path):
    write_submission(tmp_path, "2.0")
    for index in range(5):
        write_run(tmp_path / RUNS / f"20260302_00000{index}", "2.0", index=100 + index, accelerator="a100")
    counts = found(tmp_path, "2.1.17")
    assert [(f.status, f.values["accelerator"]) for f in counts] == [("pass", "h100"), ("pass", "a100")]
    assert check_results(tmp_path).passed


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    workload=st.sampled_from(
        [(e.name, m, a) for e in EDITIONS.values() for m in e.models for a in e.accelerators]
    ),
    host_kib=st.lists(st.integers(2**20, 2**32), min_size=1, max_size=8),
    accelerators=st.integers(1, 300),
)
def test_recommended_size_is_the_smallest_that_passes(tmp_path_factory, workload, host_kib, accelerators):
    edition, name, accelerator = workload
    advice = recommend(name, accelerators, [kib * 1024 for kib in host_kib], None, accelerator, edition)
    folder = tmp_path_factory.mktemp("sized")
    for fewer in (0, 1):
        write_run(
            folder,
            edition,
            files=advice.required_files - fewer,
            memory=[kib / 2**20 for kib in host_kib],
            accelerators=accelerators,
            accelerator=accelerator,
            model=name,
        )
        assert (statuses(folder, "3.1.2") == ["pass"]) == (not fewer)


def test_empty_folder_is_not_a_pass(tmp_path):
    (tmp_path / RUNS).mkdir(parents=True)
    with pytest.raises(InputError, match="no MLPerf Storage results"):
        check_results(tmp_path, edition="3.0")


@pytest.mark.parametrize("beside", [".", "closed", "closed/Acme", "closed/Acme/results", RUNS])
def test_assets_beside_a_valid_tree_change_no_finding(tmp_path, beside):
    write_submission(tmp_path, "2.0")  # edition 3.0 has rules against further folders
    before = check_results(tmp_path)
    put(tmp_path / beside / "assets/logo.svg")
    put(tmp_path / beside / "assets/summary.json", {"figures": 3})
    assert before.passed
    assert check_results(tmp_path).findings == before.findings

import shutil

import pytest

from mlperf_harness.mlperf_storage.check import check_results
from mlperf_storage.trees import (
    RUNS,
    WORKLOAD,
    edit,
    found,
    put,
    statuses,
    write_phase,
    write_run,
    write_submission,
)

SUMMARY, METADATA, CONFIG = "summary.json", "training_metadata.json", "dlio_config/config.yaml"


def objections(path):
    return {(f.rule, f.status) for f in check_results(path).findings if f.status != "pass"}


@pytest.mark.parametrize("edition", ["1.0", "2.0", "3.0"])
def test_valid_submission_passes_under_the_edition_that_it_shows(tmp_path, edition):
    write_submission(tmp_path, edition)
    check = check_results(tmp_path)
    assert (check.edition, check.passed, objections(tmp_path)) == (edition, True, set())


@pytest.mark.parametrize(
    ("removed", "expected"),
    [
        ("closed/Acme/systems/rack.pdf", {("2.1.7", "fail")}),
        (f"{WORKLOAD}/datasize", {("2.1.12", "fail"), ("3.3.1", "unchecked")}),
        (f"{RUNS}/20260301_000005", {("2.1.17", "fail"), ("3.3.8", "unchecked")}),
        (f"{RUNS}/20260301_000002/0_output.json", {("2.1.19", "fail")}),
        (f"{RUNS}/20260301_000002/dlio_config/hydra.yaml", {("2.1.20", "fail")}),
        (f"{RUNS}/20260301_000002/{METADATA}", {("3.3.7", "unchecked"), ("3.4.1", "unchecked")}),
    ],
)
def test_missing_file_is_named_by_its_rule_and_no_other(tmp_path, removed, expected):
    write_submission(tmp_path)
    target = tmp_path / removed
    shutil.rmtree(target) if target.is_dir() else target.unlink()
    assert objections(tmp_path) == expected


@pytest.mark.parametrize(
    ("file", "change", "expected"),
    [
        (SUMMARY, {"metric.train_au_mean_percentage": 90}, set()),
        (SUMMARY, {"metric.train_au_mean_percentage": 89.999}, {("3.3.2", "fail")}),
        (SUMMARY, {"metric.train_au_meet_expectation": "fail"}, {("3.3.2", "fail")}),
        (SUMMARY, {"metric.train_au_mean_percentage": float("nan")}, {("3.3.2", "unchecked")}),
        (SUMMARY, {"metric.train_io_mean_MB_per_second": float("inf")}, {("3.3.8", "unchecked")}),
        (SUMMARY, {"num_accelerators": 3}, {("3.3.6", "fail"), ("runs-agree", "fail")}),
        (SUMMARY, {"start": "2026-03-01T01:06:39", "end": "2026-03-01T02:00:00Z"}, set()),
        (SUMMARY, {"start": "2026-03-01T01:06:40", "end": "2026-03-01T02:00:00"}, {("2.1.18", "fail")}),
        (SUMMARY, {"start": "soon"}, {("2.1.18", "unchecked"), ("3.3.8", "unchecked")}),
        (METADATA, {"system_info.max_memory_bytes": 3 * 2**35}, set()),
        (METADATA, {"system_info.max_memory_bytes": 2**37}, {("3.3.7", "warn")}),
        (METADATA, {"system_info.hosts": [{"cpu": {"num_cores": n}} for n in (8, 16)]}, {("3.3.7", "warn")}),
        (METADATA, {"args.results_dir": "/data/"}, {("3.4.1", "fail")}),
        (METADATA, {"override_parameters": {"train.epochs": "1"}}, {("3.6.2", "fail")}),
        (METADATA, {"parameters.reader.batch_size": "99"}, set()),
        (CONFIG, {"workload.reader.batch_size": 1}, {("3.6.2", "fail")}),
        (CONFIG, {"workload.dataset.num_files_train": 5}, {("run-identity", "warn")}),
    ],
)
def test_changed_value_is_judged_by_its_rule_and_no_other(tmp_path, file, change, expected):
    edit(write_submission(tmp_path)[-1] / file, change)
    assert objections(tmp_path) == expected


@pytest.mark.parametrize(("phase", "files"), [("datasize", 20_001), ("datagen", 19_999)])
def test_run_outside_its_prepared_sizes_fails(tmp_path, phase, files):
    write_submission(tmp_path)
    write_phase(tmp_path / WORKLOAD / phase / "20260201_000000", files)
    assert objections(tmp_path) == {("3.3.1", "fail")}


def test_sizing_for_another_setup_is_not_held_against_a_run(tmp_path):
    write_submission(tmp_path)
    write_phase(tmp_path / WORKLOAD / "datasize/20260202_000000", 14_000, max_accelerators=4)
    write_phase(tmp_path / WORKLOAD / "datasize/20260203_000000", 224_000, max_accelerators=64)
    assert {f.values["datasize_files"] for f in found(tmp_path, "3.3.1")} == {14_000}


def test_workload_that_lost_its_runs_fails(tmp_path):
    write_submission(tmp_path)
    write_phase(tmp_path / WORKLOAD / "../retinanet/datagen/20260201_000000", 5)
    assert objections(tmp_path) == {("2.1.12", "fail")}


@pytest.mark.parametrize(("accelerators", "status"), [(3, "warn"), (4, "pass")])
def test_single_host_with_few_accelerators_warns(tmp_path, accelerators, status):
    assert statuses(write_run(tmp_path, memory=[100], accelerators=accelerators), "3.3.3") == [status]


@pytest.mark.parametrize(
    ("folder", "claim", "setting", "expected"),
    [
        ("closed", "closed", "dataset.skip_listing=True", ("3.6.2", "pass")),
        ("closed", "closed", "workflow.train=True", ("3.6.2", "fail")),
        ("closed", "open", "dataset.format=hdf5", ("3.6.2", "fail")),
        ("Open", "open", "dataset.format=hdf5", ("3.6.3", "pass")),
        ("open", "open", "train.epochs=1", ("3.6.3", "fail")),
        ("drafts", "", "dataset.format=hdf5", ("3.6.2", "unchecked")),
        ("drafts", "", "train.epochs=1", ("3.6.2", "fail")),
    ],
)
def test_division_decides_which_overrides_are_allowed(tmp_path, folder, claim, setting, expected):
    run = write_run(tmp_path / folder / "Acme/results/rack/run1", overrides=[setting], division=claim)
    findings = check_results(run, rules=["3.6.2", "3.6.3"]).findings
    assert [(finding.rule, finding.status) for finding in findings] == [expected]


def test_overrides_come_from_hydra_yaml_when_their_own_file_is_gone(tmp_path):
    (write_run(tmp_path, "1.0") / "configs/overrides.yaml").unlink()
    assert statuses(tmp_path, "3.6.2") == ["unchecked"]
    put(
        tmp_path / "configs/hydra.yaml",
        "hydra:\n  id: ???\n  overrides:\n    task:\n    - ~workload.train.epochs\n",
    )
    assert statuses(tmp_path, "3.6.2") == ["fail"]


def test_copy_of_a_run_does_not_count_as_another(tmp_path):
    first, *_, last = write_submission(tmp_path, "2.0")
    shutil.copy(first / SUMMARY, last / SUMMARY)
    (finding,) = found(tmp_path, "2.1.17")
    assert (finding.status, finding.values["runs"]) == ("fail", 4)

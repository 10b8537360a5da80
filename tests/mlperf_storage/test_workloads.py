"""Whether a run is its edition's workload, and which regime judges it."""

import shutil
from datetime import datetime

import pytest

from mlperf_harness.mlperf_storage.check import check_results
from mlperf_harness.mlperf_storage.workloads import checkpoint_settings, training_settings, workload_hash
from mlperf_storage.trees import (
    CACHE,
    CHECKPOINTS,
    DATAGEN,
    DESCRIPTION,
    REMOVED,
    RUNS,
    SYSTEM,
    WORKLOAD,
    damage,
    edit,
    found,
    objections,
    put,
    statuses,
    write_cache,
    write_checkpoint_run,
    write_checkpointing,
    write_phase,
    write_run,
    write_submission,
    write_surroundings,
)

CONFIG = "dlio_config/config.yaml"


@pytest.mark.parametrize(
    "published",
    [
        "1.0 unet3d a100 4c86124e6f33db13",
        "1.0 unet3d h100 f4d46006aa421634",
        "1.0 resnet50 a100 61ae77b994223584",
        "1.0 resnet50 h100 c8ec10780f4c9bd7",
        "1.0 cosmoflow a100 329a3541eb5c1a36",
        "1.0 cosmoflow h100 54541a1d49e87763",
        "2.0 unet3d a100 691cea309c4f2f52",
        "2.0 unet3d h100 0f3dd7a4bf6433a3",
        "2.0 resnet50 a100 4a03838105aa5808",
        "2.0 resnet50 h100 03a7be3df904e1e7",
        "2.0 cosmoflow a100 b49b896e947a408b",
        "2.0 cosmoflow h100 4b7b36339a2a5b0d",
        "3.0 unet3d b200 f636f5a57473fca2",
        "3.0 retinanet b200 20c73f53486caba0",
        "3.0 retinanet mi355 66c43604eb650987",
    ],
)
def test_training_settings_give_the_hash_that_mlcommons_publishes(published):
    *workload, digest = published.split()
    assert workload_hash(training_settings(*workload)) == digest


@pytest.mark.parametrize(
    ("model", "subset", "digest"),
    [
        ("8b", False, "68df04b7240e3fb0"),
        ("70b", False, "3c53fe70d64f91d4"),
        ("405b", False, "7adcfa87a5c4c8e6"),
        ("1t", False, "45fd627ad9dc5f4c"),
        ("70b", True, "c48a92d225d70ce8"),
        ("405b", True, "7e9f853cebd52aa6"),
        ("1t", True, "0918b2db633242db"),
    ],
)
def test_checkpoint_settings_give_the_hash_that_mlcommons_publishes(model, subset, digest):
    assert workload_hash(checkpoint_settings(f"llama3-{model}", subset=subset)) == digest


@pytest.mark.parametrize("edition", ["1.0", "2.0", "3.0"])
@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("train.computation_time", 3.23),
        ("train.epochs", 1),
        ("dataset.format", "npy"),
        ("reader.file_shuffle", "off"),
        ("reader.sample_shuffle", REMOVED),
        ("train.total_training_steps", 10),
        ("metric.au", 0.5),
    ],
)
def test_edited_workload_file_fails_and_the_key_is_named(tmp_path, edition, key, value):
    run = write_run(tmp_path / "closed/run1", edition, settings={key: value})
    (shown,) = [finding for finding in check_results(run).for_reading() if finding.blocking]
    assert (shown.status, shown.values["refused"]) == ("fail", [key])
    assert f"{key} is " in shown.message


@pytest.mark.parametrize(
    ("file", "change"),
    [
        (CONFIG, {"workload.train.epochs": 1}),
        ("training_metadata.json", {"parameters.train.epochs": "1"}),
        ("training_metadata.json", {"override_parameters": {"train.epochs": "1"}}),
        ("summary.json", {"epochs": 1}),
    ],
)
def test_edit_that_only_one_record_shows_is_found(tmp_path, file, change):
    edit(write_run(tmp_path) / file, change)
    assert found(tmp_path, "EDN-02")[0].values["differing"] == ["train.epochs"]


def test_values_count_and_not_their_spelling(tmp_path):
    write_run(tmp_path, settings={"train.epochs": 5.0, "metric.au": "0.90", "workflow.checkpoint": "FALSE"})
    (finding,) = found(tmp_path, "EDN-02")
    assert (finding.status, finding.values["workload_hash"]) == ("pass", "0d3ad0dec188becd")


def test_stale_metadata_of_edition_2_is_not_held_against_a_run(tmp_path):
    edit(
        write_run(tmp_path, "2.0") / "training_metadata.json", {"combined_params.workflow.checkpoint": False}
    )
    assert objections(tmp_path) == set()


@pytest.mark.parametrize(
    ("folder", "claim", "setting", "expected"),
    [
        ("closed", "closed", "dataset.skip_listing=True", ("3.6.2", "pass")),
        ("closed", "closed", "dataset.num_files_generated=5", ("3.6.2", "pass")),
        ("closed", "closed", "workflow.checkpoint=True", ("3.6.2", "pass")),
        ("closed", "closed", "workflow.evaluation=True", ("3.6.2", "fail")),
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


@pytest.mark.parametrize("edition", ["1.0", "2.0"])
def test_earlier_editions_have_no_floor_of_accelerators_and_no_regimes(tmp_path, edition):
    write_submission(tmp_path, edition, memory=[100], accelerators=1)
    check = check_results(tmp_path)
    assert (check.edition, check.regime, objections(tmp_path)) == (edition, None, set())


@pytest.mark.parametrize(
    ("day", "chosen", "regime"),
    [
        ("2026-08-31T20:00", None, "round"),
        ("2026-09-01", None, "current"),
        ("2026-08-01", "current", "current"),
        ("2026-10-01", "round", "round"),
    ],
)
def test_date_decides_the_regime_unless_one_is_chosen(tmp_path, day, chosen, regime):
    write_submission(tmp_path, start=datetime.fromisoformat(day))
    shutil.rmtree(tmp_path / WORKLOAD / "datasize")
    check = check_results(tmp_path, regime=chosen)
    assert (check.regime, check.passed) == (regime, regime == "round")
    assert any(note.startswith(f"Regime: {regime}") for note in check.notes)


def test_checkpointing_without_an_accelerator_type_fails_only_today(tmp_path):
    write_checkpointing(tmp_path)
    damage(tmp_path, {f"{CHECKPOINTS}/*/*metadata.json": {"accelerator": None}})
    assert (objections(tmp_path), objections(tmp_path, regime="current")) == (set(), {"4.3.4 fail"})


@pytest.mark.parametrize(("edition", "expected"), [("2.0", set()), ("3.0", {"4.3.5 fail", "4.6.1 fail"})])
def test_only_edition_2_lets_a_large_model_run_as_a_subset(tmp_path, edition, expected):
    run = write_checkpoint_run(tmp_path / "20260301_000000", edition, model="llama3-70b", subset=True)
    assert objections(run) == expected


def test_edition_2_may_hold_several_checkpointing_results_in_one_folder(tmp_path):
    write_checkpointing(tmp_path, "2.0")
    write_checkpoint_run(tmp_path / CHECKPOINTS / "20260302_000000", "2.0", at=86_400)
    damage(tmp_path, {f"{SYSTEM}/checkpointing": ("checkpoint",)})
    check = check_results(tmp_path)
    assert (check.passed, [len(row.measured_runs) for row in check.results]) == (True, [2, 1])


def test_latest_cache_run_without_a_failure_is_the_result(tmp_path):
    for leaf in (CACHE, f"{CACHE[:-1]}1", f"{CACHE[:-1]}2"):
        write_cache(tmp_path, leaf)
    edit(tmp_path / leaf / "summary.json", {"partial_failure": True})
    assert {row.measured_runs for row in check_results(tmp_path).results} == {(f"{CACHE[:-1]}1",)}


def test_sizing_of_the_runs_own_data_counts(tmp_path):
    write_submission(tmp_path)
    write_phase(tmp_path / WORKLOAD / "datasize/20260202_000000", 14_000, data_dir="/data")
    write_phase(tmp_path / WORKLOAD / "datasize/20260203_000000", 224_000, data_dir="/other")
    assert {(f.status, f.values["datasize_files"]) for f in found(tmp_path, "3.3.1")} == {("pass", 14_000)}
    write_phase(tmp_path / WORKLOAD / "datasize/20260204_000000", 15_000, data_dir="/data")
    assert objections(tmp_path, regime="current") == {"3.3.1 fail"}


@pytest.mark.parametrize(("edition", "files"), [("2.0", 20_000), ("3.0", 10_000)])
def test_largest_datagen_counts_in_edition_2_and_the_latest_in_3(tmp_path, edition, files):
    write_submission(tmp_path, edition)
    write_phase(tmp_path / f"{DATAGEN[:-1]}1", 10_000, edition)
    assert found(tmp_path, "3.3.1")[0].values["datagen_files"] == files


def test_workload_that_lost_its_runs_fails(tmp_path):
    write_submission(tmp_path)
    write_phase(tmp_path / WORKLOAD / "../retinanet/datagen/20260201_000000", 5)
    assert objections(tmp_path) == {"2.1.12 fail"}


def test_copy_of_a_run_does_not_count_as_another(tmp_path):
    first, *_, last = write_submission(tmp_path, "2.0")
    shutil.copy(first / "summary.json", last / "summary.json")
    (finding,) = found(tmp_path, "2.1.17")
    assert (finding.status, finding.values["runs"]) == ("fail", 4)


SWITCH = {"unit_count": 1, "vendor_name": "V", "model_name": "S", "ports": [], "rack_units": 1}


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"solution.colour": "red"}, "solution.colour (line"),
        ({"solution.availability": "soon"}, "should be 'available', 'preview' or 'RDI', and is 'soon'"),
        ({"solution.usable_capacity_tib": 0.5}, "usable_capacity_tib"),
        ({"solution.friendly_description": ""}, "friendly_description"),
        ({"clients": REMOVED}, "clients (line 1) is missing"),
        ({"clients.0.quantity": 0}, "clients.0.quantity"),
        ({"solution.architecture.client_footprint": "n/a"}, "n/a in both"),
        ({"solution.capabilities.remap_time_in_seconds": 5}, "must be 0 if both"),
        ({"clients.0.chassis.power": REMOVED}, "is required on premises"),
        ({"clients.0.chassis.power.min_psus_active": 3}, "more than the 2 supplies"),
        ({"clients.0.networking": REMOVED}, "unless the storage is local"),
        ({"clients.0.networking.0.traffic": []}, "needs a speed and its traffic"),
        ({"total_rack_units": REMOVED}, "total_rack_units"),
        ({"product_switches": [SWITCH]}, "is 4, but product nodes and switches take 5"),
        (
            {"product_switches": [SWITCH], "solution.architecture.storage_location": "local"},
            "for local storage",
        ),
        ({"deployment": "cloud"}, "not allowed in a cloud"),
    ],
)
def test_invalid_description_fails_with_its_field(tmp_path, change, problem):
    write_surroundings(tmp_path)
    write_run(tmp_path / RUNS / "20260301_000000")
    edit(tmp_path / DESCRIPTION, {f"system_under_test.{key}": value for key, value in change.items()})
    (finding,) = found(tmp_path, "2.1.7")
    assert (finding.status, problem in " ".join(finding.values["errors"])) == ("fail", True), finding.message

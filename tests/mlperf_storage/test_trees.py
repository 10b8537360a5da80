"""Finding runs in trees as people publish them."""

import os
import shutil

import pytest

from mlperf_harness.formats.errors import InputError
from mlperf_harness.mlperf_storage.check import check_results
from mlperf_storage.trees import (
    RUNS,
    SYSTEM,
    WORKLOAD,
    damage,
    edit,
    found,
    objections,
    put,
    statuses,
    write_checkpoint_run,
    write_checkpointing,
    write_phase,
    write_run,
    write_submission,
)

DLIO_TEST_SUMMARY = {"num_accelerators": 2, "metric": {"train_au_mean_percentage": 99}}


@pytest.mark.parametrize("depth", range(9))
def test_any_level_can_be_checked_and_paths_are_relative_to_it(tmp_path, depth):
    run = write_submission(tmp_path)[0]
    root = [run, *run.parents][depth]
    check = check_results(root)
    assert check.passed
    assert found(root, "3.1.2")[0].path == run.relative_to(root).as_posix()
    assert any(f.rule == "2.1.7" for f in check.findings) == (depth >= 6)
    assert any("higher up" in note and "2.1.7" in note for note in check.notes) == (depth < 6)


def test_asking_for_a_rule_that_cannot_be_applied_is_no_pass(tmp_path):
    write_run(tmp_path, "1.0")
    assert not check_results(tmp_path, rules=["3.1.2", "2.1.17"]).passed
    assert not check_results(tmp_path, rules=["2.1.18"]).passed


@pytest.mark.parametrize(
    "copy",
    ["closed/Acme/code/x", "closed/Acme/code-1f2e/x", "closed/Acme/results/rack/fork/tests/data", "src/a"],
)
def test_dlio_test_summaries_in_copies_of_the_code_are_not_runs(tmp_path, copy):
    write_submission(tmp_path, "2.0")
    put(tmp_path / copy / "summary.json", DLIO_TEST_SUMMARY)
    put(
        tmp_path / copy / ".hydra/config.yaml",
        {"workload": {"model": "unet3d", "dataset": {"record_length": 9}}},
    )
    check = check_results(tmp_path)
    assert (check.passed, check.runs) == (True, 5)
    assert "Left out" in " ".join(check.notes) or objections(tmp_path) == {"coverage warn"}


def test_submitter_and_system_may_be_named_like_what_is_skipped(tmp_path):
    write_run(tmp_path / "results/closed/code/results/code-red/training/unet3d/run/tests", files=1)
    assert statuses(tmp_path, "3.1.2") == ["fail"]


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        (
            {
                f"{SYSTEM}/new_kind/run/20260301_000000/x_metadata.json": {"benchmark_type": "graphs"},
                f"{SYSTEM}/new_kind/run/20260301_000000/summary.json": {"edges": 1},
            },
            "unchecked",
        ),
        ({f"{SYSTEM}/checkpointing/llama3-8b/notes.txt": ""}, "unchecked"),
        ({f"{SYSTEM}/more-runs.tar.gz": ""}, "warn"),
        ({"whatif/Acme/results/rack/training/unet3d/run/20260301_000000/summary.json": "{}"}, "warn"),
        ({"docs/summary.json": DLIO_TEST_SUMMARY}, "warn"),
        ({f"{WORKLOAD}/datagen/old/summary.json": DLIO_TEST_SUMMARY}, "warn"),
    ],
)
def test_what_could_be_a_result_and_was_not_checked_is_never_a_plain_pass(tmp_path, changes, status):
    write_submission(tmp_path, "2.0")
    assert statuses(tmp_path, "coverage") == ["pass"]
    damage(tmp_path, changes)
    assert objections(tmp_path, edition="2.0") == {f"coverage {status}"}


def test_link_to_results_elsewhere_is_unchecked(tmp_path):
    write_submission(tmp_path / "tree", "2.0")
    (tmp_path / "tree/closed/Acme/results/other").symlink_to(write_run(tmp_path / "elsewhere", files=1))
    assert objections(tmp_path / "tree") == {"coverage unchecked"}


def test_benchmark_that_the_edition_lacks_is_unchecked(tmp_path):
    write_submission(tmp_path, "1.0")
    write_checkpoint_run(tmp_path / "Closed/Acme/results/rack/checkpointing/llama3-8b/20260301_000000", "2.0")
    assert objections(tmp_path, edition="1.0") == {"coverage unchecked"}


@pytest.mark.parametrize("named", ["out", "out/results"])
def test_results_folder_as_the_tool_writes_it_is_no_system(tmp_path, named):
    write_submission(tmp_path / "tree")
    write_checkpointing(tmp_path / "tree")
    shutil.copytree(tmp_path / "tree" / SYSTEM, tmp_path / "out/results")
    check = check_results(tmp_path / named)
    assert (objections(tmp_path / named), [row.system for row in check.results]) == (set(), [None, None])


def test_preparation_alone_is_no_pass(tmp_path):
    write_phase(tmp_path / "datasize/20260101_000000", 5)
    assert not check_results(tmp_path / "datasize/20260101_000000").passed


def test_edition_2_takes_a_json_description_a_nested_datagen_and_a_warm_up(tmp_path):
    write_submission(tmp_path, "2.0")
    damage(tmp_path, {"closed/Acme/systems/rack.yaml": ("rack.json",)})
    shutil.rmtree(tmp_path / WORKLOAD / "datagen")
    write_phase(tmp_path / WORKLOAD / "datagen/x/training/unet3d/datagen/20250101_000000", 30_000, "2.0")
    write_run(tmp_path / RUNS / "warm", "2.0", index=-1, rate=1)
    check = check_results(tmp_path)
    assert (objections(tmp_path), check.results[0].read_gib_per_second) == (set(), 2)
    assert found(tmp_path, "3.3.1")[0].values["datagen_files"] == 30_000


def test_first_edition_is_named_and_not_judged_by_a_later_one(tmp_path):
    put(tmp_path / "run1/summary.json", {"model": "unet3d", **DLIO_TEST_SUMMARY})
    put(tmp_path / "run1/configs/overrides.yaml", ["workload=unet3d"])
    for edition in (None, "0.5"):
        with pytest.raises(InputError, match=r"dition 0\.5"):
            check_results(tmp_path, edition)


def test_mac_litter_letter_case_and_odd_names_change_no_verdict(tmp_path):
    root = tmp_path / "résultats @ 2026"
    for run in write_submission(root, "2.0"):
        put(run / "._zz_metadata.json", "\0\5")
        put(run.parent / ".DS_Store")
        for file in (run / "summary.json", run / "dlio_config/config.yaml"):
            file.write_text("\ufeff" + file.read_text(), newline="\r\n")
    for name in (
        RUNS,
        "closed/Acme/results",
        "closed/Acme/systems/rack.pdf",
        "closed/Acme/systems",
        "closed",
    ):
        (root / name).rename((root / name).with_name((root / name).name.upper()))
    check = check_results(root)
    assert check.passed
    assert {"2.1.7", "2.1.12", "3.3.1"} <= {finding.rule for finding in check.findings}


def test_metadata_with_numbers_as_text_stands_in_for_a_lost_configuration(tmp_path):
    shutil.rmtree(write_run(tmp_path) / "dlio_config")
    edit(tmp_path / "training_metadata.json", {"parameters.reader.batch_size": "7"})
    assert found(tmp_path, "3.1.2")[0].values["required_files"] == 14_000


@pytest.mark.parametrize("layout", ["{n}gpus/runs/run{i}/host3", "unet3d_{n}_run{i}", "{n}/day{half}/{i}"])
def test_free_layouts_give_one_result_for_each_scale(tmp_path, layout):
    system = tmp_path / "Closed/Acme/results/rack"
    for n in (2, 4):
        for i in range(5):
            folder = system / layout.format(n=n, i=i, half=i % 2)
            write_run(folder, "1.0", index=10 * n + i, accelerators=n)
            if folder.name == "host3":
                shutil.copytree(folder / "configs", folder.with_name("host1") / "configs")
    put(system / "datagen/configs/config.yaml", {"workload": {"workflow": {"train": False}}})
    assert statuses(tmp_path, "2.1.17") == ["pass", "pass"]
    assert check_results(tmp_path).passed


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("summary.json", '{"start": '),
        ("summary.json", "[]"),
        ("summary.json", "[" * 100_000),
        ("dlio_config/config.yaml", "workload: [unclosed"),
        ("dlio_config/overrides.yaml", "a: b"),
        ("training_metadata.json", ""),
        ("summary.json", '{"num_hosts": 1, "num_hosts": 2}'),
        ("fs_separation.json", '{"same_filesystem": fal'),
    ],
    ids=lambda value: value[:30],
)
def test_broken_file_is_a_finding_on_its_run_and_the_others_are_checked(tmp_path, file, content):
    broken = write_submission(tmp_path)[2]
    put(broken / file, content)
    check = check_results(tmp_path)
    (finding,) = [f for f in check.findings if f.rule == "readable"]
    assert (check.passed, tmp_path / finding.path) == (False, broken)
    assert finding.message.startswith(file)
    assert statuses(tmp_path, "3.1.2").count("pass") >= 5
    assert statuses(tmp_path, "2.1.17") == ["pass"]
    assert str(tmp_path) not in check.model_dump_json()


@pytest.mark.parametrize("edition", ["1.0", "2.0", "3.0"])
def test_abandoned_run_gives_one_warning_and_never_counts_as_a_run(tmp_path, edition):
    last = write_submission(tmp_path, edition)[-1]
    extra = shutil.copytree(last, last.with_name("run9" if edition == "1.0" else "20260301_000009"))
    (extra / "summary.json").unlink()
    (extra / ".mlps-code-image").unlink(missing_ok=True)
    check = check_results(tmp_path)
    assert (check.passed, [f.rule for f in check.findings if f.status != "pass"]) == (True, ["abandoned-run"])
    assert not check_results(extra).passed
    (last / "summary.json").unlink()
    assert "2.1.17 fail" in objections(tmp_path)


def test_link_loop_and_undecodable_name_still_give_json(tmp_path):
    run = write_submission(tmp_path, "2.0")[0]
    (tmp_path / WORKLOAD / "again").symlink_to(tmp_path)
    run.rename(run.with_name(os.fsdecode(b"caf\xe9")))
    check = check_results(tmp_path)
    assert (check.passed, check.runs) == (True, 5)
    assert "links to folders" in check.model_dump_json()


def test_tree_that_fits_two_editions_asks_which(tmp_path):
    write_run(tmp_path, "2.0", settings={"train.computation_time": 1})
    (tmp_path / "training_metadata.json").unlink()
    (tmp_path / "dlio_config/overrides.yaml").unlink()
    with pytest.raises(InputError, match=r"2\.0 or 3\.0.*--edition"):
        check_results(tmp_path)
    assert check_results(tmp_path, edition="v2").edition == "2.0"
    edit(tmp_path / "dlio_config/config.yaml", {"workload.train.computation_time": 0.162})
    assert check_results(tmp_path).edition == "3.0"


def test_tree_of_two_editions_asks_which(tmp_path):
    write_run(tmp_path / "old", "1.0")
    write_run(tmp_path / "new", "3.0")
    with pytest.raises(InputError, match=r"new is 3\.0; old is 1\.0.*--edition"):
        check_results(tmp_path)

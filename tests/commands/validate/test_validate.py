import csv
import shutil

import pytest

from commands.reference.quick_suite import REMOVE, VALUES, call, change, copy_suite, public_suite
from mlperf_harness.commands.validation import validator
from mlperf_harness.commands.validation.presets import cases
from mlperf_harness.registry.load import load_registry
from support import ROOT, read_json


@pytest.fixture
def suite(tmp_path, tmp_path_factory):
    return copy_suite(public_suite(tmp_path_factory)[0], tmp_path)


def validate(suite, *more):
    return call(
        "validate", *more, "--registry", suite, "--output-dir", suite.parent / "runs", "--format=json"
    )


def outcomes(answer, key="passed"):
    return [(run["workload"], run["profile"], run[key]) for run in answer.json["runs"]]


def interrupt_after(count, suite, *more):
    def cut_short(session, plans, run_plans=validator.run_plans):
        outcomes = run_plans(session, plans)
        yield from (next(outcomes) for _ in range(count))
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(validator, "run_plans", cut_short)
        assert validate(suite, *more).code == 130


def test_the_suites_presets_leave_out_experimental_workloads():
    registry = load_registry(ROOT / "registry")
    stable = {name for name, entry in registry.workloads.items() if entry.public.status != "experimental"}
    assert stable < set(registry.workloads)
    assert set() < set(cases(registry, "smoke")) < set(cases(registry, "coverage"))
    assert set(cases(registry, "release")) == {(name, level) for name in stable for level in ("min", "max")}


def test_a_release_runs_both_profiles_and_shows_the_protocol_in_each_format(suite):
    answer = validate(suite, "release").ok()
    assert outcomes(answer, "public") == [
        (w, p, p == "max") for p in ("min", "max") for w in ("probe", "server")
    ]
    assert read_json(suite.parent / "runs/validation-release.json") == answer.json
    with (suite.parent / "runs/validation-release.csv").open() as table:
        row = list(csv.DictReader(table))[2]
    assert (row["reference_protocol.seeds"], float(row["verified_baseline"])) == ("0 | 1 | 2", VALUES[1])
    page = (suite.parent / "runs/validation-release.html").read_text()
    assert all(
        text in page for text in ("The rerun_policy.", "not endorsed by MLCommons", "No wheel was checked")
    )


def test_a_release_fails_when_a_public_result_has_no_baseline_to_show(suite):
    shutil.rmtree(suite / "evidence")
    answer = validate(suite, "release")
    assert answer.failures == {"validate.complete"}
    assert [passed for *_, passed in outcomes(answer)] == [True, True, False, False]


def test_it_continues_past_every_kind_of_failure(suite):
    probe = load_registry(suite).workloads["probe"].model_dump(mode="json", exclude_unset=True)
    lost = {"files": [{"name": "lost", "sha256": "1" * 64, "bytes": 1}]}
    change(suite, {"lost": lost}, "datasets")
    change(suite, dict.fromkeys(["crashes", "misses", "no-min", "no-data", "draft"], probe))
    change(
        suite,
        {
            "crashes.profiles.min.params.crash_at_seed": 0,
            "misses.profiles.min.target": 0.99,
            "no-min.profiles.min": REMOVE,
            "no-data.datasets": ["lost"],
            "draft.public.status": "experimental",
            "probe.profiles.min.runtime_budget_seconds": 1e-6,
        },
    )
    answer = validate(suite, "smoke")
    assert answer.code == 1
    assert outcomes(answer) == [
        (name, "min", name == "probe") for name in ("probe", "crashes", "misses", "no-min", "no-data")
    ]
    assert answer.failures == {"validate.run", "grade.target"}
    assert [f["rule"] for f in answer.json["findings"] if f["status"] == "warn"] == ["validate.budget"]


def test_it_resumes_an_interrupted_validation_and_never_a_finished_one(suite):
    interrupt_after(1, suite, "coverage")
    assert outcomes(validate(suite, "coverage").ok(), "reused") == [
        ("probe", "min", True),
        ("server", "min", False),
    ]
    interrupt_after(0, suite, "coverage")
    assert not (suite.parent / "runs/validation-coverage.json").exists()
    assert outcomes(validate(suite, "coverage", "-w", "probe").ok(), "reused") == [("probe", "min", False)]


@pytest.mark.parametrize(
    "since",
    [
        lambda suite: change(suite, {"probe.profiles.max.params.error": 40}),
        lambda suite: change(suite, {"probe.quality_target.reference_protocol.backend": "Other words."}),
        lambda suite: shutil.rmtree(suite / "evidence"),
        lambda suite: next(suite.parent.glob("runs/probe-*/report.csv")).unlink(),
    ],
    ids=["recipe", "protocol", "baseline", "damage"],
)
def test_a_run_that_went_stale_during_the_interruption_is_made_again(suite, since):
    interrupt_after(1, suite, "max", "-w", "probe")
    since(suite)
    assert outcomes(validate(suite, "max", "-w", "probe").ok(), "reused") == [("probe", "max", False)]


def test_a_dry_run_writes_nothing_and_an_empty_preset_is_no_yes(suite):
    assert validate(suite, "smoke", "--dry-run").ok().json["planned"] == [
        {"workload": "probe", "profile": "min", "runs": 1}
    ]
    change(suite, {"probe.starter": False})
    assert validate(suite, "smoke").code == 2
    assert not (suite.parent / "runs").exists()

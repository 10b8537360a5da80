"""From `validate release` to the public audit. No figure here is a time, so none depends on the machine's load."""

import csv
import shutil

import pytest

from commands.reference.quick_suite import REMOVE, call, change, copy_suite, measured_suite
from mlperf_harness.commands.validation import spreads
from mlperf_harness.host.keys import signing_key
from mlperf_harness.results.signed_folder import seal_folder
from mlperf_harness.trust.signatures import PrivateKey
from support import edit_json

STORED = "evidence/_spreads/server"
# The clock's last digits serve as a die. Five throws are equal once in 6e10 tries.
UNSTEADY = """
import math
json.dump({"speed": math.exp(time.perf_counter_ns() // 1000 % 499)}, open("/out/speed.json", "w"))
"""


@pytest.fixture
def suite(tmp_path, tmp_path_factory):
    return copy_suite(measured_suite(tmp_path_factory)[0], tmp_path)


def release(suite):
    where = ("--registry", suite, "--output-dir", suite.parent / "runs")
    return call("validate", "release", "-w", "server", *where, "--format=json")


def audit(suite, *more):
    return call("audit", "-w", "server", "--registry", suite, "--format=json", *more)


def finding(answer, rule):
    (found,) = (finding for finding in answer.json["findings"] if finding["rule"] == rule)
    return found


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_release_makes_five_runs_on_one_training_and_the_audit_reads_their_spread(tmp_path_factory):
    suite, runs = measured_suite(tmp_path_factory)
    assert [len(list(runs.glob(f"{name}-max-*"))) for name in ("server", "probe")] == [5, 1]
    with (runs / "validation-release.csv").open() as table:
        assert {row["spread"] for row in csv.DictReader(table)} == {"", "0.0"}
    assert "1,128; 1,128; 1,128; 1,128; 1,128" in (runs / "validation-release.html").read_text()
    answer = audit(suite, "--policy", "public").ok()
    assert finding(answer, "audit.spread")["values"]["spread"]["metrics"][0]["values"] == [1128] * 5
    assert answer.json["workloads"][0]["spread"] == 0


def test_an_unsteady_workload_is_blocked_from_a_release_only(suite):
    (suite / "unsteady.py").write_text((suite / "main.py").read_text() + UNSTEADY)
    rate = {"scorer": "json", "file": "speed.json", "key": "speed", "kind": "performance"}
    changes = {"code": ["unsteady.py"], "steps.0.command": "python unsteady.py", "metrics.rate": rate}
    change(suite, {f"server.{field}": value for field, value in changes.items()})
    assert finding(release(suite).ok(), "validate.spread")["status"] == "warn"
    assert finding(audit(suite).ok(), "audit.spread")["status"] == "warn"
    blocked = audit(suite, "--policy", "public")
    assert blocked.failures == {"audit.spread"}
    assert "rate varies by" in finding(blocked, "audit.spread")["message"]
    change(suite, {"server.metrics.rate": REMOVE})  # the runs still stand for the other metric
    audit(suite, "--policy", "public").ok()


def test_it_resumes_among_the_five_and_leaves_a_steady_registry_as_it_is(suite, monkeypatch):
    before, started = contents(suite), []

    def cut_short(session, jobs, run_jobs=spreads.run_jobs):
        started.append(jobs)
        if len(started) == 3:
            raise KeyboardInterrupt
        return run_jobs(session, jobs)

    monkeypatch.setattr(spreads, "run_jobs", cut_short)
    assert release(suite).code == 130
    assert finding(release(suite).ok(), "validate.spread")["status"] == "pass"
    assert len(list(suite.parent.glob("runs/server-max-*"))) == 5
    assert contents(suite) == before


def test_an_installed_registry_is_measured_and_not_written_to(suite, monkeypatch):
    shutil.rmtree(suite / STORED)
    before = contents(suite)
    monkeypatch.setattr(spreads.mlperf_harness, "__file__", str(suite.parent / "__init__.py"))
    assert "not stored" in finding(release(suite).ok(), "validate.spread")["message"]
    assert contents(suite) == before


def test_a_repeat_that_fails_is_not_passed_over(suite, monkeypatch):
    def crashing(session, jobs, run_jobs=spreads.run_jobs):
        (job,) = jobs
        return run_jobs(session, [spreads.Job(job.plan.changed(params={"crash_at_seed": 0}))])

    shutil.rmtree(suite / STORED)
    monkeypatch.setattr(spreads, "run_jobs", crashing)
    answer = release(suite)
    assert (answer.code, answer.failures) == (1, {"validate.spread"})
    assert not (suite / STORED).exists()


@pytest.mark.parametrize(
    ("since", "reason"),
    [
        (lambda suite: shutil.rmtree(suite / STORED), "has not been measured"),
        (lambda suite: change(suite, {"server.profiles.max.threads": 1}), "execution digest changed"),
        (lambda suite: change(suite, {"probe.profiles.max.threads": 1}), "checkpoint's source changed"),
        (lambda suite: change(suite, {"server.metrics.speed.file": "other.npy"}), "speed is new, or"),
        (lambda suite: change(suite, {"server.metrics.top1.kind": "performance"}), "top1 is new, or"),
    ],
)
def test_an_absent_or_stale_spread_warns_in_development_and_blocks_a_release(suite, since, reason):
    since(suite)
    for policy in ("development", "public"):
        answer = audit(suite, "--policy", policy)
        found = finding(answer, "audit.spread-measured")
        assert (found["status"], found["blocking"]) == ("warn", policy == "public")
        assert reason in found["message"]
        assert answer.json["workloads"][0]["spread"] is None


def test_prose_bounds_and_other_profiles_leave_the_spread_fresh(suite):
    edits = {"title": "New", "metrics.top1.at_least": 0.71, "profiles.min.threads": 1}
    change(suite, {f"server.{field}": value for field, value in edits.items()})
    audit(suite, "--policy", "public").ok()


def vouch(folder):
    seal_folder(folder, "evidence", signing_key(None), {})


def edit_report(folder):
    edit_json(folder / "run-1/report.json", lambda report: report["metrics"][1].update(value=1))


FORGERIES = {
    "edited": edit_report,
    "edited and vouched for": lambda folder: (edit_report(folder), vouch(folder)),
    "signed by a stranger": lambda folder: seal_folder(folder, "evidence", PrivateKey.generate(), {}),
    "a run left out": lambda folder: (shutil.rmtree(folder / "run-5"), vouch(folder)),
    "one run counted twice": lambda folder: (
        shutil.copytree(folder / "run-1", folder / "run-2", dirs_exist_ok=True),
        vouch(folder),
    ),
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_stored_runs_that_cannot_be_believed_fail(suite, forgery):
    FORGERIES[forgery](suite / STORED)
    assert audit(suite).failures == {"audit.spread-measured"}


def test_a_promotion_says_that_the_spread_is_still_to_be_measured(suite):
    shutil.rmtree(suite / STORED)
    assert audit(suite, "--promote-to", "performance-bearing").failures == {"audit.spread-measured"}
    change(suite, {"server.public.status": "systems-only"})
    found = finding(audit(suite, "--promote-to", "performance-bearing").ok(), "audit.spread-measured")
    assert found["status"] == "warn"


def test_a_dry_run_counts_the_repeats(suite):
    answer = call("validate", "release", "--registry", suite, "--dry-run", "--format=json").ok()
    assert [case["runs"] for case in answer.json["planned"]] == [1, 1, 1, 5]

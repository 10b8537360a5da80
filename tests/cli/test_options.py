"""Dry runs, selections and remedies."""

import csv
import io
import json
import shlex
import shutil
import subprocess

import pytest

from commands.reference.quick_suite import call, make_suite
from mlperf_harness.formats.report import NOTICE
from support import small_registry


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    """A registry, beside results that hold `probe` at min and at max."""
    registry = make_suite(tmp_path_factory.mktemp("options") / "registry")
    for profile in ("min", "max"):
        where = ["--registry", registry, "--output-dir", registry.parent / "results"]
        call("run", "-w", "probe", "--profile", profile, *where).ok()
    return registry


def test_package_chooses_runs_and_its_dry_run_writes_nothing(suite, tmp_path):
    command = ["package", suite.parent / "results", "--registry", suite, "--output-dir", tmp_path / "out"]
    shown = call(*command, "--dry-run").ok().out
    assert all(text in shown for text in ("(min, seed 0, passed)", "(max, seed 0, passed)", "numbers"))
    assert "no run of server" in call(*command, "-w", "server").err
    assert "no run at pro" in call(*command, "--profile", "pro").err
    assert not (tmp_path / "out").exists()
    sealed = call(*command, "-w", "probe", "--profile", "max", "--format=json").ok().json
    assert [(run["profile"], run["passed"]) for run in sealed["results"]] == [("max", True)]


def test_a_dry_lock_names_what_is_stale_and_leaves_it(tmp_path):
    registry = small_registry(tmp_path, "")
    (lock := registry / "lockfiles/environment.linux-64.json").unlink()
    locks = call("lock", "--registry", registry, "--dry-run", "--format=json").ok().json["locks"]
    assert (str(lock), True) in [(found["path"], found["changed"]) for found in locks]
    assert not lock.exists()


def test_a_dry_prune_gives_sizes_and_removes_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (file := tmp_path / "mlperf-edu/data/file").parent.mkdir(parents=True)
    file.write_bytes(bytes(123))
    assert call("cache", "prune", "--data", "--dry-run", "--format=json").ok().json["parts"] == {"data": 123}
    assert file.exists()


def test_a_dry_build_lists_every_workload_with_no_digest(suite):
    images = call("build", "--registry", suite, "--dry-run", "--format=json").ok().json["images"]
    assert [(image["workload"], image["digest"]) for image in images] == [("probe", None), ("server", None)]


def test_list_and_info_take_a_selection():
    assert [w["id"] for w in call("list", "-w", "lora", "--format=json").ok().json["workloads"]] == ["lora"]
    described = call("info", "--suite", "vision", "--profile", "max", "--format=json").ok().json["workloads"]
    assert {(w["suite"], *w["profiles"]) for w in described} == {("vision", "max")}


def test_the_format_may_come_before_a_key_subcommand(quick_run, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    assert call("key", "--format", "json", "trust", quick_run).ok().json["trusted"][0]["added"]


def test_the_remedy_for_a_missing_key_makes_one(tmp_path, tool):
    tool("ssh-keygen")
    remedy = call("key", "--key", tmp_path / "my key", "--format=json").json["error"]["remedy"]
    subprocess.run(shlex.split(remedy.partition(": ")[2]), check=True, capture_output=True)
    call("key", "--key", tmp_path / "my key").ok()


def test_report_writes_its_page_anywhere_but_in_a_result(suite, tmp_path):
    results = shutil.copytree(suite.parent / "results", tmp_path / "results")
    run = next(results.glob("probe-*"))
    call("report", results, "--output-dir", tmp_path / "site").ok()
    assert f"../results/{run.name}/report.html" in (tmp_path / "site/report.html").read_text()
    assert "--output-dir" in call("report", run, "--output-dir", run).err


def test_tables_of_runs_and_of_sweeps_carry_the_licence_and_the_notice(suite, tmp_path):
    terms = ("bundled-project-asset", "public-ok-bundled", NOTICE)
    results = shutil.copytree(suite.parent / "results", tmp_path / "results")
    texts = [call("report", results).ok().out]
    tables = [call("report", results, "--format=csv").ok().out]
    texts += [
        call("run", "-w", "probe", "--repeat", 2, "--registry", suite, "--output-dir", results).ok().out
    ]
    table = next(results.glob("sweep-*/sweep.csv"))
    tables += [table.read_text(), call("report", results, "--format=csv").ok().out]
    assert all(term in text for term in terms for text in texts)
    for rows in (csv.DictReader(io.StringIO(text)) for text in tables):
        assert {(r["license_status"], r["public_release_status"], r["notice"]) for r in rows} == {terms}
    assert f"Name the folder above it: {results}" in call("report", table.parent).err


def test_report_draws_a_reproduction_afresh(quick_run, tmp_path):
    statement = call("reproduce", quick_run, "--output-dir", tmp_path, "--format=json").ok().json["path"]
    for form in ("table", "html", "csv"):
        assert "identical" in call("report", statement, "--format", form).ok().out
    signed = next(tmp_path.glob("*/reproduction.json")).read_text()
    assert call("report", statement, "--format=json").ok().json == json.loads(signed)


def test_a_workload_that_gives_nothing_to_compare_is_told_so(quick_run, tmp_path):
    registry = small_registry(tmp_path / "r", "print('done')")
    assert "not-comparable" in call("run", "--registry", registry, "--output-dir", tmp_path / "out").ok().err
    assert "not-comparable" in call("package", tmp_path / "out", "--dry-run").ok().err
    assert "not-comparable" not in call("package", quick_run, "--dry-run").ok().err

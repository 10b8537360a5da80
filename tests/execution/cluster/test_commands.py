"""`reference` and `validate` on real workers."""

from pathlib import Path

import pytest

from commands.reference.quick_suite import REMOVE, VALUES, call, change, make_suite
from support import read_json


@pytest.fixture
def remotely(cluster, tmp_path, monkeypatch):
    """The submitter has no engine, so whatever runs has run on a worker."""
    where = ["--registry", make_suite(tmp_path / "registry"), "--output-dir", tmp_path / "results"]
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-daemon.sock")
    where += ["--engine", "auto", "--scheduler", cluster.address, "--format=json"]
    monkeypatch.setenv("PATH", str(tmp_path / "absent"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    yield lambda *command: call(*command, *where).ok().json
    assert not (tmp_path / "cache/mlperf-edu/unpacked").exists()


def test_reference_gets_the_local_values_from_workers(remotely):
    assert remotely("reference", "-w", "probe")["references"][0]["baseline"]["values"] == VALUES


def test_validate_grades_what_workers_ran_with_its_checkpoint(remotely):
    runs = remotely("validate", "coverage")["runs"]
    assert [(run["workload"], run["passed"]) for run in runs] == [("probe", True), ("server", True)]
    assert (
        read_json(Path(runs[1]["path"]) / "report.json")["checkpoint_provenance"]["source_workload"]
        == "probe"
    )


@pytest.mark.slow
def test_a_spread_on_a_cluster_takes_five_runs_besides_the_one_that_shared_the_workers(remotely, tmp_path):
    bearing = {"probe.public.status": "performance-bearing", "probe.quality_target": REMOVE}
    change(tmp_path / "registry", bearing)
    _, run = remotely("validate", "release", "-w", "probe")["runs"]
    (speed,) = run["spread"]["metrics"]
    assert len(speed["values"]) == 5
    assert len(list(tmp_path.glob("results/probe-max-*"))) == 6

"""What each released version stored, which every later version must open. Never regenerate these files."""

import shutil

import pytest

from mlperf_harness.trust.signatures import key_fingerprint, parse_public
from support import ROOT, mlperf

FIRST = ROOT / "tests/fixtures/0.1.0"
REGISTRIES = {
    "package.zip": ROOT / "registry",
    "command.zip": FIRST / "experiment",
    "sweep.zip": FIRST / "experiment",
    "checkpoint.zip": FIRST / "suite",
}
"""Each package of runs, with the registry that it was made from."""


@pytest.fixture
def trusting(tmp_path):
    """Options for a user whose trust list is the one that the release wrote."""
    (tmp_path / "mlperf-edu").mkdir()
    shutil.copy(FIRST / "allowed_signers", tmp_path / "mlperf-edu")
    return {"env": {"XDG_CONFIG_HOME": tmp_path}, "cwd": tmp_path}


@pytest.mark.parametrize("name", ["run", "package.zip"])
def test_a_run_of_the_suite_verifies_and_its_report_opens(name):
    signer = key_fingerprint(parse_public((FIRST / "run/signer.pem").read_bytes(), "signer.pem"))
    mlperf("verify", FIRST / name, "--signer", signer).ok()
    assert mlperf("report", FIRST / name, "--format", "json").ok().json["passed"]


@pytest.mark.parametrize(
    "name", ["command.zip", "sweep.zip", "checkpoint.zip", "storage.zip", "reproduction"]
)
def test_every_other_kind_of_result_verifies(trusting, name):
    assert mlperf("verify", FIRST / name, "--format", "json", **trusting).ok().json["passed"]


def test_a_sweep_and_a_reproduction_still_give_their_reports():
    sweep = mlperf("report", FIRST / "sweep.zip", "--format", "json").ok().json["sweeps"][0]
    assert (sweep["seeds"], [point["axes"]["rounds"] for point in sweep["points"]]) == ([0, 1], [2, 4])
    statement = mlperf("report", FIRST / "reproduction", "--format", "json").ok().json
    assert [result["verdict"] for result in statement["results"]] == ["identical"]


@pytest.mark.parametrize("name", ["package.zip", "command.zip", "checkpoint.zip"])
def test_a_package_still_passes_grading(trusting, name):
    mlperf("grade", FIRST / name, "--registry", REGISTRIES[name], "--recompute", **trusting).ok()


def test_a_sweep_is_still_graded_point_by_point(trusting):
    """Its points change a parameter of `min`, which only `pro` may do."""
    graded = mlperf(
        "grade", FIRST / "sweep.zip", "--registry", REGISTRIES["sweep.zip"], "--format", "json", **trusting
    )
    differences = [found["values"]["differs"] for found in graded.json["findings"] if found["blocking"]]
    assert differences == [["parameters"]] * 4


@pytest.mark.parametrize("name", REGISTRIES)
def test_a_package_still_reproduces_bit_for_bit(trusting, name):
    mlperf("reproduce", FIRST / name, "--require", "identical", **trusting).ok()


def test_a_rerun_gets_the_variables_dates_and_shell_that_it_was_sealed_with(trusting, engine):
    """Its outputs list the container's variables and a file's date, and its pipe starts with `false`."""
    mlperf("reproduce", FIRST / "command.zip", "--require", "identical", "--engine", engine, **trusting).ok()


@pytest.mark.parametrize("name", ["experiment", "suite"])
def test_a_registry_keeps_its_locks_and_runs(tmp_path, name):
    """A new run fails for a pipe that starts with `false`, so the copy's starts with `true`."""
    workloads = shutil.copytree(FIRST / name, tmp_path / name) / "workloads.yaml"
    workloads.write_text(workloads.read_text().replace("false |", "true |"))
    mlperf("lock", "--check", "--registry", workloads.parent).ok()
    mlperf("run", "--registry", workloads.parent, cwd=tmp_path).ok()


def test_reference_evidence_still_gives_its_baseline():
    described = mlperf("info", "probe", "--registry", FIRST / "suite", "--format", "json").ok().json
    assert described["workloads"][0]["verified_baseline"]["values"] == [0.947, 0.949, 0.95]

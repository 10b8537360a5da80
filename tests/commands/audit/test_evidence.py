"""The rules that need real evidence, on a suite whose reference runs take a moment."""

import re
import shutil

import pytest

from commands.reference.quick_suite import VALUES, call, change, copy_suite, measured_suite
from mlperf_harness.host.keys import signing_key
from mlperf_harness.results.signed_folder import seal_folder
from mlperf_harness.trust.signatures import PrivateKey
from support import ROOT, edit_json, sign_afresh

PROTOCOL = "probe.quality_target.reference_protocol"


@pytest.fixture
def suite(tmp_path, tmp_path_factory):
    return copy_suite(measured_suite(tmp_path_factory)[0], tmp_path)


def audit(suite, *more):
    return call("audit", "--registry", suite, "--format", "json", *more)


def warnings(answer):
    return {finding["rule"] for finding in answer.json["findings"] if finding["status"] == "warn"}


def test_a_suite_that_took_the_formulas_target_is_ready_for_release(suite):
    answer = audit(suite, "--policy", "public").ok()
    assert not warnings(answer)
    assert [workload["release_ready"] for workload in answer.json["workloads"]] == [True, True]
    (target,) = (finding for finding in answer.json["findings"] if finding["rule"] == "audit.target")
    assert target["values"]["baseline"]["values"] == VALUES


def test_prose_other_profiles_and_stricter_terms_leave_the_evidence_fresh(suite):
    edits = {
        "probe.title": "New",
        "probe.profiles.min.params.error": 100,
        f"{PROTOCOL}.backend": "Other words.",
    }
    change(suite, edits | {"probe.quality_target.value": min(VALUES), "probe.metrics.top1.tolerance": 0.002})
    assert not warnings(audit(suite, "--policy", "public").ok())


@pytest.mark.parametrize(
    "edit",
    [
        {"probe.profiles.max.params.error": 51},
        {"probe.profiles.max.threads": 1},
        {"probe.numerics": "native"},
        {"probe.metrics.top1.file": "other.npy"},
        {f"{PROTOCOL}.seeds": [0, 1, 3]},
    ],
)
def test_stale_evidence_warns_in_development_and_blocks_a_release(suite, edit):
    change(suite, edit)
    of_server = {"audit.spread-measured"}  # which goes stale with its source's recipe
    assert warnings(audit(suite).ok()) - of_server == {"audit.evidence-fresh"}
    assert audit(suite, "--policy", "public").failures - of_server == {"audit.evidence-fresh", "audit.source"}


@pytest.mark.parametrize(
    "edit",
    [
        {"probe.quality_target.value": 0.9},
        {"probe.quality_target.value": 0.948},
        {"probe.metrics.top1.tolerance": 0.05},
        {"probe.metrics.top1.tolerance": 0.001},
    ],
)
def test_a_typed_in_target_or_tolerance_fails_and_so_does_the_dependent(suite, edit):
    change(suite, edit)
    assert audit(suite).failures == {"audit.target", "audit.source"}
    assert audit(suite, "-w", "server").failures == {"audit.source"}


def edit_report(folder, **changes):
    edit_json(folder / "seed-0/report.json", lambda report: report.update(changes))


def vouch(folder):
    seal_folder(folder, "evidence", signing_key(None), {})


FORGERIES = {
    "removed": shutil.rmtree,
    "edited": lambda folder: edit_report(folder, title="x"),
    "signed by a stranger": lambda folder: seal_folder(folder, "evidence", PrivateKey.generate(), {}),
    "signer no longer enrolled": lambda folder: (folder.parents[1] / "allowed_signers").unlink(),
    "report edited and vouched for": lambda folder: (edit_report(folder, title="x"), vouch(folder)),
    "one run counted twice": lambda folder: (
        shutil.copytree(folder / "seed-2", folder / "seed-0", dirs_exist_ok=True),
        vouch(folder),
    ),
    "a failed run": lambda folder: (
        edit_report(folder, problems=["An output was not written."]),
        sign_afresh(folder / "seed-0"),
        vouch(folder),
    ),
    "claimed for another recipe": lambda folder: (
        edit_json(
            folder / "evidence.json", lambda index: index["stands_for"].update({"0": "sha256:" + "0" * 64})
        ),
        vouch(folder),
    ),
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_evidence_that_cannot_be_believed_fails(suite, forgery):
    FORGERIES[forgery](suite / "evidence/probe")
    assert audit(suite, "-w", "probe").failures == {"audit.evidence"}


def test_a_dependent_answers_for_the_data_that_its_source_was_trained_on(suite):
    change(suite, {"numbers.public_release_status": "needs-release-decision"}, "datasets")
    change(suite, {"probe.public.status": "systems-only", "server.datasets": []})
    assert "audit.release" in audit(suite, "-w", "server", "--policy", "public").failures


def test_a_promotion_passes_once_the_evidence_is_there_and_changes_no_file(suite):
    change(suite, {"probe.public.status": "performance-bearing"})
    before = (suite / "workloads.yaml").read_bytes()
    assert not warnings(audit(suite, "-w", "probe", "--promote-to", "score-bearing").ok())
    assert (suite / "workloads.yaml").read_bytes() == before


def test_the_manual_names_every_rule_and_no_other():
    pattern = r"(?:audit|grade|validate|reference)\.[a-z-]+"
    source = "".join(file.read_text() for file in (ROOT / "harness").rglob("*.py"))
    documented = set(re.findall(f"`({pattern})`", (ROOT / "docs/rules.md").read_text())) - {"grade.json"}
    assert documented == set(re.findall(rf'Rule\(\s*"({pattern})"', source))

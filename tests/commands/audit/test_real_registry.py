"""Each rule, on the suite's own registry broken in that one way."""

import copy
import json
from dataclasses import replace

import pytest

from commands.reference.quick_suite import APPROVAL, REMOVE, call, change, put
from mlperf_harness.commands.audits.auditor import audit, promotion
from mlperf_harness.formats.datasets import DatasetsFile
from mlperf_harness.formats.measures import ReferenceProtocol
from mlperf_harness.formats.workloads import WorkloadsFile
from mlperf_harness.registry.load import load_registry
from support import ROOT, copy_registry, mlperf

RESNET, DLRM = "resnet-fashion-train", "dlrm-movielens-train"
PROTOCOL = "quality_target.reference_protocol"
SCORED = {
    "public.status": "score-bearing",
    "quality_target.target_basis": "reference_runs",
    "quality_target.reference_runs": 5,
}
SERVED = {"public.status": "performance-bearing", "scenario": "offline"}
TAUGHT = {"public.status": "systems-only"}


@pytest.fixture(scope="module")
def real():
    return load_registry(ROOT / "registry")


def edited(registry, file, name, changes):
    """As if the file had been edited, without the cost of parsing it again."""
    entry = getattr(registry, file)[name].model_dump(mode="json", exclude_unset=True)
    for item in copy.deepcopy({k: v for k, v in changes.items() if v is not REMOVE}).items():
        put(entry, *item)
    for path in (path for path, value in changes.items() if value is REMOVE):
        put(entry, path, REMOVE)
    model = WorkloadsFile if file == "workloads" else DatasetsFile
    parsed = getattr(model.model_validate_json(json.dumps({file: {name: entry}})), file)
    return replace(registry, **{file: {**getattr(registry, file), **parsed}})


def complaints(registry, name, rule, policy="development"):
    findings = audit(registry, policy, [name]).findings
    assert all(f.remedy and f.path.partition(":")[2].isdigit() for f in findings if f.status != "pass")
    return [finding for finding in findings if finding.rule == rule and finding.status != "pass"]


@pytest.mark.parametrize("policy", ["development", "public"])
def test_the_suite_keeps_the_rules(policy):
    result = mlperf("audit", "--policy", policy, "--format", "json").ok().json
    assert {w["release_ready"] for w in result["workloads"] if w["status"] == "experimental"} == {False}
    assert not any(dataset["approvals"] for dataset in result["datasets"])


@pytest.mark.parametrize(
    ("rule", "name", "status", "fault"),
    [
        ("audit.suite", RESNET, {}, {"suite": "visoin"}),
        ("audit.dataset", RESNET, {}, {"profiles.min.datasets": ["fashion"]}),
        ("audit.scorer", RESNET, {}, {"metrics.top1.scorer": "top-1"}),
        ("audit.program", RESNET, {}, {"steps.0.command": "python -m resnet_fashion_train.fit"}),
        ("audit.program", RESNET, {}, {"steps.0.command": "python -m resnet_fashon_train.train"}),
        (
            "audit.program",
            RESNET,
            {"steps.0.command": "python -m torch.distributed.run"},
            {"steps.0.command": "python train.py"},
        ),
        ("audit.program", RESNET, {}, {"code": ["../images/nowhere"]}),
        ("audit.runners", RESNET, {}, {"profiles.min": REMOVE}),
        ("audit.runners", RESNET, {}, {"profiles.max": REMOVE}),
        ("audit.recipe", RESNET, {}, {"datasets": ["fashion-mnist", "fashion-mnist"]}),
        ("audit.scenario", RESNET, SCORED, {"scenario": "training"}),
        ("audit.scenario", "kernels", TAUGHT, {"scenario": "multi_stream"}),
        ("audit.rationale", "kernels", TAUGHT, {"public.rationale": " "}),
        ("audit.budget", RESNET, {}, {"profiles.max.runtime_budget_seconds": REMOVE}),
        ("audit.laptop", RESNET, {}, {"profiles.max.runtime_budget_seconds": 86400}),
        ("audit.scenario-measured", RESNET, {}, {"scenario": "server"}),
        ("audit.bounds", RESNET, {}, {"metrics.top1.at_least": 0}),
        ("audit.backend", RESNET, {}, {"backend_policy": REMOVE}),
        ("audit.data-label", RESNET, {}, {"profiles.min.data_mode": REMOVE}),
        ("audit.data-label", RESNET, {}, {"datasets": ["fashion-mnist-micro"]}),
        ("audit.data-label", "kernels", {}, {"profiles.max.data_mode": "real"}),
        ("audit.marked-check", "kernels", {}, {"quality_target": {"metric": "matmul_error", "value": 1}}),
        ("audit.real-data", RESNET, SCORED, {"profiles.max.data_mode": "synthetic"}),
        ("audit.real-data", RESNET, SCORED, {"datasets": []}),
        ("audit.model", "kernels", SERVED, {"model": REMOVE}),
        ("audit.functional-check", DLRM, SERVED, {"quality_target": REMOVE}),
        (
            "audit.performance",
            DLRM,
            SERVED,
            {f"metrics.{name}": REMOVE for name in ("samples_per_second", "time_to_train", "update_share")},
        ),
        ("audit.quality-target", RESNET, SCORED, {"quality_target.value": REMOVE}),
        ("audit.quality-target", RESNET, SCORED, {"quality_target.target_basis": "provisional"}),
        ("audit.quality-target", RESNET, SCORED, {"quality_target.metric": "time_to_train"}),
        *(
            ("audit.protocol", RESNET, SCORED, {f"{PROTOCOL}.{f}": REMOVE})
            for f in ReferenceProtocol.model_fields
        ),
        ("audit.protocol", RESNET, SCORED, {f"{PROTOCOL}.profile": "min"}),
        ("audit.protocol", RESNET, SCORED, {f"{PROTOCOL}.aggregation": "best"}),
        (
            "audit.reference-runs",
            RESNET,
            SCORED,
            {f"{PROTOCOL}.seeds": [0, 1], "quality_target.reference_runs": 2},
        ),
        ("audit.reference-runs", RESNET, SCORED, {f"{PROTOCOL}.seeds": [0, 1, 2, 3, 3]}),
        ("audit.reference-runs", RESNET, SCORED, {"quality_target.reference_runs": 6}),
        ("audit.lineage", "pruning", {}, {"shared_checkpoint.workload": "resnet"}),
        ("audit.lineage", "pruning", {}, {"shared_checkpoint.workload": "pruning"}),
        ("audit.lineage", "pruning", {}, {"quality_dependency": "resnet"}),
        ("audit.lineage", "pruning", SERVED, {"quality_dependency": DLRM}),
        ("audit.lineage", "pruning", SERVED, {"shared_checkpoint.artifact_policy": REMOVE}),
    ],
)
def test_a_fault_in_a_workload_fires_its_rule(real, rule, name, status, fault):
    sound = edited(real, "workloads", name, status)
    assert not complaints(sound, name, rule)
    assert [f for f in complaints(edited(sound, "workloads", name, fault), name, rule) if f.blocking]


@pytest.mark.parametrize(
    ("rule", "fault"),
    [
        ("audit.experimental", {"public.status": "experimental"}),
        ("audit.gradable", {"steps.1.evaluation": False}),
        ("audit.gradable", {"metrics.top1.scorer": "json"}),
    ],
)
def test_a_weakness_is_a_warning(real, rule, fault):
    (finding,) = complaints(edited(real, "workloads", RESNET, SCORED | fault), RESNET, rule)
    assert (finding.status, finding.blocking) == ("warn", False)


@pytest.mark.parametrize(
    ("rule", "name", "fault"),
    [
        *(
            ("audit.dossier", "fashion-mnist", {f: REMOVE})
            for f in ("source", "license_status", "attribution")
        ),
        ("audit.dossier", "fashion-mnist", {"public_release_status": REMOVE}),
        ("audit.bundled-data", "fashion-mnist-micro", {"files.1.sha256": "0" * 64}),
        ("audit.bundled-data", "fashion-mnist-micro", {"path": "data/nowhere"}),
        ("audit.fetch-only", "fashion-mnist", {"public_release_status": "public-ok-fetch-only"}),
        ("audit.fetch-only", "fashion-mnist-micro", {"public_release_status": "restricted-needs-approval"}),
        ("audit.release", "fashion-mnist", {"public_release_status": "restricted-needs-approval"}),
        ("audit.release", "fashion-mnist", {"public_release_status": "needs-release-decision"}),
    ],
)
def test_a_fault_in_a_dataset_fires_its_rule(real, rule, name, fault):
    broken = edited(edited(real, "workloads", RESNET, SCORED), "datasets", name, fault)
    finding, *_ = complaints(broken, RESNET, rule, "public")
    assert finding.blocking
    assert finding.path.startswith("datasets.yaml:")


def test_fetch_only_data_with_a_documented_policy_gets_no_warning(real):
    terms = {"public_release_status": "public-ok-fetch-only", "fetch_policy": "Each user fetches it."}
    fetched = edited(edited(real, "workloads", RESNET, SCORED), "datasets", "fashion-mnist", terms)
    assert not complaints(fetched, RESNET, "audit.fetch-only", "public")
    assert not complaints(fetched, RESNET, "audit.release", "public")


def test_a_checkpoint_from_a_source_that_bears_no_score_is_not_public(real):
    registry = edited(edited(real, "workloads", RESNET, TAUGHT), "workloads", "pruning", SERVED)
    (finding,) = complaints(registry, "pruning", "audit.source")
    assert finding.blocking


def test_movielens_blocks_a_promotion_until_an_approval_is_recorded(real):
    blocked = promotion(real, DLRM, "performance-bearing")
    assert [(f.rule, f.status) for f in blocked.findings if f.blocking] == [("audit.release", "warn")]
    assert audit(edited(real, "workloads", DLRM, SERVED), "development", [DLRM]).passed

    approved = edited(real, "datasets", "movielens-100k", {"approvals": [APPROVAL]})
    result = promotion(approved, DLRM, "performance-bearing")
    assert result.passed
    assert any(all(part in finding.message for part in APPROVAL.values()) for finding in result.findings)


def test_a_leap_of_two_statuses_is_laid_out_step_by_step(real):
    steps = {
        f.rule: f.values.get("step")
        for f in promotion(real, DLRM, "score-bearing").findings
        if f.status != "pass"
    }
    assert (steps["audit.release"], steps["audit.evidence"]) == ("performance-bearing", "score-bearing")
    assert "audit.promotion" in steps


@pytest.mark.parametrize(
    "arguments", [[], ["-w", RESNET, "-w", DLRM], ["-w", DLRM, "--promote-to", "experimental"]]
)
def test_a_promotion_is_of_one_workload_and_upwards(arguments):
    assert call("audit", "--promote-to", "score-bearing", *arguments).code == 2


def test_faults_in_the_files_are_all_reported_at_once_each_at_its_line(tmp_path):
    registry = copy_registry(tmp_path)
    with (tmp_path / "images/environments/torch.yml").open("a") as spec:
        spec.write("  - scipy\n")
    (tmp_path / "images/kernels/measure.py").unlink()
    (registry / "data/ratings-synthetic/ratings.tsv").write_text("1\t1\t5\t0\n")
    change(registry, {f"{DLRM}.metrics.roc_auc.scorer": "area"})
    answer = call("audit", "--registry", registry, "--format", "json")
    assert answer.code == 1
    assert answer.failures >= {"lock.fresh", "audit.program", "audit.bundled-data", "audit.scorer"}
    place = next(f["path"] for f in answer.json["findings"] if f["rule"] == "audit.scorer" and f["blocking"])
    file, line = place.split(":")
    assert '"area"' in (registry / file).read_text().splitlines()[int(line) - 1]

"""Read `evidence/<workload>/` of a registry, believing only what an enrolled key signed."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from mlperf_harness import limits
from mlperf_harness.errors import CheckError, HarnessError
from mlperf_harness.files.documents import read_bytes
from mlperf_harness.model import Digest, Identifier, Model
from mlperf_harness.plan.from_registry import plan_workload
from mlperf_harness.provenance.envelope import open_envelope
from mlperf_harness.provenance.keys import parse_public
from mlperf_harness.provenance.seal import ENVELOPE, SIGNER, Sealed, check_seal
from mlperf_harness.provenance.trust import read_allowed_signers
from mlperf_harness.recipe.model import Recipe
from mlperf_harness.registry.load import Registry
from mlperf_harness.report.model import Baseline, Report

AGGREGATIONS: Mapping[str, Callable[[Sequence[float]], float]] = {
    "median": statistics.median,
    "mean": statistics.fmean,
}
KEPT_FILES = ("report.json", ENVELOPE, SIGNER)
"""Of each reference run, in `seed-<n>/`."""


class CarryOver(Model):
    """The recipe changed, and a rerun of one seed gave the same bits."""

    seed: int
    statement: Digest
    """Of that rerun."""


class Index(Model):
    schema_: Literal["mlperf-edu/evidence/1"] = Field("mlperf-edu/evidence/1", alias="schema")
    workload: Identifier
    stands_for: dict[int, Digest] = Field(min_length=1)
    """The execution digest that each seed's run is evidence for."""
    carried_over: CarryOver | None = None


@dataclass(frozen=True)
class Evidence:
    index: Index
    reports: Mapping[int, Report]
    signer: str
    """As `allowed_signers` names it."""

    def is_fresh(self, recipe: Recipe) -> bool:
        stands_for = self.index.stands_for
        return all(recipe.replace(seed=seed).execution_digest == stands_for[seed] for seed in stands_for)

    def baseline(self, metric: str, aggregation: str) -> Baseline:
        values = []
        for seed, report in self.reports.items():
            value = next((found.value for found in report.metrics if found.name == metric), None)
            if value is None:
                raise CheckError(f"The reference run of seed {seed} has no value for {metric}.")
            values.append(value)
        if aggregation not in AGGREGATIONS:
            raise CheckError(f"The aggregation {aggregation!r} is not one of: {', '.join(AGGREGATIONS)}.")
        return Baseline(
            profile=next(iter(self.reports.values())).profile,
            metric=metric,
            aggregation=aggregation,
            value=AGGREGATIONS[aggregation](values),
            seeds=tuple(self.reports),
            values=tuple(values),
        )


def evidence_dir(registry: Registry, workload: str) -> Path:
    return registry.root / "evidence" / workload


def signers_path(registry: Registry) -> Path:
    """Its keys are trusted for this registry's evidence, and for nothing else."""
    return registry.root / "allowed_signers"


def load_evidence(registry: Registry, workload: str) -> Evidence | None:
    """None if there is none. Raises a HarnessError if there is some that cannot be believed."""
    if not (folder := evidence_dir(registry, workload)).is_dir():
        return None
    sealed, findings = check_seal(folder, f"evidence/{workload}")
    if sealed is None or sealed.kind != "evidence":
        raise CheckError(f"The evidence is not as it was signed: {findings[-1].message}")
    enrolled = read_allowed_signers(signers_path(registry)) if signers_path(registry).exists() else {}
    if sealed.signed.fingerprint not in enrolled:
        raise CheckError(
            f"The evidence's signer, {sealed.signed.fingerprint}, is not in the registry's allowed_signers."
        )
    index = sealed.read(Index, "evidence.json")
    reports = {seed: _report(sealed, seed) for seed in sorted(index.stands_for)}
    for seed, report in reports.items():
        if (index.workload, report.workload, report.seed) != (workload, workload, seed):
            raise CheckError(
                f"The evidence for seed {seed} is a run of {report.workload} at seed {report.seed}."
            )
        if report.execution_digest != index.stands_for[seed] and index.carried_over is None:
            raise CheckError(f"The run of seed {seed} had another recipe than the evidence claims.")
    return Evidence(index, reports, enrolled[sealed.signed.fingerprint])


def _report(sealed: Sealed, seed: int) -> Report:
    folder = sealed.folder / f"seed-{seed}"
    key = parse_public(read_bytes(folder / SIGNER, limits.MIB), SIGNER)
    statement = open_envelope(read_bytes(folder / ENVELOPE, limits.JSON_BYTES), key).statement
    signed = next(
        (subject.digest.sha256 for subject in statement.subject if subject.name == "report.json"), None
    )
    if signed != sealed.files.get(f"seed-{seed}/report.json"):
        raise CheckError(f"The report of seed {seed} is not the one that its run signed.")
    return sealed.read(Report, f"seed-{seed}/report.json")


def verified_baseline(registry: Registry, workload: str, code: str | None = None) -> Baseline | None:
    """None unless the evidence is intact and fresh: `mlperf audit` says why. `code` is the code digest of
    a recipe that may be a stranger's, and merely share the workload's name."""
    target = registry.workloads[workload].quality_target if workload in registry.workloads else None
    if not target or not target.metric or not target.reference_protocol:
        return None
    try:
        if (evidence := load_evidence(registry, workload)) is None:
            return None
        baseline = evidence.baseline(target.metric, target.reference_protocol.aggregation or "")
        recipe = plan_workload(registry, workload, baseline.profile).recipe
        return baseline if evidence.is_fresh(recipe) and code in (None, recipe.code_digest) else None
    except HarnessError:
        return None

"""Read `evidence/<workload>/` of a registry, believing only what an enrolled key signed."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from mlperf_harness import limits
from mlperf_harness.errors import CheckError, HarnessError
from mlperf_harness.evidence.protocol import Protocol, read_protocol
from mlperf_harness.evidence.runs import functional_problems, same_bits, value_of
from mlperf_harness.files.documents import read_bytes
from mlperf_harness.model import Digest, Identifier, Model
from mlperf_harness.provenance.envelope import open_envelope
from mlperf_harness.provenance.keys import parse_public
from mlperf_harness.provenance.seal import ENVELOPE, SIGNER, Sealed, check_seal
from mlperf_harness.provenance.trust import read_allowed_signers
from mlperf_harness.recipe.model import Checkpoint
from mlperf_harness.registry.load import Registry
from mlperf_harness.report.model import Baseline, Report

INDEX, RERUN = "evidence.json", "carried-over"
KEPT_FILES = ("report.json", ENVELOPE, SIGNER)
"""Of each reference run, in `seed-<n>/`, and of the rerun that carried them over, in `carried-over/`."""


class Index(Model):
    schema_: Literal["mlperf-edu/evidence/1"] = Field("mlperf-edu/evidence/1", alias="schema")
    workload: Identifier
    stands_for: dict[int, Digest] = Field(min_length=1)
    """The execution digest that each seed's run is evidence for."""
    scoring: Digest
    """Of how the quality metric is computed."""
    checkpoint: Checkpoint | None = None
    sources: dict[Identifier, Digest] = {}
    """The execution digests of the workloads that the checkpoint descends from."""
    carried_over: int | None = None
    """The seed that gave the same bits again, after the recipe changed."""


@dataclass(frozen=True)
class Evidence:
    folder: Path
    index: Index
    reports: Mapping[int, Report]
    signer: str
    """As `allowed_signers` names it."""

    def covers(self, protocol: Protocol) -> bool:
        """Whether these are runs of the protocol's profile and seeds, whatever their recipe was."""
        profiles = {report.profile for report in self.reports.values()}
        return (set(self.reports), profiles) == (set(protocol.seeds), {protocol.plan.recipe.profile})

    def staleness(self, protocol: Protocol) -> str | None:
        """What has changed since, or None if the evidence is fresh."""
        if not self.covers(protocol):
            return "the protocol's seeds or profile changed"
        if self.index.sources != protocol.sources:
            return "the recipe of its checkpoint's source changed"
        if self.index.stands_for != protocol.digests(self.index.checkpoint):
            return "its execution digest changed"
        return None if self.index.scoring == protocol.scoring else "its metric is computed in another way"

    def baseline(self, protocol: Protocol) -> Baseline:
        values = []
        for seed, report in self.reports.items():
            if (value := value_of(report, protocol.metric)) is None:
                raise CheckError(f"The reference run of seed {seed} has no value for {protocol.metric}.")
            values.append(value)
        return Baseline(
            profile=next(iter(self.reports.values())).profile,
            metric=protocol.metric,
            aggregation=protocol.aggregation,
            value=protocol.aggregate(values),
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
    if sealed is None:
        raise CheckError(f"The evidence is not as it was signed: {findings[-1].message}")
    if sealed.kind != "evidence":
        raise CheckError(f"The folder holds a signed {sealed.kind}, and not evidence.")
    enrolled = read_allowed_signers(signers_path(registry)) if signers_path(registry).exists() else {}
    if sealed.signed.fingerprint not in enrolled:
        raise CheckError(
            f"The evidence's signer, {sealed.signed.fingerprint}, is not in the registry's allowed_signers."
        )
    index = sealed.read(Index, INDEX)
    if index.workload != workload:
        raise CheckError(f"The evidence is that of {index.workload}.")
    reports = {seed: _report(sealed, f"seed-{seed}", workload, seed) for seed in sorted(index.stands_for)}
    witnesses = reports
    if (seed := index.carried_over) is not None:
        witnesses = {seed: _report(sealed, RERUN, workload, seed)}
        if seed not in reports or not same_bits(reports[seed], witnesses[seed]):
            raise CheckError(f"The evidence was carried over, yet the rerun of seed {seed} gave other bits.")
    for seed, report in witnesses.items():
        if report.execution_digest != index.stands_for[seed]:
            raise CheckError(f"The run of seed {seed} had another recipe than the evidence claims.")
    return Evidence(folder, index, reports, enrolled[sealed.signed.fingerprint])


def _report(sealed: Sealed, name: str, workload: str, seed: int) -> Report:
    report = sealed.read(Report, f"{name}/report.json")
    key = parse_public(read_bytes(sealed.folder / name / SIGNER, limits.MIB), SIGNER)
    statement = open_envelope(read_bytes(sealed.folder / name / ENVELOPE, limits.JSON_BYTES), key).statement
    signed = {subject.name: subject.digest.sha256 for subject in statement.subject}
    if signed.get("report.json") != sealed.files[f"{name}/report.json"]:
        raise CheckError(f"The report of seed {seed} is not the one that its run signed.")
    if (report.workload, report.seed) != (workload, seed):
        raise CheckError(f"The evidence for seed {seed} is a run of {report.workload} at seed {report.seed}.")
    if problems := functional_problems(report):
        raise CheckError(f"The reference run of seed {seed} failed its checks: {' '.join(problems)}")
    return report


def verified_baseline(registry: Registry, workload: str, code: str | None = None) -> Baseline | None:
    """None unless the evidence is intact and fresh: `mlperf audit` says why. `code` is the code digest of
    a recipe that may be a stranger's, and merely share the workload's name."""
    try:
        if workload not in registry.workloads or (evidence := load_evidence(registry, workload)) is None:
            return None
        protocol = read_protocol(registry, workload)
        if evidence.staleness(protocol) or code not in (None, protocol.plan.recipe.code_digest):
            return None
        return evidence.baseline(protocol)
    except HarnessError:
        return None

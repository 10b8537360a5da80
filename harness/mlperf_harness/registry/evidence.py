"""Read and write `evidence/<workload>/` of a registry, believing only what an enrolled key signed."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from mlperf_harness.formats import limits
from mlperf_harness.formats.errors import CheckError, HarnessError, MachineError
from mlperf_harness.formats.evidence import INDEX, KEPT_FILES, RERUN, EvidenceIndex
from mlperf_harness.formats.report import Baseline, Report
from mlperf_harness.formats.statement import ENVELOPE, SIGNER
from mlperf_harness.host.files import read_bytes
from mlperf_harness.host.hashing import copy_file
from mlperf_harness.host.keys import enrol, read_allowed_signers
from mlperf_harness.host.scratch import cache_lock, scratch, write_file
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.protocol import Protocol, read_protocol
from mlperf_harness.results.output_dir import publish
from mlperf_harness.results.plan import Plan
from mlperf_harness.results.signed_folder import SignedFolder, check_seal, seal_folder
from mlperf_harness.trust.evidence import evidence_problems
from mlperf_harness.trust.registered import Registered
from mlperf_harness.trust.signatures import PrivateKey, open_envelope, parse_public


def value_of(report: Report, metric: str) -> float | None:
    return next((found.value for found in report.metrics if found.name == metric), None)


@dataclass(frozen=True)
class Evidence:
    folder: Path
    index: EvidenceIndex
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
        if self.index.sources != protocol.source_digests(self.index.recipe_version):
            return "the recipe of its checkpoint's source changed"
        if self.index.stands_for != protocol.digests(self.index.checkpoint, self.index.recipe_version):
            return "its execution digest changed"
        return None if self.index.scoring == protocol.scoring else "its metric is computed in another way"

    def recipes(self, seed: int) -> tuple[str, ...]:
        """A seed's execution digest under every recipe that the evidence has stood for, oldest first."""
        first, present = self.reports[seed].execution_digest, self.index.stands_for[seed]
        return tuple(dict.fromkeys([first, *self.index.earlier, present]))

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
    """The registry's file of keys, which are trusted for its evidence and for nothing else."""
    return registry.root / "allowed_signers"


def load_evidence(registry: Registry, workload: str) -> Evidence | None:
    """Read and verify a workload's evidence, or return None if it has none.

    Raises a HarnessError if there is evidence that cannot be believed.
    """
    if not (folder := evidence_dir(registry, workload)).is_dir():
        return None
    sealed, signer = open_evidence(registry, folder)
    index = sealed.read(EvidenceIndex, INDEX)
    reports = {seed: signed_report(sealed, f"seed-{seed}") for seed in sorted(index.stands_for)}
    rerun = None if index.carried_over is None else signed_report(sealed, RERUN)
    if problem := next(evidence_problems(workload, index, reports, rerun), None):
        raise CheckError(problem)
    return Evidence(folder, index, reports, signer)


def open_evidence(registry: Registry, folder: Path) -> tuple[SignedFolder, str]:
    """Verify a folder of evidence, and return it with the name of the enrolled key that signed it."""
    sealed, findings = check_seal(folder, folder.relative_to(registry.root).as_posix())
    if sealed is None:
        raise CheckError(f"The evidence is not as it was signed: {findings[-1].message}")
    if sealed.kind != "evidence":
        raise CheckError(f"The folder holds a signed {sealed.kind}, and not evidence.")
    enrolled = read_allowed_signers(signers_path(registry)) if signers_path(registry).exists() else {}
    if sealed.signed.fingerprint not in enrolled:
        raise CheckError(
            f"The evidence's signer, {sealed.signed.fingerprint}, is not in the registry's allowed_signers."
        )
    return sealed, enrolled[sealed.signed.fingerprint]


def signed_report(sealed: SignedFolder, name: str) -> Report:
    """Read the report of one of the evidence's runs, and hold it against that run's own statement."""
    report = sealed.read(Report, f"{name}/report.json")
    key = parse_public(read_bytes(sealed.folder / name / SIGNER, limits.MIB), SIGNER)
    signed = open_envelope(read_bytes(sealed.folder / name / ENVELOPE, limits.JSON_BYTES), key)
    if signed.files.get("report.json") != sealed.files[f"{name}/report.json"]:
        raise CheckError(f"The report in {name} is not the one that its run signed.")
    return report


def fresh_evidence(registry: Registry, workload: str) -> tuple[Evidence, Protocol] | None:
    """A workload's evidence and its protocol, or None unless the evidence is intact and fresh.

    `mlperf audit` tells a user why it is not.
    """
    try:
        if workload not in registry.workloads or (evidence := load_evidence(registry, workload)) is None:
            return None
        protocol = read_protocol(registry, workload)
        evidence.baseline(protocol)  # raises if a run lacks the metric
    except HarnessError:
        return None
    return None if evidence.staleness(protocol) else (evidence, protocol)


def verified_baseline(registry: Registry, workload: str, code: str | None = None) -> Baseline | None:
    """The baseline of fresh evidence. With `code`, only for a recipe of that code digest, and not for a namesake."""
    if (fresh := fresh_evidence(registry, workload)) is None:
        return None
    evidence, protocol = fresh
    return evidence.baseline(protocol) if code in (None, protocol.plan.recipe.code_digest) else None


def registered(registry: Registry, plan: Plan) -> Registered:
    """A registry's plan, with its baseline and the earlier recipes that its evidence carries over."""
    if (fresh := fresh_evidence(registry, plan.recipe.workload)) is None:
        return Registered(plan.recipe, plan.unused_code)
    evidence, protocol = fresh
    reference = protocol.plan.recipe.replace(seed=protocol.witness, checkpoint=evidence.index.checkpoint)
    carried_over = evidence.recipes(protocol.witness)
    return Registered(plan.recipe, plan.unused_code, evidence.baseline(protocol), reference, carried_over)


def require_writable(registry: Registry) -> None:
    if not os.access(registry.root, os.W_OK):
        raise MachineError(f"Evidence cannot be written to {registry.root}.", "Name a copy with --registry.")


def store_evidence(
    registry: Registry, index: EvidenceIndex, runs: Mapping[str, Path], key: PrivateKey
) -> None:
    """Sign reference runs as a workload's evidence, and store it in the registry in place of any older."""
    store_runs(registry, evidence_dir(registry, index.workload), {INDEX: index.to_json()}, runs, key)


def store_runs(
    registry: Registry, target: Path, files: Mapping[str, bytes], runs: Mapping[str, Path], key: PrivateKey
) -> None:
    """Replace `target`, which is named for its workload, with a signed folder of `files` and runs.

    `runs` maps the name that each run gets there to the folder that its files are copied from.
    """
    enrol(signers_path(registry), key.public_key(), "reference")
    # Git would break the signatures by changing line ends.
    write_file(target.parent / ".gitattributes", "* -text\n")
    with cache_lock("evidence", "storing evidence"), scratch(target.parent) as work:
        for name, folder in runs.items():
            for file in KEPT_FILES:
                copy_file(folder / file, work / "new" / name / file)
        for name, content in files.items():
            (work / "new" / name).write_bytes(content)
        seal_folder(work / "new", "evidence", key, {"workload": target.name})
        try:
            if target.exists():
                target.rename(work / "old")
            publish(work / "new", target)
        finally:
            if (work / "old").exists() and not target.exists():
                (work / "old").rename(target)

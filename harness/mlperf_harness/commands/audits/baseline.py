"""The reference protocol, its evidence, and the target that follows from it."""

from collections.abc import Iterator

from mlperf_harness.commands.audits.model import RELEASED, Problem, Requirement, Subject, conclude
from mlperf_harness.formats.errors import HarnessError
from mlperf_harness.formats.findings import Finding, Rule
from mlperf_harness.formats.measures import QualityTarget, ReferenceProtocol
from mlperf_harness.formats.report import Baseline
from mlperf_harness.registry.evidence import Evidence, evidence_dir, load_evidence
from mlperf_harness.registry.protocol import (
    AGGREGATIONS,
    PROFILES,
    Protocol,
    derive,
    read_protocol,
    seeds_problem,
)
from mlperf_harness.trust.outputs import stated_changes

EVIDENCE = Rule("audit.evidence", "Its reference evidence is intact, and an enrolled key signed it.")
FRESH = Rule("audit.evidence-fresh", "Its evidence stands for the present recipe.")
TARGET = Rule("audit.target", "Its target and tolerance follow from the evidence.")
_PROTOCOL = "quality_target.reference_protocol"


def _target(subject: Subject) -> QualityTarget:
    return subject.workload.quality_target or QualityTarget()


def _needs_evidence(subject: Subject) -> bool:
    return subject.status == "score-bearing" or _target(subject).target_basis == "reference_runs"


def _protocol(subject: Subject) -> Iterator[Problem]:
    declared = _target(subject).reference_protocol or ReferenceProtocol()
    for field, value in declared:
        if not (value.strip() if isinstance(value, str) else value):
            yield Problem(_PROTOCOL, f"its reference protocol has no {field}.", f"Add `{field}`.")
    profiles = ("max",) if _needs_evidence(subject) else PROFILES  # the target is that of max
    for field, allowed in (("profile", profiles), ("aggregation", AGGREGATIONS)):
        if (value := getattr(declared, field)) and value not in allowed:
            message = f"its protocol's {field} cannot be {value!r}."
            yield Problem(f"{_PROTOCOL}.{field}", message, f"Choose one of: {', '.join(allowed)}.")


def _runs(subject: Subject) -> Iterator[Problem]:
    target = _target(subject)
    seeds = (target.reference_protocol and target.reference_protocol.seeds) or ()
    if problem := seeds_problem(seeds):
        yield Problem(
            f"{_PROTOCOL}.seeds", f"its protocol {problem}.", "List one distinct seed for each run."
        )
    if target.reference_runs != len(seeds) and (
        target.reference_runs is not None or _needs_evidence(subject)
    ):
        yield Problem(
            "quality_target.reference_runs",
            f"it declares {target.reference_runs or 'no'} reference runs, and {len(seeds)} seeds.",
            "Set `reference_runs` to the number of seeds.",
        )


def _has_protocol(subject: Subject) -> bool:
    return _needs_evidence(subject) or _target(subject).reference_protocol is not None


REQUIREMENTS = (
    Requirement(
        Rule("audit.protocol", "Its protocol has all eight fields."), RELEASED, _protocol, _has_protocol
    ),
    Requirement(
        Rule("audit.reference-runs", "It has three or more reference runs, each with its own seed."),
        RELEASED,
        _runs,
        _has_protocol,
    ),
)


def evidence_findings(subject: Subject) -> Iterator[Finding]:
    """Audit a workload's reference evidence, and the target that follows from it.

    Evidence that no status asks for is checked too, because reports show its baseline.
    """
    registry, name = subject.registry, subject.name
    needed = _needs_evidence(subject) and subject.status in RELEASED
    if not needed and not evidence_dir(registry, name).exists():
        return

    def found(rule: Rule, *problems: Problem) -> list[Finding]:
        return conclude(rule, registry, "workloads", name, problems)

    remedy = f"Run `mlperf reference -w {name}`."
    try:
        evidence, fault = (
            load_evidence(registry, name),
            "it has no reference evidence, so no verified baseline.",
        )
    except HarnessError as error:
        evidence, fault = None, error.message
    if evidence is None:
        yield from found(EVIDENCE, Problem("quality_target", fault, remedy))
        return
    yield from found(EVIDENCE, *_ignored_seed(evidence))
    try:
        protocol = read_protocol(registry, name)
        baseline = evidence.baseline(protocol)
    except HarnessError as error:
        message = f"its evidence cannot be held against its entry: {error.message}"
        yield from found(FRESH, Problem(_PROTOCOL, message, remedy, "fails" if needed else "warns"))
        return
    if change := evidence.staleness(protocol):
        stale = (_PROTOCOL, f"its evidence is stale: {change}.", f"Run `mlperf reference --stale -w {name}`.")
        yield from found(
            FRESH, Problem(*stale, "blocks" if needed and subject.policy == "public" else "warns")
        )
    else:
        yield from found(FRESH)
    if needed:
        values = {"baseline": baseline.model_dump(mode="json"), "signer": evidence.signer}
        for finding in found(TARGET, *_against_formula(_target(subject).value, protocol, baseline)):
            yield finding.replace(values=finding.values | values)


def _ignored_seed(evidence: Evidence) -> Iterator[Problem]:
    first, *others = evidence.reports.values()
    if first.deterministic_outputs and others and not any(stated_changes(first, other) for other in others):
        message = "every seed gave the same outputs, so the evidence shows no spread."
        yield Problem(f"{_PROTOCOL}.seeds", message, "Make the workload use its seed.", "warns")


def _against_formula(target: float | None, protocol: Protocol, baseline: Baseline) -> Iterator[Problem]:
    if seeds_problem(baseline.seeds):
        yield Problem("quality_target", "its evidence has too few runs.", "Run `mlperf reference`.")
        return
    metric, values = protocol.declared, baseline.values
    formula, sign = derive(values, metric.better), 1 if metric.better == "higher" else -1
    worst = min(values, key=lambda value: sign * value)
    field, remedy = "quality_target.value", f"Set it to {formula.target}, which the formula gives."
    if target is None or sign * target < sign * formula.target:
        yield Problem(field, f"its target, {target}, is easier than the evidence supports.", remedy)
    elif sign * target > sign * worst:
        yield Problem(field, f"a reference run, at {worst:.6g}, misses its target of {target}.", remedy)
    field = f"metrics.{protocol.metric}.tolerance"
    remedy = f"Set it to {formula.tolerance}, which the formula gives."
    farthest = max(abs(value - baseline.value) for value in values)
    if metric.tolerance > formula.tolerance:
        yield Problem(
            field, f"its tolerance, {metric.tolerance}, is wider than the evidence supports.", remedy
        )
    elif metric.tolerance < farthest * (1 - 1e-9):
        message = (
            f"a reference run is {farthest:.3g} from the baseline, past its tolerance of {metric.tolerance}."
        )
        yield Problem(field, message, remedy)

"""What `reference` prints."""

from typing import Literal

from mlperf_harness.evidence.formula import Derived, derive
from mlperf_harness.evidence.protocol import Protocol
from mlperf_harness.evidence.stored import Evidence
from mlperf_harness.findings.model import Check, Rule
from mlperf_harness.model import Model
from mlperf_harness.report.model import NOTICE, Baseline

STORED = Rule("reference.stored", "Every seed ran and passed its functional checks, and is kept as evidence.")
REPRODUCES = Rule("reference.reproduces", "A stored seed gives the evidence's bits and metric again.")

Action = Literal["measure", "carry-over", "keep", "check"]


class Reference(Model):
    workload: str
    action: Action
    baseline: Baseline
    formula: Derived
    declared_target: float | None
    declared_tolerance: float


class References(Check):
    title: str = "Reference"
    notes: tuple[str, ...] = (NOTICE,)
    references: tuple[Reference, ...] = ()


def summarise(protocol: Protocol, evidence: Evidence, action: Action) -> Reference:
    baseline, target = evidence.baseline(protocol), protocol.plan.recipe.quality_target
    return Reference(
        workload=protocol.workload,
        action=action,
        baseline=baseline,
        formula=derive(baseline.values, protocol.declared.better),
        declared_target=target.value if target else None,
        declared_tolerance=protocol.declared.tolerance,
    )

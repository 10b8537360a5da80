"""Decide what each workload needs, without running anything."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from mlperf_harness.errors import HarnessError, InputError
from mlperf_harness.evidence.protocol import Protocol, read_protocol
from mlperf_harness.evidence.stored import Evidence, load_evidence
from mlperf_harness.reference.model import Action
from mlperf_harness.registry.load import Registry

Mode = Literal["all", "stale", "check"]


@dataclass(frozen=True)
class Task:
    protocol: Protocol
    action: Action
    evidence: Evidence | None
    reason: str
    """Why the stored evidence will not do. Empty if it is fresh."""

    @property
    def seeds(self) -> tuple[int, ...]:
        """Those that run first. A failed carry-over goes on to the others."""
        if self.action == "keep" or (self.action == "check" and self.reason):
            return ()
        return self.protocol.seeds if self.action == "measure" else (self.protocol.witness,)


def plan_tasks(registry: Registry, names: Sequence[str], suite: str | None, mode: Mode) -> list[Task]:
    def has_protocol(name: str) -> bool:
        workload = registry.workloads[name]
        target = workload.quality_target
        return workload.public.status != "experimental" and bool(target and target.reference_protocol)

    selected = [name for name in registry.select(names, suite) if name in names or has_protocol(name)]
    if not selected:
        raise InputError(
            "No workload there has a reference protocol, other than experimental ones.", "Name one with -w."
        )
    return [_task(registry, read_protocol(registry, name), mode) for name in selected]


def _task(registry: Registry, protocol: Protocol, mode: Mode) -> Task:
    try:
        evidence, reason = load_evidence(registry, protocol.workload), "There is no evidence."
    except HarnessError as error:
        evidence, reason = None, error.message
    if evidence:
        reason = f"The evidence is stale: {change}." if (change := evidence.staleness(protocol)) else ""
    action: Action = "check" if mode == "check" else "measure"
    if mode == "stale" and evidence and not reason:
        action = "keep"
    elif mode == "stale" and evidence and _may_carry_over(evidence, protocol):
        action = "carry-over"
    return Task(protocol, action, evidence, reason)


def _may_carry_over(evidence: Evidence, protocol: Protocol) -> bool:
    return (
        evidence.covers(protocol)
        and evidence.index.scoring == protocol.scoring
        and bool(protocol.plan.recipe.deterministic)
    )

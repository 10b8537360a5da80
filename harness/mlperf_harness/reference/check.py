"""Rerun one stored seed, and compare it with the evidence. The registry is only read."""

from collections.abc import Sequence

from mlperf_harness.evidence.protocol import Protocol
from mlperf_harness.evidence.runs import same_bits, value_of
from mlperf_harness.findings.model import Finding
from mlperf_harness.reference.model import REPRODUCES, References, summarise
from mlperf_harness.reference.seeds import gather
from mlperf_harness.reference.tasks import Task
from mlperf_harness.report.model import Report
from mlperf_harness.runner.session import Session


def check(session: Session, tasks: Sequence[Task]) -> References:
    found = gather(session, tasks)
    findings, references = [], []
    for task in tasks:
        protocol, name = task.protocol, task.protocol.workload
        if task.reason or task.evidence is None:
            findings.append(
                REPRODUCES.unchecked(name, task.reason, f"Run `mlperf reference --stale -w {name}`.")
            )
        elif found[name].problems:
            findings.append(REPRODUCES.fails(name, " ".join(found[name].problems)))
        else:
            seed = protocol.witness
            findings.append(compare(protocol, task.evidence.reports[seed], found[name].runs[seed].report))
            references.append(summarise(protocol, task.evidence, "check"))
    return References(findings=tuple(findings), references=tuple(references))


def compare(protocol: Protocol, stored: Report, rerun: Report) -> Finding:
    name, tolerance = protocol.workload, protocol.declared.tolerance
    before, now = value_of(stored, protocol.metric), value_of(rerun, protocol.metric)
    seen = f"Seed {stored.seed} gives {protocol.metric} = {now}, and the evidence has {before}."
    if same_bits(stored, rerun):
        return REPRODUCES.passes(name, f"{seen} The bits are the same.", identical=True)
    if (excuse := _no_promise(stored, rerun)) is None:
        old, new = stored.deterministic_outputs, rerun.deterministic_outputs
        changed = [file for file in sorted(old | new) if old.get(file) != new.get(file)] or [protocol.metric]
        return REPRODUCES.fails(name, f"{seen} The bits differ in: {', '.join(changed)}.", identical=False)
    if before is None or now is None or abs(now - before) > tolerance:
        return REPRODUCES.fails(name, f"{seen} That is past the tolerance of {tolerance:g}.", identical=False)
    message = f"{seen} Only the tolerance of {tolerance:g} was checked, and not the bits, because {excuse}."
    return REPRODUCES.warns(name, message, identical=False)


def _no_promise(stored: Report, rerun: Report) -> str | None:
    if not stored.deterministic_outputs:
        return "it declares no deterministic output"
    if stored.image.platform != rerun.image.platform:
        return f"the evidence is from {stored.image.platform}, and this is {rerun.image.platform}"
    if (rerun.numerics, rerun.image.platform) != ("portable", "linux-64"):
        return f"{rerun.numerics} numerics on {rerun.image.platform} depend on the CPU"
    return None

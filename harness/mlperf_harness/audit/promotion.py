"""What stands between a workload and a higher status. The registry's files are never changed."""

from dataclasses import replace

from mlperf_harness.audit.auditor import audit, distinct
from mlperf_harness.audit.model import LADDER, Audit, Problem, conclude
from mlperf_harness.errors import InputError
from mlperf_harness.findings.model import Rule
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.workloads import PublicStatus

STEP = Rule("audit.promotion", "It is promoted by one step.")


def promotion(registry: Registry, name: str, wanted: PublicStatus) -> Audit:
    """Each step up is audited under the public policy. A finding names the first step that it holds up."""
    workload = registry.workload(name)
    now = workload.public.status
    if LADDER.index(wanted) < LADDER.index(now):
        raise InputError(f"{name} is {now}, so {wanted} would be no promotion.")
    steps = LADDER[LADDER.index(now) + 1 : LADDER.index(wanted) + 1] or (now,)
    leap = Problem(
        "public.status",
        f"{wanted} is {len(steps)} steps from {now}.",
        f"Promote it to {steps[0]} first, and go on when that is stable.",
        "warns",
    )
    findings = conclude(STEP, registry, "workloads", name, [leap] if steps[1:] else [])
    notes = []
    for number, step in enumerate(steps, 1):
        promoted = workload.replace(public=workload.public.replace(status=step))
        result = audit(replace(registry, workloads={**registry.workloads, name: promoted}), "public", [name])
        findings += [finding.replace(values=finding.values | {"step": step}) for finding in result.findings]
        blockers = ", ".join(sorted({finding.rule for finding in result.findings if finding.blocking}))
        notes.append(
            f"Step {number}, to {step}: {f'held up by {blockers}' if blockers else 'no rule is broken'}."
        )
    notes += [
        "Audit runs nothing. At each step, these must pass as well:",
        f"  mlperf fetch -w {name} --profile max --dry-run",
        f"  mlperf validate coverage -w {name}",
        f"  mlperf validate max {f'--suite {workload.suite} ' if workload.suite else ''}-w {name}",
        "  mlperf validate release",
    ]
    return result.replace(
        title=f"Promotion of {name} to {wanted}", findings=distinct(findings), notes=tuple(notes)
    )

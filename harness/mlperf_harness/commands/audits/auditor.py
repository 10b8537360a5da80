"""Apply every rule to a registry, and list what stands between a workload and a higher status."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from mlperf_harness.commands.audits import baseline, bounds, lineage, runnable, scenario, spread, status
from mlperf_harness.commands.audits.datasets import dataset_findings
from mlperf_harness.commands.audits.model import (
    LADDER,
    Audit,
    DatasetState,
    Policy,
    Problem,
    Subject,
    WorkloadState,
    conclude,
)
from mlperf_harness.formats.errors import HarnessError, InputError
from mlperf_harness.formats.findings import Finding, Rule
from mlperf_harness.formats.spreads import Spread
from mlperf_harness.formats.workloads import PUBLIC_STATUSES, ProfileName, PublicStatus
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.locks import lock_findings
from mlperf_harness.registry.plans import plan_workload

RECIPE = Rule("audit.recipe", "Each of its profiles gives a recipe.")
REQUIREMENTS = (
    *runnable.REQUIREMENTS,
    *status.REQUIREMENTS,
    *scenario.REQUIREMENTS,
    *bounds.REQUIREMENTS,
    *lineage.REQUIREMENTS,
    *baseline.REQUIREMENTS,
)
PROVES = "This checks what the registry declares and keeps. `mlperf validate` runs the workloads."


def audit(registry: Registry, policy: Policy = "development", names: Sequence[str] = ()) -> Audit:
    """Audit the named workloads or, without `names`, all workloads and all datasets."""
    selected = list(names or registry.workloads)
    used = {name: _datasets_behind(registry, name) for name in registry.workloads}

    @cache
    def of_dataset(dataset: str) -> tuple[Finding, ...]:
        statuses = {registry.workloads[name].public.status for name in used if dataset in used[name]}
        released = statuses != {"experimental"}
        return tuple(dataset_findings(registry, dataset, policy, released, public_users(dataset)))

    def public_users(dataset: str) -> list[str]:
        public = (name for name in used if registry.workloads[name].public.status in PUBLIC_STATUSES)
        return [name for name in public if dataset in used[name]]

    @cache
    def of_workload(name: str) -> tuple[Finding, ...]:
        subject = Subject(registry, name, policy)
        found = [finding for requirement in REQUIREMENTS for finding in requirement.findings(subject)]
        found += [
            *_placed_locks(registry, name),
            *(finding for dataset in used[name] for finding in of_dataset(dataset)),
        ]
        if not any(finding.status == "fail" for finding in found):  # or it would only repeat one of them
            found += conclude(RECIPE, registry, "workloads", name, _recipe_problems(subject))
        found += baseline.evidence_findings(subject)
        found += spread.spread_findings(subject)
        source = subject.workload.quality_dependency
        if subject.is_public and source and source in lineage.sources(registry, name):
            problems = _source_problems(registry, source, of_workload(source))
            found += conclude(lineage.SOURCE, registry, "workloads", name, problems)
        return tuple(found)

    datasets = [d for d in registry.datasets if not names or any(d in used[name] for name in names)]
    findings = [
        *(f for name in selected for f in of_workload(name)),
        *(f for d in datasets for f in of_dataset(d)),
    ]
    return Audit(
        title=f"Audit ({policy} policy)",
        policy=policy,
        findings=distinct(findings),
        notes=(PROVES,),
        workloads=tuple(_state(registry, name, of_workload(name)) for name in selected),
        datasets=tuple(
            DatasetState(
                id=name,
                public_workloads=tuple(public_users(name)),
                **registry.datasets[name].model_dump(include=set(DatasetState.model_fields)),
            )
            for name in datasets
        ),
    )


def distinct(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """Drop repeated findings, keeping the first. They arise because workloads share datasets and locks."""
    kept: dict[tuple[str, str, str], Finding] = {}
    for finding in findings:
        kept.setdefault((finding.rule, finding.path, finding.message), finding)
    return tuple(kept.values())


def _state(registry: Registry, name: str, findings: Sequence[Finding]) -> WorkloadState:
    level = registry.workloads[name].public.status
    ready = level != "experimental" and not any(finding.blocking for finding in findings)
    measured = next((f.values["spread"] for f in findings if f.rule == spread.STEADY.id), None)
    widest = Spread.model_validate(measured).widest if measured else None
    return WorkloadState(id=name, status=level, release_ready=ready, spread=widest)


def _datasets_behind(registry: Registry, name: str) -> list[str]:
    """Its own, and those that its checkpoint was trained on."""
    chain = (registry.workloads[link] for link in (name, *lineage.sources(registry, name)))
    return list(
        dict.fromkeys(d for workload in chain for d in workload.all_datasets() if d in registry.datasets)
    )


def _placed_locks(registry: Registry, name: str) -> Iterator[Finding]:
    """An environment's finding goes where the registry first names that environment."""
    for finding in lock_findings(registry, [name]):
        places = (
            ("workloads", user, field)
            for user, workload in registry.workloads.items()
            for field in ("environment", "cuda_environment")
            if getattr(workload, field) == finding.path
        )
        place = next(places, ("datasets" if finding.path in registry.datasets else "workloads", finding.path))
        remedy = finding.remedy or ("Correct it, then run `mlperf lock`." if finding.blocking else "")
        yield finding.replace(
            path=registry.place(*place), message=f"{finding.path}: {finding.message}", remedy=remedy
        )


def _recipe_problems(subject: Subject) -> Iterator[Problem]:
    profiles: list[ProfileName] = list(subject.workload.profiles) or ["max"]
    for profile in profiles:
        try:
            plan_workload(subject.registry, subject.name, profile)
        except HarnessError as error:
            yield Problem(f"profiles.{profile}", error.message, error.remedy or "Correct the entry.")


def _source_problems(registry: Registry, source: str, findings: Sequence[Finding]) -> Iterator[Problem]:
    if (level := registry.workloads[source].public.status) != "score-bearing":
        message = f"its quality comes from {source}, which is {level}, and not score-bearing."
        yield Problem("quality_dependency", message, f"Promote {source} first.")
    elif broken := sorted({finding.rule for finding in findings if finding.blocking}):
        message = f"its quality comes from {source}, which breaks {', '.join(broken)}."
        yield Problem("quality_dependency", message, f"See `mlperf audit -w {source}`, with this policy.")


STEP = Rule("audit.promotion", "It is promoted by one step.")


def _before_promotion(finding: Finding) -> Finding:
    """A spread is measured only once the workload is performance-bearing, so the lack of one cannot hold it up."""
    if finding.rule != spread.MEASURED.id or finding.status != "warn":
        return finding
    return finding.replace(blocking=False, remedy=f"Change its status first. {finding.remedy}")


def promotion(registry: Registry, name: str, wanted: PublicStatus) -> Audit:
    """List what keeps a workload from a higher status.

    Each step up is audited under the public policy. A finding names the first step that it holds up.
    """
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
        found = [finding if step == now else _before_promotion(finding) for finding in result.findings]
        findings += [finding.replace(values=finding.values | {"step": step}) for finding in found]
        blockers = ", ".join(sorted({finding.rule for finding in found if finding.blocking}))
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

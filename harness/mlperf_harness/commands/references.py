"""`reference`: run a protocol's seeds and keep them as signed evidence, or check one of them again."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from mlperf_harness.commands.arguments import (
    AnyPath,
    EngineName,
    Names,
    Places,
    listed,
    verb_with_dry_run,
)
from mlperf_harness.commands.local_registry import registry_folder
from mlperf_harness.commands.sessions import DryRun, open_session
from mlperf_harness.execution.forecast import make_forecast
from mlperf_harness.execution.jobs import run_jobs
from mlperf_harness.execution.session import Job, Session
from mlperf_harness.execution.workloads import with_lineage, with_sources
from mlperf_harness.formats.base import Model
from mlperf_harness.formats.errors import CheckError, HarnessError, InputError
from mlperf_harness.formats.evidence import RERUN, EvidenceIndex
from mlperf_harness.formats.findings import Check, Finding, Rule
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.report import NOTICE, Baseline, Report
from mlperf_harness.host.console import say
from mlperf_harness.registry.evidence import (
    Evidence,
    load_evidence,
    require_writable,
    store_evidence,
    value_of,
)
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.protocol import DerivedTarget, Protocol, derive, read_protocol
from mlperf_harness.results.run import Run, earlier_folders, reusable_runs
from mlperf_harness.trust.agreement import same_bits, why_bits_may_differ, within
from mlperf_harness.trust.bounds import functional_problems
from mlperf_harness.trust.grading import TARGET
from mlperf_harness.trust.outputs import stated_changes
from mlperf_harness.trust.runs import work

STORED = Rule("reference.stored", "Every seed ran and passed its functional checks, and is kept as evidence.")
REPRODUCES = Rule("reference.reproduces", "A stored seed gives the evidence's bits and metric again.")

Action = Literal["measure", "carry-over", "keep", "check"]


class Reference(Model):
    workload: str
    action: Action
    baseline: Baseline
    formula: DerivedTarget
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


class PlannedReference(Model):
    workload: str
    action: Action
    seeds: tuple[int, ...]
    reason: str


class ReferenceDryRun(DryRun):
    planned: tuple[PlannedReference, ...]


@verb_with_dry_run(References, ReferenceDryRun)
def reference(
    workloads: Names = (),
    *,
    suite: str | None = None,
    stale: bool = False,
    check: bool = False,
    registry: AnyPath | None = None,
    output_dir: AnyPath = "results",
    engine: EngineName | None = None,
    mirrors: Places = (),
    key: AnyPath | None = None,
    scheduler: str | None = None,
    dry_run: bool = False,
) -> References | ReferenceDryRun:
    """Run a reference protocol's seeds, keep them as signed evidence, and derive a target from them."""
    if stale and check:
        raise InputError("--stale writes evidence and --check does not, so give only one of them.")
    registry = registry_folder(registry, workloads, suite)
    session = open_session(registry, output_dir, engine, mirrors, key, scheduler=scheduler)
    mode: Mode = "check" if check else "stale" if stale else "all"
    tasks = plan_tasks(session.registry, listed(workloads), suite, mode)
    if not dry_run:
        return (check_again if check else measure)(session, tasks)
    plans = with_sources(session.registry, [task.protocol.plan for task in tasks if task.seeds])
    planned = tuple(
        PlannedReference(workload=t.protocol.workload, action=t.action, seeds=t.seeds, reason=t.reason)
        for t in tasks
    )
    return ReferenceDryRun(planned=planned, **dict(make_forecast(plans, session.setting)))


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
        """The seeds to run first. If a carry-over then fails, the other seeds run too."""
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


@dataclass
class SeedRuns:
    runs: dict[int, Run] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def gather(session: Session, tasks: Sequence[Task]) -> dict[str, SeedRuns]:
    """Make or reuse the runs of each task's seeds, and return them by workload.

    A check never reuses a run, since its whole point is to make one.
    """
    found = {task.protocol.workload: SeedRuns() for task in tasks}
    plans = []
    for task in (task for task in tasks if task.seeds):
        try:
            plan = with_lineage(session, task.protocol.plan, lambda done: None)
            if task.action == "check" and task.evidence:  # a stored result is rerun as it was sealed
                plan = replace(plan, recipe=plan.recipe.as_version(task.evidence.index.recipe_version))
            plans += [(task, plan.changed(seed=seed)) for seed in task.seeds]
        except CheckError as error:
            found[task.protocol.workload].problems.append(error.message)
    jobs = []
    for task, plan in plans:
        if task.action != "check" and (run := _reusable(session, plan.recipe)):
            say(f"Seed {plan.recipe.seed} of {plan.recipe.workload} is taken from {run.folder}.")
            found[plan.recipe.workload].runs[plan.recipe.seed] = run
        else:
            jobs.append(Job(plan))
    for done in run_jobs(session, jobs) if jobs else ():
        recipe = done.job.plan.recipe
        if problem := _unfit(session, done.run) if done.run else str(done.error):
            found[recipe.workload].problems.append(f"Seed {recipe.seed}: {problem}")
        elif done.run:
            found[recipe.workload].runs[recipe.seed] = done.run
    return found


def _reusable(session: Session, recipe: Recipe) -> Run | None:
    """Only the user's own, since nobody vouches for another's run."""
    for run in reusable_runs(earlier_folders(session.output_dir, recipe), [session.signer]):
        same = (work(run.recipe), run.recipe.deterministic) == (work(recipe), recipe.deterministic)
        if same and not _unfit(session, run):
            return run
    return None


def _unfit(session: Session, run: Run) -> str:
    """Why a run cannot be evidence. Its target does not count, because the evidence is to set it."""
    graded = session.grader.grade(run, witnessed=True)
    faults = [
        finding.message for finding in graded.findings if finding.blocking and finding.rule != TARGET.id
    ]
    faults += functional_problems(run.report)
    faults += functional_problems(graded.score) if graded.score else []
    return " ".join(dict.fromkeys(faults))


_DONE = {
    "measure": "All {count} seeds are stored as signed evidence.",
    "carry-over": "Seed {witness} gave the same bits again, so the evidence carries over.",
    "keep": "The evidence is fresh.",
}


def measure(session: Session, tasks: Sequence[Task]) -> References:
    if any(task.seeds for task in tasks):
        require_writable(session.registry)
    found = gather(session, tasks)
    changed = {
        task.protocol.workload: replace(task, action="measure")
        for task in tasks
        if _bits_changed(task, found[task.protocol.workload])
    }
    for name in changed:
        say(f"{name} now gives other bits, so all its seeds run.")
    found |= gather(session, list(changed.values()))
    findings, references = [], []
    for task in (changed.get(task.protocol.workload, task) for task in tasks):
        protocol, name = task.protocol, task.protocol.workload
        if problems := found[name].problems:
            remedy = "No evidence was stored. The runs that passed will be reused."
            findings.append(STORED.fails(name, " ".join(sorted(problems)), remedy))
            continue
        if task.action != "keep":
            _store(session, task, found[name])
        evidence = load_evidence(session.registry, name)  # so that only what reads back is shown
        assert evidence
        references.append(summarise(protocol, evidence, task.action))
        message = _DONE[task.action].format(count=len(protocol.seeds), witness=protocol.witness)
        findings.append(STORED.passes(name, message))
    return References(findings=tuple(findings), references=tuple(references))


def _bits_changed(task: Task, found: SeedRuns) -> bool:
    if task.action != "carry-over" or task.evidence is None or found.problems:
        return False
    seed = task.protocol.witness
    return not same_bits(task.evidence.reports[seed], found.runs[seed].report)


def _store(session: Session, task: Task, found: SeedRuns) -> None:
    protocol, witness = task.protocol, found.runs[task.protocol.witness]
    index = EvidenceIndex(
        workload=protocol.workload,
        stands_for=protocol.digests(witness.recipe.checkpoint, witness.recipe.version),
        recipe_version=witness.recipe.version,
        scoring=protocol.scoring,
        checkpoint=witness.recipe.checkpoint,
        sources=protocol.source_digests(witness.recipe.version),
    )
    folders = {f"seed-{seed}": run.folder for seed, run in found.runs.items()}
    if task.action == "carry-over" and task.evidence:
        index = index.replace(carried_over=protocol.witness, earlier=task.evidence.recipes(protocol.witness))
        folders = {f"seed-{seed}": task.evidence.folder / f"seed-{seed}" for seed in protocol.seeds}
        folders[RERUN] = witness.folder
    store_evidence(session.registry, index, folders, session.key)


def check_again(session: Session, tasks: Sequence[Task]) -> References:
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
        exact = stored.deterministic_outputs == rerun.deterministic_outputs
        how = (
            "The bits are the same."
            if exact
            else "The outputs differ only in metadata, or in times in their names."
        )
        return REPRODUCES.passes(name, f"{seen} {how}", identical=True)
    # Evidence that was carried over stands for the present recipe, whatever its own run's was.
    excuse = next(why_bits_may_differ(stored.replace(execution_digest=rerun.execution_digest), rerun), None)
    if (excuse := excuse if stored.deterministic_outputs else "it declares no deterministic output") is None:
        changed = stated_changes(stored, rerun) or [protocol.metric]
        return REPRODUCES.fails(name, f"{seen} The bits differ in: {', '.join(changed)}.", identical=False)
    if not within(before, now, tolerance):
        return REPRODUCES.fails(name, f"{seen} That is past the tolerance of {tolerance:g}.", identical=False)
    message = f"{seen} Only the tolerance of {tolerance:g} was checked, and not the bits, because {excuse}."
    return REPRODUCES.warns(name, message, identical=False)

"""Make or refresh evidence."""

from collections.abc import Sequence
from dataclasses import replace

from mlperf_harness.console import say
from mlperf_harness.evidence.runs import same_bits
from mlperf_harness.evidence.stored import RERUN, Index, load_evidence
from mlperf_harness.evidence.write import require_writable, store_evidence
from mlperf_harness.reference.model import STORED, References, summarise
from mlperf_harness.reference.seeds import Gathered, gather
from mlperf_harness.reference.tasks import Task
from mlperf_harness.runner.session import Session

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


def _bits_changed(task: Task, found: Gathered) -> bool:
    if task.action != "carry-over" or task.evidence is None or found.problems:
        return False
    seed = task.protocol.witness
    return not same_bits(task.evidence.reports[seed], found.runs[seed].report)


def _store(session: Session, task: Task, found: Gathered) -> None:
    protocol, witness = task.protocol, found.runs[task.protocol.witness]
    index = Index(
        workload=protocol.workload,
        stands_for=protocol.digests(witness.recipe.checkpoint),
        scoring=protocol.scoring,
        checkpoint=witness.recipe.checkpoint,
        sources=protocol.sources,
    )
    folders = {f"seed-{seed}": run.folder for seed, run in found.runs.items()}
    if task.action == "carry-over" and task.evidence:
        index = index.replace(carried_over=protocol.witness)
        folders = {f"seed-{seed}": task.evidence.folder / f"seed-{seed}" for seed in protocol.seeds}
        folders[RERUN] = witness.folder
    store_evidence(session.registry, index, folders, session.key)

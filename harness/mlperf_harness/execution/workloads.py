"""Run a selection of a registry's workloads, each after the one that it takes its weights from."""

import re
from collections.abc import Callable, Iterator, Sequence

from mlperf_harness.execution.jobs import run_jobs
from mlperf_harness.execution.session import Job, RunOutcome, Session
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.formats.recipe import Checkpoint, Recipe
from mlperf_harness.formats.workloads import Device, ProfileName
from mlperf_harness.host.console import say
from mlperf_harness.host.keys import load_trust
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.plans import Overrides, overridden, plan_workload, source_profile
from mlperf_harness.results.plan import Plan
from mlperf_harness.results.run import Run, earlier_folders, reusable_runs
from mlperf_harness.trust.runs import work

_CUDA_PACKAGE = re.compile(r"nvidia-(?!ml-py)|cuda|cudnn|libcublas|cupy|.*-cuda\d+")


def plan_workloads(
    registry: Registry, names: Sequence[str], profile: ProfileName, overrides: Overrides
) -> list[Plan]:
    """Plan a run of each named workload. Those that take weights from another workload come last."""
    ordered = sorted(names, key=lambda name: registry.workload(name).shared_checkpoint is not None)
    return [
        overridden(
            _plan_on_device(registry, name, profile, overrides.device or "cpu"),
            overrides,
            registry.workload(name),
        )
        for name in ordered
    ]


def _plan_on_device(registry: Registry, name: str, profile: ProfileName, device: Device) -> Plan:
    """Most scripts quietly fall back to the CPU, and their run would still be labelled `cuda`."""
    plan, workload = plan_workload(registry, name, profile, device), registry.workload(name)
    if device == "cuda" and workload.environment and not workload.cuda_environment:
        locks = filter(
            None, (one.lock(platform) for one in plan.environments() for platform in one.recipe.locks)
        )
        if not any(_CUDA_PACKAGE.match(package.name) for lock in locks for package in lock.packages):
            raise InputError(
                f"{name} cannot use a GPU: the lock of {workload.environment} holds no CUDA library.",
                "Run `mlperf lock --device cuda`, or name an environment that has one as `cuda_environment`."
                " If a wheel has CUDA built in, name this same one.",
            )
    return plan


def run_plans(session: Session, plans: Sequence[Plan], *, reuse: bool = False) -> Iterator[RunOutcome]:
    """Run the plans and yield each outcome, with that of any run which had to be made to supply a checkpoint."""
    independent = [
        plan for plan in plans if not session.registry.workload(plan.recipe.workload).shared_checkpoint
    ]
    yield from run_jobs(session, (Job(plan, reuse=reuse) for plan in independent))
    jobs = []
    for plan in (plan for plan in plans if plan not in independent):
        finished: list[RunOutcome] = []
        try:
            jobs.append(Job(with_lineage(session, plan, finished.append)))
        except CheckError as error:
            finished.append(RunOutcome(Job(plan), error=error))
        yield from finished
    yield from run_jobs(session, jobs)


def with_sources(registry: Registry, plans: Sequence[Plan]) -> list[Plan]:
    """The plans, and those of the workloads that they take weights from."""
    found = list(plans)
    for plan in found:  # which grows
        source = registry.workload(plan.recipe.workload).shared_checkpoint
        if source and all(other.recipe.workload != source.workload for other in found):
            found.append(plan_workload(registry, source.workload, source_profile(plan.recipe.profile)))
    return found


def with_lineage(
    session: Session, plan: Plan, on_run: Callable[[RunOutcome], None], chain: tuple[str, ...] = ()
) -> Plan:
    """Give a plan the checkpoint that its workload takes from another workload, if it takes one.

    The source run comes from the output folder. If there is none, it is made now and passed to `on_run`.
    """
    name = plan.recipe.workload
    if (wanted := session.registry.workload(name).shared_checkpoint) is None:
        return plan
    if name in chain:
        raise InputError(f"Checkpoints go round in a circle: {' -> '.join([*chain, name])}.")
    source_plan = plan_workload(session.registry, wanted.workload, source_profile(plan.recipe.profile))
    source_plan = with_lineage(session, source_plan, on_run, (*chain, name))
    if (source := _existing(session, source_plan.recipe)) is None:
        say(f"{name} needs the weights of {wanted.workload}, which runs first.")
        (done,) = run_jobs(session, [Job(source_plan)])
        on_run(done)
        if done.run is None or not done.passed:
            raise CheckError(f"{name} cannot run, because {wanted.workload} did not pass.")
        source = done.run
    if absent := [file for file in wanted.files if file not in source.outputs]:
        raise CheckError(f"{name} takes {absent[0]} from {wanted.workload}, which does not write it.")
    checkpoint = Checkpoint(
        workload=wanted.workload,
        files={file: source.outputs[file] for file in wanted.files},
        statement=source.sealed.signed.digest,
        execution_digest=source.recipe.execution_digest,
        artifact_policy=wanted.artifact_policy,
    )
    return plan.with_checkpoint(checkpoint, source.folder)


def _existing(session: Session, recipe: Recipe) -> Run | None:
    trusted = load_trust(key=session.key_source).names
    for run in reusable_runs(earlier_folders(session.output_dir, recipe), trusted):
        if work(run.recipe) != work(recipe):
            continue
        findings = session.grader.grade(run, witnessed=run.signed.signer == session.signer).findings
        if (fault := next((finding for finding in findings if finding.blocking), None)) is None:
            return run
        say(f"The earlier run {run.folder} is refused: {fault.message}")
    return None

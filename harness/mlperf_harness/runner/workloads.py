"""Run a selection of a registry's workloads."""

import re
from collections.abc import Iterator, Sequence

from mlperf_harness.errors import CheckError, InputError
from mlperf_harness.plan.folder import Plan
from mlperf_harness.plan.from_registry import plan_workload, source_profile
from mlperf_harness.plan.overrides import Overrides, overridden
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.workloads import Device, ProfileName
from mlperf_harness.runner.jobs import run_jobs
from mlperf_harness.runner.lineage import with_lineage
from mlperf_harness.runner.session import Done, Job, Session

_CUDA_PACKAGE = re.compile(r"nvidia-(?!ml-py)|cuda|cudnn|libcublas|cupy|.*-cuda\d+")


def plan_workloads(
    registry: Registry, names: Sequence[str], profile: ProfileName, overrides: Overrides
) -> list[Plan]:
    """Sources come before the workloads that take their weights."""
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
        locks = filter(None, map(plan.lock, plan.recipe.locks))
        if not any(_CUDA_PACKAGE.match(package.name) for lock in locks for package in lock.packages):
            raise InputError(
                f"{name} cannot use a GPU: the lock of {workload.environment} holds no CUDA library.",
                "Name an environment that has one as `cuda_environment`. If a wheel has CUDA built in,"
                " name this same one.",
            )
    return plan


def run_plans(session: Session, plans: Sequence[Plan]) -> Iterator[Done]:
    """Also yields any source run that had to be made."""
    independent = [
        plan for plan in plans if not session.registry.workload(plan.recipe.workload).shared_checkpoint
    ]
    yield from run_jobs(session, map(Job, independent))
    jobs = []
    for plan in (plan for plan in plans if plan not in independent):
        finished: list[Done] = []
        try:
            jobs.append(Job(with_lineage(session, plan, finished.append)))
        except CheckError as error:
            finished.append(Done(Job(plan), error=error))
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

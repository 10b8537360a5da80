"""Whether a registry's locks still match what they were made from. This needs no network."""

from collections.abc import Iterator, Sequence

from mlperf_harness.errors import HarnessError
from mlperf_harness.findings.model import Finding, Rule
from mlperf_harness.lock.files import fresh_locks
from mlperf_harness.plan.inputs import pinned_input
from mlperf_harness.registry.load import Registry

FRESH = Rule("lock.fresh", "Each environment and dataset has a lock that was made from its present spec.")


def environments(registry: Registry, workloads: Sequence[str]) -> list[str]:
    entries = [registry.workload(name) for name in workloads]
    return list(dict.fromkeys(e for w in entries for e in (w.environment, w.cuda_environment) if e))


def unpinned_datasets(registry: Registry, workloads: Sequence[str]) -> list[str]:
    """Those whose hashes are in a lock, and not in datasets.yaml."""
    names = dict.fromkeys(
        name for workload in workloads for name in registry.workload(workload).all_datasets()
    )
    return [name for name in names if name in registry.datasets and not registry.datasets[name].files]


def lock_findings(registry: Registry, workloads: Sequence[str]) -> Iterator[Finding]:
    for environment in environments(registry, workloads):
        try:
            yield FRESH.passes(environment, f"Locked for {' and '.join(fresh_locks(registry, environment))}.")
        except HarnessError as error:
            yield FRESH.fails(environment, error.message, error.remedy)
    for name in unpinned_datasets(registry, workloads):
        try:
            yield FRESH.passes(name, f"{len(pinned_input(registry, name).input.files)} files are pinned.")
        except HarnessError as error:
            yield FRESH.fails(name, error.message, error.remedy)
    for name in workloads:
        if registry.workload(name).image:
            yield FRESH.passes(name, "It uses an existing image, pinned by digest.")

"""`list`. It has a file of its own, and imports little, because it must start fast."""

from mlperf_harness.commands.arguments import AnyPath, Names, listed, verb
from mlperf_harness.commands.local_registry import registry_folder
from mlperf_harness.formats.base import Model
from mlperf_harness.formats.workloads import PublicStatus
from mlperf_harness.registry.load import load_registry


class ListedWorkload(Model):
    id: str
    suite: str | None
    status: PublicStatus
    scenario: str
    title: str


class WorkloadList(Model):
    workloads: tuple[ListedWorkload, ...]


@verb
def list_workloads(
    workloads: Names = (), *, suite: str | None = None, registry: AnyPath | None = None
) -> WorkloadList:
    """List the workloads of a registry, the experimental ones included."""
    loaded, named = load_registry(registry_folder(registry, workloads, suite)), listed(workloads)
    loaded.select(named, suite)  # which refuses an unknown name
    return WorkloadList(
        workloads=tuple(
            ListedWorkload(id=name, suite=w.suite, status=w.public.status, scenario=w.scenario, title=w.title)
            for name, w in loaded.workloads.items()
            if not (named or suite) or name in named or (suite and suite == w.suite)
        )
    )

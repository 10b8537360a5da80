"""`info`."""

from typing import Any

from mlperf_harness.commands.arguments import AnyPath, Names, listed, verb
from mlperf_harness.commands.local_registry import registry_folder
from mlperf_harness.formats.base import Model
from mlperf_harness.formats.datasets import Dataset
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.report import Baseline
from mlperf_harness.formats.workloads import ProfileName, Workload
from mlperf_harness.registry.evidence import verified_baseline
from mlperf_harness.registry.load import Registry, load_registry


class _Identified(Model):
    id: str


class WorkloadDescription(Workload, _Identified):
    verified_baseline: Baseline | None


class DatasetDescription(Dataset, _Identified):
    pass


class Descriptions(Model):
    workloads: tuple[WorkloadDescription, ...]
    datasets: tuple[DatasetDescription, ...]


@verb
def info(
    name: str | None = None,
    *,
    workloads: Names = (),
    suite: str | None = None,
    profile: ProfileName | None = None,
    datasets: Names = (),
    registry: AnyPath | None = None,
) -> Descriptions:
    """Describe a workload, or give a dataset's dossier. `name` may be either."""
    loaded = load_registry(registry_folder(registry, workloads, suite, name, *listed(datasets)))
    workloads, datasets = list(listed(workloads)), list(listed(datasets))
    if name:
        (datasets if name in loaded.datasets and name not in loaded.workloads else workloads).append(name)
    if suite:
        workloads = loaded.select(workloads, suite)
    if not workloads and not datasets:
        raise InputError(
            "Name a workload with -w, or a dataset with --dataset.", "`mlperf list` shows the workloads."
        )
    return Descriptions.model_construct(
        workloads=tuple(_described(loaded, workload, profile) for workload in workloads),
        datasets=tuple(DatasetDescription.model_construct(id=d, **dict(loaded.dataset(d))) for d in datasets),
    )


def _described(registry: Registry, name: str, profile: ProfileName | None) -> WorkloadDescription:
    """It is not validated again, since a workload that lacks its other profiles need not be a valid one."""
    workload = registry.workload(name)
    profiles = {key: value for key, value in workload.profiles.items() if profile in (None, key)}
    fields: dict[str, Any] = dict(workload) | {"profiles": profiles}
    return WorkloadDescription.model_construct(
        id=name, verified_baseline=verified_baseline(registry, name), **fields
    )

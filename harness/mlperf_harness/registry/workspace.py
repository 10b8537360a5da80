"""The fields of a recipe that say where its command runs, and which commit its code came from."""

from collections.abc import Iterable
from typing import Any

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.recipe import Input
from mlperf_harness.formats.workspace import parents_of
from mlperf_harness.registry.code import CodeSelection
from mlperf_harness.registry.git import checkout_of
from mlperf_harness.registry.load import Registry


def workspace_fields(
    registry: Registry, name: str, code: CodeSelection, inputs: Iterable[Input]
) -> dict[str, Any]:
    workload = registry.workload(name)
    if workload.steps:
        return {"printed": workload.printed, "timings": workload.timings}
    if (start := workload.workdir) and not any(
        f"{path}/".startswith(f"{start}/") for path in (*code.sources.keys() - {start}, *code.folders)
    ):
        raise InputError(
            f"{registry.place('workloads', name, 'workdir')}: the sealed code has no folder {start}.",
            "`workdir` starts at the top of the workload's `code`.",
        )
    places = [*workload.folders, *(item.at or "" for item in inputs)]
    folder = registry.path(workload.code[0]) if workload.code else registry.root
    return {
        "workdir": start,
        "parent_folders": max([workload.parent_folders, *map(parents_of, places)]),
        "checkout": checkout_of(folder if folder.is_dir() else folder.parent, code.sources.values()),
        "printed": workload.printed,
        "timings": workload.timings,
    }

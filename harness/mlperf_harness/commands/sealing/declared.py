"""Take what an author has already declared, in a workloads.yaml of their own, as the start of a draft."""

import os
from collections.abc import Sequence
from pathlib import Path

from mlperf_harness.registry.inference.draft import Draft
from mlperf_harness.registry.inference.project import SIDE_FOLDER
from mlperf_harness.registry.inference.writing import is_authors
from mlperf_harness.registry.load import Registry, load_registry

_COPIED = {"groups", "torch_build", "ignore_lock_files", "image", "numerics", "limits"}


def authors_registries(root: Path) -> list[Registry]:
    """The registries in a project that its author wrote or edited."""
    homes = (home for home in (root, root / SIDE_FOLDER) if (home / "workloads.yaml").is_file())
    return [
        load_registry(home)
        for home in homes
        if is_authors(home / "workloads.yaml")
        or any(is_authors(file) for file in (home / "datasets.yaml", *home.glob("lockfiles/*.txt")))
    ]


def same_workload(registries: Sequence[Registry], draft: Draft) -> tuple[Registry, str] | None:
    """The workload that runs the draft's very command, and says what a rerun should give."""
    for registry in registries:
        for name, workload in registry.workloads.items():
            is_same = (workload.command, workload.workdir or ".") == (draft.command, draft.workdir)
            is_same &= all(str(workload.env.get(variable)) == value for variable, value in draft.env.items())
            if is_same and not workload.profiles and (workload.deterministic or workload.metrics):
                return registry, name
    return None


def inherit(draft: Draft, registries: Sequence[Registry]) -> bool:
    """Take the environment, variables and data of the author's likeliest workload. False if they have none."""
    found = [
        (registry, name, workload)
        for registry in registries
        for name, workload in registry.workloads.items()
        if [registry.path(path) for path in workload.code] == [draft.root]
    ]
    if not found:
        return False
    registry, name, workload = max(
        found, key=lambda entry: len({*(entry[2].command or ())} & {*draft.command})
    )

    def from_root(path: str) -> str:
        return os.path.relpath(registry.path(path), draft.root)

    draft.environment = workload.environment and from_root(workload.environment)
    draft.extras += workload.extras
    draft.pip += workload.add.pip
    draft.conda += workload.add.conda
    draft.env = {
        variable: str(value)
        for variable, value in workload.env.items()
        if (workload.workdir or ".") == draft.workdir or variable != "PYTHONPATH"
    } | draft.env
    draft.parent_folders = max(draft.parent_folders, workload.parent_folders)
    draft.folders += workload.folders
    draft.inherited = workload.model_dump(mode="json", include=_COPIED, exclude_defaults=True)
    if workload.versions:
        lines = registry.path(workload.versions).read_text(encoding="utf-8").splitlines()
        draft.versions = dict(line.partition("==")[::2] for line in lines if "==" in line and line[0] != "#")
    for dataset in workload.datasets:
        entry = registry.dataset(dataset).model_dump(mode="json", exclude_defaults=True)
        paths = {key: from_root(entry[key]) for key in ("path",) if key in entry}
        if "downloads" not in entry and "prepare" not in entry:
            draft.datasets[dataset] = entry | paths
    where = os.path.relpath(registry.root / "workloads.yaml", draft.root)
    draft.guess(
        f"The environment, variables and data are those of {name} in your {where}, which stays as it is."
    )
    return True

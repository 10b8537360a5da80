"""From the folder that an author stands in and the command that they type, to a first draft of a workload."""

import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.workspace import MOST_PARENTS
from mlperf_harness.registry.code import CodeSelection, select_code
from mlperf_harness.registry.git import repository_top
from mlperf_harness.registry.inference.command import TypedCommand, read_command
from mlperf_harness.registry.inference.data import bring_paths_inside
from mlperf_harness.registry.inference.draft import Draft
from mlperf_harness.registry.inference.environment import DEPENDENCY_FILES, candidate_files, next_environment
from mlperf_harness.registry.inference.known import known
from mlperf_harness.registry.inference.scan import Needs, scan
from mlperf_harness.registry.locks import REGISTRY_FILES

SIDE_FOLDER = "mlperf-seal"
"""Where `seal` keeps its registry if the project's folder has the author's own."""
_PROJECT_FILES = ("workloads.yaml", "pyproject.toml", "setup.py")


@dataclass(frozen=True)
class Project:
    root: Path
    workdir: str
    command: TypedCommand
    code: CodeSelection
    needs: Needs


def project_code(root: Path) -> CodeSelection:
    """The files that would be sealed, however large they are. Data is told from code afterwards."""
    ours = {root / name for name in (*REGISTRY_FILES, "lockfiles", SIDE_FOLDER)}
    return select_code([root], ours, is_limited=False)


def read_project(root: Path, folder: Path, words: Sequence[str]) -> Project:
    """Read the code in `root`, for a command that is typed in `folder`."""
    command, workdir, code = (
        read_command(words, folder, root),
        folder.relative_to(root).as_posix(),
        project_code(root),
    )
    return Project(root, workdir, command, code, scan(tuple(command.words), workdir, code.sources))


def find_project(folder: Path, words: Sequence[str]) -> Project:
    """Find the smallest folder that holds the command's code and its dependency file.

    Outside a repository, the folders above may hold anything. One counts only if it declares itself a project, or
    holds a module that the code imports.
    """
    if Path.home().resolve().is_relative_to(folder):
        raise InputError(
            f"Sealing {folder} would put your whole home folder into a package.",
            "Run it in your project's own folder.",
        )
    top = repository_top(folder)
    above = [p for p in folder.parents if p.is_relative_to(top)] if top else list(folder.parents[:2])
    above = [parent for parent in above if not Path.home().is_relative_to(parent)]
    marks = (*DEPENDENCY_FILES, "workloads.yaml") if top else _PROJECT_FILES
    root = folder
    if not any((folder / name).is_file() for name in (*DEPENDENCY_FILES, "workloads.yaml")):
        root = next((p for p in above if any((p / name).is_file() for name in marks)), folder)
    while True:
        project = read_project(root, folder, words)
        higher = [parent for parent in above if parent in root.parents]
        reached = next((p for p in higher if _is_reached(p, project, is_tracked=bool(top))), None)
        if reached is None:
            return project
        root = reached


def _is_reached(parent: Path, project: Project, *, is_tracked: bool) -> bool:
    """Whether the code imports a module in a folder above it, or names a file of the repository there."""
    for module in (name.partition(".")[0] for name in project.needs.modules if not known().for_module(name)):
        for folder in (parent, parent / "src"):
            if (folder / f"{module}.py").is_file() or any((folder / module).glob("*.py")):
                return True
    for spelled in project.needs.upward_paths:
        path = Path(os.path.normpath(project.root / project.workdir / spelled))
        is_above = parent in path.parents and not path.is_relative_to(project.root)
        if is_tracked and is_above and (parent / path.relative_to(parent).parts[0]).exists():
            return True
    return False


def levels_above(path: str, workdir: str) -> int:
    """How many folders above the code a path lies, as seen from `workdir`."""
    return posixpath.normpath(posixpath.join(workdir, path)).split("/").count("..")


def first_draft(project: Project) -> Draft:
    """All that can be told without running anything, except the environment."""
    command, needs = project.command, project.needs
    draft = Draft(project.root, _workload_name(project), tuple(command.words), project.workdir)
    draft.env, draft.extras, draft.pip = dict(command.env), list(command.extras), list(command.pip)
    if project.workdir != ".":
        top = posixpath.relpath(".", project.workdir)
        draft.guess(f"The project is the folder {top}, and the command starts in {project.workdir}.")
    for change in command.changes:
        draft.guess(change)
    bring_paths_inside(draft)
    for folder, module in needs.import_folders.items():
        if draft.add_import_folder(entry := posixpath.relpath(folder, project.workdir)):
            draft.guess(
                f"PYTHONPATH holds `{entry}`, so that your own {module} can be imported from anywhere."
            )
    for path in sorted(needs.upward_paths):
        if add_folder_above(draft, posixpath.normpath(posixpath.join(project.workdir, path))):
            draft.guess(f"The code names {path}, so the run gets empty folders above the project.")
    return draft


def add_folder_above(draft: Draft, path: str) -> bool:
    """Give the run room for a path above the code, with the folder that the author has there, empty."""
    if not 0 < (levels := levels_above(path, ".")) <= MOST_PARENTS:
        return False
    before = draft.parent_folders, len(draft.folders)
    draft.parent_folders = max(draft.parent_folders, levels)
    folder = next((name for name in (path, posixpath.dirname(path)) if os.path.isdir(draft.root / name)), "")  # noqa: PTH112
    is_beside = folder.strip("./") and not (draft.root / folder).resolve().is_relative_to(draft.root)
    if is_beside and folder not in draft.folders:
        draft.folders.append(folder)
    return (draft.parent_folders, len(draft.folders)) != before


def infer_environment(draft: Draft, project: Project) -> None:
    draft.other_environments = candidate_files(draft, project.needs, project.code.sources)
    next_environment(draft, project.needs)


def _workload_name(project: Project) -> str:
    """It is named for its script. The folder's name could be the author's own."""
    words = project.command.words
    scripts = [name for name in project.needs.texts if name in project.code.sources and "." in name]
    stem = (
        Path(re.sub(r"/__\w+__\.py$", "", scripts[0])).stem
        if scripts and words[0] not in ("make", "dvc", "snakemake")
        else ""
    )
    return "-".join(re.findall(r"[A-Za-z0-9]+", stem))[:60].strip("-").lower() or "experiment"

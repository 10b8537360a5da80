"""`init`: a small registry that works as it stands, or an entry for the code that a folder already holds."""

import shlex
from datetime import date
from pathlib import Path

from mlperf_harness.commands.arguments import (
    AnyPath,
    as_path,
    verb,
)
from mlperf_harness.formats.base import Model
from mlperf_harness.formats.errors import InputError
from mlperf_harness.host.home import bundled_dir
from mlperf_harness.host.scratch import write_file
from mlperf_harness.registry.inference.command import likely_command
from mlperf_harness.registry.inference.data import declare_large_data
from mlperf_harness.registry.inference.draft import Draft
from mlperf_harness.registry.inference.environment import choose_versions
from mlperf_harness.registry.inference.installed import active_environment
from mlperf_harness.registry.inference.project import (
    first_draft,
    infer_environment,
    project_code,
    read_project,
)
from mlperf_harness.registry.inference.writing import registry_files


class NewRegistry(Model):
    path: Path
    files: tuple[str, ...]
    """Those that were written."""
    guesses: tuple[str, ...] = ()
    as_of: date | None = None
    """The day to lock for."""


@verb
def init(folder: AnyPath) -> NewRegistry:
    """Make a small registry for an experiment of your own. It runs nothing, and writes over none of your files."""
    folder = as_path(folder)
    if (folder / "workloads.yaml").exists():
        raise InputError(f"{folder / 'workloads.yaml'} already exists.")
    folder.mkdir(parents=True, exist_ok=True)
    root = folder.resolve()
    words = likely_command(root, project_code(root).sources)
    draft = _entry(root, words) if words else None
    files = registry_files(draft, root, "requirements.txt") if draft else _starter()
    written = [name for name in files if not (folder / name).exists()]
    for name in written:
        write_file(folder / name, files[name])
    made = NewRegistry(path=folder.absolute(), files=tuple(written))
    return made.replace(guesses=tuple(draft.guesses), as_of=draft.as_of) if draft else made


def _starter() -> dict[str, str]:
    names = ("requirements.txt", "run.py", "workloads.yaml")
    return {name: (bundled_dir() / "images/starter" / name).read_text(encoding="utf-8") for name in names}


def _entry(root: Path, words: list[str]) -> Draft:
    project = read_project(root, root, words)
    draft = first_draft(project)
    draft.name = "my-experiment"
    draft.guess(f"The command is `{shlex.join(draft.command)}`. Check it, and name your metrics and outputs.")
    infer_environment(draft, project)
    if not (root / "datasets.yaml").exists():
        declare_large_data(draft, project.code)
    choose_versions(draft, project.needs, active_environment(root, None))
    return draft

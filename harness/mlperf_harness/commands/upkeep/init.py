"""`init`: a small registry that works as it stands, or an entry for the code that a folder already holds."""

import shlex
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


@verb
def init(folder: AnyPath) -> NewRegistry:
    """Make a small registry for an experiment of your own. It runs nothing, and writes over none of your files."""
    folder = as_path(folder)
    if (folder / "workloads.yaml").exists():
        raise InputError(f"{folder / 'workloads.yaml'} already exists.")
    folder.mkdir(parents=True, exist_ok=True)
    root = folder.resolve()
    words = likely_command(root, project_code(root).sources)
    files, guesses = _entry(root, words) if words else (_starter(), [])
    written = [name for name in files if not (folder / name).exists()]
    for name in written:
        write_file(folder / name, files[name])
    return NewRegistry(path=folder.absolute(), files=tuple(written), guesses=tuple(guesses))


def _starter() -> dict[str, str]:
    names = ("requirements.txt", "run.py", "workloads.yaml")
    return {name: (bundled_dir() / "images/starter" / name).read_text(encoding="utf-8") for name in names}


def _entry(root: Path, words: list[str]) -> tuple[dict[str, str], list[str]]:
    project = read_project(root, root, words)
    draft = first_draft(project)
    draft.name = "my-experiment"
    draft.guess(f"The command is `{shlex.join(draft.command)}`. Check it, and name your metrics and outputs.")
    infer_environment(draft, project)
    if not (root / "datasets.yaml").exists():
        declare_large_data(draft, project.code)
    return registry_files(draft, root, "requirements.txt"), draft.guesses

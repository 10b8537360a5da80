"""Read the versions in an author's active environment from its records. None of its programs is started."""

import os
import re
import shutil
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import Distribution, distributions
from pathlib import Path

from mlperf_harness.registry.readers.requirements import project_of


@dataclass(frozen=True)
class ActiveEnvironment:
    python: str
    """Such as `3.12`."""
    projects: dict[str, Distribution]
    """Those that came from an index, and not from a folder or a commit."""
    conda: dict[str, str]

    def versions(self, wanted: Iterable[str]) -> dict[str, str]:
        """The versions of some projects and of all that they depend on, without labels such as `+cu121`."""
        found, pending = {}, list(wanted)
        while pending:
            if (name := pending.pop()) in self.projects and name not in found:
                found[name] = self.projects[name].version.partition("+")[0]
                pending += [
                    project_of(text) for text in self.projects[name].requires or () if "extra" not in text
                ]
        return dict(sorted(found.items()))


def active_environment(root: Path, interpreter: Path | None) -> ActiveEnvironment | None:
    """That of the command's own Python, the activated one, the project's .venv, or that of `python` on PATH."""
    on_path = Path(shutil.which("python") or sys.executable).parents[1]
    prefixes = [
        interpreter and interpreter.parent.parent,
        *map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")),
        root / ".venv",
        None
        if on_path == Path(sys.prefix)
        else on_path,  # the harness's own packages say nothing of the author's
    ]
    for prefix in (Path(prefix) for prefix in prefixes if prefix):
        # conda links lib/python3.1 to lib/python3.12.
        folders = [
            path for path in prefix.glob("lib/python3.*/site-packages") if not path.parent.is_symlink()
        ]
        if len(folders) == 1 and (python := re.match(r"python(3\.\d+)", folders[0].parent.name)):
            records = (path.stem.rsplit("-", 2) for path in prefix.glob("conda-meta/*-*-*.json"))
            conda = {name: version for name, version, _ in records}
            return ActiveEnvironment(python[1], _projects(folders[0], is_conda=bool(conda)), conda)
    return None


def _projects(folder: Path, *, is_conda: bool) -> dict[str, Distribution]:
    found = {}
    for project in distributions(path=[str(folder)]):
        # conda's own packages record the folder in which they were built.
        from_conda = is_conda and (project.read_text("INSTALLER") or "").strip() == "conda"
        if (
            "Name" in project.metadata
            and project.version
            and (from_conda or not project.read_text("direct_url.json"))
        ):
            found[project_of(project.name)] = project
    return found

"""Set up what a `command` finds around its code: its starting folder, the folders above, git and trackers."""

import json
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from mlperf_harness.containers.engine import TRACE, Container
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.image import VARIABLES, Image
from mlperf_harness.formats.limits import MIB
from mlperf_harness.formats.lock import Lock
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.workspace import PARENT, parents_of
from mlperf_harness.host.hashing import copy_file
from mlperf_harness.host.home import bundled_dir
from mlperf_harness.host.scratch import write_file

PROJECT = "project"
"""The name of the code's folder, and of each one above it, where the command needs folders above its code."""

_OFFLINE_TRACKERS = {
    "wandb": {"WANDB_MODE": "offline", "WANDB_DISABLE_GIT": "true", "WANDB_ERROR_REPORTING": "false"},
    "comet-ml": {"COMET_START_ONLINE": "0", "COMET_OFFLINE_DIRECTORY": ".cometml-runs"},
    "neptune": {"NEPTUNE_MODE": "offline"},
    "neptune-client": {"NEPTUNE_MODE": "offline"},
    "clearml": {"CLEARML_OFFLINE_MODE": "1"},
    "swanlab": {"SWANLAB_MODE": "offline"},
    "mlflow": {"MLFLOW_DISABLE_TELEMETRY": "true", "GIT_PYTHON_REFRESH": "quiet"},
    "dvc": {"DVC_NO_ANALYTICS": "1"},
    "gitpython": {"GIT_PYTHON_REFRESH": "quiet"},  # without git, importing it would fail
}
"""The variables that keep each package from needing a server. TensorBoard only ever writes files."""
_IMPORTS_GIT = re.compile(rb"^\s*(import git\b|from git[ .])", re.MULTILINE)


def code_folder(recipe: Recipe) -> str:
    """Where the container has the working copy of the code."""
    return "/".join(["/out", *[PROJECT] * recipe.parent_folders])


def container_path(recipe: Recipe, name: str) -> str:
    """Where the container has a file of the working copy."""
    ups = min(parents_of(name), recipe.parent_folders)
    return "/".join(["/out", *[PROJECT] * (recipe.parent_folders - ups), *name.split("/")[ups:]])


def asked_git(folder: Path) -> bool:
    """Whether a finished step ran the stand-in for git. `folder` is the container's."""
    return os.path.lexists(folder / TRACE / "git")


@contextmanager
def workspace(recipe: Recipe, container: Container, lock: Lock | None) -> Iterator[Container]:
    """Give the container that is to be run, once its working copy is filled.

    Before and after, out/ holds the code at its top, and whatever lies above the code in `_parent/`.
    """
    if recipe.version == 1 or not recipe.writable_code:
        yield container
        return
    out, start = container.folder / "out", posixpath.join(code_folder(recipe), recipe.workdir or "")
    (out / (recipe.workdir or "")).mkdir(parents=True, exist_ok=True)
    packages = {package.name.lower().replace("_", "-") for package in lock.packages} if lock else set()
    variables = {
        name: value
        for package, settings in _OFFLINE_TRACKERS.items()
        if package in packages
        for name, value in settings.items()
    } | dict(container.variables)
    if "PYTHONPATH" in recipe.env:  # a relative entry would change its meaning at each `cd`
        entries = (posixpath.join(start, entry) for entry in variables["PYTHONPATH"].split(":"))
        variables["PYTHONPATH"] = ":".join(map(posixpath.normpath, entries))
    if "dvc" in packages:  # it would refuse to work outside a git repository
        write_file(container.folder / "job/settings/dvc/config", "[core]\nno_scm = true\n")
        variables.setdefault("XDG_CONFIG_DIRS", "/job/settings")
    marker = None
    if recipe.checkout and isinstance(container.image, Image):
        _add_git(recipe, container.folder / "job")
        variables["PATH"] = "/job/bin:" + variables.get("PATH", VARIABLES["PATH"]).removeprefix("/job/bin:")
        if "gitpython" in packages and _imports_git(recipe, out) and not (out / ".git").exists():
            (marker := out / ".git").write_text("gitdir: /job/git\n")
    mounts = {
        container_path(recipe, place.removeprefix("out/"))[1:] if place.startswith("out/") else place: source
        for place, source in container.data_folders.items()
    }
    try:
        with _nested(out, recipe.parent_folders):
            yield replace(
                container, working_folder=start.rstrip("/"), variables=variables, data_folders=mounts
            )
    finally:
        if marker and not _is_folder(marker):
            marker.unlink(missing_ok=True)


def _add_git(recipe: Recipe, job: Path) -> None:
    """Write the stand-in for git, and as much of a repository as GitPython looks for."""
    assert recipe.checkout
    copy_file(bundled_dir() / "images/launcher/git.py", job / "bin/git")
    (job / "bin/git").chmod(0o755)
    for name in ("objects", "refs"):
        (job / "git" / name).mkdir(parents=True)
    (job / "git/HEAD").write_text(f"{recipe.checkout.commit}\n")
    (job / "git/checkout.json").write_text(json.dumps(dict(recipe.checkout) | {"top": code_folder(recipe)}))


def _imports_git(recipe: Recipe, out: Path) -> bool:
    """Only the author's own code gets a `.git`. Libraries that find one expect a whole history in it."""
    for name in (name for name in recipe.code if name.endswith(".py") and (out / name).is_file()):
        with (out / name).open("rb") as file:
            if _IMPORTS_GIT.search(file.read(MIB)):
                return True
    return False


def _is_folder(path: Path) -> bool:
    return not path.is_symlink() and path.is_dir()


@contextmanager
def _nested(out: Path, depth: int) -> Iterator[None]:
    """Turn `out/_parent/` into the folder around the code, `depth` times, and afterwards turn it back."""
    if not depth:
        yield
        return
    aside = out.with_name("aside")
    (out / PARENT).mkdir(exist_ok=True)
    if os.path.lexists(out / PARENT / PROJECT):
        raise CheckError(f"Nothing can be placed at ../{PROJECT}, which is the code's own folder.")
    (out / PARENT).rename(aside)
    out.rename(aside / PROJECT)
    aside.rename(out)
    try:
        # The folders further up lie in this one's own `_parent/`.
        with _nested(out, depth - 1):
            yield
    finally:
        out.chmod(0o700)
        if not _is_folder(out / PROJECT):
            raise CheckError("The command moved or deleted the folder that holds its code.")
        (out / PROJECT).chmod(0o700)
        if os.path.lexists(out / PROJECT / PARENT):
            raise CheckError(f"The command wrote {PARENT}, a name that stands for the folder above the code.")
        (out / PROJECT).rename(aside)
        out.rename(aside / PARENT)
        aside.rename(out)

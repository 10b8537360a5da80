"""Read what an environment should hold: choose the reader for a file, and let a lock file beside it win."""

from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from mlperf_harness.formats.errors import InputError
from mlperf_harness.registry.readers import conda, r
from mlperf_harness.registry.readers.request import (
    Environment,
    SpecRequest,
    python_environment,
    refuse_choices,
)
from mlperf_harness.registry.readers.requirements import file_lines, read_requirements

Reader = Callable[[SpecRequest], Environment]

_OWN_LOCK_FILES = {
    "pyproject.toml": ("uv.lock", "poetry.lock", "pixi.lock"),
    "Pipfile": ("Pipfile.lock",),
    "pixi.toml": ("pixi.lock",),
    "environment.y*ml": ("conda-lock.yml", "conda-lock.yaml", "conda-linux-64.lock", "pixi.lock"),
    "*.y*ml": ("conda-lock.yml", "conda-lock.yaml"),
    "DESCRIPTION": ("renv.lock",),
    "*.[Rr]": ("renv.lock",),
}
"""The lock files that a spec's own tools make from it. Such a file says what is installed."""
_PYTHON_LOCK_FILES = ("uv.lock", "poetry.lock", "Pipfile.lock", "pylock.toml")
"""Beside any other spec, one of these still says which versions are taken."""
_LOCK_FILES = (
    *_PYTHON_LOCK_FILES,
    "pylock.*.toml",
    "pixi.lock",
    "*conda-lock.y*ml",
    "renv.lock",
    "conda-*.lock",
)
_CONTAINER_FILES = ("Dockerfile*", "*.[Dd]ockerfile", "Containerfile*")


def read_environment(request: SpecRequest) -> Environment:
    if not (request.added.pip or request.added.conda or request.versions):
        return _read_files(request)
    from mlperf_harness.registry.readers.additions import with_additions

    return with_additions(_read_files(request), request)


def _read_files(request: SpecRequest) -> Environment:
    path = request.path
    if _is_named(path, *_LOCK_FILES):
        return _read_lock_file(request)
    if request.ignore_lock_files or request.format_1 or not path.is_file():
        return _reader(path)(request)
    if own := _own_lock_file(path):
        return _following(request, own)
    declared = _reader(path)(request)
    beside = next((file for file in map(path.with_name, _PYTHON_LOCK_FILES) if file.is_file()), None)
    if beside is None or not any(spec.pypi or spec.sources for spec in declared.specs.values()):
        return declared
    from mlperf_harness.registry.readers.python_locks import with_versions

    held = {
        platform: with_versions(spec, beside, path, is_own=False) for platform, spec in declared.specs.items()
    }
    return declared.replace(specs=held)


def _is_named(path: Path, *patterns: str) -> bool:
    return any(fnmatchcase(path.name, pattern) for pattern in patterns)


def _reader(path: Path) -> Reader:
    if path.suffix.lower() in (".yml", ".yaml"):
        return conda.read_conda_file
    if _is_named(path, *_CONTAINER_FILES):
        raise InputError(
            f"{path} is a script for building an image, and what it installs cannot be pinned.",
            "Build and push it with Docker, and write `image: NAME@sha256:...` in place of `environment`."
            " Or name the dependency file that it installs, which a reviewer can rebuild from.",
        )
    if path.name == "pixi.toml":
        raise InputError(f"{path} is read through the pixi.lock beside it.", "Run `pixi lock`.")
    if path.suffix.lower() == ".txt":
        return _read_list
    from mlperf_harness.registry.readers import pipenv, projects, python_locks

    readers: dict[str, Reader] = {
        "uv.lock": python_locks.read_uv_lock,
        "poetry.lock": python_locks.read_poetry_lock,
        "pylock*.toml": python_locks.read_pylock,
        "Pipfile.lock": pipenv.read_pipfile_lock,
        "Pipfile": pipenv.read_pipfile,
        "pixi.lock": conda.read_pixi_lock,
        "setup.py": projects.read_setup,
        "setup.cfg": projects.read_setup,
        "*.[Tt][Oo][Mm][Ll]": projects.read_pyproject,
        "renv.lock": r.read_renv_lock,
        "DESCRIPTION": r.read_description,
        "*.[Rr]": r.read_install_script,
    }
    return next((reader for pattern, reader in readers.items() if _is_named(path, pattern)), _read_list)


def _read_list(request: SpecRequest) -> Environment:
    lines = list(file_lines(request.path))
    if conda.is_conda_list(lines):
        return conda.read_conda_list(request)
    refuse_choices(request)
    return python_environment(read_requirements(lines, request), request.path)


def _read_lock_file(request: SpecRequest) -> Environment:
    found = _reader(request.path)(request)
    return found.replace(
        specs={key: spec.replace(lock_file=request.path.name) for key, spec in found.specs.items()}
    )


def _own_lock_file(path: Path) -> Path | None:
    names = next((names for pattern, names in _OWN_LOCK_FILES.items() if _is_named(path, pattern)), ())
    for file in filter(Path.is_file, map(path.with_name, names)):
        if not file.name.startswith("conda-lock") or conda.is_made_from(file, path):
            return file
    return None


def _following(request: SpecRequest, lock_file: Path) -> Environment:
    """The lock file's packages, with whatever the spec has gained since that was made."""
    plain = replace(request, extras=(), groups=())
    # Extras and groups are the lock file's, except that renv.lock has none.
    for_lock, for_spec = (plain, request) if lock_file.name == "renv.lock" else (request, plain)
    locked = _read_lock_file(replace(for_lock, path=lock_file))
    if lock_file.name == "poetry.lock" or request.path.name == "pixi.toml":
        return locked
    try:
        loose = _reader(request.path)(for_spec)
    except InputError:
        if request.path.name in (
            "pyproject.toml",
            "install.R",
        ):  # their own tools read more of them than we do
            return locked
        raise
    from mlperf_harness.registry.readers.agreement import joined

    specs = {
        platform: joined(spec, loose.specs[platform], request.path, lock_file)
        if platform in loose.specs
        else spec
        for platform, spec in locked.specs.items()
    }
    return locked.replace(specs=specs)

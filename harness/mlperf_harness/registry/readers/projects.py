"""Read a Python project's own files: pyproject.toml (the standard's tables and Poetry's), setup.py and setup.cfg."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from packaging.dependency_groups import resolve_dependency_groups
from packaging.errors import ExceptionGroup
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from pydantic import Field

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.lock import Spec
from mlperf_harness.registry.readers.folders import folder_source, place_in_code
from mlperf_harness.registry.readers.poetry import PoetryTable, poetry_pythons, poetry_requirements
from mlperf_harness.registry.readers.request import (
    Environment,
    SpecRequest,
    ToolModel,
    allowed_pythons,
    chosen,
    python_environment,
    spec_text,
    toml_document,
    validated,
)
from mlperf_harness.registry.readers.requirements import listed, project_of, read_requirements
from mlperf_harness.registry.wheels import applies


class _Project(ToolModel):
    name: str = ""
    dependencies: list[str] = []
    extras: dict[str, list[str]] = Field({}, alias="optional-dependencies")
    dynamic: list[str] = []
    python: str = Field("", alias="requires-python")


class _UvSource(ToolModel):
    git: str = ""
    rev: str = ""
    tag: str = ""
    branch: str = ""
    url: str = ""
    path: str = ""
    subdirectory: str = ""
    index: str = ""
    marker: str = ""


class _Uv(ToolModel):
    sources: dict[str, _UvSource | list[_UvSource]] = {}
    constraints: list[str] = Field([], alias="constraint-dependencies")
    package: bool = True


class _Tools(ToolModel):
    uv: _Uv = _Uv()
    poetry: PoetryTable | None = None


class _Pyproject(ToolModel):
    project: _Project | None = None
    groups: dict[str, list[Any]] = Field({}, alias="dependency-groups")
    build_system: dict[str, Any] | None = Field(None, alias="build-system")
    tool: _Tools = _Tools()


def read_pyproject(request: SpecRequest) -> Environment:
    path = request.path
    file = validated(_Pyproject, toml_document(path), path)
    project, poetry = file.project or _Project(), file.tool.poetry or PoetryTable()
    static = file.project is not None and "dependencies" not in project.dynamic
    if not static and file.tool.poetry is None:
        if file.project is None and not any(
            path.with_name(name).is_file() for name in ("setup.py", "setup.cfg")
        ):
            raise InputError(
                f"{path} lists no dependencies: it has neither [project] nor [tool.poetry].",
                "Name the file that lists them as `environment`.",
            )
        return read_setup(request)
    extras = chosen("extra", request.extras, {*project.extras, *poetry.extras}, path)
    groups = chosen("group", request.groups or (), {*file.groups, *poetry.all_groups}, path)
    if request.groups is None and file.tool.poetry and not request.format_1:
        optional = {name for name, group in poetry.all_groups.items() if group.optional}
        groups = sorted({*file.groups, *poetry.all_groups} - optional)
    needs = [*project.dependencies, *(f"{project.name}[{name}]" for name in extras if name in project.extras)]
    needs = list(_expanded([*needs, *_group_requirements(path, file.groups, groups)], project, set()))
    needs, private = _from_uv_sources(path, needs, file.tool.uv)
    if not request.format_1:
        more, elsewhere = poetry_requirements(
            path, poetry, extras, groups, is_listed=bool(project.dependencies)
        )
        needs, private = [*needs, *more], [*private, *elsewhere]
    spec = read_requirements(listed(path, needs), request).replace(private=tuple(sorted(set(private))))
    if not request.format_1:
        spec = spec.replace(
            constraints=read_requirements(listed(path, file.tool.uv.constraints), request).pypi
        )
        if (
            (file.build_system is not None or file.tool.poetry)
            and file.tool.uv.package
            and poetry.package_mode
        ):
            spec = with_own_project(spec, request)
    pythons = (
        allowed_pythons(path, project.python) if static else poetry_pythons(path, poetry, project.python)
    )
    return python_environment(spec, path, pythons)


def with_own_project(spec: Spec, request: SpecRequest) -> Spec:
    """Add the project itself to a spec, if the workload's code holds it.

    uv and Poetry install the project itself, and scripts in its subfolders rely on that.
    """
    folder, others = request.path.parent, {key: value for key, value in spec.sources.items() if key != "."}
    if place_in_code(folder, request) is None:
        return spec.replace(sources=others)
    return spec.replace(sources=others | {".": folder_source(folder, request).replace(implied=True)})


def read_setup(request: SpecRequest) -> Environment:
    """Read a project whose dependencies only its build can tell. `lock` runs that build in a container."""
    path = request.path
    spec_text(path)  # so that a missing file is named
    groups: dict[str, list[Any]] = {}
    if path.suffix == ".toml":
        groups = validated(_Pyproject, toml_document(path), path).groups
    needs = _group_requirements(path, groups, chosen("group", request.groups or (), groups, path))
    spec = read_requirements(listed(path, [f".[{','.join(request.extras)}]", *needs]), request)
    return python_environment(spec, path, allowed_pythons(path, _requires_python(path.parent)))


def _requires_python(folder: Path) -> str:
    for name in ("pyproject.toml", "setup.cfg", "setup.py"):
        text = spec_text(folder / name) if (folder / name).is_file() else ""
        pattern = (
            r"""^[^#\n]*(?:python_requires|requires-python)\s*=\s*["']?((?:[ ,]*[<>=!~]=? *\d[\d.*]*)+)"""
        )
        if found := re.search(pattern, text, re.MULTILINE):
            return re.sub(r"([<>]=? *[\d.]+?)\.\*", r"\1", found[1])  # old setuptools let `>=3.6.*` pass
    return ""


def _group_requirements(path: Path, groups: Mapping[str, list[Any]], names: Sequence[str]) -> tuple[str, ...]:
    if not (names := [name for name in names if name in groups]):
        return ()
    try:
        return resolve_dependency_groups(groups, *names)
    except ExceptionGroup as errors:
        raise InputError(f"{path}: dependency-groups: {errors.exceptions[0]}") from errors


def _expanded(needs: Sequence[str], project: _Project, seen: set[str]) -> Iterator[str]:
    """A project may require its own extras, as in `all = ["paper[plots]"]`."""
    for text in needs:
        if project_of(text) != canonicalize_name(project.name):
            yield text
            continue
        wanted = {
            canonicalize_name(name) for name in re.findall(r"[\w.-]+", text.partition("[")[2].split("]")[0])
        }
        for name, requirements in project.extras.items():
            if canonicalize_name(name) in wanted and name not in seen:
                seen.add(name)
                yield from _expanded(requirements, project, seen)


def _from_uv_sources(path: Path, needs: Sequence[str], uv: _Uv) -> tuple[list[str], list[str]]:
    """The requirements as [tool.uv.sources] redirects them, and the projects that it takes from an index."""
    sources = {str(canonicalize_name(name)): found for name, found in uv.sources.items()}
    redirected, private = [], []
    for text in needs:
        found = sources.get(project_of(text), [])
        choices = found if isinstance(found, list) else [found]
        source = next((choice for choice in choices if applies(choice.marker, "3.12", "linux-64")), None)
        if source is None or source.index:
            redirected.append(text)
            if source and source.index != "pypi":
                private.append(project_of(text))
        else:
            redirected.append(_redirected(path, text, source))
    return redirected, private


def _redirected(path: Path, text: str, source: _UvSource) -> str:
    try:
        need = Requirement(text)
    except InvalidRequirement:
        return text  # the reader of requirements says what is wrong with it
    revision = source.rev or source.tag or source.branch
    if source.git:
        address = f"git+{source.git.removeprefix('git+')}{'@' if revision else ''}{revision}"
    elif not (address := source.url or (source.path and f"file:{source.path.replace(' ', '%20')}")):
        raise InputError(
            f"{path}: [tool.uv.sources] takes {need.name} from the workspace, and there is no uv.lock.",
            "Run `uv lock`.",
        )
    address += f"#subdirectory={source.subdirectory}" if source.subdirectory else ""
    marker = f" ; {need.marker}" if need.marker else ""
    return f"{need.name}[{','.join(need.extras)}] @ {address}{marker}"

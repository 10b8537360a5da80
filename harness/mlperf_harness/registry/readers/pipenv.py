"""Read Pipenv's Pipfile and Pipfile.lock, whose entries have one form."""

import re
from pathlib import Path
from typing import Any

from packaging.markers import default_environment
from packaging.utils import canonicalize_name
from pydantic import ConfigDict, RootModel

from mlperf_harness.formats.base import parse_json
from mlperf_harness.formats.lock import Spec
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
from mlperf_harness.registry.readers.requirements import listed, read_requirements

_NOT_PACKAGES = ("_meta", "source", "requires", "scripts", "pipenv", "pipfile")
_GROUP_NAMES = {"packages": "default", "dev-packages": "dev", "develop": "dev"}


class _Entry(ToolModel):
    model_config = ConfigDict(extra="allow")  # a marker may be a key of its own, such as `sys_platform`

    version: str = "*"
    extras: list[str] = []
    markers: str = ""
    hashes: list[str] = []
    git: str = ""
    ref: str = ""
    subdirectory: str = ""
    path: str = ""
    file: str = ""
    index: str = ""


class _Requires(ToolModel):
    python_version: str = ""
    python_full_version: str = ""


class _Source(ToolModel):
    name: str = ""


class _Settings(ToolModel):
    requires: _Requires = _Requires()
    source: list[_Source] = []


_Sections = RootModel[dict[str, dict[str, _Entry | str]]]


def read_pipfile(request: SpecRequest) -> Environment:
    document = toml_document(request.path)
    settings = validated(_Settings, document, request.path)
    entries = _entries(request, document)
    main_index = settings.source[0].name if settings.source else ""
    private = {
        canonicalize_name(name) for name, entry in entries if entry.index not in ("", "pypi", main_index)
    }
    return _environment(request, _spec(request, entries).replace(private=tuple(sorted(private))), settings)


def read_pipfile_lock(request: SpecRequest) -> Environment:
    """Read Pipfile.lock. Pipenv locks for one system, so packages that only Linux needs may have to be added."""
    document = _lock_document(request.path)
    spec = _spec(request, _entries(request, document))
    settings = validated(_Settings, document.get("_meta", {}), request.path)
    return _environment(request, spec.replace(pypi=(), pinned=spec.pypi), settings)


def pipfile_lock_versions(path: Path) -> list[tuple[str, str, list[str]]]:
    """The name, version and hashes of each release in any group."""
    return [
        (name, entry.version.lstrip("="), entry.hashes)
        for entries in _groups(path, _lock_document(path)).values()
        for name, entry in entries
        if entry.version.startswith("==")
    ]


def _lock_document(path: Path) -> dict[str, Any]:
    return validated(RootModel[dict[str, Any]], parse_json(spec_text(path).encode(), path), path).root


def _groups(path: Path, document: dict[str, Any]) -> dict[str, list[tuple[str, _Entry]]]:
    tables = {key: value for key, value in document.items() if key not in _NOT_PACKAGES}
    return {
        _GROUP_NAMES.get(key, key): [
            (name, _Entry(version=entry) if isinstance(entry, str) else entry)
            for name, entry in table.items()
        ]
        for key, table in validated(_Sections, tables, path).root.items()
    }


def _entries(request: SpecRequest, document: dict[str, Any]) -> list[tuple[str, _Entry]]:
    groups = _groups(request.path, document)
    chosen("extra", request.extras, (), request.path)
    names = chosen("group", request.groups or (), groups.keys() - {"default"}, request.path)
    return [entry for name in ("default", *names) for entry in groups.get(name, ())]


def _spec(request: SpecRequest, entries: list[tuple[str, _Entry]]) -> Spec:
    lines = dict.fromkeys(_requirement(name, entry) for name, entry in entries)
    return read_requirements(listed(request.path, lines), request)


def _requirement(name: str, entry: _Entry) -> str:
    text = f"{name}[{','.join(entry.extras)}]" if entry.extras else name
    if entry.git:
        text += f" @ git+{entry.git.removeprefix('git+')}{'@' if entry.ref else ''}{entry.ref}"
    elif address := entry.file or entry.path:
        text += f" @ {address}" if ":" in address else f" @ file:{address.replace(' ', '%20')}"
    elif entry.version != "*":
        text += f"=={entry.version}" if entry.version[:1].isdigit() else entry.version
    if entry.subdirectory:
        text += f"#subdirectory={entry.subdirectory}"
    keys = [
        f"{key} {value}" for key, value in (entry.model_extra or {}).items() if key in default_environment()
    ]
    if markers := [f"({marker})" for marker in (entry.markers, *keys) if marker]:
        text += f" ; {' and '.join(markers)}"
    return text + "".join(f" --hash={digest}" for digest in entry.hashes if digest.startswith("sha256:"))


def _environment(request: SpecRequest, spec: Spec, settings: _Settings) -> Environment:
    minor = re.match(r"\d+\.\d+", settings.requires.python_version or settings.requires.python_full_version)
    return python_environment(
        spec, request.path, allowed_pythons(request.path, f"=={minor[0]}.*" if minor else "")
    )

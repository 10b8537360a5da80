"""Turn Poetry's own tables of pyproject.toml into pip's requirements, with Poetry's own parser."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from pydantic import Field

from mlperf_harness.formats.errors import InputError
from mlperf_harness.registry.readers.request import ToolModel, allowed_pythons

_Constraint = str | dict[str, Any]
_Dependencies = dict[str, _Constraint | list[_Constraint]]


class _Group(ToolModel):
    optional: bool = False
    dependencies: _Dependencies = {}


class PoetryTable(ToolModel):
    dependencies: _Dependencies = {}
    dev_dependencies: _Dependencies = Field({}, alias="dev-dependencies")
    group: dict[str, _Group] = {}
    extras: dict[str, list[str]] = {}
    package_mode: bool = Field(True, alias="package-mode")

    @property
    def all_groups(self) -> dict[str, _Group]:
        """Every dependency group, including `dev-dependencies`, which was a table of its own before Poetry 1.2."""
        if not self.dev_dependencies:
            return self.group
        dev = self.group.get("dev", _Group())
        return self.group | {"dev": _Group(dependencies=self.dev_dependencies | dev.dependencies)}


def poetry_requirements(
    path: Path, table: PoetryTable, extras: Sequence[str], groups: Sequence[str], *, is_listed: bool
) -> tuple[list[str], list[str]]:
    """The requirements, and the projects that come from another index.

    If `is_listed`, [project] lists the main dependencies, and Poetry's table only says where some come from.
    """
    in_extras = {canonicalize_name(name) for extra in extras for name in table.extras.get(extra, ())}
    tables = [table.all_groups[name].dependencies for name in groups if name in table.all_groups]
    needs, private = [], []
    for dependencies in (table.dependencies, *tables):
        for name, found in dependencies.items():
            for constraint in found if isinstance(found, list) else [found]:
                fields = constraint if isinstance(constraint, dict) else {}
                if name == "python" or (fields.get("optional") and canonicalize_name(name) not in in_extras):
                    continue
                if str(fields.get("source", "pypi")).lower() != "pypi":
                    private.append(str(canonicalize_name(name)))
                if (
                    not is_listed
                    or dependencies is not table.dependencies
                    or fields.keys() & {"git", "path", "url"}
                ):
                    needs.append(_requirement(path, name, constraint))
    return needs, private


def _requirement(path: Path, name: str, constraint: _Constraint) -> str:
    from poetry.core.factory import Factory

    try:
        if isinstance(constraint, dict) and "path" in constraint:
            # Poetry would make the path absolute, and the lock would then be fresh on this machine only.
            named = _requirement(path, name, {key: constraint[key] for key in constraint.keys() - {"path"}})
            project, separator, marker = named.partition(" ; ")
            return f"{project.split()[0]} @ file:{constraint['path'].replace(' ', '%20')}{separator}{marker}"
        return Factory.create_dependency(name, constraint).to_pep_508(with_extras=False)
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise InputError(f"{path}: Poetry's entry for {name} is not valid: {error}.") from error


def poetry_pythons(path: Path, table: PoetryTable, requires: str) -> list[str]:
    from poetry.core.constraints.version import Version, parse_constraint

    text = str(table.dependencies.get("python", "*"))
    try:
        wanted = parse_constraint(text)
    except ValueError as error:
        raise InputError(f"{path}: Poetry's entry for python is not valid: {error}.") from error
    found = [
        minor
        for minor in allowed_pythons(path, requires)
        if any(wanted.allows(Version.parse(f"{minor}.{patch}")) for patch in range(30))
    ]
    if not found:
        raise InputError(f"{path} asks for Python {text}, and only 3.7 to 3.14 can be used.")
    return found

"""What a workload asks of a dependency file, and what all the readers of such files share."""

import json
import re
import tomllib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from pydantic import BaseModel, ConfigDict, ValidationError

from mlperf_harness.formats import limits
from mlperf_harness.formats.base import M, Model
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.lock import Spec, Substitution
from mlperf_harness.formats.recipe import Platform
from mlperf_harness.formats.workspace import AddedPackages
from mlperf_harness.host.files import read_bytes

PLATFORMS: tuple[Platform, ...] = ("linux-64", "linux-aarch64")
SHELL = ("bash", "coreutils", "findutils", "gawk", "grep", "gzip", "sed", "tar")
PYTHONS = ("3.12", "3.13", "3.11", "3.14", "3.10", "3.9", "3.8", "3.7")  # in order of preference


@dataclass(frozen=True)
class SpecRequest:
    """A dependency file, with a workload's choices."""

    path: Path
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] | None = None
    """None takes what the file's own tool would install."""
    gpu_builds: bool = False
    ignore_lock_files: bool = False
    added: AddedPackages = field(default_factory=AddedPackages)
    versions: Path | None = None
    """The workload's `add` and `versions`."""
    code: tuple[Path, ...] = ()
    """The workload's `code`. A project folder within it is installed as `pip install -e` would."""
    not_code: frozenset[Path] = frozenset()
    """The registry's own files and its data, which are no part of any project folder."""
    format_1: bool = False
    """Read only what lock format 1 read, to see whether such a lock is still fresh."""


class ToolModel(BaseModel):
    """The part that we read of another tool's document. Any other key is ignored."""

    model_config = ConfigDict(defer_build=True)


class Environment(Model):
    specs: dict[Platform, Spec]
    required: tuple[Platform, ...] = ()
    """The platforms that the files name. Any other is locked only if it can be."""

    @classmethod
    def everywhere(cls, spec: Spec) -> "Environment":
        return cls(specs=dict.fromkeys(PLATFORMS, spec))


def spec_text(path: Path) -> str:
    """The text of a file that a shell may have written: PowerShell's `>` saves UTF-16."""
    data = read_bytes(path, limits.TEXT_BYTES)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is neither UTF-8 nor UTF-16 text (byte {error.start}).", "Save it as UTF-8."
        ) from error


def toml_document(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(spec_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error


def validated(model: type[M], document: Any, path: Path) -> M:
    """Check a parsed document against a model. Raises InputError, naming the first field that is wrong."""
    try:
        return model.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "document"
        raise InputError(f"{path}: {place}: {problem['msg']}.") from error


def chosen(kind: str, wanted: Iterable[str], known: Collection[str], path: Path) -> list[str]:
    """The extras or groups that a workload names, as the file spells them."""
    spelled = {canonicalize_name(name): name for name in known}
    for name in wanted:
        if canonicalize_name(name) not in spelled:
            raise InputError(
                f"{path} has no {kind} named {name!r}.", f"It has: {', '.join(sorted(known)) or 'none'}."
            )
    return [spelled[canonicalize_name(name)] for name in wanted]


def refuse_choices(request: SpecRequest) -> None:
    """Refuse a workload's extras and groups, for a kind of file that has neither."""
    chosen("extra", request.extras, (), request.path)
    chosen("group", request.groups or (), (), request.path)


def allowed_pythons(path: Path, requires: str) -> list[str]:
    """The Pythons that a `requires-python` allows, in order of preference."""
    try:
        wanted = SpecifierSet(requires)
    except InvalidSpecifier as error:
        raise InputError(f"{path}: requires-python is not valid: {error}.") from error
    found = [minor for minor in PYTHONS if any(f"{minor}.{patch}" in wanted for patch in range(30))]
    if not found:
        raise InputError(f"{path} asks for Python {requires}, and only 3.7 to 3.14 can be used.")
    return found


def with_python(spec: Spec, path: Path, allowed: Iterable[str] = PYTHONS) -> Spec:
    """Add Python to a spec that names none: that of a .python-version file, or else the first allowed."""
    if any(re.match(r"python($|[ =<>~!\[])", entry) for entry in spec.conda):
        return spec
    pythons = tuple(allowed)
    if (file := path.with_name(".python-version")).is_file():
        found = re.findall(r"^\s*(?:cpython[-@])?([23]\.\d+)", spec_text(file), re.MULTILINE)
        if found:
            pythons = (next((version for version in found if version in PYTHONS), found[0]),)
        else:  # pyenv also takes the name of a virtual environment
            note = Substitution(asked=file.name, reason="It names no version of CPython, such as 3.12.")
            spec = spec.replace(substitutions=(*spec.substitutions, note))
    return spec.replace(conda=(*spec.conda, f"python={pythons[0]}"), pythons=pythons if pythons[1:] else ())


def with_shell(spec: Spec) -> Spec:
    return spec.replace(conda=(*spec.conda, *SHELL))


def python_environment(spec: Spec, path: Path, allowed: Iterable[str] = PYTHONS) -> Environment:
    """The environment of a file that lists only PyPI's packages."""
    return Environment.everywhere(with_shell(with_python(spec, path, allowed)))

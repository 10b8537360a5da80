"""Read what an environment should hold: from environment.yml, requirements.txt or pyproject.toml."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from mlperf_harness.formats.base import Model
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.lock import Spec
from mlperf_harness.formats.recipe import Platform
from mlperf_harness.host.files import read_text
from mlperf_harness.host.yamlfile import Location, YamlFile, read_yaml
from mlperf_harness.registry.requirements import CPU_TORCH, Line, file_lines, read_requirements

PLATFORMS: tuple[Platform, ...] = ("linux-64", "linux-aarch64")
SHELL = ("bash", "coreutils", "findutils", "gawk", "grep", "gzip", "sed", "tar")
_PYTHONS = ("3.12", "3.13", "3.11", "3.14", "3.10", "3.9")  # in order of preference
_ONE_CHANNEL = (
    "Packages come from conda-forge alone, whose builds may differ from that channel's. If they will do, put"
    f" conda-forge first under `channels`. {CPU_TORCH}"
)


class Environment(Model):
    specs: dict[Platform, Spec]
    required: tuple[Platform, ...]
    """The platforms that the spec names. Any other is locked only if it can be."""


class _Pip(Model):
    pip: list[str]


def _by_platform(value: Any) -> Any:
    """conda-lock's files list their platforms, often with some that are not Linux."""
    if isinstance(value, list):
        return {platform: [] for platform in PLATFORMS if platform in value}
    return value


class _CondaFile(Model):
    """conda's own format, with two keys of ours."""

    name: str | None = None
    prefix: str | None = None
    channels: list[str] = []
    dependencies: list[str | _Pip] = []
    variables: dict[str, Any] = {}
    platforms: Annotated[dict[Platform, list[str | _Pip]], BeforeValidator(_by_platform)] = {}
    shell: bool = True


class _Project(BaseModel):
    dependencies: list[str] = []
    dynamic: list[str] = []
    python: str = Field("", alias="requires-python")


class _Uv(BaseModel):
    sources: dict[str, Any] = {}


class _Tools(BaseModel):
    uv: _Uv = _Uv()


class _Pyproject(BaseModel):
    project: _Project | None = None
    tool: _Tools = _Tools()


def read_environment(path: Path) -> Environment:
    if path.suffix.lower() in (".yml", ".yaml"):
        return _from_conda_file(path)
    lines, python = _pyproject(path) if path.suffix.lower() == ".toml" else (list(file_lines(path)), "")
    spec = read_requirements(lines, path.parent).replace(conda=(f"python={_python(path, python)}", *SHELL))
    return Environment(specs=dict.fromkeys(PLATFORMS, spec), required=())


def _from_conda_file(path: Path) -> Environment:
    document = read_yaml(path, as_written=lambda at: at == ("name",))
    file = document.validate(_CondaFile)
    if file.variables:
        raise InputError(
            f"{path}:{document.line(['variables'])}: variables: an image holds none.",
            "Move them to `env` in workloads.yaml.",
        )
    # Behind conda-forge, a channel gives only what conda-forge lacks, and that fails to resolve here.
    first = next((channel for channel in file.channels if channel != "nodefaults"), "conda-forge")
    if (name := first.rstrip("/").rpartition("/")[2]) != "conda-forge":
        raise InputError(
            f"{path}:{document.line(['channels'])}: channels: the first channel is {name!r}.", _ONE_CHANNEL
        )
    specs = {}
    for platform in file.platforms or PLATFORMS:
        lists: dict[Location, Sequence[str | _Pip]] = {
            ("dependencies",): file.dependencies,
            ("platforms", platform): file.platforms.get(platform, ()),
        }
        entries = [((*at, index), entry) for at, found in lists.items() for index, entry in enumerate(found)]
        conda = [_conda_spec(document, at, entry) for at, entry in entries if isinstance(entry, str)]
        if not any(re.match(r"python($|[ =<>~!\[])", entry) for entry in conda):
            conda.append(f"python={_python(path, '')}")
        pip = [line for at, entry in entries if isinstance(entry, _Pip) for line in _pip(document, at, entry)]
        spec = read_requirements(pip, path.parent)
        specs[platform] = spec.replace(conda=(*conda, *(SHELL if file.shell else ())))
    return Environment(specs=specs, required=tuple(file.platforms))


def _conda_spec(document: YamlFile, at: Location, entry: str) -> str:
    spec = re.sub(r"^conda-forge(/[\w-]+)?::", "", entry)
    if re.search(r"::|/|channel *=", spec):
        raise InputError(
            f"{document.path}:{document.line(at)}: {entry!r} names another channel.",
            "Packages come from conda-forge alone. If its build will do, remove the channel's name.",
        )
    return spec


def _pip(document: YamlFile, at: Location, section: _Pip) -> Iterator[Line]:
    for index, text in enumerate(section.pip):
        yield Line(document.path, document.line((*at, "pip", index)), text)


def _pyproject(path: Path) -> tuple[list[Line], str]:
    try:
        file = _Pyproject.model_validate(tomllib.loads(read_text(path)))
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{path}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error
    if file.project is None or "dependencies" in file.project.dynamic:
        raise InputError(
            f"{path} does not list its dependencies under [project].",
            "List them there, or export a requirements.txt and name that as `environment`.",
        )
    names = {canonicalize_name(re.split(r"[^\w.-]", text.strip())[0]) for text in file.project.dependencies}
    if moved := sorted(names & set(map(canonicalize_name, file.tool.uv.sources))):
        raise InputError(
            f"{path}: [tool.uv.sources] takes {moved[0]} from elsewhere, and PyPI's may be another project.",
            f"Write the dependency as `{moved[0]} @ ADDRESS`, or remove that entry. {CPU_TORCH}",
        )
    return [Line(path, None, text) for text in file.project.dependencies], file.project.python


def _python(path: Path, allowed: str) -> str:
    if (pinned := path.with_name(".python-version")).is_file():
        if not (match := re.match(r"\s*(3\.\d+)", read_text(pinned))):
            raise InputError(f"{pinned} should start with a version such as 3.12.")
        return match[1]
    try:
        wanted = SpecifierSet(allowed)
    except InvalidSpecifier as error:
        raise InputError(f"{path}: requires-python is not valid: {error}.") from error
    for version in _PYTHONS:
        if any(f"{version}.{patch}" in wanted for patch in range(30)):
            return version
    raise InputError(f"{path}: requires-python {allowed!r} allows none of {', '.join(sorted(_PYTHONS))}.")

"""Read what an environment should hold: from environment.yml, requirements.txt or pyproject.toml."""

import re
import tomllib
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from mlperf_harness.errors import InputError
from mlperf_harness.files.documents import read_text
from mlperf_harness.files.hashing import sha256_file
from mlperf_harness.files.yamlfile import read_yaml
from mlperf_harness.model import Model, value_digest
from mlperf_harness.recipe.model import Platform

PLATFORMS: tuple[Platform, ...] = ("linux-64", "linux-aarch64")
SHELL = ("bash", "coreutils", "findutils", "gawk", "grep", "gzip", "sed", "tar")
_PYTHONS = ("3.12", "3.13", "3.11", "3.14", "3.10", "3.9")  # in order of preference
_ARCHIVES = (".whl", ".tar.gz", ".zip", ".tar.bz2")


class Spec(Model):
    """One platform's wishes."""

    conda: tuple[str, ...] = ()
    pypi: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    sources: dict[str, str] = {}
    """Addresses and relative paths of what is not on an index, with a local file's SHA-256."""

    @property
    def digest(self) -> str:
        return value_digest([sorted(self.conda), sorted(self.pypi), sorted(self.constraints), self.sources])


class Environment(Model):
    specs: dict[Platform, Spec]
    required: tuple[Platform, ...]
    """The platforms that the spec names. Any other is locked only if it can be."""


class _Pip(Model):
    pip: tuple[str, ...]


class _CondaFile(Model):
    """conda's own format, with two keys of ours."""

    name: str | None = None
    prefix: str | None = None
    channels: tuple[str, ...] = ()
    dependencies: tuple[str | _Pip, ...] = ()
    platforms: dict[Platform, tuple[str | _Pip, ...]] = {}
    shell: bool = True


def read_environment(path: Path) -> Environment:
    if path.suffix in (".yml", ".yaml"):
        return _from_conda_file(path)
    lines, python = _pyproject(path) if path.suffix == ".toml" else (_lines(path), "")
    spec = _requirements(lines, path, path.parent, (path.resolve(),))
    spec = spec.replace(conda=(f"python={_python(path, python)}", *SHELL))
    return Environment(specs=dict.fromkeys(PLATFORMS, spec), required=())


def _from_conda_file(path: Path) -> Environment:
    document = read_yaml(path)
    file = document.validate(_CondaFile)
    specs = {}
    for platform in file.platforms or PLATFORMS:
        entries = [*file.dependencies, *file.platforms.get(platform, ())]
        conda = [entry.removeprefix("conda-forge::") for entry in entries if isinstance(entry, str)]
        if foreign := [entry for entry in conda if "::" in entry or "/" in entry]:
            raise InputError(
                f"{path}: {foreign[0]!r} names another channel.", "Packages come from conda-forge alone."
            )
        if not any(re.match(r"python($|[ =<>~!])", entry) for entry in conda):
            conda.append(f"python={_python(path, '')}")
        line = document.line(["dependencies"])
        pip = [(line, text) for entry in entries if isinstance(entry, _Pip) for text in entry.pip]
        spec = _requirements(pip, path, path.parent, (path.resolve(),))
        specs[platform] = spec.replace(conda=(*conda, *(SHELL if file.shell else ())))
    return Environment(specs=specs, required=tuple(file.platforms))


def _pyproject(path: Path) -> tuple[list[tuple[int, str]], str]:
    try:
        project = tomllib.loads(read_text(path)).get("project")
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error
    if not isinstance(project, dict) or "dependencies" in project.get("dynamic", ()):
        raise InputError(
            f"{path} does not list its dependencies under [project].",
            "List them there, or export a requirements.txt and name that as `environment`.",
        )
    return [(1, str(entry)) for entry in project.get("dependencies", ())], str(
        project.get("requires-python", "")
    )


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


def _lines(path: Path) -> list[tuple[int, str]]:
    """Logical lines with their numbers, without comments."""
    lines: list[tuple[int, str]] = []
    continued = False
    for number, line in enumerate(read_text(path).splitlines(), 1):
        text = re.sub(r"(^|\s)#.*", "", line).strip()
        if continued:
            number, start = lines.pop()
            text = f"{start} {text}"
        continued = text.endswith("\\")
        lines.append((number, text.removesuffix("\\").strip()))
    return [(number, text) for number, text in lines if text]


def _requirements(lines: list[tuple[int, str]], path: Path, root: Path, reading: tuple[Path, ...]) -> Spec:
    pypi: list[str] = []
    constraints: list[str] = []
    sources: dict[str, str] = {}
    for number, text in lines:
        place = f"{path}:{number}"
        text = re.sub(r"\s--hash[= ]\S+|^(-e|--editable)[ =]+", "", text).strip()
        if included := re.fullmatch(r"(-r|-c|--requirement|--constraint)[ =]*(.+)", text):
            other = path.parent / included[2]
            if other.resolve() in reading:
                raise InputError(f"{place}: {included[2]} includes itself.")
            spec = _requirements(_lines(other), other, root, (*reading, other.resolve()))
            (constraints if included[1] in ("-c", "--constraint") else pypi).extend(spec.pypi)
            constraints += spec.constraints
            sources |= spec.sources
        elif text.startswith("-"):
            raise InputError(
                f"{place}: the option {text.split()[0]} is not supported: a lock holds no addresses.",
                "Remove it. MLPERF_PYPI_INDEX names a mirror, and `NAME @ https://...` takes one file from"
                " elsewhere. For CPU torch, use an environment.yml with pytorch=*=cpu_generic*.",
            )
        elif source := _source(text, place):
            sources[source] = _local_hash(source, root, place)
        else:
            pypi.append(str(Requirement(text)))
    return Spec(pypi=tuple(pypi), constraints=tuple(constraints), sources=sources)


def _source(text: str, place: str) -> str | None:
    if re.match(r"(git\+\w+|https?|file)://|\.|/", text) or (text.endswith(_ARCHIVES) and "@" not in text):
        return text
    try:
        return Requirement(text).url
    except InvalidRequirement as error:
        raise InputError(
            f"{place}: {text[:80]!r} is not a requirement: {str(error).splitlines()[0]}."
        ) from error


def _local_hash(source: str, root: Path, place: str) -> str:
    if re.match(r"(git\+\w+|https?)://", source):
        return ""
    if not source.endswith(_ARCHIVES) or not (root / source).is_file():
        raise InputError(
            f"{place}: {source!r} is not a wheel or a source archive on this machine.",
            "Your own code needs no installing: remove the line, and set `env: {PYTHONPATH: .}` (or `src`)."
            " For another project, name its release, archive or git commit.",
        )
    return sha256_file(root / source)

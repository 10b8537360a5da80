"""Read conda's files: environment.yml, the lists that `conda list` exports, conda-lock.yml and pixi.lock."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote

from pydantic import BeforeValidator

from mlperf_harness.formats.base import Model
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.lock import Spec, Substitution
from mlperf_harness.formats.recipe import Platform
from mlperf_harness.host.yamlfile import Location, YamlFile, parse_yaml
from mlperf_harness.registry.readers.request import (
    PLATFORMS,
    Environment,
    SpecRequest,
    ToolModel,
    chosen,
    refuse_choices,
    spec_text,
    validated,
    with_python,
    with_shell,
)
from mlperf_harness.registry.readers.requirements import Line, file_lines, listed, read_requirements

_EXPORTED = r"([\w.-]+)=([^=\s]+)=([^=\s]+)"
_PACKAGE_ADDRESS = r".*/([^/]+)/([\w-]+)/([^/]+)-([^/-]+)-([^/-]+)\.(?:conda|tar\.bz2)(?:#.*)?"


class _Pip(Model):
    pip: Annotated[list[str], BeforeValidator(lambda lines: lines or [])]


def _by_platform(value: Any) -> Any:
    """conda-lock's files list their platforms, often with some that are not Linux."""
    if isinstance(value, list):
        return {platform: [] for platform in PLATFORMS if platform in value}
    return value


class _CondaFile(Model):
    """conda's own format, with conda-lock's `category` and two keys of ours."""

    name: str | None = None
    prefix: str | None = None
    category: str | None = None
    channel_priority: str | None = None
    channels: Annotated[list[str], BeforeValidator(lambda names: names or [])] = []
    dependencies: list[str | _Pip] = []
    variables: dict[str, Any] = {}
    platforms: Annotated[dict[Platform, list[str | _Pip]], BeforeValidator(_by_platform)] = {}
    shell: bool = True


def read_conda_file(request: SpecRequest) -> Environment:
    path = request.path
    document = parse_yaml(spec_text(path), path, as_written=lambda at: at == ("name",))
    if isinstance(document.value, dict) and {"metadata", "package"} <= document.value.keys():
        return read_conda_lock(request)  # conda-lock's file, under another name
    file = document.validate(_CondaFile)
    refuse_choices(request)
    if file.variables:
        raise InputError(
            f"{path}:{document.line(['variables'])}: variables: an image holds none.",
            "Move them to `env` in workloads.yaml.",
        )
    specs = {}
    for platform in file.platforms or PLATFORMS:
        lists: dict[Location, Sequence[str | _Pip]] = {
            ("dependencies",): file.dependencies,
            ("platforms", platform): file.platforms.get(platform, ()),
        }
        entries = [((*at, index), entry) for at, found in lists.items() for index, entry in enumerate(found)]
        conda = [Line(path, document.line(at), entry) for at, entry in entries if isinstance(entry, str)]
        pip = [line for at, entry in entries if isinstance(entry, _Pip) for line in _pip(document, at, entry)]
        spec = _spec(request, conda, pip, file.channels)
        specs[platform] = with_shell(spec) if file.shell else spec
    return Environment(specs=specs, required=tuple(file.platforms))


def _pip(document: YamlFile, at: Location, section: _Pip) -> Iterator[Line]:
    for index, text in enumerate(section.pip):
        yield Line(document.path, document.line((*at, "pip", index)), text)


def _spec(
    request: SpecRequest, conda: Iterable[Line], pip: Iterable[Line], channels: Iterable[str] = ()
) -> Spec:
    named = [_without_channel(line) for line in conda]
    others = {
        channel.rstrip("/").rpartition("/")[2] for channel in (*channels, *(found for found, _ in named))
    }
    reason = "Packages come from conda-forge alone, whose builds of the same versions may differ."
    notes = [  # a channel's address may end in its host, which no lock holds
        Substitution(
            asked="another channel" if "." in channel else f"the channel {channel}",
            used="conda-forge",
            reason=reason,
        )
        for channel in sorted(others - {"", "conda-forge", "nodefaults"})
    ]
    spec = read_requirements(pip, request)
    spec = spec.replace(conda=tuple(text for _, text in named), substitutions=(*notes, *spec.substitutions))
    return with_python(spec, request.path)


def _without_channel(line: Line) -> tuple[str, str]:
    """A dependency's channel, and the dependency without it."""
    if found := re.fullmatch(_PACKAGE_ADDRESS, unquote(line.text)):
        return found[1], f"{found[3]}={found[4]}={found[5]}"
    channel, _, text = line.text.rpartition("::")
    if re.search(r"/|channel *=", text):
        raise InputError(
            f"{line.place}: {line.text[:80]!r} is not a conda package.", "Write it as NAME=VERSION."
        )
    return re.sub(r"/(noarch|(linux|osx|win)-\w+)$", "", channel), text


def is_conda_list(lines: Sequence[Line]) -> bool:
    return any(line.text == "@EXPLICIT" or re.fullmatch(_EXPORTED, line.text) for line in lines)


def read_conda_list(request: SpecRequest) -> Environment:
    """Read what `conda list --export` or `--explicit` writes. Such a file is often called requirements.txt."""
    refuse_choices(request)
    conda, pip, notes = [], [], []
    lines = list(file_lines(request.path))
    for line in (line for line in lines if line.text != "@EXPLICIT"):
        found = re.fullmatch(_EXPORTED, line.text)
        if found and found[3] == "pypi_0":
            pip.append(Line(line.path, line.number, f"{found[1]}=={found[2]}"))
        elif found and found[3] == "dev_0":
            reason = "It was installed from a folder, which the list does not name."
            notes.append(Substitution(asked=f"{found[1]} {found[2]}", reason=reason))
        else:
            conda.append(line)
    # conda-lock writes pip's packages into such a list as comments.
    pip += listed(request.path, re.findall(r"^# pip (.+?)\s*$", spec_text(request.path), re.MULTILINE))
    spec = with_shell(_spec(request, conda, pip))
    spec = spec.replace(substitutions=(*spec.substitutions, *notes))
    if not any(line.text == "@EXPLICIT" for line in lines):
        return Environment.everywhere(spec)
    is_arm = any("/linux-aarch64/" in line.text for line in conda)
    return Environment(specs={PLATFORMS[is_arm]: spec.replace(complete=True)})


class _LockedSource(ToolModel):
    url: str = ""


class _LockedPackage(ToolModel):
    name: str
    version: str
    manager: str
    platform: str
    url: str = ""
    hash: dict[str, str | None] = {}
    category: str = "main"
    source: _LockedSource | None = None


class _CondaLock(ToolModel):
    package: list[_LockedPackage]


def is_made_from(lock_file: Path, spec_file: Path) -> bool:
    """Whether a conda-lock file was made from this spec file.

    conda-lock lists the files that it read, and a folder may hold several environments.
    """
    sources = re.search(r"^ +sources:\s*\n((?: +- .*\n)+)", spec_text(lock_file), re.MULTILINE)
    return not sources or spec_file.name in re.split(r"[\s/\\'\"]+", sources[1])


def read_conda_lock(request: SpecRequest) -> Environment:
    """Read a conda-lock file.

    Its categories are the extras, except `dev`, which is a group and is installed by default.
    """
    path = request.path
    document = parse_yaml(spec_text(path), path, as_written=lambda _: True)
    packages = validated(_CondaLock, document.value, path).package
    known = {package.category for package in packages} - {"main"}
    groups = known & {"dev"} if request.groups is None else chosen("group", request.groups, known, path)
    categories = {"main", *groups, *chosen("extra", request.extras, known, path)}
    specs = {}
    for platform, theirs in _platforms(path, [package.platform for package in packages]).items():
        taken = [p for p in packages if p.platform == theirs and p.category in categories]
        pip = [
            _locked_wheel(
                p.name, p.version, p.source.url if p.source else "", p.hash.get("sha256"), theirs == platform
            )
            for p in taken
            if p.manager == "pip"
        ]
        specs[platform] = _locked(
            request, [p.url for p in taken if p.manager == "conda"], pip, theirs, platform
        )
    return Environment(specs=specs)


def read_pixi_lock(request: SpecRequest) -> Environment:
    """Read pixi.lock. A workload chooses one of its environments by naming it as its only group."""
    from rattler import LockFile, PypiLockedPackage

    path = request.path
    spec_text(path)  # so that a missing or oversized file is named
    try:
        environments = dict(LockFile.from_path(path).environments())
    except Exception as error:  # py-rattler has an exception for each kind of fault, and no base for them
        raise InputError(f"{path} is not a valid pixi lock file: {error}.") from error
    chosen("extra", request.extras, (), path)
    name, *others = chosen("environment", request.groups or ("default",), environments, path)
    if others:
        raise InputError(f"With {path.name}, `groups` names one pixi environment, and not several.")
    offered = {str(platform.subdir): platform for platform in environments[name].platforms()}
    specs = {}
    for platform, theirs in _platforms(path, sorted(offered)).items():
        conda, pip = [], []
        for package in environments[name].packages(offered[theirs]) or ():
            if not isinstance(package, PypiLockedPackage):
                conda.append(package.location)
                continue
            is_release = re.match(r"https?://.*\.(whl|tar\.gz|zip)$", package.location)
            address = "" if is_release else package.location.removeprefix("direct+")
            sha256 = package.hashes and package.hashes.sha256 and package.hashes.sha256.hex()
            pip.append(
                _locked_wheel(package.name, package.version, address, sha256 or None, theirs == platform)
            )
        specs[platform] = _locked(request, conda, pip, theirs, platform)
    return Environment(specs=specs)


def _platforms(path: Path, offered: Sequence[str]) -> dict[Platform, str]:
    """Which of a lock file's platforms each of ours follows. One without Linux still gives versions."""
    if not offered:
        raise InputError(f"{path} lists no packages.")
    return {platform: platform for platform in PLATFORMS if platform in offered} or {PLATFORMS[0]: offered[0]}


def _locked_wheel(name: str, version: str, address: str, sha256: str | None, is_for_us: bool) -> str:
    if address.startswith("git+"):  # pixi writes the branch as a query, and the commit as the fragment
        subfolder = re.search(r"subdirectory=[^&#]+", address)
        address = re.sub(r"(\?[^#]*)?#([0-9a-f]{40})$", r"@\2", address)
        return f"{name} @ {address}" + (
            f"#{unquote(subfolder[0])}" if subfolder and "#" not in address else ""
        )
    if address:
        return f"{name} @ {address if ':' in address else 'file:' + address.replace(' ', '%20')}"
    return f"{name}=={version}" + (f" --hash=sha256:{sha256}" if sha256 and is_for_us else "")


def _locked(
    request: SpecRequest, conda: Iterable[str], pip: Iterable[str], theirs: str, ours: Platform
) -> Spec:
    path = request.path
    spec = with_shell(_spec(request, listed(path, sorted(set(conda))), listed(path, sorted(set(pip)))))
    notes = spec.substitutions
    if theirs != ours:
        reason = f"{path.name} has no Linux platform, so only its versions are followed."
        notes = (Substitution(asked=theirs, used=ours, reason=reason), *notes)
    return spec.replace(
        pypi=(), pinned=spec.pypi, complete=theirs == ours, substitutions=notes, lock_file=path.name
    )

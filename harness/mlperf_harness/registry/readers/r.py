"""Read R's files: DESCRIPTION, install.R and renv.lock. conda-forge has CRAN's package `Name` as `r-name`."""

import re
from collections.abc import Iterable
from email.parser import HeaderParser
from pathlib import Path

from pydantic import Field

from mlperf_harness.formats.base import parse_json
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.lock import Spec, Substitution
from mlperf_harness.registry.readers.request import (
    Environment,
    SpecRequest,
    ToolModel,
    chosen,
    python_environment,
    refuse_choices,
    spec_text,
    validated,
)

PART_OF_R = {"base", "compiler", "datasets", "grDevices", "graphics", "grid", "methods", "parallel"}
PART_OF_R |= {"splines", "stats", "stats4", "tcltk", "tools", "utils"}
_NAME = r"[A-Za-z][A-Za-z0-9.]*"
_STRING = r""""[^"\n]*"|'[^'\n]*'"""
_ARGUMENTS = r"\(((?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*)\)"  # with calls up to three deep
_NOT_CRAN = "conda-forge has CRAN's releases, and nothing is built from another repository."


def conda_name(package: str) -> str:
    return "r-base" if package == "R" else f"r-{package.lower()}"


def _conda_spec(package: str, operator: str = "", version: str = "") -> str:
    return f"{conda_name(package)}{operator}{version.replace('-', '_')}"


def _environment(path: Path, conda: Iterable[str], notes: Iterable[Substitution] = ()) -> Environment:
    """Python is there too, since it starts each step."""
    return python_environment(Spec(conda=tuple(dict.fromkeys(conda)), substitutions=tuple(notes)), path)


def read_description(request: SpecRequest) -> Environment:
    """Read an R package's DESCRIPTION file. Its `Suggests` field is the extra `suggests`."""
    path = request.path
    fields = HeaderParser().parsestr(re.sub(r"(?m)^(#.*)?\r?\n", "", spec_text(path)))
    if fields.defects or not fields.keys():
        raise InputError(
            f"{path} is not a list of `Field: value` lines, with further lines of a value indented."
        )
    chosen("group", request.groups or (), (), path)
    conda = ["r-base"]
    for field in ("Depends", "Imports", "LinkingTo", *chosen("extra", request.extras, ["suggests"], path)):
        for entry in filter(None, map(str.strip, str(fields.get(field, "")).split(","))):
            if not (found := re.fullmatch(rf"({_NAME})\s*(?:\(\s*([<>=]=|[<>])\s*([\d.-]+)\s*\))?", entry)):
                raise InputError(
                    f"{path}: {field}: {entry!r} is not a package's name, with or without a version."
                )
            if found[1] not in PART_OF_R:
                conda.append(_conda_spec(*found.groups("")))
    notes = [Substitution(asked="the Remotes field", reason=_NOT_CRAN)] if "Remotes" in fields else []
    return _environment(path, conda, notes)


def read_install_script(request: SpecRequest) -> Environment:
    """Find the packages that an install.R script installs.

    The script is read and never run, so the packages must be named by plain strings.
    """
    path = request.path
    refuse_choices(request)
    text = re.sub(rf"({_STRING})|#.*", lambda found: found[1] or "", spec_text(path))
    vectors = {found[1]: found[2] for found in re.finditer(rf"([\w.]+)\s*(?:<-|=)\s*c{_ARGUMENTS}", text)}
    conda, notes = ["r-base", "r-recommended"], []
    calls = r"\b(install\.packages|install_cran|install_version|install_git\w*|p_load|pak|pkg_install|install)\s*\("
    for call in re.finditer(calls, text):
        place = f"{path}:{text.count(chr(10), 0, call.start()) + 1}"
        found = re.match(_ARGUMENTS, text[call.end() - 1 :])
        arguments = re.sub(r"^\s*(pkgs?|package|char|repo)\s*=", "", found[1] if found else "").strip()
        if call[1] == "p_load":
            names = [name for name in re.split(r"""[\s,"']+""", arguments) if re.fullmatch(_NAME, name)]
        else:
            names = _strings(arguments, vectors) or _looped_over(arguments, text, vectors)
        if not names:
            raise InputError(
                f"{place}: which packages {call[1]}() installs cannot be told without running it.",
                'Name them as strings, as in install.packages(c("dplyr", "ggplot2")).',
            )
        version = re.search(r"""(?:^[^,]*,|\bversion\s*=)\s*["'](\d[\d.-]*)["']""", arguments)
        for name in names:
            package, _, wanted = name.partition("@")
            if "/" in package:
                package, wanted = package.rpartition("/")[2], ""
                notes.append(
                    Substitution(asked=f"{package} from git", used=conda_name(package), reason=_NOT_CRAN)
                )
            elif call[1] == "install_version" and version:
                wanted = version[1]
            if not re.fullmatch(_NAME, package):
                raise InputError(f"{place}: {name[:80]!r} is not the name of an R package.")
            if package not in PART_OF_R:
                conda.append(_conda_spec(package, "==" if wanted else "", wanted))
    if (runtime := path.with_name("runtime.txt")).is_file() and (
        release := re.match(r"r-(\d\.\d)", spec_text(runtime))  # Binder's way to choose R
    ):
        conda[0] = f"r-base={release[1]}"
    return _environment(path, conda, notes)


def _strings(arguments: str, vectors: dict[str, str]) -> list[str]:
    """The strings of a call's first argument: a string, `c(...)`, or a variable that was given `c(...)`."""
    first = re.match(rf"({_STRING})|c{_ARGUMENTS}|(?:setdiff\(\s*)?([\w.]+)", arguments)
    text = first and (first[1] or first[2] or vectors.get(first[3]))
    return [string[1:-1] for string in re.findall(_STRING, text or "")]


def _looped_over(arguments: str, text: str, vectors: dict[str, str]) -> list[str]:
    """The usual idioms install `p` in `for (p in packages)`, or `new` after `new <- packages[...]`."""
    variable = re.escape(re.split(r"[^\w.]", arguments)[0])
    found = variable and re.search(rf"(?<![\w.]){variable}\s*(?:\bin\b|<-|=)\s*((?s:.*))", text)
    return _strings(found[1], vectors) if found else []


class _RenvPackage(ToolModel):
    version: str = Field(alias="Version", pattern=r"^\d[\d.-]*$")
    source: str = Field("Repository", alias="Source")


class _RenvLock(ToolModel):
    r: _RenvPackage = Field(alias="R")
    packages: dict[str, _RenvPackage] = Field({}, alias="Packages")


def read_renv_lock(request: SpecRequest) -> Environment:
    path = request.path
    refuse_choices(request)
    lock = validated(_RenvLock, parse_json(spec_text(path).encode(), path), path)
    packages = {name: package for name, package in lock.packages.items() if name not in PART_OF_R}
    notes = [
        Substitution(asked=f"{name} from {package.source}", used=conda_name(name), reason=_NOT_CRAN)
        for name, package in packages.items()
        if package.source not in ("Repository", "CRAN")
    ]
    conda = [_conda_spec(name, "==", package.version) for name, package in ({"R": lock.r} | packages).items()]
    return _environment(path, conda, notes)

"""Read pip's requirement lines, from a requirements file or from a list in another file."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.markers import InvalidMarker, Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from mlperf_harness.containers.indexes import EXTRA_INDEX
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.lock import Source, Spec, Substitution
from mlperf_harness.host.hashing import sha256_file
from mlperf_harness.registry.readers.folders import folder_source, is_project
from mlperf_harness.registry.readers.request import SpecRequest, spec_text

_ARCHIVES = (".whl", ".tar.gz", ".zip", ".tar.bz2")
_REMOTE = r"(git\+\w+|https?)://"
_ADDRESS = rf"{_REMOTE}|file:|\.|/|[\w.-]+/|[^@;]+({'|'.join(map(re.escape, _ARCHIVES))})\s*(;|$)"
_HASH = r"\s--hash[= ]\s*(\S+)"
_EDITABLE = r"^(-e|--editable)[ =]+"
_ALREADY_SO = r"--require-hashes|--prefer-binary|--only-binary[ =].*|--trusted-host[ =].*"
_INDEX = r"(-i|--index-url|--extra-index-url|-f|--find-links)[ =]*(https?://|\$).*"
_ABOUT_INSTALLING = r"--pre|--no-cache-dir|(--no-binary|--use-feature|--use-deprecated)[ =].*"
# The folders in which conda's packages are built, as `pip freeze` reports them on any machine.
_CONDA_BUILD = r"/croot/|/conda-bld/|/feedstock_root/|/tmp/build/|_\d{13}/|/work(/dist/.*)?$"
_INCLUDE_DEPTH = 50


@dataclass(frozen=True)
class Line:
    path: Path
    number: int | None
    text: str

    @property
    def place(self) -> str:
        return f"{self.path}:{self.number}" if self.number else str(self.path)


def file_lines(path: Path) -> Iterator[Line]:
    """Logical lines, without comments."""
    parts: list[str] = []
    for number, line in enumerate([*_without_table(spec_text(path)).splitlines(), ""], 1):
        text = re.sub(r"(^|\s)#.*", "", line).strip()
        parts.append(text.removesuffix("\\").strip())
        if not text.endswith("\\"):
            if joined := " ".join(parts).strip():
                yield Line(path, number - len(parts) + 1, joined)
            parts = []


def _without_table(text: str) -> str:
    """The tables that `pip list` and `conda list` print, as the lines that those tools write for a file."""
    if re.match(r"\s*Package +Version\b.*\s+-+ -+", text):
        text = re.sub(r"(?m)^(Package +Version|-+ -).*", "", text)
        return re.sub(r"(?m)^([\w.-]+) +(\d\S*).*", r"\1==\2", text)
    if re.search(r"(?m)^# Name +Version +Build", text):
        return re.sub(r"(?m)^([\w.-]+) +(\S+) +(\S+).*", r"\1=\2=\3", text)
    return text


def read_requirements(lines: Iterable[Line], request: SpecRequest) -> Spec:
    """Turn the lines of a requirements file into a spec.

    Local archives and folders are relative to the folder of the request's file.
    """
    reader = _Reader(request)
    reader.read(lines, constraining=False, depth=0)
    return Spec(
        pypi=tuple(reader.pypi),
        constraints=tuple(reader.constraints),
        sources=reader.sources,
        hashes={name: tuple(sorted(hashes)) for name, hashes in reader.hashes.items()},
        released_by=reader.released_by,
        substitutions=tuple(dict.fromkeys(reader.substitutions)),
    )


def listed(path: Path, texts: Iterable[str]) -> list[Line]:
    """Requirements that a file holds in a form of its own, and so without line numbers."""
    return [Line(path, None, text) for text in texts]


def project_of(requirement: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", requirement.strip())[0])


@dataclass
class _Reader:
    request: SpecRequest
    pypi: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    sources: dict[str, Source] = field(default_factory=dict)
    hashes: dict[str, set[str]] = field(default_factory=dict)
    released_by: dict[str, date] = field(default_factory=dict)
    substitutions: list[Substitution] = field(default_factory=list)
    included: set[tuple[Path, bool]] = field(default_factory=set)

    def read(self, lines: Iterable[Line], *, constraining: bool, depth: int) -> None:
        for line in lines:
            text = re.sub(rf"{_HASH}|{_EDITABLE}", "", line.text).strip()
            if found := re.fullmatch(r"(-r|-c|--requirement|--constraint)[ =]*(.+)", text):
                as_constraints = constraining or found[1] in ("-c", "--constraint")
                self._include(line, found[2].strip("\"'").removeprefix("file:"), as_constraints, depth + 1)
            elif text.startswith("-"):
                self._option(line, text)
            else:
                # PyTorch's instructions put an index behind the requirement.
                if index := re.search(rf"\s({_INDEX})", text):
                    self._option(line, index[1])
                    text = text[: index.start()].strip()
                # Old releases of `pip freeze` write git's short form of an address.
                self._add(line, re.sub(r"^git\+(git@[\w.-]+):", r"git+ssh://\1/", text), constraining)

    def _option(self, line: Line, text: str) -> None:
        option = re.split("[ =]", text)[0]
        if index := re.fullmatch(_INDEX, text):
            reason = f"A lock holds no address. Another index is searched only if {EXTRA_INDEX} names it."
            self.substitutions.append(Substitution(asked=index[1], reason=reason))
        elif re.fullmatch(_ABOUT_INSTALLING, text):
            self.substitutions.append(Substitution(asked=option, reason="It is an option of pip's own."))
        elif not re.fullmatch(_ALREADY_SO, text):
            raise InputError(
                f"{line.place}: the option {option} is not supported.",
                "Remove it. To take a package from a file, name that file as a requirement.",
            )

    def _include(self, line: Line, name: str, constraining: bool, depth: int) -> None:
        other = line.path.parent / name
        if "\0" in name or not other.is_file():
            raise InputError(f"{line.place}: there is no file {name!r} to include.")
        if depth > _INCLUDE_DEPTH:
            raise InputError(f"{line.place}: includes are nested deeper than the limit of {_INCLUDE_DEPTH}.")
        if (key := (other.resolve(), constraining)) not in self.included:
            self.included.add(key)
            self.read(file_lines(other), constraining=constraining, depth=depth)

    def _add(self, line: Line, text: str, constraining: bool) -> None:
        hashes, name = _hashes(line), ""
        try:
            if re.match(_ADDRESS, text) or (re.match(_EDITABLE, line.text) and " @ " not in text):
                address, _, marker = (part.strip() for part in text.partition(";"))
                address, extras = _without_extras(address.strip("\"'"))
                source = Source(marker=str(Marker(marker)) if marker else "", extras=extras)
            elif (need := Requirement(text)).url:
                address, name = need.url, need.name
                source = Source(marker=str(need.marker or ""), extras=tuple(sorted(need.extras)))
            else:
                (self.constraints if constraining else self.pypi).append(str(need))
                if hashes:
                    self.hashes.setdefault(canonicalize_name(need.name), set()).update(hashes)
                return
        except (InvalidRequirement, InvalidMarker) as error:
            raise InputError(
                f"{line.place}: {text[:80]!r} is not a requirement: {str(error).splitlines()[0]}."
            ) from error
        if constraining:
            raise InputError(
                f"{line.place}: a constraint cannot name a file or commit.", "Require it with -r."
            )
        address, _, fragment = address.partition("#")
        hashes |= set(re.findall(r"sha256=(\w+)", fragment))
        subfolder = found[1] if (found := re.search(r"subdirectory=([^&]+)", fragment)) else "."
        source = source.replace(hashes=tuple(sorted(hashes)), subfolder=subfolder)
        if re.match(_REMOTE, address):
            self.sources[address] = source
        else:
            path = unquote(urlsplit(address).path) if address.startswith("file:") else address
            self._add_local(line, name, path, source)

    def _add_local(self, line: Line, name: str, address: str, source: Source) -> None:
        address = self._from_top(address.replace("\0", ""))
        path = self.request.path.parent / address
        if address.endswith(_ARCHIVES) and path.is_file():
            self.sources[address] = source.replace(content=sha256_file(path))
        elif is_project(folder := path / source.subfolder):
            key = posixpath.normpath(posixpath.join(address, source.subfolder))
            extras = {*source.extras, *(self.sources[key].extras if key in self.sources else ())}
            found = folder_source(folder, self.request)
            self.sources[key] = found.replace(marker=source.marker, extras=tuple(sorted(extras)))
        elif name and re.search(_CONDA_BUILD, address):
            self._add_by_name(name, address)
        elif name and (wheel := re.search(r"/pypoetry/.*/[^/-]+-([^/-]+?)(-[^/]+\.whl|\.tar\.gz)$", address)):
            self.pypi.append(f"{name}=={wheel[1]}")
            reason = "`pip freeze` wrote the path of Poetry's cache."
            self.substitutions.append(
                Substitution(asked=f"{name} @ file:", used=self.pypi[-1], reason=reason)
            )
        elif path.is_dir():
            raise InputError(
                f"{line.place}: the folder {address!r} has no pyproject.toml, setup.py or setup.cfg."
            )
        else:
            raise InputError(
                f"{line.place}: {address!r} is not a wheel, a source archive or a folder on this machine.",
                "Name the project's release, its git commit, or a path relative to this file.",
            )

    def _from_top(self, address: str) -> str:
        """pip takes a path from where it is run. So `-e .` in requirements/base.txt means the project's top."""
        beside = self.request.path.parent.resolve()
        for top in (beside, *self.request.code):
            if (top / address).is_file() or is_project(top / address):
                return address if top == beside else os.path.relpath(top / address, beside)
        return address

    def _add_by_name(self, name: str, address: str) -> None:
        """The path does not give the version, but often the time of the build, which bounds it."""
        self.pypi.append(name)
        used = f"{name} by name"
        if stamp := re.search(r"_(1\d{9})\d{3}(/|$)", address):
            day = datetime.fromtimestamp(int(stamp[1]), UTC).date()
            self.released_by[canonicalize_name(name)] = day
            used += f" as of {day}"
        reason = "`pip freeze` wrote the folder in which conda's package was built, and not its version."
        self.substitutions.append(Substitution(asked=f"{name} @ file:", used=used, reason=reason))


def _without_extras(address: str) -> tuple[str, tuple[str, ...]]:
    """`.[dev,plots]` is the folder `.` with two extras."""
    if "://" in address or not (found := re.fullmatch(r"(.*)\[([\w ,.-]*)\]", address)):
        return address, ()
    return found[1], tuple(sorted(found[2].replace(",", " ").split()))


def _hashes(line: Line) -> set[str]:
    hashes = {text.lower() for text in re.findall(_HASH, line.text)}
    if not all(re.fullmatch(r"sha256:[0-9a-f]{64}", text) for text in hashes):
        raise InputError(f"{line.place}: --hash takes `sha256:` and 64 hexadecimal digits.")
    return {text.removeprefix("sha256:") for text in hashes}

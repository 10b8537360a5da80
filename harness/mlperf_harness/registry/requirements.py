"""Read pip's requirement lines, from a requirements file or from a list in another file."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.markers import InvalidMarker, Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.lock import Source, Spec
from mlperf_harness.host.files import read_text
from mlperf_harness.host.hashing import sha256_file

CPU_TORCH = "For CPU torch, use an environment.yml with pytorch=*=cpu_generic*."

_ARCHIVES = (".whl", ".tar.gz", ".zip", ".tar.bz2")
_REMOTE = r"(git\+\w+|https?)://"
_HASH = r"\s--hash[= ]\s*(\S+)"
_ALREADY_SO = r"--require-hashes|--prefer-binary|--only-binary[ =].*"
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
    for number, line in enumerate([*read_text(path).splitlines(), ""], 1):
        text = re.sub(r"(^|\s)#.*", "", line).strip()
        parts.append(text.removesuffix("\\").strip())
        if not text.endswith("\\"):
            if joined := " ".join(parts).strip():
                yield Line(path, number - len(parts) + 1, joined)
            parts = []


def read_requirements(lines: Iterable[Line], root: Path) -> Spec:
    """Local archives are relative to `root`."""
    reader = _Reader(root)
    reader.read(lines, constraining=False, depth=0)
    return Spec(
        pypi=tuple(reader.pypi),
        constraints=tuple(reader.constraints),
        sources=reader.sources,
        hashes={name: tuple(sorted(hashes)) for name, hashes in reader.hashes.items()},
    )


@dataclass
class _Reader:
    root: Path
    pypi: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    sources: dict[str, Source] = field(default_factory=dict)
    hashes: dict[str, set[str]] = field(default_factory=dict)
    included: set[tuple[Path, bool]] = field(default_factory=set)

    def read(self, lines: Iterable[Line], *, constraining: bool, depth: int) -> None:
        for line in lines:
            text = re.sub(rf"{_HASH}|^(-e|--editable)[ =]+", "", line.text).strip()
            if found := re.fullmatch(r"(-r|-c|--requirement|--constraint)[ =]*(.+)", text):
                as_constraints = constraining or found[1] in ("-c", "--constraint")
                self._include(line, found[2].strip("\"'"), as_constraints, depth + 1)
            elif not text.startswith("-"):
                self._add(line, text, constraining)
            elif not re.fullmatch(_ALREADY_SO, text):
                raise InputError(
                    f"{line.place}: the option {re.split('[ =]', text)[0]} is not supported.",
                    "Remove it. MLPERF_PYPI_INDEX names a mirror, and `NAME @ https://...` takes one file"
                    f" from elsewhere. {CPU_TORCH}",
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
        hashes = _hashes(line)
        try:
            if re.match(rf"{_REMOTE}|file:|\.|/|[^@;]+({'|'.join(map(re.escape, _ARCHIVES))})\s*(;|$)", text):
                address, _, marker = (part.strip() for part in text.partition(";"))
                source = Source(marker=str(Marker(marker)) if marker else "")
            elif (need := Requirement(text)).url:
                address = need.url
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
        if not re.match(_REMOTE, address):
            address = unquote(urlsplit(address).path) if address.startswith("file:") else address
            source = source.replace(content=self._local_hash(line, address))
        subfolder = found[1] if (found := re.search(r"subdirectory=([^&]+)", fragment)) else "."
        self.sources[address] = source.replace(hashes=tuple(sorted(hashes)), subfolder=subfolder)

    def _local_hash(self, line: Line, name: str) -> str:
        if name.endswith(_ARCHIVES) and (self.root / name).is_file():
            return sha256_file(self.root / name)
        raise InputError(
            f"{line.place}: {name!r} is not a wheel or a source archive on this machine.",
            "`pip freeze` writes such paths for conda's packages. Use `pip list --format=freeze`."
            if "@ file:" in line.text
            else "Your own code needs no installing: remove the line, and set `env: {PYTHONPATH: .}` (or `src`)."
            " For another project, name its release, archive or git commit.",
        )


def _hashes(line: Line) -> set[str]:
    hashes = {text.lower() for text in re.findall(_HASH, line.text)}
    if not all(re.fullmatch(r"sha256:[0-9a-f]{64}", text) for text in hashes):
        raise InputError(f"{line.place}: --hash takes `sha256:` and 64 hexadecimal digits.")
    return {text.removeprefix("sha256:") for text in hashes}

"""Read a CITATION.cff: who made the work, what it is called, and where it is kept."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, NoReturn

from mlperf_harness.formats.errors import InputError
from mlperf_harness.host.yamlfile import Location, YamlFile, read_yaml

_DOI = re.compile(r"(?i)(?:https?://(?:dx\.)?doi\.org/|doi: ?)?(10\.\d{4,9}(?:\.\d+)*/\S+)")
_ORCID = re.compile(r"(?i)(?:(?:https?://)?(?:www\.)?orcid\.org/)?((?:\d{4}-){3}\d{3}[\dX])/?")
_URL = re.compile(r"(?i)((?:https?|s?ftp)://\S+)")
_NAME_PARTS = ("given-names", "name-particle", "family-names", "name-suffix")
_NO_ORCID = "0000-0000-0000-0000"
"""Templates come with this one."""
_PLACES = ("doi", "value", "url", "website", "repository", "repository-artifact", "repository-code")
_ADDRESS = re.compile(r"(?i)(?:\w+://)?(?:www\.)?([\w-]+(?:\.[\w-]+)*\.[a-z]{2,}(?:[/:]\S*?)??)(?:\.git)?/?")
"""An address without the parts that people leave out."""


@dataclass(frozen=True)
class Author:
    name: str
    is_person: bool = True
    orcid: str = ""
    """The sixteen digits, without an address before them."""
    affiliation: str = ""
    email: str = ""


@dataclass(frozen=True)
class Work:
    """Each field is empty unless the file states it."""

    title: str = ""
    authors: tuple[Author, ...] = ()
    doi: str = ""
    url: str = ""


@dataclass(frozen=True)
class Citation:
    artifact: Work = Work()
    paper: Work = Work()
    """`preferred-citation`. Without one it has the artifact's title and authors, but never its DOI."""
    abstract: str = ""
    licenses: tuple[str, ...] = ()
    """A user may choose any one of them."""
    released: date | None = None


def read_citation(path: Path) -> Citation:
    """Keys that the paperwork does not use are passed over, and so is their validity."""
    fields = _Fields(read_yaml(path, as_written=lambda _: True))
    if not fields.mapping().keys() & {"title", "authors"}:
        fields.refuse((), "it has neither `title` nor `authors`")
    artifact = fields.work()
    paper = fields.work("preferred-citation")
    named = fields.value("license")
    places = fields.items("license") if isinstance(named, list) else [("license",)]
    licenses = tuple(filter(None, (fields.text(*place) for place in places)))
    return Citation(
        artifact,
        Work(paper.title or artifact.title, paper.authors or artifact.authors, paper.doi, paper.url),
        fields.text("abstract"),
        licenses or tuple(filter(None, [fields.text("license-url")])),
        fields.day("date-released"),
    )


def identifying(path: Path) -> list[str]:
    """The texts in the file that would tell a reviewer who the authors are, whether or not the file is valid."""
    return list(dict.fromkeys(_identifying(read_yaml(path, as_written=lambda _: True).value)))


def _identifying(part: object) -> Iterator[str]:
    if isinstance(part, list):
        yield from (text for item in part for text in _identifying(item))
    if not isinstance(part, dict):
        return
    texts = {key: " ".join(value.split()) for key, value in part.items() if isinstance(value, str)}
    given, particle, family, _ = (texts.get(key, "") for key in _NAME_PARTS)
    family = f"{particle} {family}".strip()
    if given and family:
        first = given.split()[0]
        yield from (f"{given} {family}", f"{first} {family}", f"{family}, {first}")
    elif " " in given + family:  # a name of one word would match too much
        yield given + family
    if "@" in texts.get("email", ""):
        yield texts["email"]
    if (orcid := _ORCID.search(texts.get("orcid", ""))) and orcid[1] != _NO_ORCID:
        yield orcid[1]
    for text in filter(None, map(texts.get, _PLACES)):
        if doi := _DOI.search(text):
            yield doi[1]
        elif address := _ADDRESS.fullmatch(text):
            yield address[1]
    for key in ("authors", "contact", "identifiers", "preferred-citation"):
        yield from _identifying(part.get(key))


@dataclass(frozen=True)
class _Fields:
    """The file's values by their place in it, so that an error can name the line."""

    file: YamlFile

    def refuse(self, at: Location, problem: str) -> NoReturn:
        field = ".".join(map(str, at)) or "document"
        raise InputError(f"{self.file.path}:{self.file.line(at)}: {field}: {problem}.")

    def value(self, *at: str | int) -> Any:
        if not at:
            return self.file.value
        return self.value(*at[:-1])[at[-1]] if isinstance(at[-1], int) else self.mapping(*at[:-1]).get(at[-1])

    def mapping(self, *at: str | int) -> dict[str, Any]:
        if not isinstance(value := self.value(*at) or {}, dict):
            self.refuse(at, "this should be lines of the form `key: value`")
        return value

    def items(self, *at: str | int) -> list[Location]:
        if not isinstance(value := self.value(*at) or [], list):
            self.refuse(at, "this should be a list, with a `-` before each entry")
        return [(*at, index) for index in range(len(value))]

    def text(self, *at: str | int) -> str:
        if not isinstance(value := self.value(*at) or "", str):
            self.refuse(at, "this should be text; put it in quotes")
        return " ".join(value.split())

    def shaped(self, shape: re.Pattern[str], example: str, *at: str | int) -> str:
        if not (text := self.text(*at)):
            return ""
        if not (match := shape.fullmatch(text)):
            self.refuse(at, f"{text[:60]!r} should look like {example}")
        return match[1]

    def day(self, key: str) -> date | None:
        try:
            return date.fromisoformat(text.partition("T")[0]) if (text := self.text(key)) else None
        except ValueError:
            self.refuse((key,), "a date looks like 2024-12-31")

    def work(self, *at: str) -> Work:
        listed = (place for place in self.items(*at, "identifiers") if self.text(*place, "type") == "doi")
        places = [(*at, "doi"), *((*place, "value") for place in listed)]
        dois = (self.shaped(_DOI, "10.5281/zenodo.1234", *place) for place in places)
        keys = ("repository-artifact", "repository-code", "url")
        urls = (self.shaped(_URL, "https://example.org/code", *at, key) for key in keys)
        authors = tuple(self.author(*place) for place in self.items(*at, "authors"))
        return Work(
            self.text(*at, "title"), authors, next(filter(None, dois), ""), next(filter(None, urls), "")
        )

    def author(self, *at: str | int) -> Author:
        person = " ".join(filter(None, (self.text(*at, part) for part in _NAME_PARTS)))
        entity = self.text(*at, "name")
        if not (name := person or entity or self.text(*at, "alias")):
            self.refuse(at, "an author needs `family-names`, `given-names`, `name` or `alias`")
        orcid = self.shaped(_ORCID, "https://orcid.org/0000-0002-1825-0097", *at, "orcid").upper()
        orcid = "" if orcid == _NO_ORCID else orcid
        return Author(
            name, bool(person or not entity), orcid, self.text(*at, "affiliation"), self.text(*at, "email")
        )

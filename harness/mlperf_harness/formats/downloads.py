"""A download that a program makes as it runs, pinned by its address and by the reply that it got."""

import hashlib
import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from mlperf_harness.formats.base import Hex256, Model, optional, relative_path
from mlperf_harness.formats.datasets import DataFile, Dataset, Dossier, Source
from mlperf_harness.formats.limits import DOWNLOADS, KIB

HUB = "https://huggingface.co"
TEXT_BYTES = 64 * KIB

HeaderName = Literal[
    "content-disposition", "content-encoding", "content-type", "etag", "link", "x-error-code", "x-repo-commit"
]
"""The only headers that are kept, so that no cookie, date or signed address ever is."""
HeaderValue = Annotated[str, StringConstraints(pattern=r"^[ -~]*$", max_length=2000)]

_ADDRESS = re.compile(r"(?i)(https?)://([a-z0-9._-]+|\[[0-9a-f:.]+\])(?::([0-9]{1,5}))?([/?][!-\[\]-~]*)?")
_HUB_FILE = re.compile(rf"({re.escape(HUB)}/[^?]+?/resolve/)[^/?]+(/.+)")


def canonical_address(url: str) -> str:
    """Spell an address in one way: with a lower-case host and a path, and with no default port or fragment."""
    match = _ADDRESS.fullmatch(url.partition("#")[0]) if url.isascii() else None
    if not match or len(url) > 1900 or int(match[3] or 0) > 65535:
        raise ValueError("give an HTTP or HTTPS address of up to 1,900 ASCII characters, with no password")
    scheme, host, port, rest = match[1].lower(), match[2].lower(), match[3], match[4] or ""
    port = "" if port is None or int(port) == {"http": 80, "https": 443}[scheme] else f":{int(port)}"
    return f"{scheme}://{host}{port}/{rest.removeprefix('/')}"


def mirror_name(url: str) -> str:
    """HOST/PATH, as `wget --force-directories` saves it. A path that no folder could hold becomes a hash."""
    name = re.sub(r"^([^?]*/)(?=\?|$)", r"\1index.html", url.partition("://")[2])
    decoded = re.sub(rb"%([0-9a-fA-F]{2})", lambda match: bytes([int(match[1], 16)]), name.encode())
    try:
        return relative_path(decoded.decode())
    except ValueError:
        return f"other/{hashlib.sha256(url.encode()).hexdigest()}"


class Download(Model):
    """What a step gets when it asks for an address. The host has already followed any redirect."""

    url: Annotated[str, AfterValidator(canonical_address)]
    method: Literal["GET", "HEAD"] = optional("GET")
    """A pinned GET also answers HEAD."""
    status: int = optional(200, ge=200, lt=500)
    sha256: Hex256 | None = optional(None)
    bytes: int | None = optional(None, ge=0)
    text: str | None = optional(None, max_length=TEXT_BYTES)
    """In place of a hash, the whole reply of an API, which would be another one tomorrow."""
    headers: dict[HeaderName, HeaderValue] = optional({})

    @model_validator(mode="after")
    def _names_its_body(self) -> Self:
        has_body = self.method == "GET" and self.status == 200
        if (self.sha256 is not None) + (self.text is not None) != has_body:
            raise ValueError("a GET with status 200 has either `sha256` or `text`, and other replies neither")
        if self.sha256 and self.bytes is None:
            raise ValueError("`sha256` and `bytes` go together")
        return self

    def __hash__(self) -> int:
        return hash(self.request)

    @property
    def request(self) -> str:
        return f"{self.method} {self.url}"

    @property
    def body_text(self) -> str | None:
        """The reply's body, unless that is pinned by a hash."""
        return None if self.sha256 else self.text or ""

    @property
    def size(self) -> int | None:
        """The Content-Length that a step is told."""
        if self.text is not None:
            return len(self.text.encode())
        return self.bytes if self.status == 200 else 0

    def identity(self) -> list[Any]:
        """What a step can observe of it."""
        return [self.status, self.file.sha256, self.size, self.headers]

    @property
    def file(self) -> DataFile:
        name, text = mirror_name(self.url), self.body_text
        if text is not None:
            body = text.encode()
            return DataFile(
                name=name, sha256=hashlib.sha256(body).hexdigest(), bytes=len(body), requested=True
            )
        addresses = [self.url]
        commit, in_hub = self.headers.get("x-repo-commit", ""), _HUB_FILE.fullmatch(self.url)
        if in_hub and re.fullmatch("[0-9a-f]{40}", commit):  # a branch moves on, and its commit stays
            addresses.insert(0, f"{in_hub[1]}{commit}{in_hub[2]}")
        # A source needs a path, and an empty query asks for the same page.
        sources = (
            Source(url=f"{url}?" if url.count("/") == 3 and url[-1] == "/" else url) for url in addresses
        )
        return DataFile(
            name=name,
            sha256=self.sha256,
            bytes=self.bytes,
            sources=tuple(dict.fromkeys(sources)),
            requested=True,
        )


def download_files(downloads: Iterable[Download]) -> tuple[DataFile, ...]:
    """The bodies of some replies, as a dataset's files. A dataset needs one, if only an empty one."""
    bodies = [download.file for download in downloads]
    files: dict[str, DataFile] = {}
    for file in [file for file in bodies if file.bytes or file.sources] or bodies[:1]:
        # The same path over HTTP and over HTTPS can give different bytes.
        if files.setdefault(file.name, file).sha256 != file.sha256:
            files[f"other/{file.sha256}"] = file.replace(name=f"other/{file.sha256}")
    return tuple(files.values())


class DownloadsFile(Dossier):
    """`lockfiles/WORKLOAD.downloads.yaml`: what a workload may download, and on which terms it may be passed on."""

    downloads: tuple[Download, ...] = Field((), max_length=DOWNLOADS)

    @model_validator(mode="after")
    def _pins_each_once(self) -> Self:
        seen = set()
        for download in self.downloads:
            if download.request in seen:
                raise ValueError(f"{download.request} is pinned twice")
            seen.add(download.request)
        return self


class DownloadedDataset(Dataset):
    """A workload's pinned downloads, as the rest of the registry sees them."""

    downloads: tuple[Download, ...]

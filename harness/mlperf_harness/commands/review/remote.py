"""Get the package that a path, an HTTPS address or a Zenodo DOI names."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel, ValidationError

from mlperf_harness.commands.arguments import AnyPath, as_path
from mlperf_harness.formats import limits
from mlperf_harness.formats.errors import CheckError, InputError, MachineError
from mlperf_harness.host.addresses import shown_url
from mlperf_harness.host.console import human_bytes, progress, say
from mlperf_harness.host.hashing import sha256_file
from mlperf_harness.host.scratch import scratch
from mlperf_harness.host.variables import address_variable, is_http_address

_DOI = re.compile(r"(?i)(?:doi: ?|(?:https?://)?(?:dx\.)?doi\.org/)?(10\.\d{4,9}/\S+)")
_ZENODO_DOI = re.compile(r"(?i)10\.(5281|5072)/zenodo\.(\d+)")
_ZENODO_PAGE = re.compile(r"(https://(?:sandbox\.)?zenodo\.org)/records?/(\d+)/?([?#].*)?")
_ZENODO_SERVERS = {"5281": "https://zenodo.org", "5072": "https://sandbox.zenodo.org"}


class _Links(BaseModel):
    self: str


class _RecordFile(BaseModel):
    key: str
    size: int
    checksum: str
    links: _Links


class _Record(BaseModel):
    """What we use of Zenodo's reply to GET /api/records/ID. A restricted record lists no files."""

    doi: str = ""
    files: list[_RecordFile] = []


@contextmanager
def located(source: AnyPath, digest: str | None) -> Iterator[Path]:
    """Give a path for a result. One that was downloaded lasts as long as the block.

    With `digest`, the package's file must have that SHA-256 before anything reads it.
    """
    if digest is not None and not re.fullmatch(r"(?i)(sha256:)?[0-9a-f]{64}", digest):
        raise InputError(
            f"--digest cannot be {digest[:80]!r}.", "Give the 64 digits that `sha256sum` prints."
        )
    is_remote = isinstance(source, str) and (re.match(r"(?i)[a-z]+://", source) or _DOI.fullmatch(source))
    if not is_remote or os.path.lexists(source):
        yield _checked(as_path(source), digest)
        return
    with scratch() as work:
        path = _checked(_fetch(str(source), work), digest)
        if digest is None:
            say(
                f"{path.name} has the SHA-256 {sha256_file(path)}. Pass that as --digest to accept no other file."
            )
        yield path


def _checked(path: Path, digest: str | None) -> Path:
    if digest is None:
        return path
    if path.is_dir():
        raise InputError(f"--digest is the hash of a package's file, and {path} is a folder.")
    if (found := sha256_file(path)) != (expected := digest.lower().removeprefix("sha256:")):
        raise CheckError(
            f"{path.name} is not the expected package: its SHA-256 is {found}, and not {expected}."
        )
    return path


def _fetch(source: str, work: Path) -> Path:
    if doi := _DOI.fullmatch(source):
        if not (zenodo := _ZENODO_DOI.fullmatch(doi[1])):
            raise InputError(
                f"{doi[1]} is not one of Zenodo's DOIs.", "Give the HTTPS address of the package's file."
            )
        return _from_zenodo(_ZENODO_SERVERS[zenodo[1]], zenodo[2], work)
    if page := _ZENODO_PAGE.fullmatch(source):
        return _from_zenodo(page[1], page[2], work)
    name = unquote(urlsplit(_https(source)).path).removesuffix("/content").rpartition("/")[2]
    return _get(source, work / _file_name(name), limits.ARCHIVE_BYTES)


def _https(url: str) -> str:
    if not is_http_address(url) or urlsplit(url).scheme != "https":
        raise InputError(
            f"{shown_url(url)} is not an HTTPS address.", "Download the package yourself, and give its path."
        )
    return url


def _file_name(name: str) -> str:
    """The name goes into the reviewer's statement, and the rest of the address never does."""
    return name if re.fullmatch(r"\w[\w .+-]{0,60}", name) else "package.zip"


def _from_zenodo(server: str, number: str, work: Path) -> Path:
    """A DOI that stands for all versions is redirected to the newest."""
    address = f"{(address_variable('MLPERF_ZENODO') or server).rstrip('/')}/api/records/{number}"
    try:
        record = _Record.model_validate_json(_get(address, work / ".record", limits.JSON_BYTES).read_bytes())
    except ValidationError as error:
        raise MachineError(
            f"{shown_url(address)} did not answer with a Zenodo record.",
            "Try again, or download the package.",
        ) from error
    archives = [file for file in record.files if file.key.lower().endswith(".zip")]
    if not archives:
        held = ", ".join(file.key for file in record.files[:10]) or "no file that is open to the public"
        raise InputError(f"Zenodo's record {number} holds no package. It has {held}.")
    if archives[1:]:
        listed = "".join(f"\n  {shown_url(file.links.self)}" for file in archives[:20])
        raise InputError(
            f"Zenodo's record {number} holds several zip files:{listed}", "Give one of these addresses."
        )
    [file] = archives
    say(f"Zenodo's record {record.doi or number} holds {file.key}, {human_bytes(file.size)}.")
    path = _get(_https(file.links.self), work / _file_name(file.key), min(file.size, limits.ARCHIVE_BYTES))
    with path.open("rb") as content:
        found = "md5:" + hashlib.file_digest(content, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    if file.checksum.startswith("md5:") and found != file.checksum:
        raise MachineError(
            f"{path.name} arrived damaged: it has {found}, and Zenodo lists {file.checksum}.", "Try again."
        )
    return path


def _get(url: str, target: Path, most: int) -> Path:
    from mlperf_harness.host.download import DownloadError, RefusedError, download

    try:
        with progress(f"Fetching {shown_url(url)}") as advance:
            download(url, target, most, lambda size: advance(0, None, human_bytes(size)))
    except DownloadError as error:
        kind = InputError if isinstance(error, RefusedError) else MachineError
        raise kind(f"{shown_url(url)} could not be fetched: {error}.") from error
    return target

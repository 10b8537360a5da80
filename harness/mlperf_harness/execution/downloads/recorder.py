"""Fetch what a program asks for, and make a pin of the reply. Only the method and the address are the program's."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from mlperf_harness.containers.indexes import conda_channel, extra_indexes, pypi_index
from mlperf_harness.formats import limits
from mlperf_harness.formats.downloads import HUB, TEXT_BYTES, Download, HeaderName, mirror_name
from mlperf_harness.host.addresses import lies_below, may_hold_credential
from mlperf_harness.host.console import human_bytes, say
from mlperf_harness.host.fetch import in_mirrors
from mlperf_harness.host.hashing import copy_file, hash_file
from mlperf_harness.host.scratch import scratch
from mlperf_harness.host.store import DATA
from mlperf_harness.host.variables import address_variable

if TYPE_CHECKING:
    from mlperf_harness.host.download import Reach, Reply

Method = Literal["GET", "HEAD"]

_API = re.compile(r"https?://(api\.|[^/]+/api/)")
_PACKAGE_FILE = re.compile(r"\.(whl|conda)(\.metadata)?$|/repodata\.json")
_VERSIONS: tuple[HeaderName, ...] = ("etag", "x-repo-commit")
_ALL_TEXT_BYTES = limits.YAML_BYTES // 4


class NotPinnableError(Exception):
    """Why an address cannot be pinned, as the end of a sentence."""


@dataclass
class Recorder:
    """What the steps of one workload asked for beyond its pins."""

    mirrors: tuple[str, ...]
    is_allowed: bool
    """Until it is, addresses are only noted."""
    wanted: dict[str, None] = field(default_factory=dict)
    """The addresses that were refused only for want of permission, in order."""
    pins: dict[str, Download] = field(default_factory=dict)
    """By request."""
    was_late: bool = False
    """Whether a program gave up on a reply while the host was fetching, which it would not do in a rerun."""
    failures: dict[str, str] = field(default_factory=dict)
    """Why each request that could not be pinned failed."""

    def pin(self, method: Method, url: str, head: Download | None) -> Download:
        """Fetch an address into the cache. `head` is what HEAD gave for it: some servers name a commit only there."""
        try:
            self._require_storable(url)
            pin = self._fetch(method, url)
        except NotPinnableError as error:
            self.failures[f"{method} {url}"] = str(error)
            raise
        if head and (head.status, head.size) == (pin.status, pin.size):
            versions = {name: head.headers[name] for name in _VERSIONS if name in head.headers}
            pin = pin.replace(headers=dict(sorted((versions | pin.headers).items())))
        self.pins[pin.request] = pin
        return pin

    def _require_storable(self, url: str) -> None:
        if len(self.pins) >= limits.DOWNLOADS:
            raise NotPinnableError(f"a workload pins at most {limits.DOWNLOADS:,} downloads")
        registries = [conda_channel(), pypi_index(), *extra_indexes()]
        if _PACKAGE_FILE.search(url) or any(lies_below(url, base) for base in registries):
            raise NotPinnableError("it belongs to a package registry, so add that package to the environment")
        own = [*self.mirrors, address_variable("HF_ENDPOINT") or ""]
        if not url.startswith(f"{HUB}/") and any(
            lies_below(url, base) for base in own if base.startswith(("http://", "https://"))
        ):
            raise NotPinnableError(
                "it lies in your own mirror, so have the program ask for the original address"
            )

    def _fetch(self, method: Method, url: str) -> Download:
        from mlperf_harness.host.download import DownloadError, RefusedError, download, head

        reason = ""
        for where, reach in self._places(url):
            with scratch() as work:
                try:
                    if isinstance(where, Path):
                        return self._from_folder(method, url, where, work / "body")
                    if method == "HEAD":
                        return _without_body(method, url, head(where, reach))
                    reply = download(where, work / "body", limits.ARCHIVE_BYTES, _reporter(url), reach)
                    pin = self._with_body(url, work / "body", _kept_headers(reply, reach))
                    DATA.note_download(pin.file.sha256)
                    return pin
                except RefusedError as error:
                    # A mirror may simply lack the file. Only a copy of the hub says for certain that there is none.
                    is_final = reach == "public" or "x-error-code" in error.reply.headers[-1]
                    if is_final and error.reply.status in range(400, 500):
                        return _without_body(method, url, error.reply)
                    reason = str(error)
                except DownloadError as error:
                    reason = str(error)
        raise NotPinnableError(
            f"{reason}; to supply it, put it at DIR/{mirror_name(url)} and pass --mirror DIR"
        )

    def _places(self, url: str) -> Iterator[tuple[Path | str, "Reach"]]:
        for where in in_mirrors(mirror_name(url), self.mirrors):
            yield where, "mirror"
        yield url, "public"

    def _from_folder(self, method: Method, url: str, source: Path, body: Path) -> Download:
        if method == "HEAD":
            return Download(url=url, method=method, bytes=source.stat().st_size)
        copy_file(source, body)
        return self._with_body(url, body, {})

    def _with_body(self, url: str, body: Path, headers: dict[HeaderName, str]) -> Download:
        digest, text = hash_file(body), self._as_text(url, body, headers)
        DATA.add(body, digest)
        say(f"Pinned {url} ({human_bytes(digest.bytes)})")
        if headers.get("content-type", "").startswith("text/html"):
            say("That is a web page. If it changes, as most do, a reviewer will need your copy of it.")
        if text is not None:
            return Download(url=url, text=text, headers=headers)
        return Download(url=url, sha256=digest.sha256, bytes=digest.bytes, headers=headers)

    def _as_text(self, url: str, body: Path, headers: dict[HeaderName, str]) -> str | None:
        """An API's small reply holds such things as today's count of downloads, so no reviewer could fetch it again."""
        room = min(TEXT_BYTES, _ALL_TEXT_BYTES - sum(len(pin.text or "") for pin in self.pins.values()))
        if _API.match(url) and "json" in headers.get("content-type", "") and body.stat().st_size <= room:
            with suppress(UnicodeError):
                if not self._is_private(text := body.read_bytes().decode()):
                    return text
        return None

    def _is_private(self, text: str) -> bool:
        own = [*self.mirrors, address_variable("HF_ENDPOINT") or ""]
        hosts = [base.split("/")[2].rpartition("@")[2] for base in own if re.match("https?://", base)]
        plain = text.replace("\\u0026", "&")
        return may_hold_credential(plain) or any(host in plain for host in hosts if f"https://{host}" != HUB)


def _reporter(url: str) -> Callable[[int], None]:
    """The step already has the progress bar, so a long download gets a line from time to time."""
    last = time.monotonic()

    def report(size: int) -> None:
        nonlocal last
        if time.monotonic() - last > 10:
            last = time.monotonic()
            say(f"Fetching {url}: {human_bytes(size)}")

    return report


def _without_body(method: Method, url: str, reply: "Reply") -> Download:
    if reply.status != 200:
        kept = _kept_headers(reply, "mirror")
        codes: dict[HeaderName, str] = {name: value for name, value in kept.items() if name.startswith("x-")}
        return Download(url=url, method=method, status=reply.status, headers=codes)
    length = reply.headers[-1].get("content-length", "")
    size = int(length) if re.fullmatch(r"[0-9]{1,18}", length) else None
    return Download(url=url, method=method, bytes=size, headers=_kept_headers(reply, "mirror"))


def _kept_headers(reply: "Reply", reach: "Reach") -> dict[HeaderName, str]:
    """The hub names a file's commit and hash in its redirect, and the store that it leads to does not."""
    found = {name: reply.headers[-1].get(name, "") for name in get_args(HeaderName)}
    for hop in reversed(reply.headers):
        found["x-repo-commit"] = hop.get("x-repo-commit", found["x-repo-commit"])
        found["etag"] = hop.get("x-linked-etag", found["etag"])
    # A list's next page is the only link that a program needs.
    if reach != "public" or 'rel="next"' not in found["link"] or may_hold_credential(found["link"]):
        del found["link"]
    return {name: value for name, value in found.items() if re.fullmatch(r"[ -~]{1,2000}", value)}

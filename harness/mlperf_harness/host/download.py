"""Download one address, with retries and resumption."""

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urljoin, urlsplit

import requests
import urllib3

from mlperf_harness import __version__
from mlperf_harness.formats.downloads import HUB
from mlperf_harness.host.addresses import shown_url as shown_url
from mlperf_harness.host.console import human_bytes, say
from mlperf_harness.host.hub import ACCESS, at_endpoint, authorization
from mlperf_harness.host.network import certificates
from mlperf_harness.host.public import NotPublicError, PublicAdapter
from mlperf_harness.host.variables import seconds_variable

_ATTEMPTS = 4
_RETRY_STATUSES = (408, 416, 429, 500, 502, 503, 504)
_MOST_WAITS, _LONGEST_WAIT_SECONDS = 5, 600

Reach = Literal["anywhere", "mirror", "public"]
"""Where a download may connect: to any address, to its own server and public ones, or to public ones alone."""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: tuple[Mapping[str, str], ...]
    """Those of each redirect, and then those of the last answer."""


class DownloadError(Exception):
    """Why one address did not give its file."""


class TooLargeError(DownloadError):
    """It sent more bytes than the file can have."""


class RefusedError(DownloadError):
    """The server said no, and would do so again."""

    def __init__(self, response: requests.Response) -> None:
        super().__init__(f"it answers {response.status_code} {response.reason}")
        self.reply = _reply(response)


def is_offline(error: BaseException | None) -> bool:
    return isinstance(error, requests.ConnectionError | requests.Timeout)


class _Session(requests.Session):
    """It never uses ~/.netrc, whose `default` entry would go to any host that a package names."""

    def prepare_request(self, request: requests.Request) -> requests.PreparedRequest:
        in_address = requests.utils.get_auth_from_url(request.url)
        request.auth = in_address if any(in_address) else lambda prepared: prepared
        return super().prepare_request(request)

    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        if urlsplit(response.url)[:2] != urlsplit(prepared_request.url or "")[:2]:
            prepared_request.headers.pop("Authorization", None)

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        """Send a request with our certificates, and wait for as long as a busy server asks."""
        host, waits = urlsplit(request.url or "").hostname, 0
        if (request.url or "").startswith("https:"):
            options["verify"] = str(certificates())
        while True:
            response = super().send(request, **options)
            if (seconds := _asked_wait(response)) is None:
                return response
            response.close()
            if seconds > _LONGEST_WAIT_SECONDS or (waits := waits + 1) > _MOST_WAITS:
                raise DownloadError(
                    f"it answers {response.status_code}, and asks to try again in {seconds:.0f} s"
                )
            say(f"{host} is busy, and asks to wait for {seconds:.0f} s.")
            time.sleep(seconds)


def _asked_wait(response: requests.Response) -> float | None:
    """Hugging Face states it in the header RateLimit, and most others in Retry-After."""
    if response.status_code not in (429, 503):
        return None
    reset = re.search(r"\br=0; *t=(\d+)", response.headers.get("RateLimit", ""))
    try:
        text = response.headers.get("Retry-After", reset[1] if reset else "")
        return urllib3.Retry().parse_retry_after(text)
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return None


def patience() -> float:
    return seconds_variable("MLPERF_TIMEOUT", 30)


def session() -> requests.Session:
    client = _Session()
    client.headers["User-Agent"] = f"mlperf-edu-harness/{__version__}"
    client.hooks["response"].append(_check_redirect)
    return client


def _check_redirect(response: requests.Response, **_: object) -> None:
    if response.is_redirect:
        response.close()  # or else its body would be read whole, and decompressed
    if response.is_redirect and urlsplit(response.url).scheme == "https":
        target = urljoin(response.url, response.headers["location"])
        if urlsplit(target).scheme != "https":
            raise DownloadError(f"it redirects to {shown_url(target)}, which is not HTTPS")


def download(
    url: str, target: Path, most: int, on_bytes: Callable[[int], None], reach: Reach = "anywhere"
) -> Reply:
    """Complete `target`, whose present content is taken for the file's beginning."""

    def size() -> int:
        return target.stat().st_size if target.exists() else 0

    return _with_retries(url, reach, partial(_get, target, most, on_bytes), size)


def head(url: str, reach: Reach) -> Reply:
    return _with_retries(url, reach, _head, lambda: 0)


def _with_retries(
    url: str, reach: Reach, attempt: Callable[[requests.Session, str], Reply], size: Callable[[], int]
) -> Reply:
    """An attempt that got further than any before it starts the count of failures anew."""
    failures, furthest, moved = 0, 0, at_endpoint(url)
    with session() as client:
        if reach == "anywhere":  # a program that could use the token could read all that its user can
            client.headers.update(authorization(url))
        else:
            client.adapters.clear()
            client.mount("http", PublicAdapter(moved or (url if reach == "mirror" else None)))
        while True:
            try:
                return attempt(client, moved or url)
            except RefusedError as error:
                if reach == "anywhere" and url.startswith(HUB) and error.reply.status in (401, 403):
                    error.args = (f"{error}. {ACCESS.removesuffix('.')}",)
                raise
            except NotPublicError as error:
                hint = " (to use your own network's copy, set HF_ENDPOINT)" if url.startswith(HUB) else ""
                raise DownloadError(f"{error}{hint}") from error
            except (requests.RequestException, urllib3.exceptions.HTTPError, ValueError) as error:
                failures, furthest = (1 if size() > furthest else failures + 1), max(size(), furthest)
                if failures == _ATTEMPTS:
                    raise DownloadError(explain(error)) from error
                time.sleep(0.2 * 2 ** (failures - 1))


def _reply(response: requests.Response) -> Reply:
    return Reply(response.status_code, tuple(hop.headers for hop in (*response.history, response)))


def _accepted(response: requests.Response) -> Reply:
    if response.status_code in _RETRY_STATUSES:
        response.raise_for_status()
    if response.status_code not in (200, 206):
        raise RefusedError(response)
    return _reply(response)


def _head(client: requests.Session, url: str) -> Reply:
    headers = {"Accept-Encoding": "identity"}
    return _accepted(client.head(url, headers=headers, allow_redirects=True, timeout=patience()))


def _get(
    target: Path, most: int, on_bytes: Callable[[int], None], client: requests.Session, url: str
) -> Reply:
    size = target.stat().st_size if target.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={size}-"} if size else {})
    with client.get(url, headers=headers, stream=True, timeout=patience()) as response:
        if response.status_code == 416:
            target.unlink(missing_ok=True)
        reply = _accepted(response)
        size = size if response.status_code == 206 else 0
        with target.open("ab" if size else "wb") as file:
            # Undecoded, since some servers label a .gz file as gzip-encoded.
            while chunk := response.raw.read1(2**20):
                if (size := size + len(chunk)) > most:
                    target.unlink()
                    raise TooLargeError(f"it sends more than the expected {human_bytes(most)}")
                file.write(chunk)
                on_bytes(size)
    return reply


def explain(error: Exception) -> str:
    if isinstance(error, DownloadError):
        return str(error)
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"it answers {error.response.status_code} {error.response.reason}"
    if isinstance(error, requests.Timeout | urllib3.exceptions.TimeoutError):
        return f"it stalled for {patience():g} s (MLPERF_TIMEOUT sets how long to wait)"
    if isinstance(error, requests.exceptions.SSLError):
        if "certificate has expired" in str(error):
            return "its TLS certificate has expired"
        return "its TLS certificate could not be verified (SSL_CERT_FILE names a further authority)"
    if isinstance(error, requests.exceptions.ProxyError):
        if "failed: 407" in str(error):
            return "your proxy asks for a password (write USER:PASSWORD@ before its host in https_proxy)"
        if refusal := re.search(r"Tunnel connection failed: (\d{3})", str(error)):
            return f"your proxy answers {refusal[1]} for it"
        return "it cannot be reached through your proxy"
    if isinstance(error, requests.exceptions.InvalidSchema) and "SOCKS" in str(error):
        return "your proxy speaks SOCKS, which needs `pip install pysocks`"
    if isinstance(error, urllib3.exceptions.ProtocolError):
        return "the transfer was truncated"
    if isinstance(error, requests.ConnectionError):
        return "it cannot be reached"
    return f"the request failed ({type(error).__name__})"

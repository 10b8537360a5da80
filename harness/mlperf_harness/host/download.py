"""Download one address, with retries and resumption."""

import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import requests
import urllib3

from mlperf_harness import __version__
from mlperf_harness.host.addresses import shown_url as shown_url
from mlperf_harness.host.console import human_bytes
from mlperf_harness.host.variables import seconds_variable

_ATTEMPTS = 4
_RETRY_STATUSES = (408, 416, 429, 500, 502, 503, 504)


class DownloadError(Exception):
    """Why one address did not give its file."""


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


def download(url: str, target: Path, most: int, on_bytes: Callable[[int], None]) -> None:
    """Complete `target`, whose present content is taken for the file's beginning."""
    failures, furthest = 0, 0
    with session() as client:
        while True:
            try:
                return _attempt(client, url, target, most, on_bytes)
            except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
                size = target.stat().st_size if target.exists() else 0
                failures, furthest = (1 if size > furthest else failures + 1), max(size, furthest)
                if failures == _ATTEMPTS:
                    raise DownloadError(explain(error)) from error
                time.sleep(0.2 * 2 ** (failures - 1))


def _attempt(
    client: requests.Session, url: str, target: Path, most: int, on_bytes: Callable[[int], None]
) -> None:
    size = target.stat().st_size if target.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={size}-"} if size else {})
    with client.get(url, headers=headers, stream=True, timeout=patience()) as response:
        if response.status_code == 416:
            target.unlink(missing_ok=True)
        if response.status_code in _RETRY_STATUSES:
            response.raise_for_status()
        if response.status_code not in (200, 206):
            raise DownloadError(f"it answers {response.status_code} {response.reason}")
        size = size if response.status_code == 206 else 0
        with target.open("ab" if size else "wb") as file:
            # Undecoded, since some servers label a .gz file as gzip-encoded.
            while chunk := response.raw.read1(2**20):
                if (size := size + len(chunk)) > most:
                    target.unlink()
                    raise DownloadError(f"it sends more than the expected {human_bytes(most)}")
                file.write(chunk)
                on_bytes(size)


def explain(error: Exception) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"it answers {error.response.status_code} {error.response.reason}"
    if isinstance(error, requests.Timeout | urllib3.exceptions.TimeoutError):
        return f"it stalled for {patience():g} s (MLPERF_TIMEOUT sets how long to wait)"
    if isinstance(error, requests.exceptions.SSLError):
        return "its TLS certificate could not be verified"
    if isinstance(error, urllib3.exceptions.ProtocolError):
        return "the transfer was truncated"
    if isinstance(error, requests.ConnectionError):
        return "it cannot be reached"
    return f"the request failed ({type(error).__name__})"

"""Connect only to public addresses, for a download whose address a program chose."""

import socket
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3 import HTTPConnectionPool, HTTPSConnectionPool
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import NewConnectionError

from mlperf_harness.host.addresses import origin_of, why_not_public


class NotPublicError(Exception):
    """An address leads into this machine's own network, and was not contacted."""


def look_up(host: str) -> list[str]:
    """A name's IP addresses, or none if it has none here. No resolver is asked about `.invalid` (RFC 6761)."""
    if host.rstrip(".").endswith(".invalid"):
        return []
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


def _require_public(host: str, resolved: Sequence[str]) -> None:
    if reason := why_not_public(host, resolved):
        raise NotPublicError(reason)


class _Connection(HTTPConnection):
    def _new_conn(self) -> socket.socket:
        """Connect to the very addresses that were checked, since a second look-up could give others."""
        if resolved := look_up(self.host):
            _require_public(self.host, resolved)
        timeout = self.timeout if isinstance(self.timeout, int | float) else None
        for address in resolved:
            try:
                return socket.create_connection((address, self.port), timeout)
            except OSError:
                continue
        raise NewConnectionError(self, f"{self.host} cannot be reached")


class _SecureConnection(_Connection, HTTPSConnection):
    pass


class _Pool(HTTPConnectionPool):
    ConnectionCls = _Connection


class _SecurePool(HTTPSConnectionPool):
    ConnectionCls = _SecureConnection


class PublicAdapter(HTTPAdapter):
    """Each request passes through here, and so does each redirect. `own` is a server that the user named."""

    def __init__(self, own: str | None) -> None:
        super().__init__()
        self.poolmanager.pool_classes_by_scheme = {"http": _Pool, "https": _SecurePool}
        self._own, self._unguarded = own and origin_of(own), HTTPAdapter()

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        url = request.url or ""
        if origin_of(url) == self._own:
            return self._unguarded.send(request, *args, **options)
        if requests.utils.select_proxy(url, options.get("proxies")):  # the user's proxy makes the connection
            host = urlsplit(url).hostname or ""
            _require_public(host, look_up(host))
        return super().send(request, *args, **options)

    def close(self) -> None:
        self._unguarded.close()
        super().close()

"""Dask runs whatever its peers send, so a cluster must be on loopback or behind mutual TLS."""

import ipaddress
import socket
from pathlib import Path

import yaml
from distributed import Security
from distributed.comm.addressing import get_address_host, parse_address

from mlperf_harness.formats.errors import InputError

_ENCRYPTED = ("tls", "wss")
_REMEDY = (
    "Run `mlperf key cluster`, set DASK_CONFIG to its file on every machine, start the scheduler and workers again,"
    " and use the tls:// address. For one machine alone, start the scheduler with --host 127.0.0.1."
)


def require_closed(address: str, who: str) -> None:
    """Refuse an address that strangers could reach. Under TLS, Dask demands a certificate of both ends."""
    if parse_address(address)[0] not in (*_ENCRYPTED, "inproc") and not _is_loopback(
        get_address_host(address)
    ):
        raise InputError(
            f"{who} at {address} is neither on loopback nor behind mutual TLS, so anyone who can reach it"
            " could run code on the workers and on this machine.",
            _REMEDY,
        )


def require_certificate(address: str) -> None:
    if (
        parse_address(address)[0] in _ENCRYPTED
        and not Security().get_connection_args("client")["ssl_context"]
    ):
        raise InputError(f"Dask's configuration names no certificate with which to reach {address}.", _REMEDY)


def _is_loopback(host: str) -> bool:
    """Only by number, or as `localhost`: what another name stands for can change between two look-ups."""
    try:
        numbers = [found[4][0] for found in socket.getaddrinfo(host, None)] if host == "localhost" else [host]
        return all(ipaddress.ip_address(number).is_loopback for number in numbers)
    except (ValueError, OSError):
        return False


def write_configuration(path: Path) -> None:
    """Write a Dask configuration that holds a new certificate and its key, readable only by this user.

    Every peer can run code on every other, so all roles share one certificate. No web page is served.
    """
    pair = Security.temporary().get_tls_config_for_role("client")
    roles = {role: {"cert": pair["cert"], "key": pair["key"]} for role in ("scheduler", "worker", "client")}
    comm = {"default-scheme": "tls", "require-encryption": True, "tls": {"ca-file": pair["ca_file"], **roles}}
    no_pages: dict[str, object] = {"http": {"routes": []}}
    text = yaml.safe_dump(
        {"distributed": {"comm": comm, "scheduler": no_pages, "worker": no_pages}}, width=2**16
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600, exist_ok=False)
    path.write_text(text)


def is_configuration(path: Path) -> bool:
    return path.is_file() and b"BEGIN CERTIFICATE" in path.read_bytes()

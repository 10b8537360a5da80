"""Judge an address without using it: the credentials that it holds, and whether it is public."""

import ipaddress
import re
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

TOKEN_PARAMETER = (
    r"[?&;](?i:(?:[a-z]+[_-]?)?token|api[_-]?key|access[_-]?key|auth|password|(?:client_)?secret"
    r"|sig|(?:x-amz-|x-goog-)?signature|x-amz-security-token)="
)
"""What comes before a token in a query. Both `re` and RE2 read this pattern."""


def holds_token(address: str) -> bool:
    return re.search(rf"{TOKEN_PARAMETER}[^&#]", address) is not None


def may_hold_credential(address: str) -> bool:
    """Stricter than `holds_token`, for an address that no author wrote down and could vouch for."""
    long_value = r"[?&;](?i:key|jwt|hmac|code|[\w-]*credential|session[_-]?id)=[^&#]{20}"
    return holds_token(address) or bool(re.search(rf"^[^/]*//[^/]*@|{long_value}|eyJ[\w-]+\.eyJ", address))


def shown_url(address: str) -> str:
    """The address as a message may show it: without its user name, password and tokens."""
    return re.sub(rf"({TOKEN_PARAMETER})[^&#\s]+", r"\1...", re.sub(r"(?<=//)[^/]*@", "", address))


_LOCAL_NAME = re.compile(r"[^.]*|.*\.(localhost|local|localdomain|internal|intranet|lan|home|corp|arpa|test)")
_IPV6_UNICAST, _NAT64 = ipaddress.IPv6Network("2000::/3"), ipaddress.IPv6Network("64:ff9b::/96")
# Older Pythons call the first block global. The second is Azure's address for its own platform services.
_NOT_PUBLIC = (ipaddress.ip_network("192.0.0.0/24"), ipaddress.ip_network("168.63.129.16/32"))


def is_public(address: str) -> bool:
    """Whether an IP address belongs to the internet at large. An IPv4 address inside an IPv6 one decides."""
    number = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(number, ipaddress.IPv6Address):
        inner = ipaddress.IPv4Address(number.packed[-4:]) if number in _NAT64 else None
        if inner := inner or number.ipv4_mapped or number.sixtofour:
            return is_public(str(inner))
        return number in _IPV6_UNICAST and number.is_global
    return number.is_global and not number.is_multicast and not any(number in block for block in _NOT_PUBLIC)


def why_not_public(host: str, resolved: Sequence[str]) -> str | None:
    """Say why a program may not have the host fetch from `host`, or return None if it may.

    `resolved` holds the addresses of the name, all of which must be public. It is empty behind a proxy that
    alone can look names up, and the name must then look like one on the internet.
    """
    if not all(map(is_public, resolved)):
        return f"{host} is not a public address"
    name = host.lower().rstrip(".")
    if not resolved and (_LOCAL_NAME.fullmatch(name) or not re.fullmatch(r".*\.[a-z][a-z0-9-]+", name)):
        return f"{host} is not a public name"
    return None


def origin_of(address: str) -> tuple[str, str | None, int]:
    parts = urlsplit(address)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def lies_below(address: str, base: str) -> bool:
    folder = urlsplit(base).path.rstrip("/")
    return origin_of(address) == origin_of(base) and f"{urlsplit(address).path}/".startswith(f"{folder}/")


def with_password_of(page: str, link: str) -> str:
    """A link with the user name and password of the page that it is on, if both are on one server."""
    with suppress(ValueError):  # the link is malformed, which its download will say
        if "@" not in urlsplit(link).netloc and origin_of(link) == origin_of(page):
            return urlsplit(link)._replace(netloc=urlsplit(page).netloc).geturl()
    return link

"""The credentials that an address can hold: a password before its host, or a token in its query."""

import re

TOKEN_PARAMETER = (
    r"[?&;](?i:(?:[a-z]+[_-]?)?token|api[_-]?key|access[_-]?key|auth|password|(?:client_)?secret"
    r"|sig|(?:x-amz-|x-goog-)?signature|x-amz-security-token)="
)
"""What comes before a token in a query. Both `re` and RE2 read this pattern."""


def holds_token(address: str) -> bool:
    return re.search(rf"{TOKEN_PARAMETER}[^&#]", address) is not None


def shown_url(address: str) -> str:
    """The address as a message may show it: without its user name, password and tokens."""
    return re.sub(rf"({TOKEN_PARAMETER})[^&#\s]+", r"\1...", re.sub(r"(?<=//)[^/]*@", "", address))

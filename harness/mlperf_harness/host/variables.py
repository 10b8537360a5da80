"""Read environment variables, so that a bad value gets an error that names its variable."""

import os
import re
from typing import Literal, get_args
from urllib.parse import urlsplit

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.workloads import EngineKind

EngineName = Literal["auto", EngineKind]

_DURATION = re.compile(r"([0-9]{1,9}(?:\.[0-9]*)?|\.[0-9]+) ?([smhd]?)")
_SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_LONGEST_SECONDS = 10**6


def engine_variable() -> str:
    if (name := os.environ.get("MLPERF_ENGINE") or "auto") not in get_args(EngineName):
        raise InputError(
            f"MLPERF_ENGINE cannot be {name[:80]!r}.", f"It is one of: {', '.join(get_args(EngineName))}."
        )
    return name


def seconds_in(text: str) -> float | None:
    """Read a time that is written like 30, 30s, 2m, 1.5h or 7d."""
    match = _DURATION.fullmatch(text.strip())
    return float(match[1]) * _SECONDS_IN[match[2]] if match else None


def seconds_variable(name: str, default: float, *, may_be_zero: bool = False) -> float:
    if not (text := os.environ.get(name, "").strip()):
        return default
    seconds = seconds_in(text)
    if seconds is not None and (seconds > 0 or may_be_zero) and seconds <= _LONGEST_SECONDS:
        return seconds
    least = "from 0" if may_be_zero else "above 0 and"
    raise InputError(
        f"{name} cannot be {text[:80]!r}.",
        f"Give a time {least} up to {_LONGEST_SECONDS:,} seconds, written like 30, 30s or 2m.",
    )


def is_http_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
        _ = parts.port, (parts.hostname or "").encode("idna")  # each raises ValueError if it is malformed
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname)


def address_variable(name: str) -> str | None:
    text = os.environ.get(name, "").strip()
    return _address(name, text) if text else None


def address_list_variable(name: str) -> list[str]:
    """Read a variable that holds addresses, with spaces between them."""
    return [_address(name, text) for text in os.environ.get(name, "").split()]


def _address(name: str, text: str) -> str:
    """The error does not repeat the value, which may hold a password."""
    if not is_http_address(text):
        raise InputError(
            f"{name} does not hold an HTTP address.", "Write it like https://HOST/PATH, or unset it."
        )
    return text

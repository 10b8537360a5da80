"""Single values out of other people's documents. What is absent or of the wrong kind is None, never 0."""

import math
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from decimal import MAX_PREC, Context, Decimal
from fractions import Fraction
from functools import lru_cache, reduce
from typing import Any

Setting = bool | int | float | str | None
Settings = Mapping[str, Setting]
"""By dotted key, such as `reader.batch_size`."""

_LARGEST = 2**63
_UNROUNDED = Context(prec=MAX_PREC)
_FLAGS = {"true": True, "false": False}
_LEAF_NAME = re.compile(r"[0-9]{8}_[0-9]{6}")
_NUMERAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def at(document: Any, *keys: str) -> Any:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def number(value: Any) -> float | None:
    """A finite number of zero or more, also from text: metadata keeps overrides as they were typed."""
    if value is None:
        return None
    if isinstance(value, str) and len(value) < 50 and _NUMERAL.fullmatch(value.strip()):
        value = float(value)
    return value if type(value) in (int, float) and 0 <= value < _LARGEST else None


@lru_cache(maxsize=64)  # every run of a model has the same record length
def exact(*terms: float) -> Fraction:
    """The sum of the decimals that were written: 114660.07, and not the float nearest to it."""
    return Fraction(reduce(_UNROUNDED.add, map(Decimal, map(repr, terms)), Decimal()))


def whole(value: Any) -> int | None:
    found = number(value)
    return int(found) if found is not None and found == int(found) else None


def count(value: Any) -> int | None:
    """A whole number of one or more."""
    return whole(value) or None


def text(value: Any) -> str | None:
    """A value as text that is safe to print, or None if it is empty or not a string.

    JSON strings and file names can hold lone surrogates, which no output format can.
    """
    if not (isinstance(value, str) and value):
        return None
    return value if value.isascii() else value.encode(errors="backslashreplace").decode()


def word(value: Any) -> str | None:
    """A name, in which letter case means nothing."""
    return (text(value) or "").strip().lower()[:200] or None


def moment(value: Any) -> datetime | None:
    """Parse an ISO time, or return None. A time without a zone is taken as UTC."""
    if not isinstance(value, str):
        return None
    try:
        found = datetime.fromisoformat(value)
    except ValueError:
        return None
    return found if found.tzinfo else found.replace(tzinfo=UTC)


def leaf_time(name: str) -> datetime | None:
    """The time in a folder name of the form `YYYYMMDD_HHMMSS`, which the rules call a leaf."""
    return moment(name.replace("_", "T")) if _LEAF_NAME.fullmatch(name) else None


def flag(value: Any) -> bool | None:
    return found if isinstance(found := setting(value), bool) else None


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def setting(value: Any) -> Setting:
    """A value in the one form in which it is compared: `"5"`, `5.0` and `5` are all 5."""
    if isinstance(value, str):
        bare = value.strip().lower()
        if bare in _FLAGS:
            return _FLAGS[bare]
        if len(bare) >= 50 or not _NUMERAL.fullmatch(bare):
            return text(value) or ""
        value = float(bare)
    if isinstance(value, float):
        return int(value) if value.is_integer() else value if math.isfinite(value) else str(value)
    return value if value is None or isinstance(value, int) else f"{value!a:.200}"


def settings_of(document: Any, prefix: str = "") -> dict[str, Setting]:
    """A nested document under dotted keys."""
    found: dict[str, Setting] = {}
    for key, value in document.items() if isinstance(document, dict) else ():
        name = prefix + (text(key) or "")
        if isinstance(value, dict) and len(name) < 200:
            found |= settings_of(value, f"{name}.")
        else:
            found[name] = setting(value)
    return found


def spelled(value: Setting) -> str:
    """A setting as a message shows it."""
    return "not set" if value is None else str(value).lower() if isinstance(value, bool) else f"{value!s:.80}"


def listed(names: Iterable[str], most: int = 6) -> str:
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most:,} more" if len(every) > most else "")

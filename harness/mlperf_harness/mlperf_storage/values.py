"""Single values out of other people's documents. What is absent or of the wrong kind is None, never 0."""

import re
from datetime import UTC, datetime
from decimal import MAX_PREC, Context, Decimal
from fractions import Fraction
from functools import reduce
from typing import Any

_LARGEST = 2**63
_UNROUNDED = Context(prec=MAX_PREC)
_NUMERAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def at(document: Any, *keys: str) -> Any:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def number(value: Any) -> float | None:
    """A finite number of zero or more, also from text: metadata keeps overrides as they were typed."""
    if isinstance(value, str) and len(value) < 50 and _NUMERAL.fullmatch(value.strip()):
        value = float(value)
    return value if type(value) in (int, float) and 0 <= value < _LARGEST else None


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
    """JSON strings and file names can hold lone surrogates, which no output format can."""
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) and value else None


def word(value: Any) -> str | None:
    """A name, in which letter case means nothing."""
    return (text(value) or "").strip().lower()[:200] or None


def moment(value: Any) -> datetime | None:
    """Times without a zone are all taken to be in one."""
    try:
        found = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return None
    return found if found.tzinfo else found.replace(tzinfo=UTC)

"""Which outputs belong together by their names, when a name holds the time at which its run began."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from mlperf_harness.formats.measures import Metric

_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_YEAR, _MONTH, _DAY = r"20\d\d", "(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_NAMED = f"(?:{'|'.join(f'{month}|{month[:3]}' for month in _MONTHS)})"
_WEEKDAY = "(?<![A-Za-z])(?:(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|Mon|Tue|Wed|Thu|Fri|Sat|Sun)[-_ ]"
_HOUR, _SIXTY = r"(?:[01]\d|2[0-3])", r"[0-5]\d"
_CLOCK = "|".join(
    [*(f"{_HOUR}{mark}{_SIXTY}{mark}{_SIXTY}" for mark in "-_:"), f"{_HOUR}h[-_]?{_SIXTY}m[-_]?{_SIXTY}s?"]
)
_DATE = "|".join(
    [
        *(f"{_YEAR}{mark}{_MONTH}{mark}{_DAY}" for mark in ("-", "_", r"\.", "/", "")),
        *(
            f"(?:{_DAY}{mark}{_MONTH}|{_MONTH}{mark}{_DAY}){mark}{_YEAR}"
            for mark in ("-", "_", r"\.")  # the day first, or the month
        ),
        f"{_YEAR}[-_]?{_NAMED}[-_]?{_DAY}",
        f"(?:{_WEEKDAY})?{_DAY}[-_ ]?{_NAMED}[-_ ]?{_YEAR}",
        rf"{_WEEKDAY}{_NAMED}[-_ ]{{1,2}}\d\d?[-_ ](?:{_CLOCK})[-_ ]{_YEAR}",  # as ctime() writes it
        f"(?<![A-Za-z]){_NAMED}[-_]?{_DAY}(?:[-_]{_YEAR})?",  # as TensorBoard names a run
    ]
)
# After a hyphen or an underscore, a short or round number is more likely a step than part of a second.
_FRACTION = r"(?:[.,]\d{3,9}|[-_]?\d{3}(?!000)\d{3})?"
# These forms could be any number, and count only straight after a date.
_SHORT_CLOCK = (
    rf"(?:{_HOUR}{_SIXTY}{_SIXTY}|{_HOUR}\.{_SIXTY}\.{_SIXTY}){_FRACTION}|(?!\d000){_HOUR}[-_:h]?{_SIXTY}"
)
_HALF_OF_DAY = "(?:[-_ ]?[AP]M(?![A-Za-z]))?"
# These dates could be any numbers too, and count only straight before a time of day that is not round.
_SHORT_YEAR, _DIGITS_CLOCK = r"(?:1[4-9]|[2-4]\d)", rf"(?!\d{{3}}000){_HOUR}{_SIXTY}{_SIXTY}"
_SHORT_STAMP = "|".join(
    [
        rf"(?:{_SHORT_YEAR}{_MONTH}{_DAY}|{_YEAR}[-_]{_MONTH}{_DAY}|(?:{_DAY}{_MONTH}|{_MONTH}{_DAY}){_YEAR})"
        rf"(?:[-_T]?{_DIGITS_CLOCK}|[-_T](?:{_CLOCK}|(?!\d000){_HOUR}{_SIXTY}))",
        *(f"(?:{_SHORT_YEAR}{mark})?{_MONTH}{mark}{_DAY}[-_T ](?:{_CLOCK})" for mark in "-_"),
        f"{_MONTH}{_DAY}[-_](?:{_DIGITS_CLOCK}|{_CLOCK})",
        f"{_SHORT_YEAR}-{_MONTH}-{_DAY}[-_]{_HOUR}[-:]{_SIXTY}",
        f"{_MONTH}-{_DAY}_{_HOUR}[-:]{_SIXTY}",
    ]
)
# From 2014 to 2049, in seconds to nanoseconds. A round one, such as 2000000000, counts something else.
_EPOCH = r"(?:1[4-9]|2[0-4])\d{3}(?!00000)\d{5}(?:\.\d{3,9}|(?:\d{3}){0,3})"
# Compiling this takes long, and most commands never need it.
_STAMP = (
    rf"(?<!\d)(?<!\d\.)(?:(?:{_DATE})"
    rf"(?:[-_T /]{{0,2}}(?:(?:{_CLOCK}){_FRACTION}|{_SHORT_CLOCK}){_HALF_OF_DAY})?"
    rf"|(?P<bare>{_SHORT_STAMP}|{_CLOCK}){_FRACTION}|{_EPOCH})(?!\d)"
)
_COUNTER = re.compile(
    r"(?:(?:seed|step|iter|iteration|token|sample|episode|frame|fold|trial|layer|size)s?|random_state"
    r"|(?<![a-z])(?:s|n|rng))[-_=:. /]?\Z",
    re.IGNORECASE,
)
"""A word that says that the number after it is no time, whatever it looks like."""


def _split(name: str) -> tuple[tuple[str, ...], list[str]]:
    """The parts of a name around its dates and times, and those dates and times."""
    parts, stamps, end = [], [], 0
    for found in re.finditer(_STAMP, name, re.ASCII):
        is_number = found[0].replace(".", "").isdecimal() or found["bare"]
        if not (is_number and _COUNTER.search(name, max(found.start() - 20, 0), found.start())):
            parts.append(name[end : found.start()])
            stamps.append(found[0])
            end = found.end()
    return (*parts, name[end:]), stamps


def wildcard_for(name: str) -> str:
    """A name with `*` in place of each date or time in it."""
    return "*".join(_split(name)[0])


def _in_time(stamp: str) -> str:
    """A key that sorts stamps of one form by time. With the year last, the day is taken to come first."""
    for number, month in enumerate(_MONTHS, 1):
        stamp = stamp.replace(month, f"{number:02}").replace(month[:3], f"{number:02}")
    stamp = re.sub(_WEEKDAY, "", stamp).replace("  ", " 0")
    stamp = re.sub(
        r"(?:12|(\d\d))((?:[-_:.]?\d\d){2})[-_ ]?([AP])M$", lambda t: t[3] + (t[1] or "00") + t[2], stamp
    )
    return re.sub(rf"^(\d\d)[-_.](\d\d)[-_.]({_YEAR})", r"\3\2\1", stamp)


def _by_form(names: Iterable[str]) -> dict[tuple[str, ...], list[str]]:
    groups = defaultdict(list)
    for name in names:
        parts, stamps = _split(name)
        groups[parts].append(([_in_time(stamp) for stamp in stamps], name))
    return {parts: [name for _, name in sorted(group)] for parts, group in groups.items()}


def pair_names(first: Collection[str], second: Collection[str]) -> dict[str, str]:
    """Give each name of the first that has a partner in the second that partner.

    Equal names are partners. Those left over are paired in order, if they differ only in dates and times and both
    sides have as many of that form.
    """
    partners = {name: name for name in first if name in second}
    theirs, ours = (_by_form(name for name in side if name not in partners) for side in (first, second))
    for form, names in theirs.items():
        if len(names) == len(ours.get(form, ())):
            partners.update(zip(names, ours[form], strict=True))
    return partners


def is_wildcard(pattern: str) -> bool:
    return not set(pattern).isdisjoint("*?[")


def files_named(pattern: str | None, names: Collection[str]) -> list[str]:
    """The outputs that a metric's `file` names: the one of that very name, or else those that it matches."""
    if pattern is None:
        return []
    if pattern in names:
        return [pattern]
    return sorted(name for name in names if fnmatchcase(name, pattern))


def scored_files(metrics: Iterable[Metric], names: Collection[str]) -> list[str]:
    """The outputs, among these, that the metrics are read from."""
    patterns = (pattern for metric in metrics for pattern in (metric.file, metric.against))
    return list(dict.fromkeys(name for pattern in patterns for name in files_named(pattern, names)))

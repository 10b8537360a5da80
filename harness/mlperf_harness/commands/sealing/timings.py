"""Tell timings from results, in names, tables, JSON and printed text."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlperf_harness.formats.report import Report
from mlperf_harness.results.derived import LARGEST_TIMED, parse_document, parse_table

_TIMING = re.compile(
    r"\b(elapsed|runtime|wall(time|clock)?|took|latency|timings?|seconds|m?secs?|ms|throughput|[fsq]ps|mfu|speedup"
    r"|per s|(fit|score|train(ing)?|test|eval|epoch|step|iter|inference|total|cpu|run) (time|duration)s?)\b"
)
_DOUBTFUL = re.compile(
    r"\b(times?|duration|timestamp|date(time)?|speed|dt|minutes|started|finished|created)\b"
)
"""A simulation or a dataset may have a `time` too."""
_RATE = re.compile(r"\b(throughput|[fsq]ps|mfu|speed(up)?|per s(ec(ond)?)?)\b")
_DAY_SECONDS = 86_400

_DATE = r"\d\d\d\d-\d\d-\d\d(?=[ T]\d)"
_CLOCK = r"\d+:\d\d:\d\d([.,]\d+)?|\d\d:\d\d<[\d:?]+"
_WITH_UNIT = r" *\b\d[\d.]* ?([mnuµμ]?s\b(/\w+)?|(secs?|seconds?|mins?|minutes?)\b|\w+/(s|sec)\b)"
_LABELLED = (
    r"(?i:(?<![a-z])((run|wall)?time|elapsed|took|duration|eta|dt|speed|throughput|[fs]ps)\b[ a-z()]*[:=]? *)"
    r"\d[\d.e-]*( +\d[\d.e-]*)* *"
)
_REDRAWN = r"^.*\r(?!$)"  # the earlier states of a progress bar
_ADDRESS = r" at 0x[0-9a-f]+"  # Python's way to name an object, which changes as timings do
_TEXT_PATTERNS = (_REDRAWN, _DATE, _CLOCK, _WITH_UNIT, _LABELLED, _ADDRESS)
"""They hold no counted repeat, which a recipe would refuse."""


def words_of(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"/s(ec)?$", " per s", name))
    return re.findall(r"[a-z]+\d*|\d+", spaced.lower())


def is_rate(name: str) -> bool:
    return bool(_RATE.search(" ".join(words_of(name))))


def names_timing(name: str, *, reads_clock: bool = True) -> bool:
    words = " ".join(words_of(name))
    return bool(_TIMING.search(words) or (reads_clock and _DOUBTFUL.search(words)))


def text_pattern(text: str) -> str:
    """A regular expression for the kinds of timing that a text holds. It is empty if there are none."""
    return "|".join(pattern for pattern in _TEXT_PATTERNS if re.search(pattern, text, re.MULTILINE))


@dataclass(frozen=True)
class Timings:
    """Finds the timings in one run's outputs. A name alone does not make one: its value must fit the run too."""

    report: Report
    reads_clock: bool
    """Whether the author's code does. If not, a plain `time` is taken for a result."""

    def names_in(self, path: Path) -> list[str]:
        """The keys, columns or labelled rows of a JSON file or a table that hold timings."""
        rows = read_table(path)
        values = [
            *_named_values(read_document(path)),
            *((name.strip(), cell) for row in rows[1:200] for name, cell in zip(rows[0], row, strict=False)),
            *((row[0].strip(), row[1]) for row in rows[1:200] if len(row) == 2),
        ]
        doubtful = {name for name in dict(values) if names_timing(name, reads_clock=self.reads_clock)}
        fits: dict[str, bool] = {}
        for name, value in values:
            if name in doubtful and value not in ("", None):
                fits[name] = fits.get(name, True) and self._could_be_measured(name, value)
        return [name for name, does_fit in fits.items() if does_fit]

    def pattern_for(self, path: Path) -> str:
        """What a workload's `timings` would say of a file. It is empty if the file holds none."""
        if path.suffix == ".ipynb":
            return text_pattern("\n".join(_shown_texts(read_document(path))))
        if path.suffix in (".txt", ".md", ".yaml", ".yml", ".out"):
            text = read_small(path) if self.reads_clock else ""
            # Generated prose may speak of "5 minutes". A measurement has a fraction, or today's date.
            found = (match[0] for match in re.finditer(f"{_WITH_UNIT}|{_LABELLED}", text))
            is_timed = any(re.search(r"\d\.\d", match) for match in found) or self._is_today(text)
            return text_pattern(text) if is_timed else ""
        return "|".join(re.sub(r"[^\w /-]", r"\\\g<0>", name) for name in self.names_in(path))

    def _is_today(self, text: str) -> bool:
        return any(
            self.report.started.strftime(form) in text for form in ("%Y-%m-%d", "%Y%m%d", "%b %e", "%Y/%m/%d")
        )

    def _could_be_measured(self, name: str, value: Any) -> bool:
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            return isinstance(value, str) and (
                self._is_today(value) or bool(re.match(f"{_WITH_UNIT}|{_CLOCK}", value))
            )
        started, longest = self.report.started.timestamp(), self.report.performance.seconds + 1
        if any(abs(number / unit - started) < longest + _DAY_SECONDS for unit in (1, 1e3, 1e6, 1e9)):
            return True
        if is_rate(name):
            return True
        is_fine = not number.is_integer() or bool({"ms", "msec", "us", "ns"} & {*words_of(name)})
        return 0 <= number <= longest * (1e9 if "ns" in words_of(name) else 1000 if is_fine else 1)


def _named_values(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each plain value, under every key that leads to it."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _named_values(item, key)
            if name and not isinstance(item, dict | list):
                yield name, item
    elif isinstance(value, list):
        for item in value[:200]:
            yield from _named_values(item, name)
    else:
        yield name, value


def _shown_texts(notebook: Any) -> Iterator[str]:
    with suppress(LookupError, TypeError, AttributeError):
        for output in (output for cell in notebook["cells"] for output in cell.get("outputs", ())):
            yield "".join(output.get("text") or output.get("data", {}).get("text/plain", ""))


def read_small(path: Path) -> str:
    """The text of an output, or nothing if it is too large to be searched."""
    return path.read_bytes().decode(errors="replace") if path.stat().st_size <= LARGEST_TIMED else ""


def read_document(path: Path) -> Any:
    if path.suffix in (".json", ".jsonl", ".ipynb"):
        with suppress(ValueError, RecursionError):
            return parse_document(path.name, read_small(path))
    return None


def read_table(path: Path) -> list[list[str]]:
    if path.suffix in (".csv", ".tsv"):
        with suppress(csv.Error):
            return parse_table(read_small(path))
    return []

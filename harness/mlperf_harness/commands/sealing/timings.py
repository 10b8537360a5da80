"""Tell timings from results, in tables, JSON and printed text."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from mlperf_harness.commands.sealing.labels import is_quality, is_rate, names_result, names_timing, words_of
from mlperf_harness.formats.report import Report
from mlperf_harness.results.derived import LARGEST_TIMED, parse_document, parse_table, without_timings

_TIMING_FILE = re.compile(
    r"(^|[_-])(timings?|times?(?=\.txt)|(run|wall|elapsed)[_-]?times?|elapsed|durations?)\.(txt|json|csv)$"
)
_DAY_SECONDS = 86_400
_PER_SECOND = {"ms": 1e3, "msec": 1e3, "millis": 1e3, "us": 1e6, "ns": 1e9, "cpu": 1e3}
"""How much of a unit a second can hold. CPU time adds up over cores."""

_DATE = r"(\d\d\d\d[-/]\d\d[-/]\d\d|\d\d/\d\d(/\d+)?(?= \d\d:))(?=[ T]\d)"
_CTIME = r"[A-Z][a-z][a-z] [A-Z][a-z][a-z] +\d+ \d\d:\d\d:\d\d [A-Z ]*\d+"
_CLOCK = r"\d+:\d\d:\d\d([.,]\d+)?|\d\d:\d\d<[\d:?]+"
_WITH_UNIT = r" *\b\d[\d.]* ?([mnuµμ]?s\b(/\w+)?|(secs?|seconds?|mins?|minutes?)\b|\w+/(s|sec)\b)"
_LABELLED = (
    r"(?i:(?<![a-z])((run|wall)?time|elapsed|took|duration|eta|dt|speed|throughput|[fs]ps)\b[ a-z()]*[:=]? *)"
    r"\d[\d.e-]*( +\d[\d.e-]*)* *"
)
_REDRAWN = r"^.*\r(?!$)"  # the earlier states of a progress bar
_ADDRESS = r" at 0x[0-9a-f]+"  # Python's way to name an object, which changes as timings do
_TEXT_PATTERNS = (_REDRAWN, _CTIME, _DATE, _CLOCK, _WITH_UNIT, _LABELLED, _ADDRESS)
"""They hold no counted repeat, which a recipe would refuse."""
_LONGEST_KEPT = 400
"""What a recipe's limit on a pattern leaves for the labels of results."""
_LABEL = re.compile(r"(?<![A-Za-z_() ]) *([A-Za-z_() ]*[A-Za-z_()])[:= ]+$")


def text_pattern(text: str, *, reads_clock: bool, today: date | None = None) -> str:
    """A regular expression for the kinds of timing that a text holds. It is empty if there are none.

    It passes over a number that only looks like one, such as that of `time series error: 0.3`.
    """
    patterns = [pattern for pattern in _TEXT_PATTERNS if re.search(pattern, text, re.MULTILINE)]
    # A reviewer comes on another day. Other dates may be results, so this one is known by the word before it.
    for before in (
        re.findall(rf"(\w{{1,12}}\W{{1,3}}|^){today}(?![ T]\d)", text, re.MULTILINE)[:1] if today else ()
    ):
        patterns.append(rf"(?<={_literal(before) or '^'})\d\d\d\d-\d\d-\d\d")
    kept = "|".join(dict.fromkeys(_literal(label) for label in _result_labels(text, reads_clock)))
    if len(kept) > _LONGEST_KEPT:
        return "|".join(pattern for pattern in patterns if pattern not in (_WITH_UNIT, _LABELLED))
    return "|".join([rf"({kept})[:= ]+\d[\d.e-]*(*SKIP)(*FAIL)"] * bool(kept) + patterns)


def _result_labels(text: str, reads_clock: bool) -> Iterator[str]:
    for match in re.finditer(rf"(?={_WITH_UNIT}|{_LABELLED})\D*", text):
        number = match.end()
        if label := _LABEL.search(text[max(0, number - 80) : number]):
            # Libraries time themselves, but they give a unit or a plain name such as `elapsed`.
            has_unit = re.match(_WITH_UNIT, text[number : number + 40])
            if names_result(label[1]) if has_unit else not names_timing(label[1], reads_clock=reads_clock):
                yield label[1]


def _literal(name: str) -> str:
    return re.sub(r"[^\w /-]", r"\\\g<0>", name)


def _finds(pattern: str, text: str) -> Iterator[str]:
    import regex  # `re` has no (*SKIP)

    return (match[0] for match in regex.finditer(pattern, text, regex.MULTILINE) if match[0])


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
            return text_pattern(
                "\n".join(_shown_texts(read_document(path))),
                reads_clock=self.reads_clock,
                today=self.report.started.date(),
            )
        if path.suffix in (".txt", ".md", ".yaml", ".yml", ".out", ".log"):
            text = read_small(path) if self.reads_clock else ""
            # Generated prose may speak of "5 minutes". A measurement has a fraction, or today's date.
            pattern = text_pattern(text, reads_clock=True, today=self.report.started.date())
            is_timed = any(re.search(r"\d\.\d", found) for found in _finds(pattern, text))
            return pattern if is_timed or self._is_today(text) else ""
        return "|".join(map(_literal, self.names_in(path)))

    def is_timing_file(self, path: Path) -> bool:
        """Whether a file is named for timings, and nothing in it is named for a result."""
        if not _TIMING_FILE.search(path.name.lower()):
            return False
        words = re.findall(r"[A-Za-z]\w*", read_small(path))
        has_result = any(is_quality(word) and not names_timing(word, reads_clock=True) for word in {*words})
        return names_timing(path.stem, reads_clock=self.reads_clock) and not has_result

    def _is_today(self, text: str) -> bool:
        return any(
            self.report.started.strftime(form) in text for form in ("%Y-%m-%d", "%Y%m%d", "%b %e", "%Y/%m/%d")
        )

    def _could_be_measured(self, name: str, value: Any) -> bool:
        try:
            number = float(
                value.replace(",", ".") if isinstance(value, str) else value
            )  # as R's write.csv2 has it
        except (TypeError, ValueError, OverflowError):
            return isinstance(value, str) and (
                self._is_today(value) or bool(re.match(f"{_WITH_UNIT}|{_CLOCK}", value))
            )
        started, longest = self.report.started.timestamp(), self.report.performance.seconds + 1
        if any(abs(number / unit - started) < longest + _DAY_SECONDS for unit in (1, 1e3, 1e6, 1e9)):
            return True
        if is_rate(name):
            return True
        # Milliseconds often go without their unit, but only for something short, such as a step.
        words = {*words_of(name)}
        is_short = not number.is_integer() and words & {"latency", "step", "iter", "batch", "inference", "dt"}
        per_second = max((_PER_SECOND.get(word, 1) for word in words), default=1)
        return 0 <= number <= longest * max(per_second, 1000 if is_short else 1)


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


def has_more(path: Path, pattern: str) -> bool:
    """Whether a file holds anything besides its timings."""
    return any(map(str.isalnum, without_timings(path.name, read_small(path), pattern)))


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

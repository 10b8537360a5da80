"""Tell timings from results, in names, tables, JSON and printed text."""

import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlperf_harness.formats.limits import MIB

_LARGEST = 16 * MIB
_TIMING_WORDS = {
    *(
        "elapsed",
        "runtime",
        "walltime",
        "wallclock",
        "wall",
        "took",
        "eta",
        "latency",
        "throughput",
        "timing",
    ),
    *("timings", "seconds", "secs", "sec", "ms", "msec", "fps", "sps", "qps", "mfu", "speedup"),
}
_DOUBTFUL_WORDS = {
    "time",
    "times",
    "duration",
    "timestamp",
    "date",
    "datetime",
    "speed",
    "dt",
    "minutes",
    "started",
}
"""A simulation or a dataset may have a `time` too."""
_TIMED_WORK = {
    "fit",
    "score",
    "train",
    "training",
    "test",
    "eval",
    "epoch",
    "step",
    "iter",
    "inference",
    "total",
    "cpu",
}
_RATES = {"throughput", "fps", "sps", "qps", "mfu", "speed", "speedup", "per"}

TIMING_PATTERNS = (
    r"^.*\r(?!$)",  # the earlier states of a progress bar
    r"\d\d\d\d-\d\d-\d\d(?=[ T]\d)",
    r"\d+:\d\d:\d\d([.,]\d+)?|\d\d:\d\d<[\d:?]+",
    r" *\b\d[\d.]* ?((?:[mnuµ]?s|secs?|seconds?|mins?|minutes?)\b(/\w+)?|\w+/(s|sec)\b)",
    r"(?i:(?<![a-z])(time|elapsed|took|duration|eta|speed|throughput|sps|fps)\b[ a-z()]*[:=]?( +|\d[\d.e-]*)*\d)",
)
"""In printed text. They hold no counted repeat, which `printed.ignore` would refuse."""


def words_of(name: str) -> list[str]:
    return re.findall(r"[a-z]+\d*|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_rate(name: str) -> bool:
    return not _RATES.isdisjoint(words_of(name))


def timing_patterns(text: str) -> list[str]:
    """Those of `TIMING_PATTERNS` that a text has a match for."""
    return [pattern for pattern in TIMING_PATTERNS if re.search(pattern, text, re.MULTILINE)]


@dataclass(frozen=True)
class Timings:
    reads_clock: bool
    """Whether the author's code does. If not, a plain `time` is taken for a result."""

    def is_timing(self, name: str) -> bool:
        words = set(words_of(name))
        if words & _TIMING_WORDS or re.search(r"(per[_ ]|/)s(ec(ond)?)?$", name.lower()):
            return True
        return bool(words & _DOUBTFUL_WORDS) and (
            self.reads_clock or ("time" in words and bool(words & _TIMED_WORK))
        )

    def without(self, path: Path) -> Any:
        """The content of a text file, less its timings. None if it holds none, or is of another kind."""
        if (document := read_document(path)) is not None:
            rest = self._from_document(document)
            return rest if rest != document else None
        if rows := read_table(path):
            kept = [index for index, name in enumerate(rows[0]) if not self.is_timing(name)]
            # A table of names and values has its timings in rows.
            rest = [
                [row[i] for i in kept if i < len(row)] for row in rows if not self._is_timing_row(row, rows)
            ]
            return rest if rest != rows else None
        if path.suffix == ".ipynb":
            return self._from_notebook(path)
        if (
            path.suffix in (".txt", ".md", ".yaml", ".yml")
            and self.reads_clock
            and (text := read_small(path))
        ):
            rest = _from_text(text)
            return rest if rest != text else None
        return None

    def _is_timing_row(self, row: list[str], rows: list[list[str]]) -> bool:
        return row is not rows[0] and len(row) == 2 and self.is_timing(row[0])

    def _from_document(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._from_document(item) for key, item in value.items() if not self.is_timing(key)}
        return [self._from_document(item) for item in value] if isinstance(value, list) else value

    def _from_notebook(self, path: Path) -> Any:
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            shown = list(_cell_outputs(json.loads(read_small(path))))
            rest = [_from_text(item) if isinstance(item, str) else item for item in shown]
            return rest if rest != shown else None
        return None


def _cell_outputs(notebook: Any) -> Iterator[Any]:
    """For each cell, the text of each stream, and then all else that it showed."""
    for outputs in (cell.get("outputs", []) for cell in notebook["cells"]):
        for stream in ("stdout", "stderr"):
            yield "".join("".join(output["text"]) for output in outputs if output.get("name") == stream)
        yield [output.get("data") for output in outputs if "name" not in output]


def _from_text(text: str) -> str:
    return re.sub("|".join(TIMING_PATTERNS), "", text, flags=re.MULTILINE)


def read_small(path: Path) -> str:
    """The text of an output, or nothing if it is too large to hold metrics."""
    return path.read_bytes().decode("utf-8-sig", errors="replace") if path.stat().st_size <= _LARGEST else ""


def read_document(path: Path) -> Any:
    """A JSON file's value, or the list of a JSON Lines file's. NaN is read as text, so that it equals itself."""
    if path.suffix in (".json", ".jsonl"):
        text = read_small(path)
        lines = filter(str.strip, text.split("\n"))
        with suppress(ValueError, RecursionError):
            return json.loads(f"[{','.join(lines)}]" if path.suffix == ".jsonl" else text, parse_constant=str)
    return None


def read_table(path: Path) -> list[list[str]]:
    if path.suffix in (".csv", ".tsv"):
        text = read_small(path)
        delimiter = max(",;\t", key=text.partition("\n")[0].count)
        with suppress(csv.Error):
            return [row for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter) if row]
    return []

"""Scorers that read a number which the workload states. Reports mark these as self-reported."""

import csv as csv_module
import io
import json as json_module
import re
from collections import deque
from typing import TYPE_CHECKING, Any

from mlperf_harness.formats import limits
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.measures import Metric
from mlperf_harness.host.files import read_bytes, read_text
from mlperf_harness.results.scoring.raw import RawOutputs, UnscorableError

if TYPE_CHECKING:
    import regex

_PATTERN_SECONDS = 10


def declaration_problem(metric: Metric) -> str:
    """What would keep one of these scorers from giving a value, whatever the workload writes."""
    try:
        if metric.scorer == "stdout":
            _pattern(metric)
        elif metric.scorer in ("json", "csv"):
            _file(metric)
    except UnscorableError as error:
        return str(error)
    return ""


def _file(metric: Metric) -> str:
    if not metric.file or not metric.key:
        raise UnscorableError("the metric needs `file` and `key`")
    return metric.file


def _text(metric: Metric, raw: RawOutputs) -> str:
    path = raw.outputs / _file(metric)
    if not path.is_file():
        raise UnscorableError(f"{metric.file} was not written")
    try:
        return read_text(path)
    except InputError as error:
        raise UnscorableError(error.message.replace(str(path), _file(metric)).rstrip(".")) from error


def _number(value: Any, where: str) -> float:
    try:
        if not isinstance(value, bool):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise UnscorableError(f"{where} is {str(value)[:40]!r}, not a plain number")


def _no_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("an object holds one key twice")
    return found


def json(metric: Metric, raw: RawOutputs) -> float:
    """The value at `key` in a JSON file. Dots lead into objects and lists, as in `history.-1.loss`.

    A `.jsonl` file is the list of its lines.
    """
    text = _text(metric, raw)
    if _file(metric).endswith(".jsonl"):
        text = "[" + ",\n".join(filter(str.strip, text.split("\n"))) + "]"
    try:
        value = json_module.loads(text, object_pairs_hook=_no_duplicates)
    except (ValueError, RecursionError) as error:
        raise UnscorableError(f"{metric.file} is not valid JSON: {error}") from error
    key = str(metric.key)
    try:
        for part in [key] if isinstance(value, dict) and key in value else key.split("."):
            value = value[int(part)] if isinstance(value, list) else value[part]
    except (LookupError, TypeError, ValueError) as error:
        raise UnscorableError(f"{metric.file} has no key {key!r}") from error
    return _number(value, f"{key} in {metric.file}")


def csv(metric: Metric, raw: RawOutputs) -> float:
    """The column `key` in the last row or, with `options.sparse`, in the last row that fills it."""
    delimiter, sparse = str(metric.options.get("delimiter", ",")), metric.options.get("sparse") is True
    lines = (line if line.strip(" \r\n") else "\n" for line in io.StringIO(_text(metric, raw), newline=""))
    try:
        reader = csv_module.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        rows = ([cell.strip() for cell in row] for row in reader if row)
        header, last = next(rows, []), ""
        if header.count(str(metric.key)) != 1:
            raise UnscorableError(
                f"{metric.file} needs exactly one column named {metric.key!r}, and its first row, split at"
                f" {delimiter!r}, is {header[:12]}; `options.delimiter` sets another separator"
            )
        column = header.index(str(metric.key))
        for row in rows:
            if len(row) < len(header) or any(row[len(header) :]):
                raise UnscorableError(
                    f"{metric.file}:{reader.line_num} has {len(row)} cells under {len(header)} headings"
                )
            last = (row[column] or last) if sparse else row[column]
    except (csv_module.Error, TypeError, ValueError) as error:
        raise UnscorableError(f"{metric.file} is not valid CSV: {error}") from error
    if not last:
        raise UnscorableError(
            f"{metric.file} has no {metric.key} in its last row, and pandas writes NaN as an empty cell;"
            " `options: {sparse: true}` takes the last cell that is filled"
        )
    return _number(last, f"the last {metric.key} in {metric.file}")


def stdout(metric: Metric, raw: RawOutputs) -> float:
    """The group of the last match of `pattern` on standard output."""
    logs = [step.stdout for step in raw.steps if step.stdout.is_file()]
    text = "".join(read_bytes(log, 2 * limits.LOG_BYTES).decode(errors="replace") for log in logs)
    text = text.replace("\r\n", "\n").replace("\r", "\n")  # progress bars redraw their line
    try:
        last = deque(_pattern(metric).finditer(text, timeout=_PATTERN_SECONDS), maxlen=1)
    except TimeoutError as error:
        raise UnscorableError(f"`pattern` took more than {_PATTERN_SECONDS} s") from error
    if not last or last[0][1] is None:
        raise UnscorableError(f"nothing on standard output matches {metric.pattern!r}")
    (start, end), number = last[0].span(1), last[0][1]
    # A group such as ([\d.]+) takes the 1 of 1e-4, and passes over a later "loss nan" for an earlier number.
    if rest := re.compile(r"\.?\d+|[eE][-+]?\d+").match(text, end):
        raise UnscorableError(
            f"`pattern` takes {number[:40]!r} out of the number {(number + rest[0])[:40]!r}"
        )
    label = re.split(r"\d", text[last[0].start() : start][-200:])[-1].rstrip()
    if label and (lost := re.compile(rf"{re.escape(label)} {{0,40}}(?i:[-+]?(nan|inf))\b").search(text, end)):
        raise UnscorableError(f"after the last match, standard output says {lost[0].strip()!r}")
    return _number(number, "the match")


def _pattern(metric: Metric) -> "regex.Pattern[str]":
    import regex  # unlike `re`, it can give up on a stranger's pathological pattern

    if _repeats(metric.pattern or "") > 10**5:
        raise UnscorableError("the counted repeats of `pattern` are too large")
    try:
        pattern = regex.compile(metric.pattern or "", regex.MULTILINE)
    except (regex.error, RecursionError) as error:
        raise UnscorableError(f"`pattern` cannot be used: {error}") from error
    if pattern.groups != 1:
        raise UnscorableError("`pattern` needs exactly one (group), around the number")
    return pattern


def _repeats(pattern: str) -> int:
    """An upper bound on how far compiling unrolls a pattern, which no time-out covers."""
    product = 1
    for part in pattern.split("{")[1:]:
        digits = "".join(filter(str.isdecimal, part.partition("}")[0].partition(",")[0]))
        product *= max(1, int(digits or 1))
    return product


SCORERS = (json, csv, stdout)

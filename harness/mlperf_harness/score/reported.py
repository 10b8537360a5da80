"""Scorers that read a number which the workload states. Reports mark these as self-reported."""

import csv as csv_module
import io
import json as json_module
from pathlib import Path
from typing import Any

from mlperf_harness import limits
from mlperf_harness.errors import InputError
from mlperf_harness.files.documents import read_bytes, read_text
from mlperf_harness.registry.measures import Metric
from mlperf_harness.score.model import RawOutputs, UnscorableError

_PATTERN_SECONDS = 10


def _text(metric: Metric, raw: RawOutputs) -> str:
    if not metric.file or not metric.key:
        raise UnscorableError("the metric needs `file` and `key`")
    path: Path = raw.outputs / metric.file
    if not path.is_file():
        raise UnscorableError(f"{metric.file} was not written")
    try:
        return read_text(path)
    except InputError as error:
        raise UnscorableError(error.message.replace(str(path), metric.file).rstrip(".")) from error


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
    """The value at `key` in a JSON file. Dots lead into objects and lists, as in `history.-1.loss`."""
    try:
        value = json_module.loads(_text(metric, raw), object_pairs_hook=_no_duplicates)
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
    """The last filled cell of the column `key`. `options.delimiter` replaces the comma."""
    delimiter = str(metric.options.get("delimiter", ","))
    try:
        reader = csv_module.reader(
            io.StringIO(_text(metric, raw), newline=""),
            delimiter=delimiter,
            skipinitialspace=True,
            strict=True,
        )
        rows = ([cell.strip() for cell in row] for row in reader if "".join(row).strip())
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
            last = row[column] or last
    except (csv_module.Error, TypeError, ValueError) as error:
        raise UnscorableError(f"{metric.file} is not valid CSV: {error}") from error
    return _number(last, f"the last {metric.key} in {metric.file}")


def stdout(metric: Metric, raw: RawOutputs) -> float:
    """The group of the last match of `pattern` on standard output."""
    import regex  # unlike `re`, it can give up on a stranger's pathological pattern

    logs = [step.stdout for step in raw.steps if step.stdout.is_file()]
    text = "".join(read_bytes(log, 2 * limits.LOG_BYTES).decode(errors="replace") for log in logs)
    if _repeats(metric.pattern or "") > 10**5:
        raise UnscorableError("the counted repeats of `pattern` are too large")
    try:
        pattern = regex.compile(metric.pattern or "", regex.MULTILINE)
        if pattern.groups != 1:
            raise UnscorableError("`pattern` needs exactly one (group), around the number")
        found = pattern.findall(text, timeout=_PATTERN_SECONDS)
    except (regex.error, TimeoutError, RecursionError) as error:
        raise UnscorableError(f"`pattern` cannot be used: {error}") from error
    if not found:
        raise UnscorableError(f"nothing on standard output matches {metric.pattern!r}")
    return _number(found[-1], "the match")


def _repeats(pattern: str) -> int:
    """An upper bound on how far compiling unrolls a pattern, which no time-out covers."""
    product = 1
    for part in pattern.split("{")[1:]:
        digits = "".join(filter(str.isdecimal, part.partition("}")[0].partition(",")[0]))
        product *= max(1, int(digits or 1))
    return product


SCORERS = (json, csv, stdout)

"""Scorers that read a number which the workload states. Reports mark these as self-reported."""

import csv as csv_module
import io
import json as json_module
import re
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from mlperf_harness.formats import limits
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.measures import Metric
from mlperf_harness.host.files import read_bytes, read_text
from mlperf_harness.results.scoring.raw import RawOutputs, UnscorableError

if TYPE_CHECKING:
    import regex

_PATTERN_SECONDS = 10
_FLOAT = re.compile(r"[-+]?(\d*\.\d+(e[-+]\d+)?|\de[-+]\d+|inf)")
"""A fraction as Python writes it."""
_WRAPPER = r"(?:\[|\x1b\[[\d;]{0,20}m|(?:(?:tf\.)?[Tt]ensor|[Aa]rray|np\.float\d\d)\()"
"""What may enclose a value: a bracket, a colour, or the name of a type."""
_STREAMS = {"stdout": "standard output", "stderr": "standard error"}
_DELIMITERS = (",", ";", "\t", "|")


def declaration_problem(metric: Metric) -> str:
    """What would keep one of these scorers from giving a value, whatever the workload writes."""
    try:
        if metric.scorer == "stdout":
            _pattern(metric)
            _streams(metric)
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
    text, sparse = _text(metric, raw), metric.options.get("sparse") is True
    try:
        rows = _rows(text, _delimiter(metric, text))
        _, header = next(rows)
        column, last, last_line = header.index(str(metric.key)), "", 0
        may_be_nan = ends_empty = False
        for line, row in rows:
            if ends_empty := not any(row) and len(header) > 1:  # what a spreadsheet leaves below a table
                continue
            may_be_nan = all(_FLOAT.fullmatch(cell) for cell in row if cell)
            if len(row) < len(header) or any(row[len(header) :]):
                raise UnscorableError(
                    f"{metric.file}:{line} has {len(row)} cells under {len(header)} headings"
                )
            if row[column] or not sparse:
                last, last_line = row[column], line
    except (csv_module.Error, TypeError, ValueError) as error:
        raise UnscorableError(f"{metric.file} is not valid CSV: {error}") from error
    if not last:
        raise UnscorableError(
            f"{metric.file} has no {metric.key} in its last row, and pandas writes NaN as an empty cell;"
            " `options: {sparse: true}` takes the last cell that is filled"
        )
    # A row of NaN would still have its epoch or label, if the table had one. pandas writes no \r on Linux.
    if ends_empty and may_be_nan and not sparse and "\r" not in text:
        raise UnscorableError(
            f"{metric.file} ends with a row of empty cells, which is how pandas writes a row of NaN; if that"
            " row is only padding, `options: {sparse: true}` takes the last cell that is filled"
        )
    where = f"the last {metric.key} in {metric.file}:{last_line}"
    return _number(_with_decimal_point(last, metric, where), where)


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The cells of each line that is not blank, with its number."""
    lines = (line if line.strip(" \r\n") else "\n" for line in io.StringIO(text, newline=""))
    reader = csv_module.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    return ((reader.line_num, [cell.strip() for cell in row]) for row in reader if row)


def _delimiter(metric: Metric, text: str) -> str:
    """The separator at which the first row has exactly one heading that is the metric's key."""
    stated = metric.options.get("delimiter")
    headers = {}
    for delimiter in _DELIMITERS if stated is None else [str(stated)]:
        with suppress(csv_module.Error):  # its quotes fit another separator
            headers[delimiter] = next(_rows(text, delimiter), (0, []))[1]
    for delimiter, header in headers.items():
        if header.count(str(metric.key)) == 1:
            return delimiter
    raise UnscorableError(
        f"{metric.file} needs exactly one column named {metric.key!r}, and its first row is"
        f" {max(headers.values(), key=len, default=[])[:12]}; `options.delimiter` sets another separator"
    )


def _with_decimal_point(cell: str, metric: Metric, where: str) -> str:
    """Read 0,5 as 0.5. In 1,234 the comma may also separate thousands, so `options.decimal` must say."""
    decimal = metric.options.get("decimal")
    if decimal is None and re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell):
        raise UnscorableError(
            f"{where} is {cell!r}, which may mean thousands or a fraction; `options: {{decimal: ','}}` or"
            " `{decimal: '.'}` says which mark starts the fraction"
        )
    if decimal is None:
        return cell.replace(",", ".") if re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?", cell) else cell
    if decimal not in (",", "."):
        raise UnscorableError("`options.decimal` must be ',' or '.'")
    thousands = "." if decimal == "," else ","
    if thousands in cell and not re.fullmatch(
        rf"[-+]?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{decimal}]\d+)?", cell
    ):
        raise UnscorableError(f"{where} is {cell!r}, but `options.decimal` is {decimal!r}")
    return cell.replace(thousands, "").replace(",", ".")


def stdout(metric: Metric, raw: RawOutputs) -> float:
    """The group of the last match of `pattern` on standard output or, if there is none, on standard error.

    The logs do not say which of two lines on different streams came later, so `options.stream` can name one.
    """
    streams = _streams(metric)
    for stream, name in streams.items():
        logs = [step.stdout if stream == "stdout" else step.stderr for step in raw.steps]
        text = "".join(_printed(read_bytes(log, 2 * limits.LOG_BYTES)) for log in logs if log.is_file())
        try:
            last = _last_match(_pattern(metric), text)
        except TimeoutError as error:
            raise UnscorableError(f"`pattern` took more than {_PATTERN_SECONDS} s") from error
        if last and last[1] is not None:
            return _matched_number(last, name)
        # A result that `pattern` misses, such as nan, must not give way to a progress bar's number.
        if last or ((label := _stated_label(metric)) and _not_finite(label, text, 0)):
            raise UnscorableError(f"{name} has no number where {metric.pattern!r} expects one")
    raise UnscorableError(f"nothing on {' or '.join(streams.values())} matches {metric.pattern!r}")


def _streams(metric: Metric) -> Mapping[str, str]:
    if (chosen := metric.options.get("stream")) is None:
        return _STREAMS
    if chosen not in _STREAMS:
        raise UnscorableError("`options.stream` must be 'stdout' or 'stderr'")
    return {str(chosen): _STREAMS[str(chosen)]}


def _stated_label(metric: Metric) -> str:
    """The plain words just before the pattern's group."""
    before = re.sub(r"(?:\\s| )[*+]?$", "", (metric.pattern or "").partition("(")[0])
    return re.split(r"\\.|[][{}*+?.^|]", before)[-1].strip()


def _matched_number(last: "regex.Match[str]", stream: str) -> float:
    text, end, number = last.string, last.end(1), last[1]
    # A group such as ([\d.]+) takes the 1 of 1e-4, and passes over a later "loss nan" for an earlier number.
    after_integer = r"|,\d+" if number.lstrip("+-").isdecimal() and not _label(last).endswith(",") else ""
    if rest := re.compile(rf"\.?\d+|[eE][-+]?\d+{after_integer}").match(text, end):
        raise UnscorableError(
            f"`pattern` takes {number[:40]!r} out of the number {(number + rest[0])[:40]!r}"
        )
    if lost := _not_finite(_label(last), text, end):
        raise UnscorableError(f"after the last match, {stream} says {lost[0].strip()!r}")
    if missed := _missed_value(last):
        raise UnscorableError(
            f"after the last match, {stream} says {missed!r}, which `pattern` misses;"
            " widen it, or tell that line apart with `^` or a longer label"
        )
    return _number(number, "the match")


def _missed_value(last: "regex.Match[str]") -> str:
    """A later value, such as -0.3 or tensor(0.1), whose line would match if it were written as the last match is."""
    text, label = last.string, _label(last)
    if not label:
        return ""
    lost, number = r"(?:[-+]?(?i:nan|inf)|NA|N/A|None|null)\b", r"\.?\d[\d.]*"
    value = rf" {{0,40}}(?:{_WRAPPER}{{1,4}}(?:{lost}|-?{number})|{lost}|-{number})"
    start = r"(?<!\w)" if label[0].isalpha() else ""
    written = text[text.rfind(label, 0, last.start(1)) : last.end(1)]
    for later in deque(re.compile(start + re.escape(label) + value).finditer(text, last.end()), maxlen=50):
        line = text[max(later.start() - 200, 0) : later.start()].rpartition("\n")[2] + written
        rest = text[later.end() : later.end() + 200].partition("\n")[0]
        with suppress(TimeoutError):
            if any(match.end(1) == len(line) for match in last.re.finditer(line + rest, timeout=0.2)):
                return later[0]
    return ""


def _printed(log: bytes) -> str:
    return log.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")  # bars redraw their line


def _last_match(pattern: "regex.Pattern[str]", text: str) -> "regex.Match[str] | None":
    return next(iter(deque(pattern.finditer(text, timeout=_PATTERN_SECONDS), maxlen=1)), None)


def _label(match: "regex.Match[str]") -> str:
    """The words just before a match's number."""
    return re.split(r"\d", match.string[match.start() : match.start(1)][-200:])[-1].rstrip()


def _not_finite(label: str, text: str, start: int) -> re.Match[str] | None:
    if not label:
        return None
    return re.compile(rf"{re.escape(label)} {{0,40}}(?i:[-+]?(nan|inf))\b").search(text, start)


class ScoredText:
    """Points out the stretches of a log that decide a `stdout` metric, so that shortening it keeps them."""

    def __init__(self, metrics: Mapping[str, Metric]) -> None:
        self._patterns = {
            name: _pattern(metric)
            for name, metric in metrics.items()
            if metric.scorer == "stdout" and not declaration_problem(metric)
        }
        self._labels: dict[str, str] = {}

    def __call__(self, stretch: bytes) -> Iterator[tuple[str, str]]:
        text = _printed(stretch) if self._patterns else ""
        for name, pattern in list(self._patterns.items()):
            try:
                last = _last_match(pattern, text)
            except TimeoutError:  # scoring then meets this stretch too, and gives up in the same way
                del self._patterns[name]
                yield name, "too slow"
                continue
            if last:
                self._labels[name] = _label(last)
                yield name, "match"
            if _not_finite(self._labels.get(name, ""), text, last.end() if last else 0):
                yield name, "not finite"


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

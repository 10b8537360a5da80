"""Where two texts differ: by JSON key, CSV cell, notebook cell or line."""

import csv
import io
import math
import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from mlperf_harness.formats.contents import Place
from mlperf_harness.results.contents.notebooks import Number, parse, split_notebook
from mlperf_harness.results.contents.pieces import parsed, require

_SHOWN = 60  # characters of a value


def text_of(data: memoryview) -> str:
    text = parsed(data).decode()
    require("\0" not in text)
    return text


def short(text: str) -> str:
    """A name from inside a stranger's file, as it can be printed and stored."""
    text = text if len(text) <= 2 * _SHOWN else f"{text[:_SHOWN]}...{text[-_SHOWN:]}"
    return text if text.isprintable() else repr(text)


def percent(share: float) -> str:
    return "over 99.9%" if 0.999 < share < 1 else f"{100 * share:.3g}%"


def only_in(where: str, in_original: bool) -> Place:
    return Place(where=where, how=f"only in the {'original' if in_original else 'rerun'}")


def _excerpts(first: str, second: str) -> str:
    """Both texts, around the first character in which they differ."""
    common = next((at for at, (a, b) in enumerate(zip_longest(first, second)) if a != b), 0)
    start = common - _SHOWN // 2 if common > _SHOWN * 3 // 4 else 0
    return ", then ".join(
        f"{'...' if start else ''}{text[start : start + _SHOWN]!r}{'...' if len(text) > start + _SHOWN else ''}"
        for text in (first, second)
    )


def _two_values(where: str, first: str, second: str) -> Place:
    try:
        distance = abs(float(first) - float(second))
    except ValueError:
        distance = math.nan
    if not 0 < distance < math.inf:
        return Place(where=where, how=_excerpts(first, second))
    how = f"{short(first.strip())}, then {short(second.strip())} ({distance:.3g} apart)"
    return Place(where=where, how=how, largest=distance)


def lines(first: str, second: str) -> Iterator[Place]:
    theirs, ours = (io.StringIO(text, newline="\n").readlines() for text in (first, second))
    if len(theirs) == len(ours):
        for number, (a, b) in enumerate(zip(theirs, ours, strict=True), 1):
            if a != b:
                bare = a.rstrip("\r\n"), b.rstrip("\r\n")
                yield Place(
                    where=f"line {number:,}", how=_excerpts(*((a, b) if bare[0] == bare[1] else bare))
                )
        return
    # After an added line all the others have moved, so only the first difference means anything.
    number, a, b = next(
        (n, a, b) for n, (a, b) in enumerate(zip_longest(theirs, ours, fillvalue=""), 1) if a != b
    )
    yield Place(where=f"line {number:,}", how=_excerpts(a, b))
    yield Place(where="the length", how=f"{len(theirs):,} lines, then {len(ours):,}")


def json_keys(first: memoryview, second: memoryview) -> Iterator[Place]:
    return values(*(parse(text_of(data).removeprefix("\ufeff")) for data in (first, second)))


def json_lines(first: memoryview, second: memoryview) -> Iterator[Place]:
    theirs, ours = (filter(str.strip, text_of(data).split("\n")) for data in (first, second))
    return values([parse(line) for line in theirs], [parse(line) for line in ours])


def values(first: Any, second: Any, path: tuple[str, ...] = ()) -> Iterator[Place]:
    """Keys are written as a metric's `key` is, with dots that lead into objects and lists."""
    where = f"key {short('.'.join(path))}" if path else "the value"
    if isinstance(first, dict) and isinstance(second, dict):
        for key in first | second:
            if key in first and key in second:
                yield from values(first[key], second[key], (*path, key))
            else:
                yield only_in(f"key {short('.'.join((*path, key)))}", key in first)
    elif isinstance(first, list) and isinstance(second, list):
        if len(first) != len(second):
            yield Place(where=where, how=f"{len(first):,} items, then {len(second):,}")
        for index, (a, b) in enumerate(zip(first, second, strict=False)):
            if a != b:
                yield from values(a, b, (*path, str(index)))
    elif first != second:
        if isinstance(first, Number) and isinstance(second, Number):
            yield _two_values(where, first.text, second.text)
        elif isinstance(first, str) and isinstance(second, str):
            yield _two_values(where, first, second)
        else:
            yield Place(where=where, how=f"{_brief(first)}, then {_brief(second)}")


def _brief(value: Any) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    if isinstance(value, Number | str):
        return short(value.text if isinstance(value, Number) else repr(value))
    return "null" if value is None else str(value).lower()


def csv_cells(first: memoryview, second: memoryview) -> Iterator[Place]:
    texts = [text_of(data).removeprefix("\ufeff") for data in (first, second)]
    delimiter = max(",;\t|", key=texts[0][:4096].count)
    try:
        theirs, ours = (
            list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)) for text in texts
        )
    except csv.Error:
        return
    require(any(row[1:] for row in theirs))
    if len(theirs) != len(ours):
        yield Place(where="the length", how=f"{len(theirs):,} rows, then {len(ours):,}")
    # A title may stand above the headings, and a table of numbers may have none.
    header = max(theirs[:20], key=lambda row: sum(map(bool, row)))
    headings = {
        column: cell.strip() for column, cell in enumerate(header) if re.match(r"\s*[^-+.\d\s]", cell)
    }
    for number, rows in enumerate(zip(theirs, ours, strict=False), 1):
        for column, (a, b) in enumerate(zip_longest(*rows)):
            if a != b:
                heading = "" if rows[0] is header else headings.get(column, "")
                where = f"row {number:,}, column {column + 1}{f' ({short(heading)})' if heading else ''}"
                yield only_in(where, b is None) if a is None or b is None else _two_values(where, a, b)


def notebook_cells(first: memoryview, second: memoryview) -> Iterator[Place]:
    (theirs, _), (ours, _) = split_notebook(first), split_notebook(second)
    for number, (a, b) in enumerate(zip_longest(theirs.pop("cells"), ours.pop("cells")), 1):
        if a is None or b is None:
            yield only_in(f"cell {number}", b is None)
        elif a != b:
            parts, other_parts = _cell_parts(a), _cell_parts(b)
            for part in parts | other_parts:
                yield from _cell_part(f"cell {number}, {short(part)}", parts, other_parts, part)
    yield from values(theirs, ours)


def _cell_parts(cell: dict[str, Any]) -> dict[str, Any]:
    parts = {key: value for key, value in cell.items() if key != "outputs"}
    for number, output in enumerate(cell.get("outputs", ()), 1):
        shown = output.pop("data", {}) | output
        parts |= {f"output {number} ({key})": value for key, value in shown.items() if key != "output_type"}
    return parts


def _cell_part(where: str, theirs: dict[str, Any], ours: dict[str, Any], part: str) -> Iterator[Place]:
    if part not in theirs or part not in ours:
        yield only_in(where, part in theirs)
    elif (a := theirs[part]) != (b := ours[part]):
        if part.endswith(("(image/png)", "(image/jpeg)")):
            from mlperf_harness.results.contents.pictures import embedded_pixels

            found = embedded_pixels("".join(a), "".join(b))
        elif all(isinstance(side, str | list) and all(isinstance(s, str) for s in side) for side in (a, b)):
            found = lines("".join(a), "".join(b))
        else:
            found = values(a, b)
        yield from (place.replace(where=f"{where}, {place.where}") for place in found)

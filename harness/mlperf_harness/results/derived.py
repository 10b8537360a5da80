"""The outputs that the host makes after a run: what it printed, and copies of its files without their timings.

Every byte of them is part of version 2 of the recipe.
"""

import csv
import hashlib
import io
import json
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlperf_harness.formats import limits
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.formats.events import Weights
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.workspace import UNTIMED, PrintedOutput
from mlperf_harness.host.files import list_tree, read_bytes
from mlperf_harness.host.hashing import sha256_file
from mlperf_harness.results.run import Run, read_events
from mlperf_harness.trust.agreement import given_files
from mlperf_harness.trust.names import files_named

if TYPE_CHECKING:
    import regex

LARGEST_TIMED = 64 * limits.MIB
_PATTERN_SECONDS = 60


def write_derived(recipe: Recipe, run: Path) -> None:
    """Add the outputs of the recipe's `printed` and `timings` to a run folder that is not yet signed."""
    outputs = run / "outputs"
    written = list_tree(outputs).files if recipe.timings else {}
    for name, pattern in _timed(recipe, written).items():
        _add(outputs, f"{UNTIMED}/{name}", _untimed(recipe, outputs, name, pattern))
    if printed := recipe.printed:
        _add(outputs, printed.file, _printed(printed, run / "logs"))


def unlike_its_copy(run: Run) -> str | None:
    """An output from which its copy in `_untimed/` does not follow. A rerun is compared with the copy alone."""
    for name, pattern in _timed(run.recipe, run.outputs).items():
        stated = run.outputs.get(f"{UNTIMED}/{name}")
        if stated and name not in run.withheld:
            try:
                text = _untimed(run.recipe, run.folder / "outputs", name, pattern)
            except CheckError:
                return name
            if hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest() != stated:
                return name
    return None


def _timed(recipe: Recipe, written: Collection[str]) -> dict[str, str]:
    """The pattern of the timings in each output that has some."""
    return {name: pattern for file, pattern in recipe.timings.items() for name in files_named(file, written)}


def _untimed(recipe: Recipe, outputs: Path, name: str, pattern: str) -> str:
    try:
        text = read_bytes(outputs / name, LARGEST_TIMED).decode(errors="surrogateescape")
        # A copy of a file that the run was given must still be known for one.
        is_given = sha256_file(outputs / name) in given_files(recipe)
        return text if is_given else without_timings(name, text, pattern)
    except (
        InputError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        csv.Error,
    ) as error:
        raise CheckError(f"The timings cannot be taken out of {name}, as it cannot be read.") from error


def _printed(printed: PrintedOutput, logs: Path) -> str:
    parts = (read_bytes(log, 2 * limits.LOG_BYTES) for log in sorted(logs.glob("*.stdout.log")))
    text = b"".join(parts).decode(errors="surrogateescape")
    text = _removed(_compiled(printed.ignore), text) if printed.ignore else text
    events = (event for log in logs.glob("*.events.jsonl") if printed.weights for event in read_events(log))
    weights = sorted((event.step, event.digest) for event in events if isinstance(event, Weights))
    return text + "".join(f"weights after step {step}: {digest}\n" for step, digest in weights)


def _add(outputs: Path, name: str, text: str) -> None:
    try:
        (outputs / name).parent.mkdir(parents=True, exist_ok=True)
        with (outputs / name).open("xb") as file:
            file.write(text.encode(errors="surrogateescape"))
    except (FileExistsError, NotADirectoryError) as error:
        raise CheckError(
            f"The command wrote {name}, which `printed` or `timings` needs for itself."
        ) from error


def parse_document(name: str, text: str) -> Any:
    """The value of a JSON file, or the list of a JSON Lines file's values."""
    text = text.removeprefix("\ufeff")
    return json.loads(
        f"[{','.join(filter(str.strip, text.split(chr(10))))}]" if name.endswith(".jsonl") else text
    )


def parse_table(text: str) -> list[list[str]]:
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    lines = io.StringIO(text.removeprefix("\ufeff"), newline="")
    return [row for row in csv.reader(lines, delimiter=delimiter) if row]


def without_timings(name: str, text: str, pattern: str) -> str:
    """Drop the keys, columns and labelled rows that a pattern matches whole, or from plain text what it matches."""
    timing = _compiled(pattern)
    if name.endswith((".json", ".jsonl")):
        return json.dumps(_without_keys(parse_document(name, text), timing), indent=1) + "\n"
    if name.endswith((".csv", ".tsv")):
        rows, table = parse_table(text), io.StringIO()
        dropped = {index for row in rows[:1] for index, cell in enumerate(row) if _is_all(timing, cell)}
        rows[1:] = [row for row in rows[1:] if len(row) != 2 or not _is_all(timing, row[0])]
        csv.writer(table, lineterminator="\n").writerows(
            [cell for index, cell in enumerate(row) if index not in dropped] for row in rows
        )
        return table.getvalue()
    if name.endswith(".ipynb"):
        notebook = json.loads(text)
        for cell in (cell for cell in notebook["cells"] if cell.get("outputs")):
            cell["outputs"] = _cell_outputs(cell["outputs"], timing)
        notebook["metadata"].pop("widgets", None)  # the state of progress bars
        return json.dumps(notebook, indent=1) + "\n"
    return _removed(timing, text)


def _without_keys(value: Any, timing: "regex.Pattern[str]") -> Any:
    if isinstance(value, dict):
        return {key: _without_keys(item, timing) for key, item in value.items() if not _is_all(timing, key)}
    return [_without_keys(item, timing) for item in value] if isinstance(value, list) else value


def _cell_outputs(outputs: list[dict[str, Any]], timing: "regex.Pattern[str]") -> list[dict[str, Any]]:
    """Each stream comes whole and first, since the kernel cuts and interleaves them by a timer."""
    streams = []
    for stream in ("stdout", "stderr"):
        text = "".join("".join(output["text"]) for output in outputs if output.get("name") == stream)
        streams += [{"output_type": "stream", "name": stream, "text": _removed(timing, text)}] if text else []
    others = [output for output in outputs if output["output_type"] != "stream"]
    for shown in (output.get("data", {}) for output in others):
        shown.pop("application/vnd.jupyter.widget-view+json", None)
        if "text/plain" in shown:
            shown["text/plain"] = _removed(timing, "".join(shown["text/plain"]))
    return streams + others


def _compiled(pattern: str) -> "regex.Pattern[str]":
    import regex  # unlike `re`, it can give up on a stranger's pathological pattern

    if regex.search(r"\{[\d,]*\d", pattern):  # compiling unrolls those, and no time-out covers that
        raise CheckError("A pattern of `printed` or `timings` cannot hold a counted repeat, such as {3}.")
    try:
        return regex.compile(pattern, regex.MULTILINE)
    except (regex.error, RecursionError) as error:
        raise CheckError(f"A pattern of `printed` or `timings` cannot be used: {error}.") from error


def _removed(timing: "regex.Pattern[str]", text: str) -> str:
    try:
        return timing.sub("", text, timeout=_PATTERN_SECONDS)
    except TimeoutError as error:
        raise CheckError(
            f"A pattern of `printed` or `timings` took more than {_PATTERN_SECONDS} s."
        ) from error


def _is_all(timing: "regex.Pattern[str]", name: str) -> bool:
    try:
        return bool(timing.fullmatch(name.strip(), timeout=0.1 * _PATTERN_SECONDS))
    except TimeoutError as error:
        raise CheckError("A pattern of `timings` took too long.") from error

"""Read JSON without losing a digit, and tell a notebook's content from its timings and cell ids."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mlperf_harness.results.contents.documents import svg
from mlperf_harness.results.contents.pieces import ISO_TIME, Metadata, Piece, parsed, require

LAYOUT = "JSON layout"
"""This kind of metadata changes with any other in a notebook, so it is named only where it is alone."""
_KERNEL = re.compile(r"(?<=^/tmp/ipykernel_)\d{1,7}(?=/\d+\.py:\d+: \w*Warning: )", re.MULTILINE | re.ASCII)
_TIMINGS = {
    "execution": (
        "iopub.execute_input",
        "iopub.status.busy",
        "iopub.status.idle",
        "shell.execute_reply",
        "shell.execute_reply.started",
    ),
    "ExecuteTime": ("start_time", "end_time"),
    "papermill": ("start_time", "end_time", "duration"),
}


@dataclass(frozen=True)
class Number:
    """A number as its file spells it. As floats, two long ones could be equal."""

    text: str


def parse(text: str) -> Any:
    return json.loads(
        text, object_pairs_hook=_object, parse_float=Number, parse_int=Number, parse_constant=Number
    )


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    require(len(found) == len(pairs))
    return found


def notebook(data: memoryview) -> Iterator[Piece]:
    document, metadata = split_notebook(data)
    yield repr(document).encode()
    yield from metadata
    yield Metadata(LAYOUT, data)


def split_notebook(data: memoryview) -> tuple[dict[str, Any], list[Metadata]]:
    """A notebook without its metadata, and that metadata."""
    document = parse(parsed(data).decode())
    require(document["nbformat"] == Number("4") and isinstance(document["cells"], list))
    found = list(_take_timings(document))
    for cell in document["cells"]:
        found += _take_timings(cell)
        if isinstance(name := cell.get("id"), str) and re.fullmatch(r"[-\w]{1,64}", name):
            found.append(Metadata("cell ids", cell.pop("id").encode()))
        if isinstance(cell.get("outputs"), list):
            cell["outputs"] = _joined(cell["outputs"])
            found += (piece for output in cell["outputs"] for piece in _take_from_figure(output))
            found += (piece for output in cell["outputs"] for piece in _take_from_warnings(output))
    return document, found


def _take_timings(owner: dict[str, Any]) -> Iterator[Metadata]:
    metadata = owner["metadata"]
    for tool, keys in _TIMINGS.items():
        for key in keys if isinstance(metadata.get(tool), dict) else ():
            value = metadata[tool].get(key)
            is_time = isinstance(value, str) and re.fullmatch(ISO_TIME, value.encode())
            if isinstance(value, Number) if key == "duration" else is_time:
                yield Metadata("cell timings", repr(metadata[tool].pop(key)).encode())
        if metadata.get(tool) == {}:
            del metadata[tool]


def _joined(outputs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A kernel sends what a cell prints whenever a timer fires, so the same text comes in other pieces each time."""
    joined: list[dict[str, Any]] = []
    for output in outputs:
        if output.keys() == {"output_type", "name", "text"} and output["output_type"] == "stream":
            output["text"] = "".join(output["text"])
            if joined and "text" in joined[-1] and joined[-1] | {"text": ""} == output | {"text": ""}:
                output["text"] = joined.pop()["text"] + output["text"]
        joined.append(output)
    return joined


def _take_from_warnings(output: dict[str, Any]) -> Iterator[Metadata]:
    """A warning starts with its cell's file, which lies in a folder that is named for the kernel's process."""
    if output.get("name") == "stderr" and isinstance(text := output.get("text"), str):
        yield from (Metadata("the kernel's process id", pid.encode()) for pid in _KERNEL.findall(text))
        output["text"] = _KERNEL.sub("0", text)


def _take_from_figure(output: dict[str, Any]) -> Iterator[Metadata]:
    if "image/svg+xml" in (shown := output.get("data", {})):
        pieces = list(svg(memoryview("".join(shown["image/svg+xml"]).encode())))
        shown["image/svg+xml"] = [piece.decode() for piece in pieces if isinstance(piece, bytes)]
        yield from (piece for piece in pieces if isinstance(piece, Metadata))

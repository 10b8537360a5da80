"""A reader of pickles that hold one of scikit-learn's searches, such as a `GridSearchCV`. Nothing is unpickled.

Its only metadata is the durations that a search keeps: four columns of `cv_results_`, and `refit_time_`.
"""

import math
import pickletools
import re
import struct
from collections.abc import Iterator

from mlperf_harness.results.contents.pieces import Piece, Span, cut, parsed

_KIND = "scikit-learn's timings of a search"
_MODULE = "sklearn.model_selection._search"
_COLUMNS = ("mean_fit_time", "std_fit_time", "mean_score_time", "std_score_time")
_ARRAY_WORDS = re.compile(
    r"numpy(\._?core\.(multiarray|numeric))?|_reconstruct|_frombuffer|ndarray|dtype|f8|<"
)
"""The texts that stand between the start of an array of doubles and its values."""
_MOST_STEPS = 60
_HEADER_BYTES = {"SHORT_BINBYTES": 2, "BINBYTES": 5, "BYTEARRAY8": 9}
_NOTES, _LOOKUPS = ("MEMOIZE", "BINPUT", "LONG_BINPUT"), ("BINGET", "LONG_BINGET")


def pickled_search(data: memoryview) -> Iterator[Piece]:
    if re.search(re.escape(_MODULE.encode()), data):
        yield from cut(data, _timings(parsed(data)))
    else:
        yield data


def _steps(data: bytes) -> Iterator[tuple[str, object, int]]:
    """Each opcode that makes something, with its argument and place. A text that is used again is spelled out."""
    texts: dict[int, str | None] = {}
    last: str | None = None
    for opcode, argument, at in pickletools.genops(data):
        if opcode.name in _NOTES:
            texts[len(texts) if argument is None else argument] = last
        elif opcode.name != "FRAME":
            value = texts.get(argument or 0) if opcode.name in _LOOKUPS else argument
            last = value if isinstance(value, str) else None
            yield opcode.name, value, at or 0


def _timings(data: bytes) -> Iterator[Span]:
    in_search, key, steps = False, "", 0
    for name, value, at in _steps(data):
        steps += 1
        if isinstance(value, str) and not (key in _COLUMNS and _ARRAY_WORDS.fullmatch(value)):
            in_search |= value.startswith(_MODULE)
            key, steps = value if in_search else "", 0
        elif key == "refit_time_" and steps == 1 and name == "BINFLOAT":
            if _are_durations(data[at + 1 : at + 9], ">d"):
                yield at + 1, at + 9, _KIND
        elif (
            key in _COLUMNS and isinstance(value, bytes | bytearray) and value != b"b"
        ):  # numpy's stand-in type
            if steps <= _MOST_STEPS and name in _HEADER_BYTES and _are_durations(bytes(value), "<d"):
                yield at + _HEADER_BYTES[name], at + _HEADER_BYTES[name] + len(value), _KIND
            key = ""


def _are_durations(values: bytes, layout: str) -> bool:
    if len(values) % 8:
        return False
    return all(0 <= seconds < math.inf for (seconds,) in struct.iter_unpack(layout, values))

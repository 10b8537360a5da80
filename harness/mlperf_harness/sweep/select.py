"""Choose some points of a sweep."""

from collections import defaultdict
from collections.abc import Sequence

from mlperf_harness.errors import InputError
from mlperf_harness.model import Scalar, as_word
from mlperf_harness.result.run import Run
from mlperf_harness.sweep.axes import SETTINGS, parse_axis


def select_points(runs: Sequence[Run], points: Sequence[str]) -> list[Run]:
    """`points` are KEY=A,B. A run must match every key, and any of a key's values."""
    wanted: dict[str, list[Scalar]] = defaultdict(list)
    for name, values in (parse_axis(text, "--point") for text in points):
        wanted[name] += values
    places = [_coordinates(run) for run in runs]
    for name, choices in wanted.items():
        if not (held := [place[name] for place in places if name in place]):
            known = dict.fromkeys(key for place in places for key in place)
            raise InputError(f"No run there has {name!r}.", f"They have: {', '.join(known)}.")
        if absent := [choice for choice in choices if not _among(choice, held)]:
            shown = ", ".join(dict.fromkeys(map(as_word, held)))
            raise InputError(f"No run there has {name}={as_word(absent[0])}.", f"They have: {shown}.")
    chosen = [
        run
        for run, place in zip(runs, places, strict=True)
        if all(name in place and _among(place[name], choices) for name, choices in wanted.items())
    ]
    if wanted and not chosen:
        raise InputError(f"No run there has all of: {' '.join(points)}.")
    return chosen


def _coordinates(run: Run) -> dict[str, Scalar]:
    recipe, point = run.recipe, run.report.sweep
    params = {name: value for name, value in recipe.params.items() if not isinstance(value, tuple)}
    swept = {"repetition": point.repetition, **point.axes} if point else {}
    return params | swept | {name: getattr(recipe, name) for name in ("seed", *SETTINGS)}


def _among(value: Scalar, others: Sequence[Scalar]) -> bool:
    """1 is 1.0, but it is not true."""
    return any(value == other and isinstance(value, bool) == isinstance(other, bool) for other in others)

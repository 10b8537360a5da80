"""Axes as the user writes them, their values as a recipe takes them, and choosing points by them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from mlperf_harness.formats.base import Scalar, as_word
from mlperf_harness.formats.errors import InputError
from mlperf_harness.host.yamlfile import parse_yaml
from mlperf_harness.results.run import Run

Axes = Mapping[str, tuple[Scalar, ...]]

SETTINGS = ("threads", "numerics", "device")
"""With the seed, the axes that every workload has. Any other is one of its `params`."""
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def parse_values(text: str, option: str) -> tuple[Scalar, ...]:
    """Parse an option's values.

    `A,B` is read as the YAML list `[A,B]`, so a value means what it would in the registry.
    """
    values = parse_yaml(f"[{text}]", Path(option), any_tag=False).value
    if not isinstance(values, list) or not values or not all(isinstance(v, Scalar) for v in values):
        raise InputError(f"{option} needs values with commas between them, and got {text[:80]!r}.")
    return tuple(values)


def parse_axis(text: str, option: str) -> tuple[str, tuple[Scalar, ...]]:
    name, equals, values = text.partition("=")
    if not equals or not name.strip():
        raise InputError(f"{option} takes KEY=A,B, and got {text[:80]!r}.")
    return name.strip(), parse_values(values, f"{option} {name.strip()}")


def typed(name: str, values: Sequence[Scalar], example: Scalar) -> tuple[Scalar, ...]:
    """The values, in the type of the parameter's own value."""
    kind, found = type(example), {}
    for value in values:
        if kind is float and type(value) is int:
            value = float(value)
        elif kind is int and type(value) is float and value.is_integer():
            value = int(value)
        if type(value) is not kind:
            hints = {
                (str, type(value)): f"Put it in quotes: '{name}=\"{as_word(value)}\"'.",
                (int, float): f"If it may be a fraction, write its value in the registry as {example}.0.",
            }
            raise InputError(
                f"{name} is {_KINDS[kind]}, such as {as_word(example)}, and cannot be {as_word(value)[:80]!r}.",
                hints.get((kind, type(value)), ""),
            )
        if value in found:
            raise InputError(f"{name} has the value {as_word(value)} twice.", "Use --repeat for repetitions.")
        found[value] = value
    return tuple(found)


def label(point: Mapping[str, Scalar]) -> str:
    return ", ".join(f"{name}={as_word(value)}" for name, value in point.items())


def select_points(runs: Sequence[Run], points: Sequence[str]) -> list[Run]:
    """Choose the runs that match `points`, each written KEY=A,B.

    A run must match every key, and any of a key's values.
    """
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

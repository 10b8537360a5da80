"""Axes as the user writes them, and their values as a recipe takes them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mlperf_harness.errors import InputError
from mlperf_harness.files.yamlfile import parse_yaml
from mlperf_harness.model import Scalar, as_word

Axes = Mapping[str, tuple[Scalar, ...]]

SETTINGS = ("threads", "numerics", "device")
"""With the seed, the axes that every workload has. Any other is one of its `params`."""
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def parse_values(text: str, option: str) -> tuple[Scalar, ...]:
    """`A,B` is read as the YAML list `[A,B]`, so a value means what it would in the registry."""
    values = parse_yaml(f"[{text}]", Path(option)).value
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

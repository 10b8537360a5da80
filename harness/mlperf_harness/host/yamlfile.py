"""A YAML reader with the scalars of YAML 1.2, no silent duplicate keys, and line numbers."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from mlperf_harness.formats import limits
from mlperf_harness.formats.base import M
from mlperf_harness.formats.errors import InputError
from mlperf_harness.host.addresses import shown_url
from mlperf_harness.host.files import read_text

Location = tuple[str | int, ...]

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
# A run of more than 30 digits is a hash or a commit, never a number.
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9_]{0,29})")
_FLOAT = re.compile(r"[-+]?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})([eE][-+]?[0-9]{1,3})?")
_STRAY_TAB = re.compile(r"[ -]*\t")
_CORE = "tag:yaml.org,2002:"
_TAGS: dict[str, type] = {
    "!!str": str,
    "!!int": int,
    "!!float": float,
    "!!bool": bool,
    "!!null": type(None),
    "!!seq": list,
    "!!map": dict,
}
_SHOWN_PROBLEMS = 10
_EXPANDED_CHARACTERS = 16 * limits.YAML_BYTES


@dataclass(frozen=True)
class YamlFile:
    path: Path
    value: Any
    lines: dict[Location, int]

    def line(self, location: Sequence[str | int]) -> int:
        """The line of a field, or of its nearest ancestor that the file has."""
        return self.lines.get(self._written(location), 1)

    def _written(self, location: Sequence[str | int]) -> Location:
        found: Location = ()
        for part in location:
            if (*found, part) in self.lines:
                found = (*found, part)
        return found

    def validate(self, model: type[M]) -> M:
        """Check the document against a model, strictly: text is never taken for a number, nor a number for text."""
        try:
            return model.model_validate_json(json.dumps(self.value), strict=True)
        except ValidationError as error:
            problems: dict[str, str] = {}
            for problem in error.errors(include_url=False)[: 10 * _SHOWN_PROBLEMS]:
                place, text = self._describe(problem, model)
                problems.setdefault(place, text)  # a union reports once for each of its members
                if len(problems) == _SHOWN_PROBLEMS:
                    break
            raise InputError("\n".join(f"{place}: {text}" for place, text in problems.items())) from error

    def _shares_its_line(self, location: Location) -> bool:
        siblings = (at for at in self.lines if at and at != location and at[:-1] == location[:-1])
        return any(self.lines[at] == self.line(location) for at in siblings)

    def _describe(self, problem: ErrorDetails, model: type[M]) -> tuple[str, str]:
        location, text = self._written(problem["loc"]), problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "missing":
            location, text = (*location, problem["loc"][-1]), "this field is required"
        elif problem["type"] == "extra_forbidden":
            schema = model.model_json_schema()
            known = {
                key for d in [schema, *schema.get("$defs", {}).values()] for key in d.get("properties", ())
            }
            close = get_close_matches(str(location[-1]), known - {location[-1]}, 1)
            text = "unknown key" + (f"; did you mean {close[0]!r}?" if close else "")
            if problem["input"] is None and self._shares_its_line(location):
                text += "; inside {...} a comma ends a value, so put a value that has one in quotes"
        elif problem["input"] is None:
            text += ", but it is empty"
        elif not isinstance(problem["input"], dict | list | tuple):
            text += f" (found {shown_url(str(problem['input']))[:60]!r})"
            if problem["type"] == "string_type":
                text += "; put it in quotes"
            elif problem["type"] == "bool_type" and problem["loc"][-1] != "bool":
                text += "; write true or false"
        return f"{self.path}:{self.line(location)}: {'.'.join(map(str, location)) or 'document'}", text


def read_yaml(path: Path, as_written: Callable[[Location], bool] = lambda _: False) -> YamlFile:
    """Read a user's YAML file. Where `as_written` holds, a value is text, so that `3.10` never becomes `3.1`."""
    return parse_yaml(read_text(path, limits.YAML_BYTES), path, as_written, any_tag=False)


def parse_yaml(
    text: str, path: Path, as_written: Callable[[Location], bool] = lambda _: False, *, any_tag: bool = True
) -> YamlFile:
    """Parse YAML text, keeping the line of each value.

    `any_tag` ignores unknown tags, which other programs write. In a user's own file, such a tag is a mistake.
    """
    try:
        depth = 0
        # libyaml's composer recurses on the C stack, so the limits are checked before it runs.
        for count, event in enumerate(yaml.parse(text, yaml.CSafeLoader)):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > limits.YAML_DEPTH:
                raise InputError(f"{path} is nested deeper than the limit of {limits.YAML_DEPTH}.")
            if count > 3 * limits.YAML_NODES:  # a value takes its key, its start and its end
                raise InputError(f"{path} holds more than the limit of {limits.YAML_NODES:,} values.")
            if not any_tag and (tag := getattr(event, "tag", None)) and tag.replace(_CORE, "!!") not in _TAGS:
                raise InputError(
                    f"{path}:{event.start_mark.line + 1 if event.start_mark else 1}: the tag"
                    f" {tag.replace(_CORE, '!!')[:60]} is not supported.",
                    "Remove it. If it is a part of the text, put the text in quotes.",
                )
        root = yaml.compose(text, _Composer)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if _STRAY_TAB.match("".join(text.split("\n")[line - 1 : line])):
            raise InputError(
                f"{path}:{line}: not valid YAML: the line is indented with a tab.", "Indent it with spaces."
            ) from error
        for number, written in list(enumerate(text.split("\n"), 1))[max(0, line - 2) : line]:
            if "\xa0" in written:  # as text copied from a web page has
                raise InputError(
                    f"{path}:{number}: not valid YAML: the line holds a no-break space.",
                    "Type a plain space there.",
                ) from error
        has_braces = re.search(r"\{\w+\}", "".join(text.split("\n")[line - 1 : line]))
        raise InputError(
            f"{path}:{line}: not valid YAML: {', '.join(filter(None, (error.context, error.problem)))}.",
            f"Put a value that holds {has_braces[0]} in quotes." if has_braces else "",
        ) from error
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {error}.") from error
    builder = _Builder(path, as_written)
    return YamlFile(path, None if root is None else builder.build(root, ()), builder.lines)


class _Composer(yaml.CBaseLoader):
    """It guesses no tag, so a node has one only if the file states it."""

    def resolve(self, *_: object) -> str:
        return ""


class _Builder:
    def __init__(self, path: Path, as_written: Callable[[Location], bool]) -> None:
        self.path = path
        self.as_written = as_written
        self.characters = 0
        self.lines: dict[Location, int] = {}
        self.nodes = 0
        self.depth = 0

    def build(self, node: yaml.Node, at: Location) -> Any:
        value, tag = self._value(node, at), node.tag.replace(_CORE, "!!")
        if tag in _TAGS and isinstance(node, yaml.ScalarNode):
            value = node.value if tag == "!!str" else _plain_scalar(node.value)
            value = float(value) if tag == "!!float" and type(value) is int else value
        if tag in _TAGS and type(value) is not _TAGS[tag]:
            raise InputError(
                f"{self.path}:{node.start_mark.line + 1}: the value does not fit its tag, {tag}."
            )
        is_word = isinstance(node, yaml.ScalarNode) and value is not None and self.as_written(at)
        return node.value if is_word else value

    def _value(self, node: yaml.Node, at: Location) -> Any:
        self.nodes += 1
        if self.nodes > limits.YAML_NODES or self.depth > limits.YAML_DEPTH:
            raise InputError(
                f"{self.path} expands past the limit of {limits.YAML_NODES:,} values"
                f" or {limits.YAML_DEPTH} levels."
            )
        self.lines.setdefault(at, node.start_mark.line + 1)
        if isinstance(node, yaml.ScalarNode):
            self._count(node.value)
            return node.value if node.style else _plain_scalar(node.value)
        self.depth += 1
        try:
            if isinstance(node, yaml.SequenceNode):
                return [self.build(item, (*at, index)) for index, item in enumerate(node.value)]
            return self._mapping(node, at)
        finally:
            self.depth -= 1

    def _count(self, text: str) -> None:
        self.characters += len(text)
        if self.characters > _EXPANDED_CHARACTERS:
            raise InputError(f"{self.path} expands past the limit of {_EXPANDED_CHARACTERS:,} characters.")

    def _mapping(self, node: yaml.Node, at: Location) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            place = f"{self.path}:{key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{place}: a key must be text. Put a value that holds braces in quotes.")
            self._count(key.value)
            if key.value == "<<" and not key.style and not key.tag:
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(source, yaml.MappingNode):
                        raise InputError(f"{place}: '<<' takes a mapping or a list of mappings.")
                    merged = self.build(source, at) | merged
            elif key.value in own:
                field = ".".join(map(str, (*at, key.value)))
                raise InputError(
                    f"{place}: {field}: duplicate key, first on line {self.lines[*at, key.value]}."
                )
            else:
                self.lines[*at, key.value] = key.start_mark.line + 1
                own[key.value] = self.build(value, (*at, key.value))
        return merged | own


def _plain_scalar(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text.replace("_", ""))
    return float(text) if _FLOAT.fullmatch(text) and not text.isdigit() else text

"""What `${...}` stands for in a dvc.yaml. A mistake raises ValueError, to which the caller adds the line."""

import configparser
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from mlperf_harness.formats import limits
from mlperf_harness.formats.stages import no_such
from mlperf_harness.host.files import read_json, read_text
from mlperf_harness.host.yamlfile import read_yaml
from mlperf_harness.registry.readers.request import toml_document

_REFERENCE = re.compile(r"(?<!\\)\$\{([^}\n]*)\}")
_LONGEST_TEXT = 128 * limits.KIB  # Linux takes no longer argument


def spelled(value: Any) -> str:
    """A value as DVC puts it into a command."""
    if isinstance(value, dict | list):
        raise ValueError("a list or a mapping cannot stand inside this text")
    return str(value).lower() if isinstance(value, bool) else str(value)


def parsing_options(folder: Path) -> dict[str, str]:
    """The `parsing` section of the DVC project around a folder, which says how a mapping becomes options."""
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    for home in [parent / ".dvc" for parent in (folder, *folder.parents) if (parent / ".dvc").is_dir()][:1]:
        for file in filter(Path.is_file, (home / "config", home / "config.local")):
            try:
                parser.read_string("\n".join(map(str.strip, read_text(file).splitlines())))
            except configparser.Error as error:  # its text could quote a remote's password
                raise ValueError(f"{file} cannot be read") from error
    return dict(parser["parsing"]) if parser.has_section("parsing") else {}


@dataclass(frozen=True)
class Values:
    options: Mapping[str, str]
    known: Mapping[str, Any] = field(default_factory=dict)
    files: frozenset[str] = frozenset()
    """Those that were read whole, and are not read twice."""

    def adding(self, more: Mapping[str, Any]) -> Self:
        return replace(self, known={**self.known, **more})

    def with_vars(self, entries: Any, folder: Path) -> Self:
        """These values, with the folder's params.yaml and the entries of a `vars` list."""
        if not isinstance(entries, list):
            raise ValueError("`vars` should be a list")
        known, files = dict(self.known), set(self.files)
        for entry in (*(["params.yaml"] if (folder / "params.yaml").is_file() else []), *entries):
            if isinstance(entry, str):
                name, _, keys = entry.partition(":")
                if (path := os.path.normpath(folder / name)) in files:
                    continue
                files |= set() if keys else {path}
                entry = _read_values(Path(path), list(filter(None, keys.split(","))))
            if not isinstance(entry, dict):
                raise ValueError("an entry of `vars` is a file's name, or a mapping")
            known = _merged(known, entry)
        return replace(self, known=known, files=frozenset(files))

    def resolve(self, value: Any) -> Any:
        """Fill in a value at any depth. A text that is one `${...}` alone may stand for a list or a mapping."""
        if isinstance(value, dict):
            return {self.text(key): self.resolve(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.resolve, value))
        if not isinstance(value, str):
            return value
        return self._look_up(whole[1]) if (whole := _REFERENCE.fullmatch(value)) else self.text(value)

    def text(self, value: Any, *, is_command: bool = False) -> str:
        length = 0

        def filled(match: re.Match[str]) -> str:
            nonlocal length
            found = self._look_up(match[1])
            text = (
                " ".join(self._options(found)) if is_command and isinstance(found, dict) else spelled(found)
            )
            if (length := length + len(text)) > _LONGEST_TEXT:
                raise ValueError(f"a text expands past the limit of {_LONGEST_TEXT:,} characters")
            return text

        return _REFERENCE.sub(filled, spelled(value)).replace("\\${", "${")

    def _look_up(self, reference: str) -> Any:
        found: Any = self.known
        for part in map(str.strip, reference.replace("[", ".").replace("]", "").split(".")):
            if (
                isinstance(found, list)
                and re.fullmatch(r"-?\d{1,9}", part)
                and -len(found) <= int(part) < len(found)
            ):
                found = found[int(part)]
            elif isinstance(found, Mapping) and part in found:
                found = found[part]
            else:
                names = found if isinstance(found, Mapping) else ()
                raise ValueError(f"it uses ${{{reference[:80]}}}, but {no_such('value', part[:80], names)}")
        return found

    def _options(self, values: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
        for key, value in values.items():
            option = f"--{prefix}{key}"
            if isinstance(value, dict):
                yield from self._options(value, f"{prefix}{key}.")
            elif value is False:
                if self.options.get("bool") == "boolean_optional":
                    yield f"--no-{prefix}{key}"
            elif value is True:
                yield option
            else:
                for index, item in enumerate(value if isinstance(value, list) else [value]):
                    if not index or self.options.get("list") == "append":
                        yield option
                    yield str(item) if isinstance(item, bool) else shlex.quote(spelled(item))


def _read_values(path: Path, keys: list[str]) -> dict[str, Any]:
    if not path.is_file():
        raise ValueError(f"`vars` names {path.name}, which does not exist")
    if path.suffix == ".py":
        raise ValueError(f"`vars` names {path.name}, and values are read only from YAML, JSON and TOML")
    readers = {".json": read_json, ".toml": toml_document}
    values = (readers[path.suffix](path) if path.suffix in readers else read_yaml(path).value) or {}
    if not isinstance(values, dict):
        raise ValueError(f"{path.name} should hold a mapping")
    for key in (key for key in keys if key not in values):
        raise ValueError(f"in {path.name}, {no_such('value', key, values)}")
    return {key: values[key] for key in keys or values}


def _merged(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(first)
    for key, value in second.items():
        if key in merged and not (isinstance(value, dict) and isinstance(merged[key], dict)):
            raise ValueError(f"the value {key} is defined twice")
        merged[key] = _merged(merged[key], value) if key in merged else value
    return merged

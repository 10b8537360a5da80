"""Read the files of one run. A broken file is recorded on the run, and stops nothing."""

import re
from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from mlperf_harness.formats import limits
from mlperf_harness.formats.errors import InputError
from mlperf_harness.host.files import read_json, read_text
from mlperf_harness.host.yamlfile import parse_yaml
from mlperf_harness.mlperf_storage import evidence
from mlperf_harness.mlperf_storage.editions import EDITIONS, MODELS
from mlperf_harness.mlperf_storage.evidence import Config, Metadata, Overrides, Summary
from mlperf_harness.mlperf_storage.folders import Folder, Listing, shown
from mlperf_harness.mlperf_storage.model import Run
from mlperf_harness.mlperf_storage.values import at, text

T = TypeVar("T")

CONFIG_FOLDERS = ("dlio_config", "configs", ".hydra")
_ACCELERATORS = tuple(dict.fromkeys(name for edition in EDITIONS.values() for name in edition.accelerators))
_UNNAMED = Path("<file>")


def file_ending(folder: Folder, ending: str) -> str | None:
    """The file called `ending`, or else the last one with a prefix: such prefixes are times."""
    if ending in folder.files:
        return folder.files[ending]
    names = [name for name in folder.files if name.endswith(ending)]
    return folder.files[max(names)] if names else None


def load_run(listing: Listing, folder: Folder) -> Run:
    broken: list[str] = []

    def read(reader: Callable[[Path], T], holder: Folder, name: str | None) -> T | None:
        if name is None:
            return None
        path = Path("/".join((str(listing.root), *holder.parts, name)))
        try:
            return reader(path)
        except InputError as error:
            label = shown((*holder.parts[len(folder.parts) :], name))
            broken.append(
                text(error.message.replace(str(path), label).replace(str(_UNNAMED), label)) or label
            )
            return None

    config_folder = next((name for name in CONFIG_FOLDERS if name in folder.folders), None)
    below = (*folder.parts, folder.folders[config_folder]) if config_folder else folder.parts
    hydra = listing.folders.get(below, folder)
    summary = read(_summary, folder, file_ending(folder, "summary.json")) or Summary()
    metadata = read(_metadata, folder, file_ending(folder, "metadata.json"))
    config = read(lambda path: _config(_yaml_text(path)), hydra, hydra.files.get("config.yaml"))
    overrides = read(lambda path: _overrides(_yaml_text(path)), hydra, hydra.files.get("overrides.yaml"))
    overrides = overrides or read(_hydra_overrides, hydra, hydra.files.get("hydra.yaml"))
    if metadata:
        config = _filled(config, metadata.config) if config else metadata.config
        overrides = _both(overrides, metadata.overrides)
    config = config or Config()

    preset = (overrides and overrides.preset) or ""
    path_names = [name.lower() for name in reversed(folder.parts)]
    model = config.model or _mentioned(MODELS, [preset, *path_names])
    timed = MODELS[model].step_seconds.get(config.step_seconds or 0) if model in MODELS else None
    stated = metadata.accelerator if metadata else None
    return Run(
        path=shown(folder.parts),
        place=listing.place(folder.parts),
        files=frozenset(folder.files),
        config_folder=config_folder,
        config_files=frozenset(hydra.files if config_folder else ()),
        summary=summary,
        config=config,
        overrides=overrides,
        metadata=metadata,
        model=model,
        accelerator=stated or _mentioned(_ACCELERATORS, [preset]) or timed,
        broken=tuple(broken),
    )


def _mentioned(known: Iterable[str], names: Iterable[str]) -> str | None:
    return next((word for name in names for word in re.split(r"[\W_]+", name) if word in known), None)


def _filled(config: Config, other: Config) -> Config:
    gaps = [field.name for field in fields(Config) if getattr(config, field.name) is None]
    return replace(config, **{name: getattr(other, name) for name in gaps}) if gaps else config


def _both(first: Overrides | None, second: Overrides | None) -> Overrides | None:
    """An override that either record shows was made."""
    return replace(first, keys=first.keys | second.keys) if first and second else first or second


def _mapping(document: Any) -> dict[str, Any]:
    if not isinstance(document, dict):
        raise InputError(f"{_UNNAMED} does not hold keys and values.")
    return document


def _arguments(document: Any) -> Overrides:
    if not isinstance(document, list) or not all(isinstance(item, str) for item in document):
        raise InputError(f"{_UNNAMED} does not hold a list of overrides.")
    return evidence.overrides_of(document)


def _summary(path: Path) -> Summary:
    return evidence.summary_of(_mapping(read_json(path)))


def _metadata(path: Path) -> Metadata:
    return evidence.metadata_of(_mapping(read_json(path)))


def _yaml_text(path: Path) -> str:
    return read_text(path, limits.YAML_BYTES)


# YAML is the slowest part of a check, and the runs of one result usually have the same.
@lru_cache(maxsize=16)
def _config(content: str) -> Config:
    return evidence.config_of(_mapping(parse_yaml(content, _UNNAMED).value))


@lru_cache(maxsize=16)
def _overrides(content: str) -> Overrides:
    return _arguments(parse_yaml(content, _UNNAMED).value)


def _hydra_overrides(path: Path) -> Overrides | None:
    """Hydra repeats the command line in its own settings."""
    task = at(parse_yaml(_yaml_text(path), path).value, "hydra", "overrides", "task")
    return None if task is None else _arguments(task)

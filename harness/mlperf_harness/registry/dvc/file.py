"""Read a dvc.yaml into the stages that DVC would run, with every value filled in."""

import math
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.limits import INSTANCES
from mlperf_harness.formats.stages import no_such
from mlperf_harness.host.addresses import shown_url
from mlperf_harness.host.yamlfile import read_yaml
from mlperf_harness.registry.dvc.values import Values, parsing_options, spelled

_KEYS = ("cmd", "wdir", "deps", "params", "vars", "outs", "metrics", "plots", "frozen", "matrix")
_WITHOUT_EFFECT = ("desc", "meta", "always_changed")


@dataclass(frozen=True)
class DvcStage:
    """Its paths start at the folder of dvc.yaml, and may lead out of it."""

    name: str
    """Such as `train` or `train@cnn-1`."""
    place: str
    """For messages: the file, the line and the key."""
    wdir: str
    commands: tuple[str, ...]
    deps: tuple[str, ...]
    """With the files of its `params`."""
    outs: tuple[str, ...]
    """With its `metrics` and `plots`."""
    metrics: tuple[str, ...]
    persistent: tuple[str, ...]
    is_frozen: bool
    values: Mapping[str, str] = field(default_factory=dict)
    """Its values of `foreach` or `matrix`, if all are plain."""
    template: "DvcStage | None" = None
    """The same stage, with `{name}` in place of each of those values."""

    @property
    def group(self) -> str:
        return self.name.partition("@")[0]


@dataclass(frozen=True)
class DvcFile:
    stages: tuple[DvcStage, ...]
    metrics: tuple[str, ...]
    plots: tuple[str, ...]
    """Like `metrics`, those that the file lists outside any stage."""


@contextmanager
def at_place(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{place}: {error}{'' if str(error).endswith('?') else '.'}") from error


def read_dvc(path: Path) -> DvcFile:
    document, stages = read_yaml(path), list[DvcStage]()
    with at_place(str(path)):
        top = document.value if isinstance(document.value, dict) else {}
        if not (isinstance(top.get("stages"), dict) and top["stages"]):
            raise ValueError("it has no `stages`, so there is nothing to run")
        values = Values(parsing_options(path.parent)).with_vars(top.get("vars") or [], path.parent)
    for name, entry in top["stages"].items():
        with at_place(place := f"{path}:{document.line(('stages', name))}: stages.{name}"):
            stages += _Group(name, place, path.parent, values).stages(entry)
            _limit(len(stages))
    with at_place(str(path)):
        metrics, plots = (
            tuple(map(posixpath.normpath, _named(values, top, key))) for key in ("metrics", "plots")
        )
    return DvcFile(tuple(stages), metrics, plots)


def _limit(count: int) -> None:
    if count > INSTANCES:
        raise ValueError(f"that makes {count:,} instances, and the limit is {INSTANCES:,}")


def _listed(entry: Mapping[str, Any], key: str) -> list[Any]:
    if not isinstance(items := entry.get(key) or [], list):
        raise ValueError(f"`{key}` should be a list")
    return items


def _named(values: Values, entry: Mapping[str, Any], key: str) -> dict[str, Any]:
    """The paths in a list, each with the settings that stand under it."""
    items = values.resolve(_listed(entry, key))
    pairs = (item if isinstance(item, dict) else {spelled(item): None} for item in items)
    return {spelled(name): settings for pair in pairs for name, settings in pair.items()}


def _plain(value: Any) -> bool:
    return not isinstance(value, dict | list)


@dataclass(frozen=True)
class _Group:
    """One entry under `stages`."""

    name: str
    place: str
    folder: Path
    values: Values

    def stages(self, entry: Any) -> list[DvcStage]:
        if isinstance(entry, dict) and entry.keys() & {"foreach", "do"}:
            if entry.keys() != {"foreach", "do"}:
                raise ValueError("`foreach` and `do` go together, and all other keys go under `do`")
            return self._foreach(self.values.resolve(entry["foreach"]), entry["do"])
        if isinstance(entry, dict) and "matrix" in entry:
            return self._matrix(self.values.resolve(entry["matrix"]), entry)
        return [self._stage(entry, None, {})]

    def _foreach(self, items: Any, entry: Any) -> list[DvcStage]:
        if _plain(items):
            raise ValueError("`foreach` should be a list or a mapping")
        _limit(len(items))
        if isinstance(items, dict):
            return [self._stage(entry, key, {"key": key, "item": item}) for key, item in items.items()]
        if not all(map(_plain, items)):
            return [self._stage(entry, str(index), {"item": item}) for index, item in enumerate(items)]
        template = self._template(entry, "{item}")
        return [
            replace(self._stage(entry, text, {"item": item}), values={"item": text}, template=template)
            for text, item in {spelled(item): item for item in items}.items()
        ]

    def _matrix(self, lists: Any, entry: Any) -> list[DvcStage]:
        if not isinstance(lists, dict) or any(map(_plain, lists.values())):
            raise ValueError("`matrix` should give a list for each name")
        _limit(math.prod(map(len, lists.values())))
        is_plain = all(_plain(item) for items in lists.values() for item in items)
        places = {axis: f"{{{axis}}}" for axis in lists}
        template, found = (
            self._template(entry, places, key="-".join(places.values())) if is_plain else None,
            {},
        )
        for combination in product(*map(enumerate, lists.values())):
            chosen = dict(zip(lists, combination, strict=True))
            labels = {
                axis: spelled(one) if _plain(one) else f"{axis}{index}"
                for axis, (index, one) in chosen.items()
            }
            key, item = "-".join(labels.values()), {axis: one for axis, (_, one) in chosen.items()}
            found[key] = replace(
                self._stage(entry, key, {"key": key, "item": item}), values=labels, template=template
            )
        return list(found.values())

    def _template(self, entry: Any, item: Any, **more: str) -> DvcStage | None:
        with suppress(ValueError):  # a mistake shows in the stages themselves
            return self._stage(entry, None, {"item": item, **more})
        return None

    def _stage(self, entry: Any, key: str | None, own: Mapping[str, Any]) -> DvcStage:
        if not (isinstance(entry, dict) and entry.get("cmd")):
            raise ValueError("a stage needs `cmd`")
        for unknown in (name for name in entry if name not in (*_KEYS, *_WITHOUT_EFFECT)):
            raise ValueError(no_such("key of a stage", unknown, (*_KEYS, *_WITHOUT_EFFECT)))
        values = self.values.adding(own)
        wdir = _joined(".", values.text(entry.get("wdir") or "."))
        if entry.get("vars") or wdir != ".":
            values = values.with_vars(entry.get("vars") or [], self.folder / wdir)
        lines = entry["cmd"] if isinstance(entry["cmd"], list) else [entry["cmd"]]
        commands = [values.text(line, is_command=True) for line in lines]
        if isinstance(entry["cmd"], str):  # DVC gives each of its lines a shell of its own
            commands = commands[0].splitlines()
        params = values.resolve(_listed(entry, "params"))
        files = [name for item in params for name in (item if isinstance(item, dict) else ["params.yaml"])]
        metrics = _named(values, entry, "metrics")
        outs = _named(values, entry, "outs") | metrics | _named(values, entry, "plots")
        kept = [name for name, flags in outs.items() if isinstance(flags, dict) and flags.get("persist")]

        def paths(*names: str) -> tuple[str, ...]:
            return tuple(dict.fromkeys(_joined(wdir, name) for name in names))

        return DvcStage(
            name=self.name if key is None else f"{self.name}@{key}",
            place=self.place,
            wdir=wdir,
            commands=tuple(filter(None, map(str.strip, commands))),
            deps=paths(*_named(values, entry, "deps"), *files),
            outs=paths(*outs),
            metrics=paths(*metrics),
            persistent=paths(*kept),
            is_frozen=values.resolve(entry.get("frozen")) is True,
        )


def _joined(wdir: str, path: str) -> str:
    if re.match(r"[\w+]+://|[/~]|[A-Za-z]:[/\\]", path):
        raise ValueError(
            f"{shown_url(path)} lies outside the project, and a run sees only the project's own files;"
            " copy it into the project, and name it by that path"
        )
    return posixpath.normpath(posixpath.join(wdir, path.replace("\\", "/")))

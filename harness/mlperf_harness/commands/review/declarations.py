"""Turn a recipe back into the entry of workloads.yaml that gives it. This is `plan_workload` in reverse."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mlperf_harness.formats.lock import Lock
from mlperf_harness.formats.recipe import Platform, Recipe
from mlperf_harness.formats.stages import fill, unfold
from mlperf_harness.formats.workloads import Profile, Workload

Entry = dict[str, Any]
"""A part of a YAML document."""

_SPELLED_OTHERWISE = {"code", "steps", "stages", "metrics", "checkout"}
_OF_A_PROFILE = ("seed", "threads", "params", "data_mode")
_MOST_TRIES = 100_000


def workload_entry(recipe: Recipe) -> Entry:
    """All but where its code and environments lie."""
    stated = recipe.model_dump(mode="json", exclude_defaults=True)
    entry: Entry = {}
    if recipe.stages:
        entry["stages"] = {name: _stage_entry(recipe, name, stated) for name in recipe.stages}
    elif recipe.writable_code:
        entry["command"] = _command(recipe.steps[0].command)
    else:
        entry["steps"] = [step | {"command": _command(step["command"])} for step in stated["steps"]]
    entry["datasets"] = [item.id for item in recipe.inputs if not item.downloads]
    entry["metrics"] = {name: one for name, one in stated.get("metrics", {}).items() if "instance" not in one}
    for name, field in Workload.model_fields.items():
        if name in stated and name not in _SPELLED_OTHERWISE and getattr(recipe, name) != field.default:
            entry[name] = stated[name]
    if checkpoint := recipe.checkpoint:
        entry["shared_checkpoint"] = checkpoint.model_dump(include={"workload", "artifact_policy"}) | {
            "files": list(checkpoint.files)
        }
    if checkout := recipe.checkout:
        entry["checkout"] = {"commit": checkout.commit} | (
            {"code": recipe.code_digest} if checkout.clean else {}
        )
    entry["profiles"] = _profiles(recipe, stated)
    return {name: value for name, value in entry.items() if value}


def _profiles(recipe: Recipe, stated: Entry) -> Entry:
    """`min` is what `mlperf run` takes by default, so it is this run too."""
    profile = {
        name: stated[name] for name in _OF_A_PROFILE if getattr(recipe, name) != getattr(Profile(), name)
    }
    target = recipe.quality_target and recipe.quality_target.value
    at_min = profile | ({} if target is None else {"target": target})
    if recipe.writable_code and not at_min:
        return {}
    return {"min": at_min} | ({} if recipe.profile == "min" else {"max": profile})


def _command(words: Sequence[str]) -> str | list[str]:
    return list(words) if any("\n" in word for word in words) else shlex.join(words)


def _stage_entry(recipe: Recipe, name: str, stated: Entry) -> Entry:
    entry = {
        key: value for key, value in stated["stages"][name].items() if key not in ("locks", "layer_format")
    }
    entry["command"] = _command(entry["command"])
    if "code" in entry:  # where a recipe has names, workloads.yaml has patterns
        entry["code"] = [re.sub(r"[*?[]", r"[\g<0>]", file) for file in entry["code"]]
    instances = [one for one in unfold(recipe.stages).values() if one.stage == name and one.is_final]
    values = [instance.values for instance in instances]
    own = (key.partition("/")[0] for key, one in recipe.metrics.items() if one.instance == instances[0].name)
    for metric in own:
        each = [stated["metrics"].get(instance.qualified(metric), {}) for instance in instances]
        declared = {key: value for key, value in each[0].items() if key != "instance"}
        for field in declared.keys() & {"file", "against", "key"}:
            texts = [one.get(field, "") for one in each]
            declared[field] = template(texts, values, recipe.stages[name].outputs) or texts[0]
        entry.setdefault("metrics", {})[metric] = declared
    return entry


def template(
    texts: Sequence[str], values: Sequence[Mapping[str, str]], starts: Sequence[str] = ()
) -> str | None:
    """The text with `{name}` in it from which each of `texts` comes, when it is filled with its own values.

    Where several texts would do, one that begins with one of `starts` is taken.
    """
    pending = []
    for start in ("", *reversed(starts)):
        if all(map(str.startswith, texts, pieces := [fill(start, own) for own in values])):
            pending.append((start, list(map(str.removeprefix, texts, pieces))))
    for _ in range(_MOST_TRIES):
        if not pending:
            break
        done, rests = pending.pop()
        if not any(rests):
            return done
        for spelling, pieces in _continuations(rests[0], values):
            if all(map(str.startswith, rests, pieces)):
                pending.append((done + spelling, list(map(str.removeprefix, rests, pieces))))
    return None


def _continuations(first: str, values: Sequence[Mapping[str, str]]) -> Iterator[tuple[str, list[str]]]:
    for axis in values[0]:
        if any(pieces := [own[axis] for own in values]):
            yield f"{{{axis}}}", pieces
    if first:  # it is tried first
        yield first[0], [first[0]] * len(values)


def environment_entry(locks: Mapping[Platform, Lock]) -> Entry:
    """An environment.yml that asks for just the packages of some locks. Built wheels lie in built/ beside it."""
    platforms = {}
    for platform, lock in locks.items():
        conda = [f"{p.name}={p.version}={_build(p.file)}" for p in lock.packages if p.origin == "conda-forge"]
        pip = [
            f"{p.name}=={p.version}" if p.origin == "pypi" else f"./built/{p.file}"
            for p in lock.packages
            if p.origin != "conda-forge"
        ]
        platforms[platform] = [*conda, *([{"pip": pip}] if pip else [])]
    has_shell = all(any(package.name == "bash" for package in lock.packages) for lock in locks.values())
    return ({} if has_shell else {"shell": False}) | {"platforms": platforms}


def _build(file: str) -> str:
    return file.removesuffix(".conda").removesuffix(".tar.bz2").rpartition("-")[2]

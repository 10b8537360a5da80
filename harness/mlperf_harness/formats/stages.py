"""How a workload's stages unfold into instances, and in which order those can run."""

import hashlib
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from itertools import groupby, product
from typing import Annotated, Self

from pydantic import Field, StringConstraints, WithJsonSchema, model_validator

from mlperf_harness.formats.base import Hex256, Identifier, Model, RelativePath, optional, relative_path
from mlperf_harness.formats.limits import DECLARED_OUTPUTS, FOREACH_LISTS, INSTANCES

AS_SPELLED = WithJsonSchema({"type": ["string", "number", "boolean"]}, mode="validation")
"""Marks text that a YAML file may write without quotes, and that is read as it is spelled."""
Axis = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,39}$")]
AxisValue = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$", max_length=1000), AS_SPELLED]
"""Text, so that `0.10` reaches a command as it was spelled."""
QualifiedName = Annotated[
    str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,79}(/\w[A-Za-z0-9._=,+~-]{0,149}){0,2}$")
]
"""A name with the values that tell it from its siblings, such as `train/method=ours,seed=1`."""

UNDECLARED = "undeclared"
"""The folder, among a run's outputs, for what each instance wrote besides its declared outputs."""
SEGMENTS = "segments"
"""The folder, among a run's outputs, for the state that each segment handed to the next."""

_OWN_PATHS = (
    "Put each `foreach` name into the path. If your script's path is fixed, move the file in the command,"
    " as in: bash -c 'python train.py {seed} && mv scores.json runs/{seed}.json'"
)
_PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")


def fill(text: str, values: Mapping[str, str]) -> str:
    """Put values in place of their `{name}`. Other braces are left as they are."""
    return _PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), text)


def placeholders(texts: Iterable[str]) -> list[str]:
    return [name for text in texts for name in _PLACEHOLDER.findall(text)]


def no_such(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that a name is unknown, and which one may have been meant."""
    names = list(known)
    close = get_close_matches(name, names, 1)
    hint = f"did you mean {close[0]!r}?" if close else f"there are: {', '.join(names[:20]) or 'none'}"
    return f"there is no {kind} named {name!r}; {hint}"


class StageShape(Model):
    """A stage's place among the others, which workloads.yaml and a recipe state alike."""

    foreach: dict[Axis, Annotated[tuple[AxisValue, ...], Field(min_length=1)]] = optional(
        {}, max_length=FOREACH_LISTS
    )
    """The stage has one instance for each combination of these values. `seed` is also that instance's seed."""
    needs: tuple[Identifier, ...] = optional(())
    """The stages whose outputs it finds in its working copy."""
    same: tuple[Axis, ...] = optional(())
    """Of those stages' instances, it sees only the ones that have its own values of these `foreach` names."""
    outputs: tuple[RelativePath, ...] = optional(())
    """The files and folders that it must write, and that other stages can need. Shell wildcards are allowed."""
    segments: Annotated[int, Field(ge=1, le=INSTANCES, strict=True)] | None = optional(None)
    """It runs as a chain of this many containers. `{segment}` stands for each one's number, from 1."""
    state: RelativePath | None = optional(None)
    """The folder or file that each segment hands to the next. The last one's is an output."""

    @model_validator(mode="after")
    def _has_a_state_for_its_segments(self) -> Self:
        if (self.segments is None) != (self.state is None):
            raise ValueError("`segments` and `state` go together: each segment resumes from the state")
        if self.state and (set(self.state) & set("*?[") or "segment" in placeholders([self.state])):
            raise ValueError("`state` is one folder or file for all segments, with no wildcard or {segment}")
        if self.segments and "segment" in self.foreach:
            raise ValueError("a stage with `segments` cannot have a `foreach` list named segment")
        return self

    @model_validator(mode="after")
    def _has_usable_values(self) -> Self:
        for axis, values in self.foreach.items():
            if len(set(values)) < len(values):
                raise ValueError(f"`foreach` gives {axis} one value twice")
        for seed in self.foreach.get("seed", ()):
            if not re.fullmatch(r"0|[1-9][0-9]{0,9}", seed) or int(seed) >= 2**32:
                raise ValueError(f"a seed is a whole number from 0 to {2**32 - 1}, and {seed[:40]!r} is not")
        if reserved := sorted(self.foreach.keys() & {"threads", "device"}):
            raise ValueError(f"`foreach` cannot vary {reserved[0]}; a sweep can, with --sweep")
        for axis in self.same:
            if axis not in self.foreach:
                raise ValueError(f"in this stage's `foreach`, {no_such('list', axis, self.foreach)}")
        return self


@dataclass(frozen=True)
class Instance:
    """A stage at one combination of its `foreach` values, or one segment of that. It has its own container."""

    stage: str
    name: str
    values: Mapping[str, str]
    outputs: tuple[str, ...]
    needs: tuple[tuple[str, ...], ...]
    """The instances whose outputs it sees, in one group for each stage that it needs."""
    folders: tuple[str, ...] = ()
    """The folders that its stage's outputs lie in, as far as no wildcard names them."""
    segment: int | None = None
    state: str | None = None
    """Where a segment has its state in its working copy."""
    is_final: bool = True
    """False for a segment that another follows. Its only output is its state, in a folder of its own."""

    @property
    def whole(self) -> str:
        """Its name without a segment's number."""
        return self.name.rpartition("/")[0] if self.segment else self.name

    def qualified(self, name: str) -> str:
        """The name that one of its stage's metrics has in this instance."""
        return name + self.whole.removeprefix(self.stage)

    def stored(self, path: str) -> str:
        """The name among the run's outputs of a declared output that it wrote at this path."""
        return path if self.is_final else state_folder(self.name) + path

    def declared(self) -> tuple[str, ...]:
        """What it must write, by the paths in its working copy."""
        return tuple(output.removeprefix(self.stored("")) for output in self.outputs)


def state_folder(instance: str) -> str:
    """What the stored names of a segment's state begin with. Empty for the name of any other instance."""
    return f"{SEGMENTS}/{instance}/" if re.search(r"/\d+$", instance) else ""


def parse_ranges(text: str) -> set[int]:
    """Read segments' numbers such as `4,7-9`. Raises ValueError."""
    numbers: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", part)
        if not match or not 1 <= (first := int(match[1])) <= (last := int(match[2] or first)) <= INSTANCES:
            raise ValueError(f"{part[:40]!r} is not a number or a rising range from 1 to {INSTANCES:,}")
        numbers.update(range(first, last + 1))
    return numbers


def as_ranges(numbers: Iterable[int]) -> str:
    runs = (
        [n for _, n in run] for _, run in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    )
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def _name(stage: str, values: Mapping[str, str]) -> str:
    plain = {axis: re.sub(r"[^A-Za-z0-9._+-]", "_", value) for axis, value in values.items()}
    label, spelled = (",".join(map("=".join, pairs.items())) for pairs in (plain, values))
    if label != spelled or len(label) > 140:  # it is also the name of a log file
        label = f"{label[:130]}~{hashlib.sha256(ascii(list(values.values())).encode()).hexdigest()[:12]}"
    return f"{stage}/{label}" if values else stage


def rounds(stages: Mapping[str, StageShape]) -> list[list[str]]:
    """The stages in rounds. Each needs only stages of earlier rounds."""
    for name, stage in stages.items():
        for needed in stage.needs:
            if needed not in stages:
                raise ValueError(f"{name} needs {needed}, but {no_such('stage', needed, stages)}")
    sorter, found = TopologicalSorter({name: stage.needs for name, stage in stages.items()}), []
    try:
        sorter.prepare()
    except CycleError as error:
        raise ValueError(f"the stages form a cycle: {' needs '.join(reversed(error.args[1]))}") from error
    place = {name: index for index, name in enumerate(stages)}
    while sorter.is_active():
        found.append(sorted(sorter.get_ready(), key=place.__getitem__))
        sorter.done(*found[-1])
    return found


def unfold(stages: Mapping[str, StageShape]) -> dict[str, Instance]:
    """Every instance by its name, each after those that it needs. Raises ValueError if the stages make no sense."""
    counts = {name: math.prod(map(len, stage.foreach.values())) for name, stage in stages.items()}
    if (count := sum(counts[name] * (stage.segments or 1) for name, stage in stages.items())) > INSTANCES:
        raise ValueError(f"the stages have {count:,} instances, and the limit is {INSTANCES:,}")
    if (count := sum(counts[name] * len(stage.outputs) for name, stage in stages.items())) > DECLARED_OUTPUTS:
        raise ValueError(f"the instances have {count:,} `outputs`, and the limit is {DECLARED_OUTPUTS:,}")
    by_stage: dict[str, list[Instance]] = {}
    for name in (name for names in rounds(stages) for name in names):
        by_stage[name] = _instances(name, stages, by_stage)
    return {instance.name: instance for instances in by_stage.values() for instance in instances}


def _instances(
    name: str, stages: Mapping[str, StageShape], earlier: Mapping[str, list[Instance]]
) -> list[Instance]:
    stage = stages[name]
    found: list[Instance] = []
    shared = {
        needed: [axis for axis in stage.same if axis in stages[needed].foreach] for needed in stage.needs
    }
    if idle := [axis for axis in stage.same if not any(axis in axes for axes in shared.values())]:
        raise ValueError(f"{name} has `same: {idle[0]}`, but no stage that it needs has that in `foreach`")
    groups = {needed: _grouped(earlier[needed], axes) for needed, axes in shared.items()}
    for combination in product(*stage.foreach.values()):
        values, needs = dict(zip(stage.foreach, combination, strict=True)), []
        for needed, axes in shared.items():
            if (group := groups[needed].get(tuple(values[axis] for axis in axes))) is None:
                raise ValueError(
                    f"{_name(name, values)} needs {needed}, which has no instance with its values"
                )
            needs.append(group)
        outputs = tuple(relative_path(fill(output, values)) for output in stage.outputs)
        whole = Instance(name, _name(name, values), values, outputs, tuple(needs), _folders_above(outputs))
        found += _segments(whole, stage) if stage.segments else [whole]
    return found


def _segments(whole: Instance, stage: StageShape) -> Iterator[Instance]:
    """Each segment needs what its stage needs, and the segment before it."""
    assert stage.segments
    assert stage.state
    state = relative_path(fill(stage.state, whole.values))
    outputs = tuple(dict.fromkeys([*whole.outputs, state]))
    if taken := [path for path in outputs if f"{path}/".startswith(f"{SEGMENTS}/{whole.stage}/")]:
        raise ValueError(f"{whole.name} cannot write {taken[0]}, since its segments' states are kept there")
    folders = _folders_above(outputs)
    for number in range(1, stage.segments + 1):
        name, is_final = f"{whole.name}/{number}", number == stage.segments
        yield replace(
            whole,
            name=name,
            values={**whole.values, "segment": str(number)},
            outputs=outputs if is_final else (state_folder(name) + state,),
            needs=(*whole.needs, (f"{whole.name}/{number - 1}",)) if number > 1 else whole.needs,
            folders=folders,
            segment=number,
            state=state,
            is_final=is_final,
        )


def _folders_above(outputs: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({re.split(r"[*?[]", output)[0].rpartition("/")[0] for output in outputs} - {""}))


def _grouped(instances: Iterable[Instance], axes: list[str]) -> dict[tuple[str, ...], tuple[str, ...]]:
    groups: dict[tuple[str, ...], list[str]] = {}
    for instance in filter(lambda one: one.is_final, instances):
        groups.setdefault(tuple(instance.values[axis] for axis in axes), []).append(instance.name)
    return {key: tuple(names) for key, names in groups.items()}


class Writers:
    """Which instance writes each path. Two may not write one, nor may one write inside the other's."""

    def __init__(self) -> None:
        self._paths: dict[str, str] = {}
        self._folders: dict[str, dict[str, str]] = {}

    def add(self, instance: str, path: str) -> None:
        """Raises ValueError if the path is another instance's."""
        parts = path.split("/")
        folders = ["/".join(parts[:depth]) for depth in range(1, len(parts))]
        rivals = [(self._paths[above], above) for above in (*folders, path) if above in self._paths]
        for rival, theirs in (*rivals, *self._folders.get(path, {}).items()):
            if rival != instance:
                clash = f"{rival} and {instance} both write {max(path, theirs, key=len)}"
                if rival.partition("/")[0] == instance.partition("/")[0]:
                    clash += f". {_OWN_PATHS}"
                raise ValueError(clash)
        self._paths[path] = instance
        for folder in folders:
            self._folders.setdefault(folder, {})[instance] = path


class Part(Model):
    """The instances that a partial rerun executes, and the outputs that it takes on trust in place of the others."""

    run: tuple[QualifiedName, ...] = Field(min_length=1, max_length=INSTANCES)
    taken: dict[QualifiedName, dict[RelativePath, Hex256]] = {}
    """The SHA-256 of each, by the instance that wrote it. The files are `recipe/given/<SHA-256>`.

    A segment may be both run and taken: the next then starts from the original's state, and need not wait.
    """

    @property
    def on_trust(self) -> dict[str, dict[str, str]]:
        """What is taken, and not made again."""
        run = set(self.run)
        return {name: files for name, files in self.taken.items() if name not in run}

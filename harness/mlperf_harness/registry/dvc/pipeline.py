"""DVC's stages as a workload's: which needs which, which of them share a `foreach`, and what each one sees."""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from mlperf_harness.formats.limits import STAGES
from mlperf_harness.formats.measures import Metric
from mlperf_harness.formats.stages import StageShape, Writers, fill, no_such, placeholders, unfold
from mlperf_harness.registry.dvc.file import DvcFile, DvcStage, at_place

_NEEDS_SHELL = re.compile(r"""[^\w\s./=:,@%+{}'"-]|\n|\{[^}]*(,|\.\.)|^(\w+=|cd |export |source |\. |\{ )""")
_RUNNER = re.compile(r"(^|[;&|(]\s*)(?:uv|poetry|pipenv|pdm|pixi) run (?:--(?:frozen|locked|no-sync) )*(?!-)")
_OWN_PYTHON = re.compile(r"(^|[;&|(]\s*)(?:[\w./-]*/)?python(?:3\.\d+|3)?(?=\s)")


def inside(path: str, folder: str) -> bool:
    """Whether a path is that folder, or lies in it."""
    return folder == "." or f"{path}/".startswith(f"{folder}/")


def _above(path: str) -> list[str]:
    return [".", *(path[:end] for end, mark in enumerate(path) if mark == "/")]


def command_of(stage: DvcStage) -> tuple[str, ...]:
    """One command that starts at the top of the code. The run's own Python stands in for the author's."""
    lines = (re.sub(r"^uv run (?=\S+\.py\b)", "python ", line) for line in stage.commands)
    commands = [_OWN_PYTHON.sub(r"\1python", _RUNNER.sub(r"\1", line)) for line in lines]
    if stage.wdir == "." and len(commands) == 1:
        with suppress(ValueError):  # a quotation is left open, which is for the shell to say
            if not _NEEDS_SHELL.search(commands[0]):
                return tuple(shlex.split(commands[0]))
        return ("bash", "-c", commands[0])
    # Each has a shell of its own, so that one's `cd` or `;` does not reach the next.
    parts = [f"bash -c {shlex.quote(line)}" if _NEEDS_SHELL.search(line) else line for line in commands]
    start = [] if stage.wdir == "." else [f"cd {shlex.quote(stage.wdir)}"]
    return ("bash", "-c", " && ".join([*start, *parts]))


@dataclass
class Stage:
    """One of a workload's stages, which stands for one of DVC's or for a whole `foreach` or `matrix`."""

    members: Sequence[DvcStage]
    shape: DvcStage
    """The one member, or their template."""
    outputs: list[str]
    foreach: dict[str, list[str]] = field(default_factory=dict)
    needs: list[str] = field(default_factory=list)
    same: list[str] = field(default_factory=list)
    hidden: set[str] = field(default_factory=set)
    """The sealed files that it does not see, so that changing them does not run it again."""
    metrics: dict[str, Metric] = field(default_factory=dict)

    def written(self) -> list[str]:
        return [
            fill(output, member.values if self.foreach else {})
            for member in self.members
            for output in self.outputs
        ]


@dataclass
class Pipeline:
    """Its paths start at the top of the code."""

    stages: dict[str, Stage]
    frozen: Sequence[DvcStage]
    """DVC never runs these, so their outputs are data."""
    metrics: Sequence[str]
    plots: Sequence[str]
    files: Collection[str] = ()
    folders: Collection[str] = ()
    """Like `files`, those of the project that would be sealed if no stage wrote them."""

    def written(self) -> list[str]:
        return [output for stage in self.stages.values() for output in stage.written()]

    def writes(self, path: str) -> bool:
        """Whether a stage writes at, in or above a path. An old copy of that must never count as data."""
        return any(inside(path, output) or inside(output, path) for output in self.written())

    def check(self) -> None:
        """Raises ValueError unless the stages can be put in an order."""
        fields = ("foreach", "needs", "same")
        unfold(
            {
                name: StageShape(**{key: getattr(one, key) for key in fields})
                for name, one in self.stages.items()
            }
        )

    def entries(self, data: Collection[str]) -> dict[str, dict[str, Any]]:
        """The `stages` of workloads.yaml. `data` are the paths of the datasets."""
        gone, holding_data = {*self.written(), *data}, {folder for path in data for folder in _above(path)}
        names = [
            name
            for name in (*self.files, *(set(self.folders) - holding_data))
            if gone.isdisjoint([name, *_above(name)])
        ]
        found = {}
        for name, stage in self.stages.items():
            command = command_of(stage.shape)
            entry = {
                "foreach": stage.foreach,
                "needs": stage.needs,
                "same": stage.same,
                "command": list(command) if "\n" in "".join(command) else _line(command),
                "outputs": stage.outputs,
                "code": stage.hidden and _covering(names, stage.hidden),
                "metrics": {
                    key: metric.model_dump(exclude_defaults=True) for key, metric in stage.metrics.items()
                },
            }
            found[name] = {key: value for key, value in entry.items() if value}
        return found


def _line(command: Iterable[str]) -> str:
    return " ".join(
        word if re.fullmatch(r"[\w./=:,@%+{}-]+", word) else shlex.quote(word) for word in command
    )


def _covering(names: Iterable[str], hidden: Collection[str]) -> list[str]:
    """The fewest files and folders that hold all names but the hidden ones."""
    mixed = {place for name in hidden for place in (name, *_above(name))}
    highest = (next((place for place in (*_above(name), name) if place not in mixed), "") for name in names)
    return sorted(set(highest) - {""})


def moved(file: DvcFile, folder: str) -> DvcFile:
    """The same file, with paths that start at the top of the code. `folder` is where it lies in the code."""

    def paths(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(posixpath.normpath(posixpath.join(folder, name)) for name in names)

    def stage(one: DvcStage) -> DvcStage:
        lists: dict[str, Any] = {
            key: paths(getattr(one, key)) for key in ("deps", "outs", "metrics", "persistent")
        }
        return replace(one, **lists, wdir=paths([one.wdir])[0], template=one.template and stage(one.template))

    return DvcFile(tuple(map(stage, file.stages)), paths(file.metrics), paths(file.plots))


def pipeline_of(file: DvcFile, targets: Sequence[str] = ()) -> Pipeline:
    """The named stages with all that they depend on, or else every stage."""
    edges = _edges(file.stages)
    with at_place(file.stages[0].place.rsplit(":", 2)[0]):
        chosen = _upstream(file.stages, edges, targets)
        if not (live := [stage for stage in chosen if not stage.is_frozen]):
            raise ValueError("every stage is frozen, so there is nothing to run")
    for stage in live:
        with at_place(stage.place):
            for name in {"seed", "threads", "device"} & set(placeholders(stage.commands)):
                raise ValueError(
                    f"its command holds {{{name}}}, which mlperf would replace with the run's {name}"
                )
    frozen = [stage for stage in chosen if stage.is_frozen]
    metrics = [*file.metrics, *(name for stage in live for name in stage.metrics)]
    # Sharing a `foreach` can tie groups into a cycle that their members do not form.
    with suppress(ValueError):
        (pipeline := Pipeline(_stages(live, edges, may_share=True), frozen, metrics, file.plots)).check()
        return pipeline
    with at_place(file.stages[0].place.rsplit(":", 2)[0]):
        (pipeline := Pipeline(_stages(live, edges, may_share=False), frozen, metrics, file.plots)).check()
    return pipeline


def _edges(stages: Sequence[DvcStage]) -> dict[str, set[str]]:
    """For each stage, those that write what it depends on."""
    writers, at, below = Writers(), dict[str, str](), dict[str, set[str]]()
    for stage in stages:
        for output in stage.outs:
            with at_place(stage.place):
                writers.add(stage.name, output)
            at[output] = stage.name
            for folder in _above(output):
                below.setdefault(folder, set()).add(stage.name)

    def sources(path: str) -> set[str]:
        return {at[place] for place in (path, *_above(path)) if place in at} | below.get(path, set())

    return {stage.name: set[str]().union(*map(sources, stage.deps)) - {stage.name} for stage in stages}


def _upstream(
    stages: Sequence[DvcStage], edges: Mapping[str, set[str]], targets: Sequence[str]
) -> list[DvcStage]:
    known = dict.fromkeys(name for stage in stages for name in (stage.group, stage.name))
    for target in (target for target in targets if target not in known):
        raise ValueError(no_such("stage", target, known))
    pending = [stage.name for stage in stages if not targets or {stage.name, stage.group} & {*targets}]
    reached, frozen = set(pending), {stage.name for stage in stages if stage.is_frozen}
    while pending:
        new = set() if (name := pending.pop()) in frozen else edges[name] - reached
        reached |= new
        pending += new
    return [stage for stage in stages if stage.name in reached]


def _stages(live: Sequence[DvcStage], edges: Mapping[str, set[str]], *, may_share: bool) -> dict[str, Stage]:
    groups: dict[str, list[DvcStage]] = {}
    for member in live:
        groups.setdefault(member.group, []).append(member)
    stages: dict[str, Stage] = {}
    for group, members in groups.items():
        shared = _shared(members, edges) if may_share else None
        single = ((one.name, Stage([one], one, list(one.outs))) for one in members)
        for label, stage in [(group, shared)] if shared else single:
            stages[next(name for name in _names(label) if name not in stages)] = stage
            if len(stages) > STAGES:
                raise ValueError(f"it makes more than {STAGES} stages, which is the limit")
    homes = {member.name: (name, member) for name, stage in stages.items() for member in stage.members}
    for stage in stages.values():
        links = [
            (member, *homes[other])
            for member in stage.members
            for other in edges[member.name]
            if other in homes
        ]
        needed = {name for _, name, _ in links}
        stage.needs = [name for name in stages if name in needed]
        for axis in stage.foreach:
            pairs = {
                (own.values[axis], other.values[axis])
                for own, name, other in links
                if axis in stages[name].foreach
            }
            lists = [stages[name].foreach[axis] for name in needed if axis in stages[name].foreach]
            if (
                pairs
                and all(own == other for own, other in pairs)
                and all({*stage.foreach[axis]} <= {*v} for v in lists)
            ):
                stage.same.append(axis)
    return stages


def _names(label: str) -> Iterator[str]:
    stem = re.sub(r"[^A-Za-z0-9._-]+", "-", label).strip("._-")[:70] or "stage"
    yield stem
    yield from (f"{stem}-{index}" for index in range(2, STAGES + 3))


def _shared(members: Sequence[DvcStage], edges: Mapping[str, set[str]]) -> Stage | None:
    """One stage for a whole group, if filling in its lists gives exactly the commands and outputs of the members."""
    template, names = members[0].template, {member.name for member in members}
    if template is None or any(edges[name] & names for name in names):
        return None
    foreach = {
        axis: list(dict.fromkeys(member.values[axis] for member in members)) for axis in members[0].values
    }
    try:
        if len(unfold({"stage": StageShape.model_validate({"foreach": foreach})})) != len(members):
            return None
    except ValueError:  # a name or a seed that a `foreach` cannot have
        return None
    command = command_of(template)
    for member in members:
        for ours, theirs in ((command, command_of(member)), (template.outs, member.outs)):
            if tuple(fill(text, member.values) for text in ours) != theirs:
                return None
    return Stage(members, template, list(template.outs), foreach)

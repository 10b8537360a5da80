"""Turn a workload's stages and claims into their part of a recipe, and name the mistakes in them."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches

from mlperf_harness.formats.base import as_word, relative_path
from mlperf_harness.formats.claims import chosen_metrics, require_plain_distance
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.measures import Metric
from mlperf_harness.formats.recipe import Platform, RecipeStage
from mlperf_harness.formats.stages import (
    UNDECLARED,
    Instance,
    StageShape,
    Writers,
    fill,
    no_such,
    placeholders,
    unfold,
)
from mlperf_harness.formats.workloads import Stage, Workload
from mlperf_harness.formats.workspace import UNTIMED
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.locks import LockFile
from mlperf_harness.trust.runs import matching
from mlperf_harness.trust.stages import overlaps

_SETTINGS = ("seed", "threads", "device")


def is_literal(path: str) -> bool:
    return not set(path) & set("*?[")


@contextmanager
def _at(registry: Registry, name: str, *field: str) -> Iterator[None]:
    """Report a ValueError with the line of workloads.yaml that caused it."""
    try:
        yield
    except ValueError as error:
        location = ("workloads", name, *field)
        message = str(error).removesuffix(".")
        end = "" if message.endswith("?") else "."
        raise InputError(f"{registry.place(*location)}: {'.'.join(location)}: {message}{end}") from error


def _with_metric_files(stage: Stage) -> Stage:
    files = (file for metric in stage.metrics.values() for file in (metric.file, metric.against) if file)
    more = [file for file in dict.fromkeys(files) if not matching({file: ""}, stage.outputs)]
    return stage.model_copy(update={"outputs": (*stage.outputs, *more)})


class DeclaredStages:
    """The stages of a registry's workload, unfolded into instances. A workload without stages has none."""

    def __init__(self, registry: Registry, name: str) -> None:
        self._registry, self._name = registry, name
        self.workload = registry.workload(name)
        self.stages = {key: _with_metric_files(stage) for key, stage in self.workload.stages.items()}
        with _at(registry, name, "stages"):
            self.instances = unfold(self.stages)
        self._final = [instance for instance in self.instances.values() if instance.is_final]
        self.outputs = [output for instance in self._final for output in instance.outputs]

    def deterministic(self) -> tuple[str, ...]:
        """What the workload names, and the state that each chain of segments ends with."""
        named = self.workload.deterministic
        states = (instance.state for instance in self._final if instance.state)
        return (*named, *(state for state in states if not matching({state: ""}, named)))

    def metrics(self) -> dict[str, Metric]:
        """The workload's own metrics, and then those of each instance under their qualified names."""
        found = {name: metric.replace(instance=None) for name, metric in self.workload.metrics.items()}
        for instance in self._final:
            for name, metric in self.stages[instance.stage].metrics.items():
                with _at(self._registry, self._name, "stages", instance.stage, "metrics", name):
                    found[instance.qualified(name)] = _measuring(metric, instance)
        return found

    def check(self) -> None:
        """Raise InputError for a mistake that would otherwise show only after hours of running, or never."""
        registry, name, workload = self._registry, self._name, self.workload
        metric_names = set(workload.metrics)
        for key, stage in self.stages.items():
            with _at(registry, name, "stages", key):
                self._check_stage(stage, metric_names)
            metric_names |= stage.metrics.keys()
        with _at(registry, name, "stages"):
            writers = output_writers()
            for instance in self.instances.values():
                for output in filter(is_literal, instance.outputs):
                    writers.add(instance.name, output)
            if self.stages and all(map(self.own_environment, self.stages)):
                raise ValueError(
                    "no stage uses the workload's environment; make one of theirs the workload's"
                )
        if self.stages and workload.shared_checkpoint:
            with _at(registry, name, "shared_checkpoint"):
                raise ValueError("stages take no shared checkpoint; make its training a stage")
        target = workload.quality_target and workload.quality_target.metric
        if target and target not in self.metrics():
            with _at(registry, name, "quality_target"):
                raise ValueError(f"{target} is measured in several instances; give it `at_least`, or a claim")
        for key, metric in workload.metrics.items():
            with _at(registry, name, "metrics", key):
                self._require_written(metric.file, metric.against)
        with _at(registry, name, "timings"):
            self._require_written(*filter(is_literal, workload.timings))
        with _at(registry, name, "deterministic"):
            self._require_written(*filter(is_literal, workload.deterministic))
        metrics = self.metrics() if workload.claims else {}
        owners = {key: metric.instance for key, metric in metrics.items()}
        for key, claim in workload.claims.items():
            with _at(registry, name, "claims", key):
                self._require_written(claim.output)
                for side in chosen_metrics(claim, owners, self.instances) if claim.metric else ():
                    require_plain_distance(claim, metrics[side[0]].unit)

    def _check_stage(self, stage: Stage, taken: Collection[str]) -> None:
        workload = self.workload
        if twice := [name for name in stage.metrics if name in taken]:
            raise ValueError(f"another metric is named {twice[0]} too, so a claim could not tell them apart")
        if silent := [n for n in stage.needs if not (self.stages[n].outputs or self.stages[n].state)]:
            raise ValueError(f"it needs {silent[0]}, which declares no `outputs`")
        for dataset in stage.datasets or ():
            if dataset not in workload.all_datasets():
                raise ValueError(
                    f"among the workload's, {no_such('dataset', dataset, workload.all_datasets())}"
                )
        for unknown in set(placeholders([*stage.outputs, stage.state or ""])) - stage.foreach.keys():
            raise ValueError(f"in this stage's `foreach`, {no_such('list', unknown, stage.foreach)}")
        # A command's braces may be its own, as awk's are, so only a name that looks like one of ours is a mistake.
        params = [name for profile in workload.profiles.values() for name in profile.params]
        known = [*stage.foreach, *params, *_SETTINGS, *(["segment"] if stage.segments else [])]
        axes = {axis for other in self.stages.values() for axis in other.foreach}
        words = [word for word in (*stage.command, *map(as_word, stage.env.values())) if " " not in word]
        for used in placeholders(words):
            if used not in known and (used in axes or get_close_matches(used, known, 1, 0.75)):
                raise ValueError(f"it uses {{{used}}}, but {no_such('value', used, known)}")

    def _require_written(self, *paths: str | None) -> None:
        for path in filter(None, paths) if self.stages else ():
            copies = [f"{UNTIMED}/{file}" for file in self.workload.timings]
            if not (overlaps(self.outputs, path) or overlaps(copies, path)):
                close = get_close_matches(path, self.outputs, 1)
                hint = f"; did you mean {close[0]!r}?" if close else ""
                raise ValueError(f"no stage has {path} among its `outputs`{hint}")

    def own_environment(self, stage: str) -> str | None:
        own = self.stages[stage].environment
        return None if own == self.workload.environment else own

    def for_recipe(
        self,
        stage_name: str,
        files: Collection[str],
        folders: Collection[str],
        locks: Mapping[Platform, LockFile],
    ) -> RecipeStage:
        """A stage as its recipe states it. `files` and `folders` are the workload's sealed code."""
        stage, names = self.stages[stage_name], dict.fromkeys([*files, *folders], "")
        for pattern in stage.code or ():
            if not matching(names, [pattern]):
                with _at(self._registry, self._name, "stages", stage_name, "code"):
                    raise ValueError(f"in the workload's sealed code, {no_such('file', pattern, names)}")
        seen = names if stage.code is None else matching(names, stage.code)
        # A notebook stays sealed although it is an output. A later stage gets the executed one in its place.
        needed = [o for one in self.instances.values() if one.stage in stage.needs for o in one.outputs]
        replaced = matching({name: "" for name in seen if name.endswith(".ipynb")}, needed)
        return RecipeStage(
            **{field: getattr(stage, field) for field in (*StageShape.model_fields, "command")},
            code=None if stage.code is None and not replaced else tuple(sorted(seen.keys() - replaced)),
            datasets=stage.datasets,
            env={name: as_word(value) for name, value in stage.env.items()},
            locks={platform: found.lock.digest for platform, found in locks.items()},
            layer_format=max((found.lock.layer_format for found in locks.values()), default=None),
        )


def output_writers() -> Writers:
    writers = Writers()
    writers.add("mlperf itself", UNDECLARED)
    return writers


def _measuring(metric: Metric, instance: Instance) -> Metric:
    files = {field: getattr(metric, field) for field in ("file", "against")}
    filled = {field: relative_path(fill(file, instance.values)) for field, file in files.items() if file}
    key = metric.key and fill(metric.key, instance.values)
    return metric.model_copy(update={**filled, "key": key, "instance": instance.name})


def with_stage_metrics(registry: Registry, name: str) -> Workload:
    """A workload whose `metrics` hold those of its instances too, as its recipes' do."""
    workload = registry.workload(name)
    if not workload.stages:
        return workload
    return workload.model_copy(update={"metrics": DeclaredStages(registry, name).metrics()})

"""The one function that executes a recipe."""

import datetime
import os
import shutil
from collections import deque
from collections.abc import Callable, Generator, Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import Event

from mlperf_harness.containers.engine import Engine
from mlperf_harness.containers.outputs import Provided, move_outputs, step_outputs
from mlperf_harness.containers.step import lay_out, run_container
from mlperf_harness.execution.build import BuiltImage, build_image, recipe_lock
from mlperf_harness.execution.data import fetch_dataset, with_copies, with_data_folders
from mlperf_harness.execution.downloads.recorder import Recorder
from mlperf_harness.execution.downloads.serve import serving_downloads
from mlperf_harness.execution.job import SETUPS, add_hub_references, step_container, step_inputs
from mlperf_harness.execution.prepare import prepared, run_prepare
from mlperf_harness.execution.segments import untouched_state
from mlperf_harness.execution.side_by_side import room_for, side_by_side
from mlperf_harness.execution.stages import Task, execute_stages
from mlperf_harness.execution.unfinished import salvage_step
from mlperf_harness.execution.working_copy import (
    FilesRead,
    check_old_state,
    fill_working_copy,
    watch_sealed_files,
)
from mlperf_harness.execution.workspace import asked_git, workspace
from mlperf_harness.formats.errors import CheckError, LimitError, MachineError
from mlperf_harness.formats.machine import Host
from mlperf_harness.formats.recipe import Platform, Recipe
from mlperf_harness.formats.report import (
    DatasetRecord,
    Observation,
    StepRecord,
)
from mlperf_harness.formats.workloads import Device, Step
from mlperf_harness.host.console import human_bytes, say
from mlperf_harness.host.exclusive import measuring_alone
from mlperf_harness.host.fetch import Origins
from mlperf_harness.host.fingerprint import fingerprint
from mlperf_harness.host.gpus import require_gpu
from mlperf_harness.host.scratch import keep_if_killed, remove_tree, scratch
from mlperf_harness.results.output_dir import fresh_name
from mlperf_harness.results.plan import Plan, write_recipe
from mlperf_harness.results.scoring.reported import ScoredText
from mlperf_harness.trust.agreement import is_portable


@dataclass(frozen=True)
class RunSettings:
    """What the person who runs a recipe chooses. None of it is part of the recipe."""

    engine: str = "auto"
    mirrors: tuple[str, ...] = ()
    platform: Platform | None = None
    """One that is not the engine's own is emulated."""
    exclusive: bool = False
    """Whether to wait until no other sweep or worker is measuring on this machine."""
    salt: bytes = field(default_factory=lambda: os.urandom(16))
    recorder: Recorder | None = None
    """Set while downloads are being pinned. A step may then get bytes that its recipe does not name yet."""
    jobs: int | None = None
    """How many instances of stages run here at once. The default is as many as the cores and memory allow."""


def require_device(device: Device) -> None:
    if device == "cuda":
        require_gpu()


def execute(
    plan: Plan,
    engine: Engine,
    setting: RunSettings,
    work: Path,
    given: Path | None = None,
) -> Observation:
    """Fill the scratch folder `work` with run/{recipe,outputs,logs} and labels/<dataset>.

    With `given`, a folder of outputs, only the evaluation steps run, on those outputs.
    If it raises, run/outputs and run/logs hold all that the steps wrote until then.
    """
    if plan.recipe.stages:
        return execute_stages(plan, LocalRunner(lambda: engine, setting, work), setting.mirrors, work)
    recipe, run = plan.recipe, work / "run"
    bench = _set_up(plan, engine, setting, work)
    name = fresh_name(recipe.workload, recipe.profile)
    keep_if_killed(work, name, "run/logs", "run/outputs")
    with measuring_alone() if setting.exclusive else nullcontext():
        seen = bench.observation()
        steps = tuple(
            _run_step(bench, plan, step, seen.host, _Places(run / "outputs", run / "logs", name, given))
            for step in recipe.steps
            if given is None or step.evaluation
        )
    datasets = (
        with_copies(record, item, run) for record, item in zip(seen.datasets, recipe.inputs, strict=True)
    )
    return seen.replace(steps=steps, datasets=tuple(datasets))


@dataclass(frozen=True)
class _Bench:
    """All that is made ready before a recipe's first container starts."""

    engine: Engine
    setting: RunSettings
    built: BuiltImage
    datasets: tuple[DatasetRecord, ...]
    prepared: Mapping[str, Path]
    run: Path
    """Holds recipe/, and outputs/ with whatever every step sees of earlier ones."""

    def observation(self) -> Observation:
        """The machine as it is now, and no step yet."""
        return Observation(
            started=datetime.datetime.now(datetime.UTC),
            host=fingerprint(self.setting.salt),
            engine=self.engine.record,
            image=self.built.record,
            steps=(),
            datasets=self.datasets,
        )


@dataclass(frozen=True)
class _Places:
    """Where a container's files go."""

    outputs: Path
    logs: Path
    if_killed: str
    """The name under which a later command keeps them."""
    given: Path | None = None


def _set_up(plan: Plan, engine: Engine, setting: RunSettings, work: Path) -> _Bench:
    recipe, run = plan.recipe, work / "run"
    platform = setting.platform or engine.platform
    _require_machine(recipe, work)
    write_recipe(plan, run / "recipe")
    lock = None if recipe.image else recipe_lock(recipe, run / "recipe", platform)
    engine.require(platform, gpu=recipe.device == "cuda", portable=is_portable(recipe.numerics, platform))
    datasets = tuple(fetch_dataset(item, Origins(setting.mirrors, plan.local_data)) for item in recipe.inputs)
    built = build_image(plan, run / "recipe", engine, platform)
    parts = {}
    for item in filter(lambda item: item.prepare, recipe.inputs):
        make = partial(run_prepare, recipe, item, built, engine, run / "logs")
        parts[item.id] = prepared(recipe, item, lock, make)
        if (parts[item.id] / "labels").is_dir():
            shutil.copytree(parts[item.id] / "labels", work / "labels" / item.id)
    remove_tree(run / "logs")  # those of `prepare` would tell only whether the cache was warm
    (run / "outputs").mkdir()
    return _Bench(engine, setting, built, datasets, parts, run)


@dataclass(frozen=True)
class LocalRunner:
    """Runs the instances of stages on this machine, each as a step of its own."""

    engine: Callable[[], Engine]
    """Not called if every instance is reused."""
    setting: RunSettings
    work: Path
    _benches: dict[str, _Bench] = field(default_factory=dict)

    def _bench(self, task: Task) -> _Bench:
        if (stage := task.instance.stage) not in self._benches:
            folder = self.work / "stages" / stage
            folder.mkdir(parents=True)
            self._benches[stage] = _set_up(task.stage_plan, self.engine(), self.setting, folder)
        return self._benches[stage]

    def __call__(self, waiting: deque[Task]) -> Generator[tuple[Task, Observation | CheckError], None, None]:
        benches = {task.instance.stage: self._bench(task) for task in waiting}
        recipe = waiting[0].stage_plan.recipe

        def run(task: Task, stop: Event) -> Observation:
            plan, before = task.plan(), seen[task.instance.stage]
            places = _Places(task.outputs, task.logs, fresh_name(recipe.workload, task.instance.stage))
            step = _run_step(
                benches[task.instance.stage], plan, plan.recipe.steps[0], before.host, places, stop.is_set
            )
            return before.replace(steps=(step,))

        at_once = 1 if waiting[0].is_timed else room_for(recipe, self.setting.jobs)
        may_crowd, crowded = min(at_once, len(waiting)) > 1 and not recipe.limits.memory, deque[Task]()
        with measuring_alone() if self.setting.exclusive else nullcontext():
            seen = {stage: bench.observation() for stage, bench in benches.items()}
            with closing(side_by_side(waiting, run, at_once)) as results:
                for task, outcome in results:
                    if may_crowd and isinstance(outcome, LimitError) and outcome.limit == "memory":
                        say(
                            f"{task.instance.name} ran out of memory beside others, so the rest run one by one."
                        )
                        remove_tree(task.outputs)
                        task.outputs.mkdir()
                        crowded += [task, *waiting]
                        waiting.clear()
                    else:
                        yield task, outcome
            waiting += crowded
            yield from side_by_side(waiting, run, 1)


def _require_machine(recipe: Recipe, work: Path) -> None:
    require_device(recipe.device)
    if (free := shutil.disk_usage(work).free) < recipe.limits.disk:
        raise MachineError(
            f"{recipe.workload} needs {human_bytes(recipe.limits.disk)} of disk,"
            f" and {human_bytes(free)} is free.",
            "Free some space, or point XDG_CACHE_HOME at a larger disk.",
        )


def _run_step(
    bench: _Bench,
    plan: Plan,
    step: Step,
    host: Host,
    places: _Places,
    stop: Callable[[], bool] = lambda: False,
) -> StepRecord:
    recipe, built, engine, run = plan.recipe, bench.built, bench.engine, bench.run
    inputs = step_inputs(recipe, step, bench.prepared, run, places.given)
    inputs |= {f"outputs/{name}": plan.files[f"given/{sha256}"] for name, sha256 in recipe.given.items()}
    with scratch() as folder:
        lay_out(folder, inputs)
        add_hub_references(recipe, folder / "inputs")
        provided = (
            fill_working_copy(recipe, run / "recipe/code", folder) if recipe.writable_code else Provided()
        )
        if watched := SETUPS[recipe.version].refuses_old_state:
            watch_sealed_files(recipe, folder)
        container = with_data_folders(
            step_container(recipe, step, built, engine, folder),
            (item for item in recipe.inputs if not item.prepare),
            in_working_copy=recipe.writable_code,
        )
        label = f"{recipe.workload}: {step.name}"
        keep_if_killed(folder, places.if_killed, "out")
        try:
            with (
                serving_downloads(recipe, container, bench.setting.recorder) as served,
                workspace(recipe, served, built.lock) as ready,
            ):
                finished = run_container(
                    engine, ready, label, places.logs, step.name, ScoredText(recipe.metrics), stop
                )
            written = step_outputs(folder / "out", provided)
            read = check_old_state(recipe, folder, written.files, provided) if watched else FilesRead()
            asked = asked_git(folder)
            kept = untouched_state(folder / "out", recipe.state, written)
            move_outputs(folder / "out", [*written.files, *kept], places.outputs)
        except BaseException:
            salvage_step(step.name, folder / "out", provided, places.outputs, places.logs)
            raise
    return StepRecord(
        name=step.name,
        host=host.id,
        seconds=finished.outcome.seconds,
        peak_memory_bytes=finished.outcome.peak_memory_bytes,
        ranks=finished.ranks,
        allowance=finished.allowance,
        links=written.links,
        files_read=read.named,
        more_files_read=read.more,
        recomputed=read.recomputed,
        predating=read.predating,
        asked_git=asked,
    )

"""What the runs of one command share, on this machine or on a cluster."""

import weakref
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from mlperf_harness.containers.engine import Engine, open_engine
from mlperf_harness.containers.outputs import move_outputs
from mlperf_harness.execution.cluster import require_dask
from mlperf_harness.execution.cluster.messages import NO_GPU_WORKER
from mlperf_harness.execution.execute import RunSettings, require_device
from mlperf_harness.execution.grader import Grader
from mlperf_harness.execution.reuse import LOGS, StageStore
from mlperf_harness.execution.stages import Task
from mlperf_harness.formats.errors import CheckError, HarnessError, MachineError
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.report import Observation, SweepPoint
from mlperf_harness.formats.scores import Score
from mlperf_harness.formats.workloads import Device
from mlperf_harness.host.fingerprint import host_platform, nvidia_gpus
from mlperf_harness.host.keys import signing_key
from mlperf_harness.host.scratch import scratch
from mlperf_harness.registry.load import Registry
from mlperf_harness.results.plan import Plan
from mlperf_harness.results.run import Run
from mlperf_harness.trust.signatures import PrivateKey, key_fingerprint

if TYPE_CHECKING:
    from mlperf_harness.execution.cluster.dispatch import WorkerResult


def cluster_has_gpu(scheduler: str) -> bool:
    require_dask()
    from mlperf_harness.execution.cluster.dispatch import has_gpu

    return has_gpu(scheduler)


def execute_remotely(
    scheduler: str, plans: Sequence[Plan], setting: RunSettings, *, labels_only: bool = False
) -> Iterator["WorkerResult"]:
    require_dask()
    from mlperf_harness.execution.cluster.dispatch import execute_all

    return execute_all(scheduler, plans, setting, labels_only=labels_only)


def run_instances_remotely(
    scheduler: str, setting: RunSettings, waiting: deque[Task]
) -> Generator[tuple[Task, Observation | CheckError], None, None]:
    """To a worker, an instance is a recipe of one step like any other."""
    tasks = [waiting.popleft() for _ in range(len(waiting))]
    for returned in execute_remotely(scheduler, [task.plan() for task in tasks], setting):
        task, run = tasks[returned.index], returned.work / "run"
        logs = (f"{task.instance.name}.{kind}" for kind in LOGS)
        move_outputs(run / "logs", [name for name in logs if (run / "logs" / name).is_file()], task.logs)
        if (run / "outputs").is_dir():
            (run / "outputs").rename(task.outputs)
        yield task, returned.outcome


@dataclass
class RemoteGrader(Grader):
    """Has a worker prepare the labels that a checkpoint's source run is graded with.

    They stay out of this machine's cache, so that `mlperf grade` never comes to rely on a worker's word.
    """

    scheduler: str = ""
    _received: dict[tuple[str, str], dict[str, Path]] = field(default_factory=dict)

    def held_out_labels(self, plan: Plan) -> dict[str, Path]:
        key = (plan.recipe.workload, plan.recipe.profile)
        names = [item.id for item in plan.recipe.inputs if item.prepare]
        if names and key not in self._received:
            stack = ExitStack()
            weakref.finalize(self, stack.close)
            kept = stack.enter_context(scratch()) / "labels"
            bare = plan.changed(checkpoint=None, device="cpu")
            for returned in execute_remotely(self.scheduler, [bare], self.setting, labels_only=True):
                if isinstance(returned.outcome, CheckError):
                    raise returned.outcome
                if (returned.work / "labels").is_dir():
                    (returned.work / "labels").rename(kept)
            self._received[key] = {name: kept / name for name in names}
        return self._received.get(key, {})


@dataclass(frozen=True)
class Session:
    registry: Registry
    output_dir: Path
    setting: RunSettings
    key_source: str | None = None
    """What `--key` gave."""
    scheduler: str | None = None
    """A Dask scheduler's address, if jobs are to run on its workers."""
    is_trying: bool = False
    """Whether its runs are tries that a later one replaces, of whose outputs nobody needs to be warned."""

    @cached_property
    def key(self) -> PrivateKey:
        return signing_key(self.key_source)

    @property
    def signer(self) -> str:
        """The fingerprint of the session's signing key."""
        return key_fingerprint(self.key.public_key())

    @cached_property
    def engine(self) -> Engine:
        return open_engine(self.setting.engine)

    @cached_property
    def grader(self) -> Grader:
        if self.scheduler is None:
            return Grader(self.registry, self.setting, lambda: self.engine)
        return RemoteGrader(self.registry, self.setting, lambda: self.engine, scheduler=self.scheduler)

    @cached_property
    def has_gpu(self) -> bool:
        """Whether there is a GPU where the jobs will run: on this machine, or on the cluster."""
        return bool(nvidia_gpus()) if self.scheduler is None else cluster_has_gpu(self.scheduler)

    def stage_store(self, recipe: Recipe, *, reuses: bool = True, attempt: str = "") -> StageStore:
        platform = self.setting.platform or (None if self.scheduler else host_platform())
        return StageStore(self.output_dir, self.key, recipe, platform, reuses=reuses, attempt=attempt)

    def require_device(self, device: Device) -> None:
        if self.scheduler is None:
            require_device(device)
        elif device == "cuda" and not self.has_gpu:
            raise MachineError(*NO_GPU_WORKER)


@dataclass(frozen=True, eq=False)
class Job:
    plan: Plan
    sweep: SweepPoint | None = None
    rescore: Run | None = None
    """An earlier run of this recipe, to score again while the held-out labels are at hand."""
    reuse: bool = False
    """Whether instances of its stages that the output folder already holds may stand in for new ones."""


@dataclass(frozen=True)
class RunOutcome:
    """A job either has a run folder, which may say that it missed its target, or an error."""

    job: Job
    run: Run | None = None
    error: HarnessError | None = None
    rescored: Score | None = None
    unfinished: Path | None = None
    """With an error, the folder that keeps the logs and outputs, if a step had started."""

    @property
    def passed(self) -> bool:
        return self.run is not None and self.run.report.passed

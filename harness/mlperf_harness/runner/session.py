"""What the runs of one command share."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mlperf_harness.cluster.messages import NO_GPU_WORKER
from mlperf_harness.engine.base import Engine
from mlperf_harness.engine.select import open_engine
from mlperf_harness.errors import HarnessError, MachineError
from mlperf_harness.grade.grader import Grader
from mlperf_harness.machine.gpus import nvidia_gpus
from mlperf_harness.plan.folder import Plan
from mlperf_harness.provenance.keys import PrivateKey, signing_key
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.workloads import Device
from mlperf_harness.report.model import SweepPoint
from mlperf_harness.result.run import Run
from mlperf_harness.run.execute import Setting, require_device
from mlperf_harness.runner.remote import RemoteGrader, cluster_has_gpu
from mlperf_harness.score.model import Score


@dataclass(frozen=True)
class Session:
    registry: Registry
    output_dir: Path
    setting: Setting
    key_source: str | None = None
    """What `--key` gave."""
    scheduler: str | None = None
    """A Dask scheduler's address, if jobs are to run on its workers."""

    @cached_property
    def key(self) -> PrivateKey:
        return signing_key(self.key_source)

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
        """Where the jobs will run."""
        return bool(nvidia_gpus()) if self.scheduler is None else cluster_has_gpu(self.scheduler)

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


@dataclass(frozen=True)
class Done:
    """A job either has a run folder, which may say that it missed its target, or an error."""

    job: Job
    run: Run | None = None
    error: HarnessError | None = None
    rescored: Score | None = None

    @property
    def passed(self) -> bool:
        return self.run is not None and self.run.report.passed

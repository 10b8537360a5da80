"""What a session needs from a cluster. Dask is optional, and slow to import."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from mlperf_harness.errors import CheckError, MachineError
from mlperf_harness.files.scratch import scratch
from mlperf_harness.grade.grader import Grader
from mlperf_harness.plan.folder import Plan
from mlperf_harness.run.execute import Setting

if TYPE_CHECKING:
    from mlperf_harness.cluster.dispatch import Returned


def _require_dask() -> None:
    if find_spec("distributed") is None:
        raise MachineError(
            "--scheduler needs Dask, which is not installed.",
            "Install the harness with its `cluster` extra. In a checkout: pip install '.[cluster]'",
        )


def cluster_has_gpu(scheduler: str) -> bool:
    _require_dask()
    from mlperf_harness.cluster.dispatch import has_gpu

    return has_gpu(scheduler)


def execute_remotely(
    scheduler: str, plans: Sequence[Plan], setting: Setting, *, labels_only: bool = False
) -> Iterator["Returned"]:
    _require_dask()
    from mlperf_harness.cluster.dispatch import execute_all

    return execute_all(scheduler, plans, setting, labels_only=labels_only)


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

"""See plans through on a cluster. Dask chooses the workers, and reruns the tasks of one that dies.

No more tasks are submitted than there are workers. A machine measures one run at a time, so a worker with
many threads would otherwise sit on tasks that another could start, and repetitions would lose their order.
"""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from distributed import Future

from mlperf_harness.execution.cluster import worker
from mlperf_harness.execution.cluster.incoming import Inspector, parse_reply, take_files
from mlperf_harness.execution.cluster.link import Link, LostError, connect
from mlperf_harness.execution.cluster.messages import NO_GPU_WORKER, Reply
from mlperf_harness.execution.cluster.outgoing import Outbox
from mlperf_harness.execution.execute import RunSettings
from mlperf_harness.formats.errors import CheckError, InputError, LimitError, MachineError
from mlperf_harness.formats.report import Observation
from mlperf_harness.host.console import say
from mlperf_harness.host.scratch import scratch
from mlperf_harness.results.plan import Plan, write_recipe

_MOST_SUBMISSIONS = 8


@dataclass(frozen=True)
class WorkerResult:
    index: int
    """Of its plan."""
    work: Path
    """Filled as `execute` fills it, and removed when the next result is asked for."""
    outcome: Observation | CheckError

    def observation(self) -> Observation:
        """What the worker saw. Raises the error instead, if the run failed."""
        if isinstance(self.outcome, CheckError):
            raise self.outcome
        return self.outcome


@dataclass(frozen=True)
class _Attempt:
    index: int
    plan: Plan
    number: int = 1
    among: tuple[str, ...] | None = None
    """The workers that may take it, where not all may."""


def has_gpu(address: str) -> bool:
    with connect(address) as link:
        return any(link.workers().values())


def execute_all(
    address: str, plans: Sequence[Plan], setting: RunSettings, *, labels_only: bool = False
) -> Iterator[WorkerResult]:
    """Execute plans on a cluster's workers, and yield one result for each, in the order in which they end."""
    waiting = deque(_Attempt(index, plan) for index, plan in enumerate(plans))
    with connect(address) as link:
        dispatch = _Dispatch(link, Outbox(setting), Inspector(), labels_only, waiting, {})
        try:
            yield from dispatch.results()
        finally:
            if dispatch.running and not labels_only:
                with suppress(OSError):  # the terminal may have hung up
                    say("Each worker keeps what its stopped run wrote in its own cache, under unfinished/.")


@dataclass(frozen=True)
class _Dispatch:
    link: Link
    outbox: Outbox
    inspector: Inspector
    labels_only: bool
    waiting: deque[_Attempt]
    running: dict["Future[Any]", _Attempt]

    def results(self) -> Iterator[WorkerResult]:
        while self.waiting or self.running:
            workers = self.link.workers()
            while self.waiting and len(self.running) < len(workers):
                self._submit(self.waiting.popleft(), workers)
            for future, attempt in list(self.running.items()):
                stranded = attempt.among is not None and workers.keys().isdisjoint(attempt.among)
                if future.done() or stranded:
                    with scratch() as work:
                        outcome = self._settle(future, attempt, work)
                        del self.running[future]
                        future.release()  # which lets the worker remove its copy
                        if outcome is not None:
                            yield WorkerResult(attempt.index, work, outcome)
                    break
            else:
                self.link.pause(self.running)

    def _submit(self, attempt: _Attempt, workers: Mapping[str, bool]) -> None:
        if attempt.among is None and attempt.plan.recipe.device == "cuda":
            attempt = replace(attempt, among=tuple(address for address, gpu in workers.items() if gpu))
            if not attempt.among:
                raise MachineError(*NO_GPU_WORKER)
        order = self.outbox.order(attempt.plan, labels_only=self.labels_only)
        self.running[self.link.submit(order, attempt.among)] = attempt

    def _settle(
        self, future: "Future[Any]", attempt: _Attempt, work: Path
    ) -> Observation | CheckError | None:
        """None if the plan is to be submitted again."""
        name, among = attempt.plan.recipe.workload, None
        try:
            if not future.done():
                raise LostError("Its worker was lost.")
            address, reply = self.link.result(future)
            if outcome := self._take(address, reply, attempt.plan, work):
                return outcome
            cause, among = f"{address} keeps asking for files.", (address,)
        except LostError as error:
            cause = str(error)
            say(f"A run of {name} did not come back. {cause}")
        if attempt.number >= _MOST_SUBMISSIONS:
            message = f"A run of {name} was given up after {attempt.number} tries. {cause}"
            return CheckError(message, uncertain=True)
        self.waiting.appendleft(replace(attempt, number=attempt.number + 1, among=among))
        return None

    def _take(self, address: str, data: bytes, plan: Plan, work: Path) -> Observation | CheckError | None:
        """None if the worker wanted files, which it now has."""
        try:
            reply = parse_reply(data)
            if reply.wanted:
                self.outbox.send(self.link, address, reply.wanted)
                return None
            self._fetch(address, reply, plan, work)
            if reply.seen and not reply.failure:
                return reply.seen
        except CheckError as error:
            return CheckError(
                f"The run on {address} is refused: {error.message}", error.remedy, uncertain=True
            )
        assert reply.failure
        message, remedy = f"On the worker {address}: {reply.failure.message}", reply.failure.remedy
        if reply.failure.limit:
            return LimitError(message, remedy, reply.failure.limit, uncertain=reply.failure.uncertain)
        if reply.failure.exit_code == CheckError.exit_code:
            return CheckError(message, remedy, uncertain=reply.failure.uncertain)
        raise (InputError if reply.failure.exit_code == InputError.exit_code else MachineError)(
            message, remedy
        )

    def _fetch(self, address: str, reply: Reply, plan: Plan, work: Path) -> None:
        """Take a reply's files. The worker keeps its own until they are all here and about to be used."""
        is_taken = False
        try:
            if reply.failure and reply.failure.exit_code != CheckError.exit_code:
                return  # the command is about to end
            take_files(reply, plan.recipe, partial(self.link.call, address, worker.read, reply.folder), work)
            if reply.seen and not reply.failure and not self.labels_only:
                write_recipe(plan, work / "run/recipe")
                self.inspector.check(plan.recipe, work / "run/recipe", reply.seen)
            if is_taken := not reply.is_partial:
                with suppress(LostError):  # its files are here, so the run need not be repeated
                    self.link.call(address, worker.confirm_taken, reply.folder)
        finally:
            if reply.files and not is_taken:
                say(f"All that this run of {plan.recipe.workload} wrote is on {address}, in {reply.kept_at}.")

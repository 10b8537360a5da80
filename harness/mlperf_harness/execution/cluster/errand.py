"""The process in which a worker executes one order: `python -m mlperf_harness.execution.cluster.errand`.

It reads the order from one line of standard input, prints its reply, and keeps the run's files until
standard input closes. That also happens when the worker is killed, and then stops the run like Ctrl-C:
a container in Docker would outlive a thread of the worker, but not this process's clean-up.
Logs and outputs that the submitter has not taken by then move to `unfinished/` in the worker's cache.
"""

import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from mlperf_harness.containers.engine import open_engine
from mlperf_harness.containers.outputs import checked_outputs
from mlperf_harness.execution.cluster.messages import TAKEN, Failure, HeldFile, Order, Reply
from mlperf_harness.execution.execute import RunSettings, execute, require_device
from mlperf_harness.execution.unfinished import keep_in_cache, place_in_cache
from mlperf_harness.formats.errors import CheckError, HarnessError, LimitError
from mlperf_harness.formats.report import Observation
from mlperf_harness.host.console import on_stderr
from mlperf_harness.host.fetch import Origins, places
from mlperf_harness.host.files import list_tree
from mlperf_harness.host.hashing import sha256_file
from mlperf_harness.host.home import default_mirrors
from mlperf_harness.host.scratch import scratch
from mlperf_harness.host.store import DATA
from mlperf_harness.host.variables import engine_variable
from mlperf_harness.results.plan import Plan


@on_stderr()
def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    order = Order.model_validate_json(sys.stdin.buffer.readline())
    with suppress(KeyboardInterrupt, BrokenPipeError), scratch() as work:
        kept = place_in_cache(order.recipe)
        try:
            watcher = threading.Thread(target=_interrupt_at_end_of_input, daemon=True)
            watcher.start()
            reply = _answer(order, work).replace(kept_at=str(kept))
            print(reply.model_dump_json(ensure_ascii=True), flush=True)
            watcher.join()  # which also returns if its interrupt was lost, as one is inside a finaliser
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            if not (work / TAKEN).exists():
                keep_in_cache(work / "run", kept)


def _interrupt_at_end_of_input() -> None:
    os.read(sys.stdin.fileno(), 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _answer(order: Order, work: Path) -> Reply:
    try:
        require_device(order.recipe.device)
        if wanted := _wanted(order):
            return Reply(wanted=wanted)
        reply, parts = Reply(seen=_execute(order, work)), ("run/outputs/", "run/logs/", "labels/")
        return _holding(reply, work, parts)
    except HarnessError as error:
        failure = Failure.model_validate(
            {"exit_code": error.exit_code, "message": error.message, "remedy": error.remedy}
            | {"limit": error.limit if isinstance(error, LimitError) else ""}
            | {"uncertain": isinstance(error, CheckError) and error.uncertain}
        )
    except OSError as error:
        failure = Failure(exit_code=3, message=f"{error}.")
    try:
        if (work / "run/outputs").is_dir():
            checked_outputs(work / "run/outputs")
        return _holding(Reply(failure=failure), work, ("run/outputs/", "run/logs/"))
    except (CheckError, ValidationError):  # too many, too large, or with names that no reply can hold
        return _holding(Reply(failure=failure, is_partial=True), work, ("run/logs/",))


def _wanted(order: Order) -> tuple[str, ...]:
    """What is neither in this worker's cache nor in its own mirror's folder."""
    own = Origins(default_mirrors())
    mirrored = {
        file.sha256
        for item in order.recipe.inputs
        for file in item.files
        if any(isinstance(place.where, Path) for place in places(item.id, file, own))
    }
    needed = {*order.files.values(), *order.image_archives, *(set(order.data) - mirrored)}
    return tuple(sha256 for sha256 in sorted(needed) if not DATA.checked(sha256))


def _execute(order: Order, work: Path) -> Observation:
    name = order.engine if order.engine != "auto" else engine_variable()
    setting = RunSettings(
        name, (*default_mirrors(), *order.mirrors), order.platform, True, bytes.fromhex(order.salt)
    )
    plan = Plan(
        order.recipe,
        {file: DATA.path(sha256) for file, sha256 in order.files.items()},
        image_archives=tuple(map(DATA.path, order.image_archives)),
    )
    if not order.labels_only:
        return execute(plan, open_engine(name), setting, work)
    # Given outputs, `execute` prepares the data and then runs only evaluation steps, of which this has none.
    idle = plan.changed(steps=tuple(step.replace(evaluation=False) for step in plan.recipe.steps))
    return execute(idle, open_engine(name), setting, work, given=work)


def _holding(reply: Reply, work: Path, parts: tuple[str, ...]) -> Reply:
    files = {
        part + name: HeldFile(sha256=sha256_file(work / part / name), bytes=status.st_size)
        for part in parts
        if (work / part).is_dir()
        for name, status in list_tree(work / part).files.items()
    }
    return reply.replace(folder=str(work), files=files)


if __name__ == "__main__":
    main()

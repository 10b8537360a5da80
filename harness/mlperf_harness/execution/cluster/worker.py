"""The functions that Dask calls inside a `dask worker`.

`listening_at`, `has_gpu` and `run_order` keep their names and arguments in every version, since that is how a worker
with another version comes to say so. Coroutines leave the worker's event loop free for its heartbeat.
"""

import asyncio
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from distributed import Scheduler, Worker, get_worker

from mlperf_harness import __version__
from mlperf_harness.execution.cluster.messages import TAKEN
from mlperf_harness.formats.errors import CheckError, MachineError
from mlperf_harness.host.fingerprint import nvidia_gpus
from mlperf_harness.host.hashing import hash_file
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.store import DATA

_GIVEN_UP = ("cancelled", "released", "forgotten", "error")


def _require_version(version: str, worker: Worker) -> None:
    if version != __version__:
        raise MachineError(
            f"The worker {worker.address} has version {__version__} of the harness,"
            f" and this command is version {version}.",
            f"Install mlperf-edu-harness[cluster]=={version} there, and start the worker again.",
        )


def listening_at(dask_scheduler: Scheduler) -> list[str]:
    """The one function that runs in the scheduler."""
    return [listener.listen_address for listener in dask_scheduler.listeners]


async def has_gpu(version: str, dask_worker: Worker) -> bool:
    _require_version(version, dask_worker)
    return bool(await asyncio.to_thread(nvidia_gpus))


def run_order(version: str, order: str) -> tuple[str, bytes]:
    """This worker's address, and the errand's reply, which is empty if the errand was killed."""
    worker = get_worker()
    _require_version(version, worker)
    errand = subprocess.Popen(
        [sys.executable, "-P", "-m", "mlperf_harness.execution.cluster.errand"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,  # so that it is left to clean up when the worker's process group is killed
    )
    assert errand.stdin
    assert errand.stdout
    errand.stdin.write(order.encode() + b"\n")
    errand.stdin.flush()
    threading.Thread(target=_dismiss, args=(errand, worker, worker.get_current_task()), daemon=True).start()
    with errand.stdout:
        return worker.address, errand.stdout.readline()


def _dismiss(errand: subprocess.Popen[bytes], worker: Worker, key: str) -> None:
    """Dask gives a task up when its submitter has taken the result, was interrupted, or is gone."""
    while (task := worker.state.tasks.get(key)) and task.state not in _GIVEN_UP:
        time.sleep(0.2)
    assert errand.stdin
    with suppress(BrokenPipeError):
        errand.stdin.close()
    errand.wait()


async def receive(transfer: str, chunk: bytes, sha256: str) -> None:
    """Append to a file in transit. An empty chunk ends it, and it enters the cache if its hash is right."""
    await asyncio.to_thread(_receive, cache_dir() / "downloads" / transfer, chunk, sha256)


def _receive(partial: Path, chunk: bytes, sha256: str) -> None:
    partial.parent.mkdir(parents=True, exist_ok=True)
    with partial.open("ab") as file:
        file.write(chunk)
    if chunk:
        return
    if (digest := hash_file(partial)).sha256 != sha256:
        partial.unlink()
        raise CheckError(f"A file arrived with the SHA-256 {digest.sha256}, and should have {sha256}.")
    DATA.add(partial, digest)


async def confirm_taken(folder: str) -> None:
    await asyncio.to_thread(Path(folder, TAKEN).touch)


async def read(folder: str, name: str, offset: int, count: int) -> bytes:
    def part() -> bytes:
        with Path(folder, name).open("rb") as file:
            file.seek(offset)
            return file.read(count)

    return await asyncio.to_thread(part)

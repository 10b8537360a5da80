"""A connection to a Dask scheduler, and through it to its workers."""

import asyncio
import logging
import ssl
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client, Future, KilledWorker, Security, wait
from distributed.comm.core import connect as open_comm

from mlperf_harness import __version__
from mlperf_harness.execution.cluster import worker
from mlperf_harness.execution.cluster.messages import Order
from mlperf_harness.execution.cluster.security import require_certificate, require_closed
from mlperf_harness.formats.errors import HarnessError, InputError, MachineError
from mlperf_harness.host.console import say
from mlperf_harness.host.variables import seconds_variable

_CONNECT_SECONDS, _POLL_SECONDS, _WORKER_WAIT_SECONDS = 4, 0.5, 30
_SAME_EVERYWHERE = f"Install mlperf-edu-harness[cluster]=={__version__} for the scheduler and every worker."


class LostError(Exception):
    """A worker went away in the middle of something, which another one can do again."""


@contextmanager
def connect(address: str) -> Iterator["Link"]:
    with _quiet("distributed"), _quiet("distributed.client"), _connected(address) as client:
        link = Link(client, address)
        link.require_closed_scheduler()
        yield link


@contextmanager
def _quiet(name: str) -> Iterator[None]:
    """Silence one of Dask's loggers for a while, since each failure gets a message of ours."""
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


@contextmanager
def _connected(address: str) -> Iterator[Client]:
    if not address.strip():  # Dask would start a cluster of its own
        raise InputError("The scheduler's address is empty.")
    try:
        require_closed(address, "The scheduler")
        require_certificate(address)
        with ThreadPoolExecutor(1) as other_thread:  # in Jupyter, this thread already runs an event loop
            other_thread.submit(asyncio.run, _knock(address)).result()
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False, name="mlperf")
    except OSError as error:
        if isinstance(cause := _root_cause(error), ssl.SSLError):
            raise MachineError(
                f"The scheduler at {address} and this machine do not accept each other's certificate: {cause}",
                "Give every machine the same file from `mlperf key cluster`. Its certificate lasts a year.",
            ) from error
        raise MachineError(
            f"No Dask scheduler answers at {address}: {_root_cause(error)}",
            "Start one with `dask scheduler`, and pass the address that it prints.",
        ) from error
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"The scheduler's address {address!r} cannot be used: {error}",
            "It looks like tls://HOST:8786, or tcp://127.0.0.1:8786.",
        ) from error
    try:
        yield client
    finally:
        with suppress(OSError):
            client.close(timeout=_CONNECT_SECONDS)


async def _knock(address: str) -> None:
    """A Client that could not start cannot be closed either, and holds up the exit."""
    arguments = Security().get_connection_args("client")
    await (await open_comm(address, timeout=_CONNECT_SECONDS, **arguments)).close()


def _root_cause(error: BaseException) -> BaseException:
    return _root_cause(error.__cause__) if error.__cause__ else error


class Link:
    def __init__(self, client: Client, address: str) -> None:
        self._client, self._address = client, address
        self._has_gpu: dict[str, bool] = {}

    def require_closed_scheduler(self) -> None:
        """One that answers on loopback may listen on every other interface too, as Dask's does by default."""
        with self._scheduler(), _worker("The scheduler"):
            addresses = self._client.run_on_scheduler(worker.listening_at)
        for address in addresses:
            require_closed(address, "The scheduler that listens")

    def workers(self) -> dict[str, bool]:
        """Wait until the scheduler has a worker, and say for each worker whether it has a GPU."""
        patience = seconds_variable("MLPERF_WORKER_WAIT", _WORKER_WAIT_SECONDS, may_be_zero=True)
        started = time.monotonic()
        if not (found := self._survey()):
            say(f"Waiting up to {patience:g} s for a worker to join {self._address}.")
        while not found:
            if time.monotonic() - started > patience:
                raise MachineError(
                    f"The scheduler at {self._address} has no worker.",
                    f"Start one with `dask worker {self._address}`, or set MLPERF_WORKER_WAIT to more seconds.",
                )
            time.sleep(_POLL_SECONDS)
            found = self._survey()
        return found

    def _survey(self) -> dict[str, bool]:
        with self._scheduler():
            present = list(self._client.nthreads())
        for address in (address for address in present if address not in self._has_gpu):
            require_closed(address, "The worker")
            with suppress(LostError):
                self._has_gpu[address] = bool(self.call(address, worker.has_gpu, __version__))
        return {address: self._has_gpu[address] for address in present if address in self._has_gpu}

    def call(self, address: str, function: Callable[..., Any], *arguments: object) -> Any:
        """Call a function on one worker.

        It runs outside the worker's tasks, so that files move even while all its threads are busy.
        """
        with self._scheduler(), _worker(f"The worker {address}"):
            return self._client.run(function, *arguments, workers=[address])[address]

    def submit(self, order: Order, among: Collection[str] | None) -> "Future[Any]":
        arguments = (__version__, order.model_dump_json())
        with self._scheduler():
            future: Future[Any] = self._client.submit(
                worker.run_order, *arguments, workers=among and list(among), pure=False
            )
        return future

    def pause(self, futures: Collection["Future[Any]"]) -> None:
        """Wait until one of the futures is done, or it is time to look at the workers again."""
        with self._scheduler(), self._client.as_current(), suppress(TimeoutError, CancelledError):
            wait(list(futures), timeout=_POLL_SECONDS, return_when="FIRST_COMPLETED")

    def result(self, future: "Future[Any]") -> tuple[str, bytes]:
        with self._scheduler(), _worker("A worker"):
            # If the result has just died with its worker, Dask would keep us waiting for all of a rerun.
            address, reply = future.result(timeout=30)
        if not reply:
            raise LostError(f"The process that ran it on {address} ended without an answer.")
        return str(address), reply

    @contextmanager
    def _scheduler(self) -> Iterator[None]:
        lost = MachineError(
            f"The scheduler at {self._address} stopped answering.",
            "Start it again. The same command then resumes a sweep.",
        )
        try:
            yield
        except (OSError, RuntimeError, AttributeError) as error:
            if isinstance(error, OSError) or self._client.status != "running":
                raise lost from error
            raise


@contextmanager
def _worker(who: str) -> Iterator[None]:
    try:
        yield
    except HarnessError:
        raise
    except (OSError, KilledWorker, CancelledError) as error:
        raise LostError(f"{who} was lost: {error}") from error
    except Exception as error:  # Dask raises here whatever was raised there
        raise MachineError(
            f"{who} cannot run this version of the harness: {_root_cause(error)}", _SAME_EVERYWHERE
        ) from error

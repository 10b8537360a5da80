"""The process that reads a stranger's files. It has its own limits, so a file can end it but not the command.

It takes one `Request` on each line of standard input, and answers each with a `Reading` on standard output.
"""

import mmap
import resource
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from mlperf_harness.formats.base import Model
from mlperf_harness.formats.contents import Place, Reading
from mlperf_harness.formats.limits import GIB, MIB
from mlperf_harness.results.contents.digests import digests_of
from mlperf_harness.results.contents.pieces import FILE_SECONDS, MEMORY_BYTES, TOTAL_SECONDS, LimitError

_MOST_PLACES = 10
_FIGURE_BYTES = 32 * MIB  # for all the figures of two runs


class Request(Model):
    name: str
    first: bytes
    """A path, which need not be UTF-8."""
    second: bytes
    draw_equal: bool = False
    only_digests: bool = False

    model_config = {"ser_json_bytes": "hex", "val_json_bytes": "hex"}


class _TimeIsUp(BaseException):
    """It passes through every handler of a parser's errors."""


def _time_is_up(*_: object) -> NoReturn:
    raise _TimeIsUp


def _lower(limit: int, value: int) -> None:
    with suppress(ValueError, OSError):  # a lower limit is in force already, or this system has none
        resource.setrlimit(limit, (value, resource.getrlimit(limit)[1]))


@contextmanager
def _bounded(problems: list[str]) -> Iterator[None]:
    """End a piece of work at a limit, and note which. Time is CPU time, so a busy machine changes no verdict."""
    try:
        if time.process_time() > TOTAL_SECONDS:
            raise LimitError(f"the outputs together took more than the limit of {TOTAL_SECONDS} s")
        _lower(resource.RLIMIT_CPU, int(time.process_time() + 2 * FILE_SECONDS + 1))  # for a loop in C
        try:
            signal.setitimer(signal.ITIMER_PROF, FILE_SECONDS)
            yield
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    except LimitError as error:
        problems.append(str(error))
    except _TimeIsUp:
        problems.append(f"it took more than the limit of {FILE_SECONDS} s")
    except MemoryError:
        problems.append(f"it took more than the limit of {MEMORY_BYTES // GIB} GiB of memory")


def _mapped(path: bytes) -> memoryview:
    with Path(path.decode(errors="surrogateescape")).open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.read(1) else b"")


def read(request: Request, may_draw: bool = True) -> Reading:
    name, first, second = request.name, _mapped(request.first), _mapped(request.second)
    found: dict[str, Any] = {}
    problems: list[str] = []
    is_equal = False
    with _bounded(problems):
        theirs = digests_of(name, first)
        ours = theirs if request.first == request.second else digests_of(name, second)
        found |= {"digests": (theirs.content, ours.content), "metadata": theirs.differing_metadata(ours)}
        is_equal = theirs.content == ours.content
    places: list[Place] = []
    count = 0
    if not request.only_digests and (request.draw_equal or not is_equal):
        from mlperf_harness.results.contents import places as finding

        with _bounded(problems):
            for count, place in enumerate(() if is_equal else finding.places(name, first, second), 1):
                if count <= _MOST_PLACES:
                    places.append(place)
            found["figures"] = finding.figures(name, first, second) if may_draw else None
    problem = f"It was not examined in full, because {problems[0]}." if problems else ""
    return Reading(**found, places=tuple(places), more_places=count - len(places), problem=problem)


def main() -> None:
    _lower(resource.RLIMIT_DATA, MEMORY_BYTES)  # files that are mapped for reading do not count
    _lower(resource.RLIMIT_CORE, 0)
    signal.signal(signal.SIGPROF, _time_is_up)
    written = 0
    for line in sys.stdin:
        answer = read(Request.model_validate_json(line), written < _FIGURE_BYTES).model_dump_json()
        written += sys.stdout.buffer.write(answer.encode() + b"\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main()

"""Compare two runs' outputs by content. `trust.outputs` decides what counts as equal."""

import os
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from mlperf_harness.formats.contents import Reading
from mlperf_harness.formats.reproduction import OutputComparison
from mlperf_harness.results.contents.digests import reader_of
from mlperf_harness.results.contents.worker import Request
from mlperf_harness.trust.names import pair_names
from mlperf_harness.trust.outputs import Readings, compared
from mlperf_harness.trust.runs import matching

if TYPE_CHECKING:
    from mlperf_harness.results.run import Run

_MOST_CRASHES = 3
_WITHHELD = Reading(problem="Only digests could be compared, because it is withheld.")
_CRASHED = Reading(problem="It was not examined, because the process that reads outputs ended early.")


@dataclass(frozen=True)
class _Outputs:
    folder: Path
    digests: Mapping[str, str]
    withheld: Collection[str] = ()


def compare_outputs(
    original: "Run", rerun: "Run", patterns: Sequence[str] | None = None, *, draw_equal: bool = False
) -> tuple[OutputComparison, ...]:
    """Compare the outputs of two runs that these patterns name, or all of them.

    Figures that differ come with pictures for a page. With `draw_equal`, equal ones do too.
    """
    theirs, ours = _of_run(original, patterns), _of_run(rerun, patterns)
    return compared(theirs.digests, ours.digests, _read(theirs, ours, draw_equal))


def read_outputs(original: "Run", rerun: "Run", patterns: Sequence[str]) -> Readings:
    """Read the outputs whose bits differ, for a `RunPair` to judge. Only the named ones are searched for places."""
    named = _of_run(original, patterns), _of_run(rerun, patterns)
    theirs, ours = (
        replace(
            side, digests={name: sha256 for name, sha256 in run.outputs.items() if name not in side.digests}
        )
        for side, run in zip(named, (original, rerun), strict=True)
    )
    return _read(*named, others=_for_digests(_requests(theirs, ours)))


def read_recomputed(folder: Path, written: Mapping[str, str], run: "Run") -> Readings:
    """Read what a step has written again, given as digests by name, beside a run's own outputs."""
    return _ask(_for_digests(_requests(_Outputs(folder, written), _of_run(run, None))))


def same_outputs(first: "Run", second: "Run", patterns: Sequence[str] | None = None) -> bool:
    """Whether two runs' outputs are all equal. It takes no time to find where they differ."""
    theirs, ours = _of_run(first, patterns), _of_run(second, patterns)
    readings = _ask(_for_digests(_requests(theirs, ours)))
    return all(output.equal for output in compared(theirs.digests, ours.digests, readings))


def content_digests(folder: Path, names: Iterable[str]) -> dict[str, str]:
    """The content digests of those of these files that may hold metadata."""
    readings = _ask(_for_digests(_request(name, folder / name, folder / name) for name in names))
    return {name: reading.digests[0] for name, reading in readings.items() if reading.digests}


def _named(outputs: Mapping[str, str], patterns: Sequence[str] | None) -> Mapping[str, str]:
    return outputs if patterns is None else matching(outputs, patterns)


def _of_run(run: "Run", patterns: Sequence[str] | None) -> _Outputs:
    return _Outputs(run.folder / "outputs", _named(run.outputs, patterns), run.withheld)


def _request(name: str, first: Path, second: Path, **wishes: bool) -> Request:
    return Request(name=name, first=os.fsencode(first), second=os.fsencode(second), **wishes)


def _requests(theirs: _Outputs, ours: _Outputs, draw_equal: bool = False) -> Iterator[Request]:
    for name, partner in pair_names(theirs.digests, ours.digests).items():
        is_there = name not in theirs.withheld and partner not in ours.withheld
        if is_there and (draw_equal or theirs.digests[name] != ours.digests[partner]):
            yield _request(name, theirs.folder / name, ours.folder / partner, draw_equal=draw_equal)


def _read(
    theirs: _Outputs, ours: _Outputs, draw_equal: bool = False, others: Iterable[Request] = ()
) -> Readings:
    readings = dict.fromkeys(theirs.digests, _WITHHELD)  # the rest are read below, or have equal bits
    return readings | _ask([*_requests(theirs, ours, draw_equal), *others])


def _for_digests(requests: Iterable[Request]) -> Iterator[Request]:
    """Ask only whether files are equal. A format with no known metadata then needs no reading."""
    for request in requests:
        with Path(os.fsdecode(request.first)).open("rb") as file:
            start = file.read(4096)
        if reader_of(request.name, start):
            yield request.replace(only_digests=True)


def _ask(requests: Iterable[Request]) -> dict[str, Reading]:
    """Have `worker` read each pair of files. If one pair ends it, a new worker takes the rest."""
    pending = list(requests)
    readings = dict.fromkeys((request.name for request in pending), _CRASHED)
    # -P keeps the working folder, which may be a stranger's, off the worker's path.
    command = [sys.executable, "-P", "-m", Request.__module__]
    ours = str(Path(__file__).parents[3])
    path = os.pathsep.join(
        [*filter(None, [os.environ.get("PYTHONPATH")]), *([ours] if ours in sys.path else [])]
    )
    for _ in range(_MOST_CRASHES):
        if not pending:
            break
        answers = subprocess.run(
            command,
            input="".join(f"{request.model_dump_json()}\n" for request in pending).encode(),
            capture_output=True,
            env=os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"},
            check=False,
        ).stdout.split(b"\n")[:-1]
        for request, answer in zip(pending, answers, strict=False):
            readings[request.name] = Reading.model_validate_json(answer)
        pending = pending[len(answers) + 1 :]
    return readings

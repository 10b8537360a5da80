"""Find the submissions that are one run, by their clock readings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from mlperf_harness.formats.findings import Finding
from mlperf_harness.results.find import ResultLocation
from mlperf_harness.results.run import Run
from mlperf_harness.trust.grading import COPY
from mlperf_harness.trust.timings import clock_marks

_NAMED = 3


@dataclass(frozen=True)
class Trace:
    path: str
    submission: ResultLocation
    marks: frozenset[tuple[str, str]]
    """Each is a name for people, and a digest that no other run shares."""
    identity: tuple[str, str]
    """The run's statement, and the signer of whatever it came in."""


def trace(run: Run, submission: ResultLocation, sender: str) -> Trace:
    return Trace(run.path, submission, clock_marks(run.inspected), (run.sealed.signed.digest, sender))


def copies(traces: Sequence[Trace]) -> Iterator[Finding]:
    """Find the submitted runs that share their clock readings with another.

    Every copy fails, since nothing in the files says which came first.
    """
    holders = defaultdict(list)
    for found in traces:
        for mark in found.marks:
            holders[mark].append(found)
    for found in traces:
        twins: dict[str, None] = {}
        shared = []
        for mark in sorted(found.marks):
            others = (other for other in holders[mark] if _is_another_submission(found, other))
            if named := {other.path: None for other in islice(others, _NAMED + 1)}:
                twins |= named
                shared.append(mark[0])
        if not twins:
            yield COPY.passes(found.path, "No other submission has its clock readings.")
            continue
        names = list(twins)[:_NAMED]
        yield COPY.fails(
            found.path,
            f"It is the same run as {', '.join(names)}{' and others' * (len(twins) > _NAMED)}:"
            f" their {' and '.join(shared)} are equal to the last digit.",
            "Ask who made it.",
            copies=[*names],
        )


def _is_another_submission(first: Trace, second: Trace) -> bool:
    """`mlperf package` leaves a package beside the run folders that it sealed."""
    ours, theirs = first.submission.location, second.submission.location
    beside = first.identity == second.identity and ours.parent == theirs.parent
    return ours != theirs and not (beside and ours.is_dir() != theirs.is_dir())

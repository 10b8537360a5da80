"""Tell one run from another by its clock readings, which a new signature or fresh ids leave as they were.

Outputs tell nothing: two honest runs of one recipe are meant to give the same bits.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from mlperf_harness.execution.grading_rules import COPY
from mlperf_harness.formats.base import value_digest
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.events import End
from mlperf_harness.formats.findings import Finding
from mlperf_harness.results.find import ResultLocation
from mlperf_harness.results.run import Run

# With less than this, two honest runs of a large class could agree by chance.
_FEWEST_DIGITS, _FEWEST_ARRIVALS = 14, 20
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
    steps = run.report.steps
    times = [step.seconds for step in steps]
    readings = {"step times": times if times[1:] else [*times, *(s.peak_memory_bytes for s in steps)]}
    with suppress(InputError):  # the grade then fails anyway
        events = [event for step in run.raw({}).steps for event in step.events]
        spans, arrivals = [e.seconds for e in events if isinstance(e, End)], [e.at for e in events]
        digits = sum(len(f"{span:.9f}".replace(".", "").strip("0")) for span in set(spans))
        if digits >= _FEWEST_DIGITS:
            readings["span times"] = [*spans]
        if len(set(arrivals)) >= _FEWEST_ARRIVALS:
            readings["event times"] = [*arrivals]
        elif digits >= _FEWEST_DIGITS / 2:  # the arrivals make up the rest
            readings["event times"] = [*arrivals, *spans]
    marks = frozenset((name, value_digest(values)) for name, values in readings.items())
    return Trace(run.path, submission, marks, (run.sealed.signed.digest, sender))


def copies(traces: Sequence[Trace]) -> Iterator[Finding]:
    """Every copy fails, since nothing in the files says which came first."""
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

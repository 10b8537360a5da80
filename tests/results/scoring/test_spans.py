"""The scorers of time and size, and the check of claimed times against the host's clock."""

from pathlib import Path

import pytest

from mlperf_harness.formats.events import Begin, End, Rank
from mlperf_harness.formats.measures import Metric
from mlperf_harness.results.scoring.judge import judge, measure
from mlperf_harness.results.scoring.raw import RawOutputs, StepLog


def span(name, seconds, items=0, seen=None):
    end = End(mlperf="end", span=name, seconds=seconds, items=items, at=seconds if seen is None else seen)
    return Begin(mlperf="begin", span=name), end


def raw(*steps, outputs=Path()):
    return RawOutputs(outputs, {}, tuple(StepLog("step", 100, tuple(events), Path()) for events in steps))


TIMED = raw(
    [*span("fast", 1, items=100), *span("slow", 8, items=50), *span("idle", 1)],
    [*span("fast", 3, items=100), *(Rank(mlperf="rank", rank=rank) for rank in (0, 1, 1))],
)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        (Metric(scorer="seconds", key="fast"), 4),
        (Metric(scorer="rate", key="fast"), 50),
        (Metric(scorer="time_per_item", key="fast", unit="ms"), 20),
        (Metric(scorer="time_per_item", key="fast", unit="ns"), 2e7),
        (Metric(scorer="speedup", key="fast", options={"over": "slow"}), 8),
        (Metric(scorer="time_ratio", key="fast", options={"over": "slow"}), 0.5),
        (Metric(scorer="ranks"), 2),
    ],
)
def test_events_of_one_name_add_up_across_steps(metric, expected):
    assert measure("m", metric, TIMED).value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("metric", "problem"),
    [
        (Metric(scorer="rate", key="absent"), "no span named 'absent'"),
        (Metric(scorer="speedup", key="fast"), "no span named None"),
        (Metric(scorer="speedup", key="idle", options={"over": "slow"}), "no time for an item"),
        (Metric(scorer="time_per_item", key="fast", unit="hours"), "must be one of s, ms, us, ns"),
        (Metric(scorer="file_bytes"), "names no file"),
    ],
)
def test_a_metric_with_nothing_to_measure_fails_and_says_why(metric, problem):
    measured = measure("m", metric, TIMED)
    assert not measured.passed
    assert problem in measured.problem


@pytest.mark.parametrize(
    ("file", "against", "expected"),
    [("small", None, 10), ("small", "large", 0.25), ("empty", "large", None), ("small", "absent", None)],
)
def test_sizes_come_from_files_that_hold_something(tmp_path, file, against, expected):
    for name, size in (("small", 10), ("large", 40), ("empty", 0)):
        (tmp_path / name).write_bytes(bytes(size))
    metric = Metric(scorer="file_bytes", file=file, against=against)
    assert measure("m", metric, raw(outputs=tmp_path)).value == expected


@pytest.mark.parametrize(
    ("events", "believed"),
    [
        (span("train", 50), True),
        (span("train", 44.1, seen=50), True),
        (span("train", 43.9, seen=50), False),
        (span("train", 101, seen=50), False),
        (span("train", 50)[1:], False),
    ],
    ids=["exact", "line arrived late", "too short", "longer than its step", "never began"],
)
def test_a_claimed_time_must_fit_what_the_host_saw(events, believed):
    assert judge({}, None, raw(events)).passed is believed

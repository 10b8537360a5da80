import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlperf_harness.formats.events import Progress
from mlperf_harness.formats.measures import Metric
from mlperf_harness.formats.reproduction import Speed
from mlperf_harness.trust.timings import (
    clock_marks,
    counted_spans,
    span_counts,
    timing_problems,
    with_metric_slowdowns,
)
from trust.values import EVALUATE, RECIPE, TRAIN, edited, run, span

TWO_STEPS = RECIPE.replace(steps=(TRAIN, EVALUATE))


def in_turn(*spans):
    """The events of spans that follow one another, each given as (name, seconds seen, seconds claimed)."""
    events, at = [], 3.0
    for name, seen, claims in spans:
        events += span(name, at=at, seen=seen, claims=claims)
        at += seen
    return events


def problems(events, step_seconds=1000):
    return list(timing_problems(step_seconds, events))


@pytest.mark.parametrize(
    "events",
    [
        pytest.param([Progress(mlperf="progress", done=1)], id="no span"),
        pytest.param(in_turn(("a", 100, 90)), id="a tenth less than the host saw"),
        pytest.param(span(seen=10.0001, claims=8), id="a tenth, a second and a tick less"),
        pytest.param(in_turn(("a", 0.9, 0.001)), id="one line that came late"),
        pytest.param(in_turn(*[("a", 0.5, 0.1), ("a", 1e-6, 0.4)] * 20), id="late lines that cancel out"),
        pytest.param(in_turn(*[("a", 1e-4, 1e-7)] * 12_000), id="spans too short for the host's clock"),
        pytest.param([span("a", seen=9)[0], *span("b", at=1), span("a", seen=9)[1]], id="one inside another"),
    ],
)
def test_timings_that_a_busy_host_explains_pass(events):
    assert problems(events) == []


@pytest.mark.parametrize(
    "spans",
    [
        pytest.param([("a", 100, 88.99)], id="a tenth and over a second less"),
        pytest.param([("a", 0.9, 0.001)] * 2, id="the second of slack taken twice"),
        pytest.param([("a", 0.9, 0.001), ("b", 0.8, 0.001)], id="under two names"),
        pytest.param([("b", 1, 50), ("a", 10, 1)], id="padded by a span of another name"),
    ],
)
def test_the_slack_is_for_the_whole_step_and_the_worst_span_is_named(spans):
    [problem] = problems(in_turn(*spans))
    assert "less than the host's clock allows. Those named 'a'" in problem


def test_a_shortfall_is_given_in_seconds():
    [problem] = problems(in_turn(("a", 10, 1), ("a", 10, 2)))
    assert "claim 15.000 s less" in problem
    assert "claim 3.000 s, but the host saw 20.000 s" in problem


@given(st.lists(st.tuples(st.sampled_from("abc"), st.floats(1e-6, 100)), max_size=8))
def test_spans_that_claim_what_the_host_saw_always_pass(spans):
    assert problems(in_turn(*((name, seconds, seconds) for name, seconds in spans))) == []


@given(st.lists(st.sampled_from("abcdef"), min_size=2, max_size=12))
def test_no_choice_of_names_lets_spans_of_almost_a_second_claim_a_millisecond(names):
    assert problems(in_turn(*((name, 0.9, 0.001) for name in names)))


def test_a_span_may_last_as_long_as_its_step_and_no_longer():
    assert problems(span(seen=5), step_seconds=5) == []
    assert problems(span(seen=5, claims=6), step_seconds=5) == [
        "The spans named 'epoch' claim 6.000 s, in a step of 5.000 s."
    ]


@pytest.mark.parametrize("events", [span()[1:], (*span(), span()[1]), (span("other")[0], span()[1])])
def test_a_span_that_the_host_never_saw_begin_is_refused(events):
    assert problems(events) == ["The span 'epoch' ended without beginning."]


@pytest.mark.parametrize(
    ("metric", "spans"),
    [
        ({"scorer": "seconds", "key": "epoch"}, ["epoch"]),
        ({"scorer": "rate", "key": "epoch"}, ["epoch"]),
        ({"scorer": "time_per_item", "key": "epoch"}, ["epoch"]),
        ({"scorer": "speedup", "key": "fast", "options": {"over": "slow"}}, ["fast", "slow"]),
        ({"scorer": "time_ratio", "key": "fast", "options": {"over": "slow"}}, ["fast", "slow"]),
        ({"scorer": "single_stream_latency", "file": "logs/queries/single.npy"}, ["single"]),
        ({"scorer": "offline_rate", "file": "offline.npy"}, ["offline"]),
        ({"scorer": "json", "file": "metrics.json", "key": "epoch"}, []),
    ],
)
def test_the_spans_that_a_metric_rests_on_are_counted(metric, spans):
    assert counted_spans(Metric(**metric)) == spans


def test_spans_and_items_are_counted_by_name_over_all_steps():
    counted = run(TWO_STEPS, events=[*span(items=10), *span("other", items=500)])
    counted.events["evaluate"] = span(items=5)
    assert (span_counts(counted, "epoch"), span_counts(counted, "absent")) == ((2, 15), (0, 0))


def speed(original, rerun, better, slowdown=1.0):
    return Speed(
        original_seconds=1,
        rerun_seconds=1,
        slowdown=slowdown,
        remark="",
        metrics={"m": (original, rerun)},
        better={"m": better},
    )


@pytest.mark.parametrize(
    ("original", "rerun", "better", "slowdown", "far"),
    [
        (150, 100, "higher", 1.5, False),
        (151, 100, "higher", 1.51, True),
        (100, 150, "higher", 1 / 1.5, False),
        (100, 200, "higher", 0.5, True),
        (0.001, 0.9, "lower", 900, True),
        (0.5, 0.4, "lower", 0.8, False),
        (100, None, "higher", None, True),
        (None, 100, "higher", None, True),
        (100, 0, "higher", None, True),
        (0, 100, "lower", None, True),
        (0, 0, "lower", 1, False),
        (-2, -1, "higher", 1, False),
        (1e308, 1e-308, "higher", 1e300, True),
    ],
)
def test_a_performance_metric_far_from_the_reruns_is_flagged(original, rerun, better, slowdown, far):
    judged = with_metric_slowdowns(speed(original, rerun, better))
    assert judged.metric_slowdowns == {"m": pytest.approx(slowdown)}
    assert judged.far == (("m",) if far else ())


values = st.none() | st.floats(allow_nan=False, allow_infinity=False)


@given(values, values, st.sampled_from(["higher", "lower"]))
def test_any_two_values_give_a_judgement_that_can_be_stored(original, rerun, better):
    judged = with_metric_slowdowns(speed(original, rerun, better))
    assert Speed.model_validate_json(judged.to_json()) == judged


def test_nothing_is_flagged_across_machine_classes():
    unjudged = speed(1000, 1, "higher", slowdown=None)
    assert with_metric_slowdowns(unjudged) == unjudged


def shared_marks(first, second):
    return {name for name, _ in clock_marks(first) & clock_marks(second)}


def with_peak(run, peak):
    return edited(run, steps=[step.replace(peak_memory_bytes=peak) for step in run.report.steps])


def ticks(count):
    return [Progress(mlperf="progress", done=1, at=n / 7) for n in range(count)]


def test_a_copy_under_another_name_and_date_keeps_its_step_times():
    copy = edited(run(), started="2027-01-01T00:00:00Z", title="Mine")
    assert shared_marks(run(), copy) == {"step times"}


def test_one_short_step_time_may_be_equal_by_chance_but_a_long_one_or_two_are_not():
    for seconds, marks in ((9.9, set()), (10.0, {"step times"})):
        later = edited(with_peak(run(seconds=seconds), 2), started="2030-01-01T00:00:00Z")
        assert shared_marks(with_peak(run(seconds=seconds), 1), later) == marks
    assert shared_marks(with_peak(run(TWO_STEPS), 1), with_peak(run(TWO_STEPS), 2)) == {"step times"}


@pytest.mark.parametrize(
    ("events", "marks"),
    [
        pytest.param(span(seen=0.123456), set(), id="6 digits"),
        pytest.param(span(seen=1.234567), {"event times"}, id="7 digits"),
        pytest.param(span(seen=0.001234), set(), id="zeros are no digits"),
        pytest.param(span(seen=0.123456) * 3, set(), id="a repeated time counts once"),
        pytest.param(span(seen=1.234567) + span(seen=0.654321), {"event times"}, id="13 digits"),
        pytest.param(
            span(seen=1.234567) + span(seen=7.654321), {"event times", "span times"}, id="14 digits"
        ),
        pytest.param(ticks(19) * 2, set(), id="19 arrivals"),
        pytest.param(ticks(20), {"event times"}, id="20 arrivals"),
    ],
)
def test_a_copy_with_new_step_times_is_known_by_its_events_if_those_cannot_be_equal_by_chance(events, marks):
    assert shared_marks(run(events=events), run(events=events, seconds=11)) == marks


def test_two_honest_runs_with_equal_outputs_share_no_mark():
    first = run(events=[*ticks(20), *span(seen=1.234567), *span(seen=7.654321)])
    second = run(events=[*ticks(20), *span(seen=1.234568), *span(seen=7.654321)], seconds=11)
    assert shared_marks(first, second) == set()
    assert shared_marks(run(events=span(seen=1.234567)), run(events=span(seen=1.234568), seconds=11)) == set()

"""A rerun that was stopped early. Each scenario looks for an unearned yes, or an unfair no."""

from dataclasses import replace

import pytest

from mlperf_harness.formats.events import Weights
from mlperf_harness.formats.reproduction import Comparison
from mlperf_harness.trust.beginnings import judge_beginning
from trust.values import edited, run

STEP = run().report.steps[0].name


def logged(*digests, processes=1):
    events = (
        Weights(mlperf="weights", step=10**n, digest=d, processes=processes) for n, d in enumerate(digests)
    )
    return {STEP: tuple(events)}


def verdict(ours, theirs=None, excuse="", original=None):
    original = replace(original or run(), events=theirs or logged("a", "b", "c"))
    found = judge_beginning(
        Comparison(workload="w", verdict="not-comparable", reason=""), original, ours, excuse
    )
    return found.verdict, found.first_diverging_step


@pytest.mark.parametrize(
    ("digests", "expected"),
    [
        ("ab", ("partial", None)),
        ("ax", ("outside-tolerance", 10)),
        ("abcd", ("outside-tolerance", 1000)),
        ("", ("not-comparable", None)),
    ],
)
def test_the_digests_so_far_decide(digests, expected):
    assert verdict(logged(*digests)) == expected


def test_other_weights_are_no_accusation_where_equal_ones_are_not_promised():
    assert verdict(logged("x"), excuse="a GPU") == ("not-comparable", 1)


def test_a_digest_of_processes_that_have_not_all_come_so_far_is_not_compared():
    assert verdict(logged("x", "y"), logged("a", "b", processes=3)) == ("not-comparable", None)


def test_an_original_that_contradicts_itself_gets_no_yes():
    assert verdict(logged("a"), original=edited(run(), seed=99)) == ("not-comparable", None)


def test_an_extra_digest_in_the_original_hides_no_later_step():
    padded = {STEP: (*logged("a", "b", "c")[STEP], logged("a", "z")[STEP][1])}
    assert verdict(logged("a", "b", "x"), padded) == ("outside-tolerance", 100)

"""However little is rerun, all of the original is held to its own files, and is blamed for nothing else."""

from dataclasses import replace

import pytest

from mlperf_harness.formats.measures import QualityTarget
from mlperf_harness.formats.reproduction import Comparison
from mlperf_harness.trust import bounds
from mlperf_harness.trust.verdicts import Gate
from trust import test_beginnings as beginnings
from trust.papers import PAPER, measurements, paper_run, with_record
from trust.test_papers import ORIGINAL, rerun_of, verdict_on
from trust.values import digest, edited, image, run

OUTSIDE = "acc/method=base,seed=0"
"""A metric that the claim `ours` does not need."""


def rescored(recipe=PAPER, **changes):
    found = measurements(recipe)
    return bounds.score(found | {OUTSIDE: found[OUTSIDE].replace(**changes)}, recipe.quality_target, ())


def one_claim(original, earned=None):
    return verdict_on(original, rerun_of(original, claims=["ours"]), ["ours"], earned)


def test_a_withheld_score_outside_the_part_is_not_held_against_the_author():
    original = replace(ORIGINAL, withheld=frozenset({"base-0.json"}))
    result = one_claim(original, rescored(value=None, passed=False, problem="base-0.json is missing"))
    assert (result.verdict, result.passed) == ("partial", True)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"passed": False, "problem": "it is too low"}, "claims to have passed"),
        ({"value": 0.5}, "the original's own outputs give 0.5"),
    ],
)
def test_the_outputs_outside_the_part_must_earn_what_the_report_says(changes, reason):
    result = one_claim(ORIGINAL, rescored(**changes))
    assert (result.verdict, reason in result.reason) == ("outside-tolerance", True)


def test_a_number_that_the_recipe_does_not_measure_is_refused():
    forged = edited(ORIGINAL, performance=ORIGINAL.report.performance.replace(metrics={"speed": 1e6}))
    assert one_claim(forged).verdict == "outside-tolerance"


def test_a_false_total_time_or_headline_gets_no_partial_yes():
    aimed = paper_run(PAPER.replace(quality_target=QualityTarget(metric=OUTSIDE)))
    flattering = aimed.report.quality.replace(metric="acc/method=ours,seed=1", value=0.84)
    assert one_claim(aimed).passed
    for forged in (edited(aimed, performance={"seconds": 1.0}), edited(aimed, quality=flattering)):
        result = one_claim(forged)
        assert (result.verdict, result.rule) == ("not-comparable", "reproduce.consistent")


def test_a_false_total_time_gets_no_yes_from_a_stopped_rerun():
    forged = edited(run(), performance=run().report.performance.replace(seconds=0.1))
    assert beginnings.verdict(beginnings.logged("a"), original=forged)[0] == "not-comparable"


def test_a_stopped_rerun_does_not_pass_a_limit_on_the_slowdown():
    stopped = Comparison(workload="w", verdict="partial", reason="")
    assert (Gate().applied(stopped).passed, Gate(max_slowdown=2).applied(stopped).passed) == (True, False)


def test_each_stages_image_must_be_the_one_that_its_lock_and_code_build():
    forged = with_record(ORIGINAL, "plot", image=image(layers=(digest("x"),)).replace(digest=digest("x")))
    assert verdict_on(forged, rerun_of()).rule == "reproduce.image"

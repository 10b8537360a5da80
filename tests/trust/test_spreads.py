import pytest

from mlperf_harness.formats.report import StageRecord
from mlperf_harness.trust.spreads import describe_spread, measurement_problems, spread_of
from trust.values import RECIPE, digest, image, run


def report(second, recipe=RECIPE, rate=100.0, **changes):
    return run(recipe, rate=rate).report.replace(started=f"2026-01-01T00:00:0{second}Z", **changes)


def reports(*rates):
    return [report(second, rate=rate) for second, rate in enumerate(rates)]


@pytest.mark.parametrize(
    ("rates", "spread", "steady", "said"),
    [
        ((100, 100, 100, 100, 100), 0, True, "more than 0.0%"),
        ((1.0, 1.1, 1.0, 1.0, 1.0), 0.1, True, "more than 10.0%"),
        ((95, 105.1, 100, 99, 101), 0.101, False, "rate varies by 10.10% (from 95 to 105.1)"),
        ((100, 100, 50, 100, 100), 0.5, False, "rate varies by 50.00%"),
        ((-100, -100, -50, -100, -100), 0.5, False, "rate varies by 50.00%"),
        ((0, 0, 0, 0, 0), None, False, "rate has a median of 0"),
    ],
)
def test_a_spread_is_the_range_over_the_median(rates, spread, steady, said):
    assert not list(measurement_problems("digits-train", ["rate"], reports(*rates)))
    found = spread_of(["rate"], reports(*rates))
    assert (found.widest, found.steady, found.metrics[0].values) == (spread, steady, rates)
    assert said in describe_spread(found)


def test_one_unsteady_metric_is_enough():
    found = spread_of(["accuracy", "rate"], reports(100, 100, 100, 100, 80))
    assert (found.steady, found.widest) == (False, 0.2)
    assert "accuracy" not in describe_spread(found)


REUSED = StageRecord(digest=digest("it"), inputs=digest("none"), outputs={}, image=image(), reused=True)


@pytest.mark.parametrize(
    ("last", "problem"),
    [
        ([], "4 different runs"),
        ([report(0)], "4 different runs"),
        ([report(4, RECIPE.replace(workload="other"))], "is of other at max"),
        ([report(4, RECIPE.replace(profile="min"))], "is of digits-train at min"),
        ([report(4, RECIPE.replace(threads=1))], "different recipes"),
        ([report(4, passed=False, problems=["It crashed."])], "failed its checks: It crashed."),
        ([report(4, metrics=[])], "no value for rate"),
        ([report(4, machine=report(4).machine.replace(machine_class="server"))], "classes of machine"),
        ([report(4, steps=[report(4).steps[0].replace(stage=REUSED)])], "from an earlier run"),
    ],
)
def test_runs_that_are_not_five_fresh_ones_of_one_benchmark_measure_nothing(last, problem):
    (found,) = measurement_problems("digits-train", ["rate"], [*reports(1, 1, 1, 1), *last])
    assert problem in found

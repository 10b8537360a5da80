import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlperf_harness.formats.measures import Bound, QualityTarget
from mlperf_harness.formats.scores import Quality
from mlperf_harness.trust.bounds import broken_bound, functional_problems, score
from trust.values import ACCURACY, LOSS, RATE, RECIPE, measured, scored, with_metrics

small = st.integers(-2, 2)
BY_LOSS = with_metrics(loss=LOSS).replace(quality_target=QualityTarget(metric="loss", value=0.5))


@given(st.none() | small, st.none() | small, small)
def test_a_bound_holds_up_to_and_including_its_ends(least, most, value):
    inside = (least is None or least <= value) and (most is None or value <= most)
    assert (broken_bound(Bound(at_least=least, at_most=most), value) == "") is inside


def test_only_a_broken_bound_is_named_with_the_value():
    assert broken_bound(Bound(at_least=2, at_most=2), 2) == ""
    assert broken_bound(Bound(at_least=2, at_most=3), 1) == "1 is below the bound of 2"
    assert broken_bound(Bound(at_least=2, at_most=3), 4) == "4 is above the bound of 3"


@pytest.mark.parametrize(
    ("recipe", "values", "problems"),
    [
        (RECIPE, {"accuracy": 0.8}, ()),
        (RECIPE, {"accuracy": 0.79}, ("accuracy is 0.79, which misses the target of 0.8.",)),
        (RECIPE, {"accuracy": None}, ("accuracy: it was not written.",)),
        (BY_LOSS, {"loss": 0.5}, ()),
        (BY_LOSS, {"loss": 0.4}, ()),
        (BY_LOSS, {"loss": 0.51}, ("loss is 0.51, which misses the target of 0.5.",)),
    ],
)
def test_a_target_is_met_by_its_own_value_or_a_better_one(recipe, values, problems):
    found = scored(recipe, **values)
    [(name, value)] = values.items()
    assert found.problems == problems
    assert found.quality == Quality(
        metric=name,
        value=value,
        target=recipe.quality_target.value,
        passed=not problems,
        better=recipe.metrics[name].better,
        target_basis="provisional",
    )


@pytest.mark.parametrize(
    ("headline", "value", "target", "passed"),
    [
        (ACCURACY, 0.9, None, None),
        (ACCURACY, None, None, False),
        (ACCURACY.replace(at_least=0.5, at_most=1), 0.9, 0.5, True),
        (ACCURACY.replace(at_least=0.5, at_most=1), 0.4, 0.5, False),
        (LOSS.replace(at_least=0, at_most=1), 0.9, 1, True),
    ],
)
def test_without_a_target_the_first_quality_metric_is_held_to_its_bound(headline, value, target, passed):
    recipe = RECIPE.replace(metrics={"rate": RATE, "first": headline, "loss": LOSS}, quality_target=None)
    found = scored(recipe, first=value)
    assert (found.quality.metric, found.quality.target, found.quality.passed) == ("first", target, passed)
    assert len(found.problems) == (passed is False)


def test_a_run_with_only_performance_metrics_passes_without_a_headline():
    found = scored(RECIPE.replace(metrics={"rate": RATE}, quality_target=None))
    assert (found.passed, found.quality) == (True, Quality())


def test_a_met_target_excuses_neither_another_bound_nor_a_false_timing():
    metrics = {
        "accuracy": measured("accuracy", ACCURACY, 0.9),
        "rate": measured("rate", RATE.replace(at_least=200), 100),
    }
    found = score(metrics, RECIPE.quality_target, ["A span is too short."])
    assert found.quality.passed
    assert found.problems == ("rate: 100 is below the bound of 200.", "A span is too short.")
    assert found.metrics == tuple(metrics.values())


def test_a_reference_run_may_miss_the_target_that_it_is_there_to_set():
    assert functional_problems(scored(accuracy=0.5)) == []


@pytest.mark.parametrize(
    "judged",
    [
        scored(accuracy=None),
        scored(rate=None),
        scored(accuracy=0.5, rate=None),
        scored().replace(problems=("A span is too short.",)),
        scored(accuracy=0.5).replace(problems=("It misses the target.", "A span is too short.")),
    ],
)
def test_a_reference_run_may_have_no_other_problem(judged):
    assert functional_problems(judged) == list(judged.problems) != []

"""Whether a paper's claims follow from one run."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from mlperf_harness.trust.claims import claim_findings, for_settings, judge_claims
from trust.papers import CLAIMS, METRICS, PAPER, measurements, paper_run, with_stage
from trust.values import LOSS, RECIPE, edited, measured, run, sha, told


def on_value(value, printed, within=None, unit=""):
    metric = LOSS.replace(unit=unit)
    claims = {"it": {"metric": "loss", "is": printed, "within": within}}
    recipe = RECIPE.replace(metrics={"loss": metric}, quality_target=None, claims=claims)
    return judge_claims(recipe, [measured("loss", metric, value)], {})[0]


def on_paper(claim, outputs=None, **scores):
    recipe = PAPER.replace(claims={"it": claim})
    return judge_claims(recipe, measurements(**scores).values(), outputs or {})[0]


@pytest.mark.parametrize(
    ("printed", "within", "holding", "failing"),
    [
        ("83.4%", None, (0.834, 0.8335, 0.8345), (0.83349, 0.83451, 83.4)),
        ("0.830", None, (0.8304,), (0.832,)),
        ("0.83", None, (0.832,), (0.836,)),
        ("1.2e-3", None, (0.00124,), (0.00126,)),
        ("\N{MINUS SIGN}.5", None, (-0.54,), (0.5,)),
        ("\N{EN DASH}1.2", None, (-1.24,), (1.2,)),
        ("1,234.5", None, (1234.5,), (1.2345,)),
        ("83.4 \\%", None, (0.834,), (0.836,)),
        ("1200", None, (1200.4,), (1201,)),
        ("81.5%", "1%", (0.805, 0.825), (0.8049, 0.8251)),
        ("81.5%", "0.01", (0.805, 0.825), (0.8049, 0.8251)),
        ("0.1", "0", (0.1,), (0.10001,)),
        ("1", None, (), (None, 1e200)),
    ],
)
def test_a_number_holds_if_it_rounds_to_the_printed_digits_or_lies_within_the_distance(
    printed, within, holding, failing
):
    assert [on_value(value, printed, within).status for value in holding] == ["holds"] * len(holding)
    assert [on_value(value, printed, within).status for value in failing] == ["fails"] * len(failing)


@given(st.floats(-1e6, 1e6), st.integers(0, 6))
def test_what_python_prints_holds_and_two_more_in_its_last_digit_does_not(value, places):
    assert on_value(value, f"{value:.{places}f}").status == "holds"
    assert on_value(value, f"{value + 2 / 10**places:.{places}f}").status == "fails"


def test_a_metric_in_percent_is_not_scaled_again():
    assert (
        on_value(81.9, "81.5%", "1", unit="%").status == on_value(83.4, "83.4%", unit="%").status == "holds"
    )


def test_a_failure_shows_both_numbers_in_the_papers_notation():
    assert on_value(0.8381, "83.4%").reason == "the paper has 83.4%, and loss is 83.81%"
    assert on_value(0.00126, "1.2e-3").shown == "1.26e-3"


def test_a_failure_by_a_factor_of_a_hundred_says_what_to_write():
    assert on_value(83.4, "83.4%").reason.endswith('give it `unit: "%"`')
    assert on_value(0.834, "83.4").reason.endswith("write `is: 83.4%`")


@pytest.mark.parametrize(
    ("statistic", "printed"),
    [("mean", "0.8340"), ("std", "0.00529"), ("median", "0.8320"), ("min", "0.830"), ("max", "0.840")],
)
def test_each_statistic_covers_the_chosen_instances(statistic, printed):
    assert on_paper(CLAIMS["ours"] | {"statistic": statistic, "is": printed}).status == "holds"


def test_a_comparison_is_strict_and_keeps_the_other_values():
    assert on_paper(CLAIMS["wins"]).paper == "ours above base"
    assert (
        on_paper({"metric": "acc", "of": {"method": "ours"}, "below": {"method": "base"}}).status == "fails"
    )
    one_seed = {"metric": "acc", "of": {"method": "ours", "seed": "1"}, "above": {"method": "base"}}
    assert on_paper(one_seed).shown == "0.84 against 0.81"
    assert on_paper(one_seed, **{"acc/method=base,seed=1": 0.84}).status == "fails"


def test_a_recipe_cannot_drop_a_bad_seed_by_dropping_its_metric():
    fewer = PAPER.replace(
        metrics={name: m for name, m in METRICS.items() if name != "acc/method=ours,seed=0"}
    )
    assert paper_run(fewer).report.claims[0].reason == "acc/method=ours,seed=0 has no usable value"


def test_a_figure_must_be_written():
    assert on_paper(CLAIMS["curve"]).status == "fails"
    assert on_paper(CLAIMS["curve"], {"curve.png": sha("")}).reason == "curve.png is empty"
    assert on_paper(CLAIMS["curve"], {"curve.png": sha("it")}).value == sha("it")
    assert on_paper({"output": "*.png"}, {"a.png": sha("a"), "b.png": sha("b")}).status == "holds"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"is": "83.4 ± 0.6"}, "statistic: std"),
        ({"is": "83.4 \\pm 0.6"}, "statistic: std"),
        ({"is": "83,4"}, "is not a number"),
        ({"is": "1,234"}, "thousands or a fraction"),
        ({"is": "nan"}, "is not a number"),
        ({"within": "1"}, "write `within: 1%`"),
        ({"is": "0.002", "within": "5%"}, "write `within: 0.0001` or `within: 0.05`"),
        ({"within": "-1%"}, "not negative"),
        ({"metric": "ac"}, "did you mean 'acc'"),
        ({"of": {"method": "our"}}, "did you mean 'ours'"),
        ({"of": {"methd": "ours"}}, "did you mean 'method'"),
        ({"of": {"method": "ours", "seed": "0"}, "statistic": "std"}, "at least two"),
        ({"is": None, "above": {}}, "with themselves"),
        ({"output": "curve.png"}, "one of `is`"),
    ],
)
def test_a_claim_that_could_mislead_is_refused(change, message):
    with pytest.raises(ValidationError, match=message):
        on_paper(CLAIMS["ours"] | change)


def test_claims_are_set_aside_only_for_settings_that_could_change_them():
    assert not for_settings(PAPER, PAPER.replace(threads=1)).claims_aside
    assert not for_settings(RECIPE, RECIPE.replace(seed=3)).claims_aside
    seeded = with_stage("plot", foreach={"seed": ("0",)})
    assert not for_settings(seeded, seeded.replace(seed=3)).claims_aside
    for other in (PAPER.replace(seed=3), PAPER.replace(params={"lr": 1})):
        assert {claim.status for claim in paper_run(for_settings(PAPER, other)).report.claims} == {
            "unchecked"
        }


def test_grading_holds_a_report_to_its_own_numbers_and_to_the_registrys_claims():
    honest = paper_run()
    due = honest.report.claims
    stale = paper_run(PAPER.replace(claims=CLAIMS | {"ours": CLAIMS["ours"] | {"is": "85.4%"}}))
    assert stale.report.problems == (
        "The claim ours (Table 2) fails: the paper has 85.4%, and the mean of acc is 83.40%.",
    )
    whitewashed = [claim.replace(status="holds") for claim in stale.report.claims]
    for submitted, graded, status, words in [
        (honest, due, "pass", "3 of its 3"),
        (honest, stale.report.claims, "fail", "85.4%"),
        (edited(stale, claims=whitewashed), due, "fail", "misstates the claim ours"),
        (edited(stale, passed=True, problems=()), due, "fail", "says that it passed"),
        (edited(honest, claims=due[1:]), due, "fail", "not the recipe's"),
        (paper_run(PAPER.replace(claims={})), due, "warn", "curve, ours, wins"),
    ]:
        [finding] = claim_findings(submitted, graded)
        assert told(finding) == ("grade.claims", status)
        assert words in finding.message
    assert claim_findings(run(), ()) == []

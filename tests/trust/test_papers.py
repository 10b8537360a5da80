"""Partial reruns, and the status that a rerun gives each claim. Each scenario looks for an unearned yes."""

from dataclasses import replace

import pytest

from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.formats.events import Weights
from mlperf_harness.formats.measures import QualityTarget
from mlperf_harness.formats.reproduction import Comparison, Side
from mlperf_harness.trust import bounds
from mlperf_harness.trust.outputs import compared
from mlperf_harness.trust.pairs import RunPair
from mlperf_harness.trust.papers import PaperPair, judged
from mlperf_harness.trust.parts import as_far_as, chosen_instances, partial_recipe
from mlperf_harness.trust.registered import RegistryMatch
from mlperf_harness.trust.runs import contradictions, matching
from mlperf_harness.trust.stages import Chain, chain_faults
from mlperf_harness.trust.verdicts import PAIR, Gate, decide, failed_runs
from trust.papers import CLAIMS, METRICS, PAPER, measurements, paper_run, with_record, with_stage
from trust.values import RATE, RECIPE, code, edited, run, sha, with_files

ORIGINAL = paper_run()
OURS = [f"{stage}/method=ours,seed={seed}" for stage in ("train", "test") for seed in range(3)]
BEST = "acc/method=ours,seed=1"


def rerun_of(original=ORIGINAL, claims=(), start=(), **options):
    recipe = original.recipe
    if claims or start:
        recipe = partial_recipe(original, chosen_instances(recipe, claims, start))
    return paper_run(recipe, seconds=20.0, **options)


def verdict_on(original, rerun, asked=(), rescored=None):
    """What `reproduce` gives, by the same steps."""
    pair = RunPair(as_far_as(original, rerun), rerun, RegistryMatch(), rescored)
    verdict, rule, reason = decide(pair)
    side = Side(path="rerun", statement=rerun.statement, signer=rerun.signer, trusted_as=None)
    found = Comparison(
        workload="paper",
        verdict=verdict,
        rule=rule.id,
        reason=reason,
        rerun=None if rule is PAIR else side,
        outputs=pair.outputs,
        metrics=pair.metrics,
        unmet=tuple(failed_runs(pair)),
    )
    figures = compared(*(matching(one.outputs, ["*.png", "weights.bin"]) for one in (original, rerun)), {})
    return judged(PaperPair(original, rerun, figures, rescored), found, asked)


def statuses(result):
    return [claim.status for claim in result.claims]


def test_a_whole_rerun_judges_every_claim_in_order():
    result = verdict_on(ORIGINAL, rerun_of())
    assert (result.verdict, result.passed, len(result.replayed), result.on_trust) == (
        "identical",
        True,
        13,
        (),
    )
    assert [(c.id, c.status, c.paper) for c in result.claims] == [
        ("ours", "holds", "83.4%"),
        ("wins", "holds", "ours above base"),
        ("curve", "holds", "curve.png"),
    ]
    assert result.claims[0].original == result.claims[0].rerun == pytest.approx(0.834)


def test_one_claim_reruns_only_what_leads_up_to_it():
    result = verdict_on(ORIGINAL, rerun_of(claims=["ours"]), ["ours"])
    assert (result.verdict, result.passed, list(result.replayed)) == ("partial", True, OURS)
    assert statuses(result) == ["holds", "unchecked", "unchecked"]
    assert (result.claims[1].rerun, result.claims[0].on_trust) == (None, "")
    assert "Not checked: train (3 instances), test (3 instances), plot." in result.reason
    assert not Gate(identical=True).applied(result).passed


def test_numbers_that_were_taken_on_trust_are_unchecked_and_a_figure_drawn_from_them_says_so():
    result = verdict_on(ORIGINAL, rerun_of(start=["plot"]))
    assert (result.verdict, statuses(result)) == ("partial", ["unchecked", "unchecked", "holds"])
    assert result.claims[2].on_trust == "test (6 instances)"
    assert "Taken on trust from the original: the outputs of test (6 instances)." in result.reason


def test_a_claim_and_a_starting_stage_combine_unless_that_leaves_the_claim_out():
    assert chosen_instances(PAPER, ["ours"], ["test"]) == OURS[3:]
    assert len(chosen_instances(PAPER, ["curve"], ["train"])) == 13
    with pytest.raises(InputError, match="comes from the stage test"):
        chosen_instances(PAPER, ["ours"], ["plot"])


def test_instances_that_need_the_same_ones_bring_them_once():
    fanned = with_stage("test", same=())
    assert len(chosen_instances(fanned, ["ours"], [])) == 6 + 3


def test_a_part_keeps_each_instances_digest_and_is_never_the_whole_work():
    rerun = rerun_of(start=["test"])
    theirs = {step.name: step.stage.digest for step in ORIGINAL.report.steps}
    assert all(theirs[step.name] == step.stage.digest for step in rerun.report.steps)
    assert rerun.recipe.differs_from(PAPER) == ["part"]
    assert not [*contradictions(as_far_as(ORIGINAL, rerun)), *chain_faults(as_far_as(ORIGINAL, rerun))]


def test_a_part_has_only_the_data_target_and_logged_weights_of_its_instances():
    recipe = with_stage("plot", datasets=()).replace(quality_target=QualityTarget(metric=BEST, value=0.5))
    logged = {name: (Weights(mlperf="weights", step=1, digest=name),) for name in recipe.step_names()}
    original = replace(paper_run(recipe), events=logged)
    rerun = rerun_of(original, start=["plot"])
    assert (rerun.recipe.inputs, rerun.recipe.quality_target) == ((), None)
    assert [record.digest for record in as_far_as(original, rerun).report.weights] == ["plot"]
    assert statuses(verdict_on(original, rerun))[2] == "holds"
    assert rerun_of(original, ["ours"]).recipe.quality_target == recipe.quality_target


def test_rerunning_a_partial_run_is_partial_too():
    part = rerun_of(start=["plot"])
    assert verdict_on(part, paper_run(part.recipe, seconds=30.0)).verdict == "partial"


@pytest.mark.parametrize("start", [(), ["plot"]])
def test_a_figure_that_differs_fails_its_claim_and_names_its_stage(start):
    forged = paper_run(contents={"curve.png": "retouched"})
    result = verdict_on(forged, rerun_of(forged, start=start))
    assert (result.passed, result.claims[2].status) == (False, "fails")
    assert "The claim curve fails: the rerun's curve.png differs from the original's." in result.unmet
    assert "these stages gave other outputs: plot (curve.png)." in result.reason


def test_a_figure_fails_even_if_nobody_calls_it_deterministic():
    forged = paper_run(PAPER.replace(deterministic=("w",)), contents={"curve.png": "retouched"})
    result = verdict_on(forged, rerun_of(forged))
    assert (result.verdict, result.passed, result.claims[2].status) == ("identical", False, "fails")


def test_an_output_that_does_not_follow_from_its_inputs_is_named_and_not_those_after_it():
    forged = paper_run(
        contents={"w/ours-1": "trained on the test set", "ours-1.json": "high"}, scores={BEST: 0.841}
    )
    result = verdict_on(forged, rerun_of(forged))
    assert result.verdict == "outside-tolerance"
    assert result.reason.endswith("other outputs: train/method=ours,seed=1 (w/ours-1).")


@pytest.mark.parametrize(
    ("contents", "start", "origin"),
    [
        ("plot", (), "a copy of the sealed file plot.py"),
        ("base-0.json", ["plot"], "a copy of an output that was taken on trust"),
    ],
)
def test_a_figure_that_is_only_a_copy_is_unchecked(contents, start, origin):
    original = paper_run(contents={"curve.png": contents})
    result = verdict_on(
        original, rerun_of(original, start=start, contents={"curve.png": contents}), ["curve"]
    )
    assert (result.passed, result.claims[2].status) == (False, "unchecked")
    assert result.unmet == (f"The claim curve could not be checked: curve.png is {origin}.",)


def test_a_number_that_is_read_from_a_copy_is_unchecked():
    copied = {"ours-2.json": "test"}
    assert statuses(verdict_on(paper_run(contents=copied), rerun_of(contents=copied)))[0] == "unchecked"


def test_an_output_is_no_copy_of_a_sealed_file_that_its_stage_never_had():
    chain = Chain(PAPER.replace(code=PAPER.code | code({"paper/figure.png": "it"})))
    first = chain.to_run[0]
    assert chain.unseen_twins(first, {"a": sha("it"), "b": sha("train"), "c": sha("new")}) == ["a"]
    assert chain.unseen_twins(first, {"c": sha("new")}) == []


STALE = paper_run(PAPER.replace(claims=CLAIMS | {"ours": CLAIMS["ours"] | {"is": "85.4%"}}))


@pytest.mark.parametrize("start", [(), ["plot"]])
def test_a_wrong_digit_fails_whether_or_not_its_stage_is_rerun_or_the_report_admits_it(start):
    whitewashed = edited(
        STALE, passed=True, problems=(), claims=[c.replace(status="holds") for c in STALE.report.claims]
    )
    for original in (STALE, whitewashed):
        result = verdict_on(original, rerun_of(original, start=start))
        assert (result.passed, result.claims[0].status, len(result.unmet)) == (False, "fails", 1)
        assert "the paper has 85.4%, and the mean of acc is 83.40%" in result.unmet[0]
    assert "misstates the claim ours" in result.reason


def test_a_raised_number_in_the_report_is_caught_by_the_raw_outputs_of_a_stage_that_is_not_rerun():
    forged = paper_run(STALE.recipe, scores={BEST: 0.9})
    assert forged.report.passed
    earned = bounds.score(measurements(), None, ())
    result = verdict_on(forged, rerun_of(forged, start=["plot"]), rescored=earned)
    assert (result.verdict, result.claims[0].status) == ("outside-tolerance", "fails")


def test_a_rerun_within_tolerance_fails_a_claim_that_it_does_not_round_to():
    loose = paper_run(PAPER.replace(metrics={name: m.replace(tolerance=0.1) for name, m in METRICS.items()}))
    result = verdict_on(loose, rerun_of(loose, scores={BEST: 0.85}))
    assert result.claims[0].reason == "in the rerun, the paper has 83.4%, and the mean of acc is 83.73%"
    assert (result.passed, statuses(result)) == (False, ["fails", "holds", "holds"])


def test_a_reviewers_own_settings_are_never_held_against_a_claim():
    reseeded = paper_run(PAPER.replace(seed=5), seconds=20.0)
    assert {c.reason for c in verdict_on(ORIGINAL, reseeded).claims} == {"the rerun differs in seed"}
    threaded = paper_run(PAPER.replace(threads=1), seconds=20.0, contents={"curve.png": "another"})
    assert statuses(verdict_on(ORIGINAL, threaded)) == ["holds", "holds", "unchecked"]


def test_claims_about_another_profile_stay_unchecked():
    small = paper_run(STALE.recipe.replace(claims_aside="it is about the profile max"))
    result = verdict_on(small, rerun_of(small))
    assert (result.passed, set(statuses(result))) == (True, {"unchecked"})


def test_a_broken_chain_is_never_a_yes_and_gives_no_part():
    broken = with_record(ORIGINAL, "plot", inputs=ORIGINAL.report.steps[0].stage.inputs)
    result = verdict_on(broken, rerun_of())
    assert (result.verdict, result.rule) == ("not-comparable", "reproduce.stages")
    assert "plot was given other files than test wrote" in result.reason
    with pytest.raises(CheckError, match="do not fit together"):
        partial_recipe(broken, ["plot"])
    assert not verdict_on(broken, rerun_of(start=["plot"])).passed
    assert set(statuses(verdict_on(rerun_of(), broken))) == {"unchecked"}


@pytest.mark.parametrize(
    "original",
    [
        edited(ORIGINAL, execution_digest=ORIGINAL.statement),
        edited(ORIGINAL, metrics=ORIGINAL.report.metrics[:-1]),
        paper_run(PAPER.replace(deterministic=("w", "curve.png", "absent.bin"))),
        with_files(ORIGINAL, {"recipe/code/test.py": sha("other")}),
    ],
)
def test_a_fault_outside_the_part_still_counts(original):
    for choice in ({"start": ["plot"]}, {"claims": ["ours"]}):
        assert not verdict_on(original, rerun_of(original, **choice)).passed


def test_a_reused_instance_is_no_second_run_of_it():
    again = rerun_of()
    steps = [*ORIGINAL.report.steps[:-1], again.report.steps[-1]]
    reused = edited(again, steps=steps, performance={"seconds": sum(step.seconds for step in steps)})
    result = verdict_on(ORIGINAL, reused)
    assert (result.verdict, result.replayed) == ("not-comparable", ("plot",))
    assert statuses(result) == ["unchecked", "unchecked", "holds"]
    assert set(statuses(verdict_on(ORIGINAL, ORIGINAL))) == {"unchecked"}


def test_without_a_rerun_no_claim_holds_and_a_stale_one_still_fails():
    found = Comparison(workload="paper", verdict="not-comparable", reason="It could not be rerun.")
    result = judged(PaperPair(STALE, None), found)
    assert statuses(result) == ["fails", "unchecked", "unchecked"]


def test_a_workload_without_stages_can_make_claims_too():
    claims = {"it": {"metric": "accuracy", "is": "90%"}, "weights": {"output": "weights.bin"}}
    recipe = RECIPE.replace(claims=claims | {"other": {"output": "predictions.npy"}})
    result = verdict_on(run(recipe), run(recipe, seconds=20.0))
    assert statuses(result) == ["holds", "holds", "unchecked"]  # the last was not among those compared


def test_stages_without_claims_get_only_the_account_of_what_was_replayed():
    plain = paper_run(PAPER.replace(claims={}, metrics=METRICS | {"rate": RATE}))
    result = verdict_on(plain, rerun_of(plain, start=["plot"]))
    assert (result.verdict, result.claims, result.replayed) == ("partial", (), ("plot",))

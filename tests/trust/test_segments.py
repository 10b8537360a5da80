"""Replayed segments, and what a sample of them is worth. Each scenario looks for an unearned yes."""

from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlperf_harness.formats.diagnosis import Diagnosis
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.reproduction import Comparison
from mlperf_harness.formats.stages import as_ranges, parse_ranges, unfold
from mlperf_harness.trust import repeats
from mlperf_harness.trust.pairs import RunPair
from mlperf_harness.trust.parts import as_far_as, partial_recipe
from mlperf_harness.trust.registered import RegistryMatch
from mlperf_harness.trust.segments import (
    chains,
    chance_of_catching,
    draw,
    has_segments,
    numbered,
    with_followers,
    with_states,
    worth,
)
from mlperf_harness.trust.stages import Chain, chain_faults
from mlperf_harness.trust.verdicts import decide
from trust.papers import PAPER, paper_run, with_record, with_stage
from trust.test_papers import verdict_on
from trust.values import sha

LONG = PAPER.replace(
    stages={
        "train": {"command": ["train", "{segment}"], "segments": 20, "state": "ckpt"},
        "plot": {"needs": ["train"], "command": ["plot"], "outputs": ["curve.png"]},
    },
    metrics={},
    claims={},
    deterministic=("ckpt",),
)
HONEST = paper_run(LONG)
SWAP = {"segments/train/7/ckpt": "weights from elsewhere"}
FORGED = paper_run(LONG, contents=SWAP)


def replay_of(original, numbers, **options):
    instances = unfold(original.recipe.stages)
    names = with_followers(instances, list(instances), numbered(chains(instances.values()), numbers))
    return paper_run(partial_recipe(original, names), seconds=20.0, **options)


def test_a_segment_is_given_the_last_state_and_a_later_stage_only_the_final_one():
    chain = Chain(LONG)
    for step in HONEST.report.steps:
        chain.record(step.name, step.stage.outputs)
    first, eighth, plot = (chain.instance_recipe(chain.instances[n]) for n in ("train/1", "train/8", "plot"))
    assert (first.given, eighth.given) == ({}, {"ckpt": sha("segments/train/7/ckpt")})
    assert (eighth.steps[0].command, plot.given) == (("train", "8"), {"ckpt": sha("ckpt")})
    assert len(chain.rounds()) == 21


def test_instances_that_need_the_same_ones_share_a_round():
    assert [
        len(instances)
        for instances in Chain(
            with_stage("plot", foreach={"kind": ["a", "b"]}, outputs=["{kind}.png"])
        ).rounds()
    ] == [6, 6, 2]


def test_replayed_segments_wait_for_no_other():
    rounds = Chain(replay_of(HONEST, range(1, 21)).recipe).rounds()
    assert [len(instances) for instances in rounds] == [20, 1]


def test_a_swapped_state_breaks_the_chain_unless_the_next_segment_is_forged_too():
    careless = with_record(HONEST, "train/7", outputs={"segments/train/7/ckpt": sha("other")})
    assert any("train/8 was given other files than train/7 wrote" in f for f in chain_faults(careless))
    assert not any(chain_faults(FORGED))


def test_chosen_segments_are_partial_and_promise_no_chance():
    result = verdict_on(HONEST, replay_of(HONEST, [4, 7, 8]))
    assert (result.verdict, result.on_trust) == ("partial", ("train/3", "train/6"))
    assert (result.segments[0].equal, result.segments[0].catches_one) == ((4, 7, 8), None)
    assert "3 of 20 segments gave the original's state: train (4,7-8). They are no random" in result.reason


def test_a_replay_of_everything_is_identical_even_if_the_training_stopped_early():
    stopped = dict.fromkeys(["ckpt", *(f"segments/train/{n}/ckpt" for n in range(1, 20))], "converged")
    original = paper_run(LONG, contents=stopped)
    result = verdict_on(original, replay_of(original, range(1, 21), contents=stopped))
    assert (result.verdict, result.on_trust) == ("identical", ())


@pytest.mark.parametrize("numbers", [[7], [1, 7, 20], range(1, 21), None])
def test_swapped_weights_are_caught_by_their_segment_and_by_full_coverage(numbers):
    result = verdict_on(FORGED, replay_of(FORGED, numbers) if numbers else paper_run(LONG, seconds=20.0))
    assert (result.verdict, result.rule, result.passed) == ("outside-tolerance", "reproduce.states", False)
    assert (result.segments[0].differing, "after train/7 (ckpt)" in result.reason) == ((7,), True)


def test_a_forger_gains_nothing_by_declaring_no_deterministic_output():
    forged = paper_run(LONG.replace(deterministic=()), contents=SWAP)
    assert verdict_on(forged, replay_of(forged, [7])).verdict == "outside-tolerance"


def test_where_equal_bits_are_not_promised_another_state_is_no_accusation_and_no_proof():
    native = LONG.replace(numerics="native")
    original = paper_run(native, contents=SWAP)
    replayed = verdict_on(original, replay_of(original, [7]))
    assert (replayed.verdict, "not promised" in replayed.reason) == ("not-comparable", True)
    assert verdict_on(original, paper_run(native, seconds=20.0)).verdict == "within-tolerance"
    racy = Comparison(
        workload="w", verdict="within-tolerance", reason="", diagnosis=Diagnosis(runs=1, varied=("ckpt",))
    )
    assert with_states(racy, FORGED, replay_of(FORGED, [7]), is_drawn=True).verdict == "not-comparable"


@pytest.mark.parametrize(
    ("verdict", "rule", "excuse"),
    [
        ("outside-tolerance", repeats.REPEATS, ""),
        ("not-comparable", repeats.REPEATS, "further reruns could not tell whether the code repeats"),
        ("not-comparable", repeats.MACHINE, "the reviewer's CPU or engine may be the cause"),
    ],
)
def test_a_log_that_varies_is_no_excuse_for_a_state_that_repeats(verdict, rule, excuse):
    diagnosis = Diagnosis(runs=2, varied=("log",))
    found = Comparison(workload="w", verdict=verdict, rule=rule.id, reason="", diagnosis=diagnosis)
    result = with_states(found, FORGED, replay_of(FORGED, [7]), is_drawn=False)
    assert (result.verdict, result.segments[0].excuse) == (verdict, excuse)


@pytest.mark.parametrize(("numerics", "expected"), [("portable", True), ("native", False)])
def test_a_promised_state_that_differs_is_run_again_before_it_counts(numerics, expected):
    original = paper_run(LONG.replace(numerics=numerics), contents=SWAP)
    rerun = replay_of(original, [7])
    pair = RunPair(as_far_as(original, rerun), rerun, RegistryMatch())
    verdict, rule, reason = decide(pair)
    found = Comparison(workload="w", verdict=verdict, rule=rule.id, reason=reason)
    assert repeats.is_at_stake(pair, found) == expected


def test_only_a_recipe_with_a_chain_has_segments():
    assert (has_segments(LONG), has_segments(PAPER)) == (True, False)


@pytest.mark.parametrize("bad", [[7], [7, 13]])
def test_the_draw_catches_a_forgery_as_often_as_it_prints(bad):
    entropy, passing = Random(0), Comparison(workload="w", verdict="identical", reason="")
    [printed] = with_states(passing, HONEST, replay_of(HONEST, draw(20, 5, entropy)), is_drawn=True).segments
    assert "chance of 16.7%, and a tenth of them (2) with 31.4%" in " ".join(worth([printed]))
    caught = sum(not set(bad).isdisjoint(draw(20, 5, entropy)) for _ in range(20_000))
    assert caught / 20_000 == pytest.approx(
        printed.catches_tenth if bad[1:] else printed.catches_one, abs=0.01
    )


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(1, 300), st.integers(2, 300), st.randoms(use_true_random=False))
def test_a_draw_holds_both_ends_and_reads_back_as_written(count, size, entropy):
    drawn = draw(count, size, entropy)
    assert (drawn[0], drawn[-1], len(drawn)) == (1, count, min(size, count))
    assert parse_ranges(as_ranges(drawn)) == set(drawn)


def test_the_two_ends_alone_catch_nothing_between_them():
    assert chance_of_catching(20, 2, 2) == chance_of_catching(3, 2, 1) == 0


def test_each_instance_has_its_own_chain():
    recipe = with_stage("train", LONG, foreach={"seed": ["0", "1"]}, state="ckpt/{seed}", segments=3)
    found = chains(unfold(recipe.stages).values())
    original = paper_run(
        recipe.replace(
            stages=recipe.stages | {"tune": recipe.stages["train"].replace(foreach={}, state="t", segments=1)}
        )
    )
    result = verdict_on(original, replay_of(original, [2]))
    assert "1 of 3 segments gave the original's state: train/seed=0 (2), train/seed=1 (2)." in result.reason
    assert "tune (" not in result.reason
    assert numbered(found, [2]) == {"train/seed=0/2", "train/seed=1/2"}
    with pytest.raises(InputError, match="no segment 4"):
        numbered(found, [4])

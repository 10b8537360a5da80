"""Whose replays count towards a run's coverage."""

from dataclasses import replace

import pytest

from mlperf_harness.formats.reproduction import Comparison, SegmentReplay, Side
from mlperf_harness.trust.coverage import SignedComparison, coverage_of, on_unknown_keys
from mlperf_harness.trust.signatures import TrustedSigners
from trust.papers import paper_run
from trust.test_segments import HONEST, LONG
from trust.values import digest


def said(
    signer, equal, differing=(), verdict="partial", about=HONEST.statement, chain="train", excuse="", **more
):
    side = Side(path="run", statement=about, signer="anyone", trusted_as=None)
    result = Comparison(
        workload="paper",
        verdict=verdict,
        reason="Why.",
        original=side,
        rerun=side,
        segments=[SegmentReplay(name=chain, count=20, equal=equal, differing=differing, excuse=excuse)],
        **more,
    )
    return SignedComparison(signer, result)


def coverage(*statements, run=HONEST):
    [chain] = coverage_of(run, ["packager"], statements, TrustedSigners({"ann": "Ann"}))
    return chain


def test_reviewers_add_up_and_unknown_keys_are_pointed_out():
    chain = coverage(said("ann", [1, 2]), said("bo", [2, 20, 21]), said("ann", [3]))
    assert (chain.covered, chain.left, on_unknown_keys(chain)) == ((1, 2, 3, 20), tuple(range(4, 20)), {20})
    assert [(one.signer, one.equal) for one in chain.reviews] == [("ann", (1, 2, 3)), ("bo", (2, 20))]


def test_the_author_other_runs_and_other_chains_count_for_nothing():
    others = said("ann", [3], about=digest("another run")), said("ann", [4], chain="tune")
    assert coverage(said(HONEST.signer, [1]), said("packager", [2]), *others).covered == ()


def test_one_reviewers_no_outweighs_anothers_yes_if_equal_bits_were_promised():
    chain = coverage(
        said("ann", [7, 8]),
        said("bo", [], [7], "outside-tolerance"),
        said("cy", [], [8], "outside-tolerance", excuse="a GPU"),
    )
    assert (chain.covered, chain.disputed, 7 in chain.left) == ((8,), (7,), True)
    assert [(one.differing, one.excused) for one in chain.reviews[1:]] == [((7,), {}), ((), {"a GPU": (8,)})]


@pytest.mark.parametrize(
    ("finding", "objection"),
    [
        ({"verdict": "outside-tolerance"}, "outside-tolerance. Why."),
        ({"verdict": "not-comparable"}, "not-comparable. Why."),
        (
            {
                "claims": [
                    {"id": "top", "status": "fails", "paper": "9", "original": 9, "rerun": 1, "reason": "no"}
                ]
            },
            "The claim top fails: no.",
        ),
    ],
)
def test_equal_states_do_not_hide_what_else_a_reviewer_found(finding, objection):
    no, yes = said("ann", [19, 20], **finding), said("bo", [20])
    chain = coverage(no, yes)
    assert (chain.covered, chain.disputed, chain.reviews[0].objections) == ((19,), (20,), (objection,))
    assert coverage(replace(no, has_overrides=True), yes).covered == (19, 20)


def test_full_coverage_still_rests_on_the_stages_before_the_chain():
    stages = {
        "fetch": {"command": ["fetch"], "outputs": ["raw"]},
        "load": {
            "needs": ["fetch"],
            "foreach": {"n": ["0", "1"]},
            "command": ["load"],
            "outputs": ["data{n}"],
        },
        "train": LONG.stages["train"].replace(needs=("load",)),
    }
    run = paper_run(LONG.replace(stages=stages))

    def on_trust(signer, equal, *replayed):
        return coverage(said(signer, equal, about=run.statement, replayed=replayed), run=run).on_trust

    sources = ("fetch", "load/n=0", "load/n=1")
    assert on_trust("ann", range(1, 21)) == on_trust("ann", [1], *sources[1:]) == sources
    assert on_trust("packager", [1], *sources) == on_trust("ann", [], *sources) == sources
    assert on_trust("ann", [1], *sources) == ()

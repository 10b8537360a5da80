"""Whose replays count towards a run's coverage."""

from mlperf_harness.formats.reproduction import Comparison, SegmentReplay, Side
from mlperf_harness.trust.coverage import SignedComparison, coverage_of, on_unknown_keys
from mlperf_harness.trust.signatures import TrustedSigners
from trust.test_segments import HONEST
from trust.values import digest


def said(signer, equal, differing=(), verdict="partial", about=HONEST.statement, chain="train"):
    result = Comparison(
        workload="paper",
        verdict=verdict,
        reason="",
        original=Side(path="run", statement=about, signer="anyone", trusted_as=None),
        segments=[SegmentReplay(name=chain, count=20, equal=equal, differing=differing)],
    )
    return SignedComparison(signer, result)


def coverage(*statements):
    [chain] = coverage_of(HONEST, ["packager"], statements, TrustedSigners({"ann": "Ann"}))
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
        said("ann", [7, 8]), said("bo", [], [7], "outside-tolerance"), said("cy", [], [8], "not-comparable")
    )
    assert (chain.covered, chain.disputed, 7 in chain.left) == ((8,), (7,), True)

import pytest

from mlperf_harness.formats.evidence import EvidenceIndex
from mlperf_harness.trust.evidence import evidence_problems
from trust.values import RECIPE, code, digest, run

EDITED = RECIPE.replace(code=code({"train.py": "the script, with a comment"}))


def report(seed, recipe=RECIPE, **changes):
    return run(recipe.replace(seed=seed), **changes).report


def index(recipe=RECIPE, **changes):
    digests = {seed: recipe.replace(seed=seed).execution_digest for seed in (0, 1)}
    fields = {"workload": "digits-train", "stands_for": digests, "scoring": digest("scoring")}
    return EvidenceIndex(**fields | changes)


def problems(index, changes=None, rerun=None):
    reports = {0: report(0), 1: report(1)} | (changes or {})
    return list(evidence_problems("digits-train", index, reports, rerun))


def test_honest_reference_runs_are_believed_even_if_one_misses_the_target():
    assert problems(index(), {1: report(1, accuracy=0.5)}) == []


@pytest.mark.parametrize(
    ("stated", "changes", "problem"),
    [
        (index(workload="other"), {}, "evidence is that of other"),
        (index(), {1: report(1, RECIPE.replace(workload="other"))}, "seed 1 is a run of other at seed 1"),
        (index(), {1: report(0)}, "seed 1 is a run of digits-train at seed 0"),
        (index(), {1: report(1, rate=None)}, "seed 1 failed its checks: rate: it was not written."),
        (index(), {1: report(1, EDITED)}, "seed 1 had another recipe"),
        (index(), {2: report(2)}, "seed 2 had another recipe"),
        (index(EDITED), {}, "seed 0 had another recipe"),
    ],
)
def test_runs_that_are_not_what_the_index_says_are_not_believed(stated, changes, problem):
    assert problem in problems(stated, changes)[0]


@pytest.mark.parametrize("seed", [0, 1])
def test_one_rerun_with_the_same_bits_carries_the_evidence_over_to_a_new_recipe(seed):
    assert problems(index(EDITED, carried_over=seed), rerun=report(seed, EDITED)) == []


@pytest.mark.parametrize(
    ("seed", "rerun", "problem"),
    [
        (0, None, "other bits"),
        (0, report(0, EDITED, outputs={"weights.bin": "other weights"}), "other bits"),
        (0, report(0, EDITED, accuracy=0.901), "other bits"),
        (2, report(2, EDITED), "other bits"),
        (0, report(1, EDITED), "seed 0 is a run of digits-train at seed 1"),
        (0, report(0, EDITED, rate=None), "failed its checks"),
        (0, report(0), "another recipe"),
    ],
)
def test_no_other_rerun_carries_it_over(seed, rerun, problem):
    assert problem in problems(index(EDITED, carried_over=seed), rerun=rerun)[0]

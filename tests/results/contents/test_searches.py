"""In a pickled search of scikit-learn's, its own durations are passed over, and nothing else is."""

import pickle

import numpy as np
import pytest

from mlperf_harness.results.contents.digests import digests_of

TIMES = ("mean_fit_time", "std_fit_time", "mean_score_time", "std_score_time")


def search(seconds, score=0.9, module="sklearn.model_selection._search", **columns):
    results = {name: np.array([seconds, index + 0.5]) for index, name in enumerate(TIMES)}
    results |= {"mean_test_score": np.array([score, 0.5]), **columns}
    return [module, {"best_score_": 0.9, "refit_time_": abs(seconds), "cv_results_": results}]


def passed_over(first, second, protocol=4):
    theirs, ours = (
        digests_of("a.pickle", memoryview(pickle.dumps(one, protocol))) for one in (first, second)
    )
    return theirs.differing_metadata(ours) if theirs.content == ours.content else None


@pytest.mark.parametrize("protocol", [4, 5])
def test_searches_that_differ_only_in_their_timings_are_equal(protocol):
    first, second = ([search(seconds), search(seconds + 1)] for seconds in (1.0, 2.0))
    assert passed_over(first, second, protocol) == ("scikit-learn's timings of a search",)


OTHERS = {
    "a score": lambda value: search(1.0, score=value),
    "no search": lambda value: search(value, module="mine"),
    "no duration": lambda value: search(-value),
    "an array after a timing that is none": lambda value: search(
        1.0, std_score_time=None, mean_test_score=np.array([value])
    ),
    "a second array under a timing's name": lambda value: search(
        1.0, std_score_time=[np.ones(2), np.array([value])]
    ),
    "a number after refit_time_": lambda value: [search(1.0), "refit_time_", 1.0, value],
}


@pytest.mark.parametrize("name", OTHERS)
def test_anything_else_is_a_difference(name):
    assert passed_over(OTHERS[name](1.0), OTHERS[name](2.0)) is None

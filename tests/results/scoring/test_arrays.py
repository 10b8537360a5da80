"""The scorers of arrays, through `measure`, on files as a step would leave them."""

import io
import math

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu

from mlperf_harness.formats.measures import Metric
from mlperf_harness.results.scoring.judge import measure
from mlperf_harness.results.scoring.raw import RawOutputs


@pytest.fixture
def score(tmp_path):
    def score(scorer, file, against=None, labels=None, labels_at="data/labels.npy", datasets=("data",)):
        for name, content in (("file", file), ("against", against), ("labels", labels)):
            if isinstance(content, bytes):
                (tmp_path / f"{name}.npy").write_bytes(content)
            elif content is not None:
                np.save(tmp_path / f"{name}.npy", np.asarray(content))
        metric = Metric(
            scorer=scorer,
            file="file.npy",
            against="against.npy",
            labels=None if labels is None else labels_at,
        )
        return measure("m", metric, RawOutputs(tmp_path, dict.fromkeys(datasets, tmp_path), ()))

    return score


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("scorer", "file", "against", "labels", "expected"),
    [
        ("top1", [1, 2, 3, 4], None, [1, 2, 0, 4], 0.75),
        ("auroc", [5, 5, 5, 5], None, [0, 1, 0, 1], 0.5),
        ("auroc_gain", [1, 2], [2, 1], [0, 1], 1),
        ("mean_loss", [1, 2, 6], None, None, 3),
        ("loss_drop", [1, 2], [3, 5], None, 2.5),
        ("perplexity", [1, 3], None, None, math.e**2),
        ("agreement", [1, 2, 3, 4], [1, 2, 4, 3], None, 0.5),
        ("relative_error", np.uint8([1, 8]), np.uint8([3, 8]), None, 0.25),
        ("mean", [True, False, False, False], None, None, 0.25),
        ("median", [9, 1, 2], None, None, 2),
        ("distinct", [7, 7, 1], None, None, 2),
    ],
)
def test_small_cases_give_the_value_worked_out_by_hand(score, scorer, file, against, labels, expected):
    assert score(scorer, file, against, labels).value == pytest.approx(expected)


few_values = st.lists(st.integers(-3, 3), min_size=1, max_size=20)  # so that ties are common


@settings(
    derandomize=True,
    max_examples=50,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(normal=few_values, anomalous=st.lists(few_values, min_size=1, max_size=3))
def test_auroc_is_the_mean_over_classes_of_scipys_mann_whitney_statistic(score, normal, anomalous):
    groups = [normal, *anomalous]
    labels = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    areas = [
        mannwhitneyu(group, normal, method="exact").statistic / len(group) / len(normal)
        for group in anomalous
    ]
    assert score("auroc", np.concatenate(groups), labels=labels).value == pytest.approx(np.mean(areas))


@pytest.mark.parametrize(
    ("file", "problem"),
    [
        (None, "was not written"),
        (b"", "not a plain"),
        (b"0.99\n", "not a plain"),
        (npy(np.arange(100))[:-8], "not a plain"),
        (npy(np.array([{}], dtype=object)), "not a plain"),
        ([], "file.npy"),
        (["a", "b"], "holds no numbers"),
        ([1, math.nan], "NaN or infinity"),
        ([1, -math.inf], "NaN or infinity"),
    ],
    ids=["missing", "no bytes", "text", "truncated", "pickle", "no entries", "strings", "nan", "infinity"],
)
def test_a_file_that_is_no_array_of_finite_numbers_never_passes(score, tmp_path, file, problem):
    measured = score("mean", file)
    assert (measured.passed, measured.value) == (False, None)
    assert problem in measured.problem
    assert str(tmp_path) not in measured.problem


@pytest.mark.parametrize(
    ("scorer", "file", "against", "labels", "problem"),
    [
        ("top1", [1], None, [1, 1, 1], "shape"),
        ("top1", [[1], [2]], None, [1, 2], "shape"),
        ("auroc", [1, 2], None, [0, 0], "one class"),
        ("auroc", [1, 2], None, [1, 1], "one class"),
        ("mean_loss", [0, 0], None, None, "constant"),
        ("mean_loss", [-9, 1], None, None, "negative"),
        ("mean_loss", [1, 2], None, [1, 2, 3], "shape"),
        ("perplexity", [1000, 2000], None, None, "inf"),
        ("agreement", [0, 0], [0, 0], None, "constant"),
        ("relative_error", [1], [1, 2], None, "shape"),
    ],
)
def test_outputs_that_would_score_by_accident_are_refused(score, scorer, file, against, labels, problem):
    measured = score(scorer, file, against, labels)
    assert not measured.passed
    assert problem in measured.problem


def test_labels_may_leave_out_the_dataset_only_where_there_is_one(score):
    case = {"scorer": "top1", "file": [1, 2], "labels": [1, 2], "labels_at": "labels.npy"}
    assert score(**case).value == 1
    assert "must start with a prepared dataset" in score(**case, datasets=("one", "two")).problem

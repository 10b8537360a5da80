"""Scorers of `.npy` outputs, and the safe way to open one."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlperf_harness.formats.measures import Metric
from mlperf_harness.results.scoring.raw import RawOutputs, UnscorableError

Array = NDArray[Any]


def load_array(path: Path) -> Array:
    """A numeric, finite, non-empty array. Mapping it refuses pickles, and headers that lie about size."""
    try:
        array: Array = np.lib.format.open_memmap(path, mode="r")
    except FileNotFoundError as error:
        raise UnscorableError(f"{path.name} was not written") from error
    except Exception as error:  # numpy's header parser raises several kinds
        raise UnscorableError(f"{path.name} is not a plain, non-empty .npy array") from error
    if array.dtype.kind not in "biuf" or array.size == 0:
        raise UnscorableError(f"{path.name} holds no numbers")
    if not np.isfinite([array.min(), array.max()]).all():
        raise UnscorableError(f"{path.name} holds NaN or infinity")
    return array


def output(raw: RawOutputs, name: str | None) -> Array:
    if name is None:
        raise UnscorableError("the metric names no file")
    return load_array(raw.outputs / name)


def _labels(metric: Metric, raw: RawOutputs, scored: Array) -> Array:
    dataset, _, name = (metric.labels or "").partition("/")
    if not name and len(raw.labels) == 1:  # so that a profile may replace the workload's one dataset
        dataset, name = next(iter(raw.labels)), dataset
    if dataset not in raw.labels:
        raise UnscorableError(f"`labels` must start with a prepared dataset, not {dataset!r}")
    labels = load_array(raw.labels[dataset] / name)
    _require_shape(metric, scored, labels)
    return labels


def _require_shape(metric: Metric, scored: Array, expected: Array) -> None:
    if scored.shape != expected.shape:
        raise UnscorableError(f"{metric.file} has the shape {scored.shape}, and should have {expected.shape}")


def _pair(metric: Metric, raw: RawOutputs) -> tuple[Array, Array]:
    scored, reference = output(raw, metric.file), output(raw, metric.against)
    _require_shape(metric, scored, reference)
    if reference.min() == reference.max():
        raise UnscorableError(f"{metric.against} is constant, so agreeing with it shows nothing")
    return scored, reference


def _losses(metric: Metric, raw: RawOutputs, name: str | None) -> Array:
    losses = output(raw, name)
    if metric.labels:
        _labels(metric, raw, losses)
    if losses.min() < 0 or losses.min() == losses.max():
        raise UnscorableError(f"{name} holds negative or constant losses")
    return losses


def _auroc(scores: Array, positive: Array) -> float:
    """The Mann-Whitney statistic, with tied scores sharing their mean rank."""
    positives, negatives = int(positive.sum()), int((~positive).sum())
    if not positives or not negatives:
        raise UnscorableError("the labels hold only one class")
    _, inverse, counts = np.unique(scores, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - (counts - 1) / 2)[inverse]
    return float((ranks[positive].sum() - positives * (positives + 1) / 2) / (positives * negatives))


def _macro_auroc(metric: Metric, raw: RawOutputs, name: str | None) -> float:
    scores = output(raw, name)
    labels = _labels(metric, raw, scores).ravel()
    classes = [label for label in np.unique(labels) if label != 0]
    if not classes:
        raise UnscorableError("the labels hold only one class")
    masks = [(labels == 0) | (labels == label) for label in classes]
    return float(np.mean([_auroc(scores.ravel()[mask], labels[mask] != 0) for mask in masks]))


def top1(metric: Metric, raw: RawOutputs) -> float:
    """The share of predicted classes that equal the labels."""
    predictions = output(raw, metric.file)
    return float(np.mean(predictions == _labels(metric, raw, predictions)))


def auroc(metric: Metric, raw: RawOutputs) -> float:
    """Area under the ROC curve of each non-zero label against label 0, averaged."""
    return _macro_auroc(metric, raw, metric.file)


def auroc_gain(metric: Metric, raw: RawOutputs) -> float:
    """`auroc` of `file`, less that of `against`."""
    return _macro_auroc(metric, raw, metric.file) - _macro_auroc(metric, raw, metric.against)


def mean_loss(metric: Metric, raw: RawOutputs) -> float:
    """The mean of per-item losses. With `labels`, there must be one for each label."""
    return float(np.mean(_losses(metric, raw, metric.file), dtype=np.float64))


def loss_drop(metric: Metric, raw: RawOutputs) -> float:
    """`mean_loss` of `against`, less that of `file`."""
    return float(np.mean(_losses(metric, raw, metric.against), dtype=np.float64)) - mean_loss(metric, raw)


def perplexity(metric: Metric, raw: RawOutputs) -> float:
    """The exponential of `mean_loss`."""
    return float(np.exp(mean_loss(metric, raw)))


def agreement(metric: Metric, raw: RawOutputs) -> float:
    """The share of entries that are equal in `file` and `against`."""
    scored, reference = _pair(metric, raw)
    return float(np.mean(scored == reference))


def relative_error(metric: Metric, raw: RawOutputs) -> float:
    """The largest difference between `file` and `against`, over the largest magnitude in `against`."""
    scored, reference = (array.astype(np.float64) for array in _pair(metric, raw))
    return float(np.abs(scored - reference).max() / np.abs(reference).max())


def mean(metric: Metric, raw: RawOutputs) -> float:
    """The mean of an array."""
    return float(np.mean(output(raw, metric.file), dtype=np.float64))


def median(metric: Metric, raw: RawOutputs) -> float:
    """The median of an array."""
    return float(np.median(output(raw, metric.file)))


def distinct(metric: Metric, raw: RawOutputs) -> float:
    """How many different values an array holds."""
    return float(np.unique(output(raw, metric.file)).size)


SCORERS = (
    top1,
    auroc,
    auroc_gain,
    mean_loss,
    loss_drop,
    perplexity,
    agreement,
    relative_error,
    mean,
    median,
    distinct,
)

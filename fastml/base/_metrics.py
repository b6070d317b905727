"""Scores of predictions. A ratio with a zero denominator is 0."""

from typing import Any

import numpy as np

from fastml.data._indexes import check_indexes
from fastml.data._targets import read_targets, read_weights, refuse_weightless
from fastml.runtime._jit import Array, Floats
from fastml.runtime._limits import check_memory

LEAST_PROBABILITY = 2.0**-52  # Log loss is clipped here, as scikit-learn's is.


def ratio(numerator: Any, denominator: Any) -> Floats:
    quotient = np.zeros(np.broadcast(numerator, denominator).shape)
    return np.divide(numerator, denominator, out=quotient, where=np.not_equal(denominator, 0))


def confusion_matrix(actual: Array, predicted: Array, n_classes: int, weights: Any) -> Array:
    """Counts of class codes, with actual classes as rows."""
    check_memory(8 * n_classes**2, f"a confusion matrix of {n_classes:,} classes", "merge classes")
    cells = actual.astype(np.int64) * n_classes + predicted
    return np.bincount(cells, weights, n_classes**2).reshape(n_classes, n_classes)


def f_score(hits: Array, predicted: Array, actual: Array, alpha: float = 1) -> Floats:
    """`(1 + α)·P·R / (α·P + R)`, from the counts behind the precision P and the recall R."""
    return ratio((1.0 + alpha) * hits, float(alpha) * actual + predicted)


def balanced_accuracy(matrix: Array) -> float:
    totals = matrix.sum(axis=1)
    return float(np.mean(matrix.diagonal()[totals > 0] / totals[totals > 0]))


def mean_squared_error(y: Floats, predicted: Floats, weights: Floats | None) -> Floats:
    """One value for each target."""
    errors = (y - predicted).reshape(len(y), -1)
    return np.average(errors**2, axis=0, weights=weights)


def r_squared(y: Floats, predicted: Floats, weights: Floats | None) -> float:
    """The mean over targets. A constant target scores 1 if it is met exactly, and else 0."""
    error = mean_squared_error(y, predicted, weights)
    variance = mean_squared_error(y, np.average(y, axis=0, weights=weights), weights)
    return float(np.where(variance > 0, 1 - ratio(error, variance), error == 0).mean())


def rmse(y: Any, predicted: Any, *, sample_weight: Any = None) -> float:
    """The root of the mean squared error, over all rows and targets.

    Examples
    --------
    >>> rmse([1, 2, 3, 4], [1, 2, 3, 8])
    2.0
    """
    check_indexes({"y": y, "predicted": predicted, "sample_weight": sample_weight})
    actual, guessed = read_targets(y), read_targets(predicted, name="predicted")
    if not len(actual):
        raise ValueError("y is empty")
    if len(actual) != len(guessed) or actual.size != guessed.size:
        raise ValueError(
            f"y and predicted have inconsistent lengths or shapes: {actual.shape}, {guessed.shape}"
        )
    weights = read_weights(sample_weight, len(actual))
    if weights is not None:
        refuse_weightless(weights.sum())
    return float(np.sqrt(mean_squared_error(actual, guessed.reshape(actual.shape), weights).mean()))
